"""What a loader asks of a streamed dataset."""

from __future__ import annotations

import abc
import contextlib
import operator
import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from .._common.frameworks import loaded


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


# Deriving from ABC would change its layout, and an indexed dataset could not become one.
class Streamed(metaclass=abc.ABCMeta):
    length: int | None  # the declared samples of an epoch, over all ranks
    _keeps_to_quota = False  # whether it chooses records for any length that a share names
    _next_epoch = 0  # when it is iterated without one of our loaders
    _epoch_told = (0, 0)  # how often set_epoch was called, and with what; loaders watch it

    @abc.abstractmethod
    def _records(self, share: Share) -> Generator[Any, None, None]:
        """Picklable records with a short repr. Closing the generator ends its threads.

        A record's `loss` is None, or an error of reading, which may stand for many samples.
        """

    @abc.abstractmethod
    def _by_record(self) -> Any:
        """A picklable map-style dataset whose `[record]` is the sample."""

    @abc.abstractmethod
    def _files(self) -> list[tuple[str, int | None]]:
        """The name of each shard, without credentials, and its size if that is known."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """isinstance() looks here first. So we are an IterableDataset by the time torch asks,
        whether it was imported before us or after."""
        if (data := loaded("torch.utils.data")) and hasattr(data, "IterableDataset"):
            data.IterableDataset.register(Streamed)
        return type(self)

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("this stream has no len(); declare its epoch's samples with length=")
        return self.length

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next iteration, plain or through a loader."""
        self._next_epoch = operator.index(epoch)
        self._epoch_told = self._epoch_told[0] + 1, self._next_epoch

    def __iter__(self) -> Iterator[Any]:
        share = Share(epoch=self._next_epoch).fitted_to(self.length)
        self._next_epoch += 1
        data = loaded("torch.utils.data")
        if worker := data and data.get_worker_info():
            # Workers' seeds count up from one that torch draws for the epoch.
            share = replace(share, seed=worker.seed - worker.id)
            # Padding would repeat samples, and no worker waits for another.
            share = replace(share, rank=worker.id, world_size=worker.num_workers).fitted_to(None)
        return self._samples(share)

    def _samples(self, share: Share) -> Iterator[Any]:
        samples = self._by_record()
        with contextlib.closing(self._records(share)) as records:
            for record in records:
                yield samples[record]
