"""One rank's part of one epoch of a stream."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Share:
    """One rank's part of one epoch. The last four fields never change the records."""

    seed: int = 0  # the same on every rank
    epoch: int = 0
    shuffle: bool = False
    rank: int = 0
    world_size: int = 1
    count: int | None = None  # how many records, with the skipped ones; None for all the rank's
    length: int | None = None  # what the ranks' quotas are shares of
    quota: int | None = None  # the most records to choose among the rank's, before any padding
    rotates: bool = True  # whether what does not fit comes in other epochs
    skip: int = 0  # the first so many are dropped without being decoded
    workers: int = 0
    timeout: float = 0  # seconds to wait for one record; 0 for no limit
    held: int = 0  # how many records the caller may keep in shuffle buffers
    # Once it is set, a thread that waits for a record gives up.
    closed: threading.Event = field(default_factory=threading.Event, compare=False)
    # It gets the number of the rank's own records, once only padding is left to give.
    padding_starts: list[int] = field(default_factory=list, compare=False)

    def fitted_to(self, length: int | None) -> Share:
        """The share in which every rank gives as many records, and all together `length`."""
        count = None if length is None else -(-length // self.world_size)
        return replace(self, count=count, length=length, quota=count)
