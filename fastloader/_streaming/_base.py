"""What a loader asks of a streamed dataset."""

from __future__ import annotations

import abc
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Share:
    """One rank's part of one epoch. `workers` and `timeout` never change the records."""

    seed: int = 0  # the same on every rank
    epoch: int = 0
    shuffle: bool = False
    rank: int = 0
    world_size: int = 1
    count: int | None = None  # how many records, with the skipped ones; None for all the rank's
    skip: int = 0  # the first so many are dropped without being decoded
    workers: int = 0
    timeout: float = 0  # seconds to wait for one record; 0 for no limit


class Streamed(abc.ABC):
    length: int | None  # the declared samples of an epoch, over all ranks

    @abc.abstractmethod
    def _records(self, share: Share) -> Generator[Any, None, None]:
        """Picklable records with a short repr. Closing the generator ends its threads."""

    @abc.abstractmethod
    def _by_record(self) -> Any:
        """A picklable map-style dataset whose `[record]` is the sample."""
