"""What a loader asks of a streamed dataset."""

from __future__ import annotations

import abc
import contextlib
import operator
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

from ..._base.frameworks import loaded
from ..._order.share import Share


# Deriving from ABC would change its layout, and an indexed dataset could not become one.
class Streamed(metaclass=abc.ABCMeta):
    length: int | None  # It declares the samples of an epoch, over all ranks.
    _keeps_to_quota = False  # If so, it chooses records for any length that a share names.
    _next_epoch = 0  # It counts the iterations that are not by one of our loaders.
    _epoch_told = (0, 0)  # Loaders watch how often set_epoch was called, and with what.

    @abc.abstractmethod
    def _records(self, share: Share) -> Generator[Any, None, None]:
        """Yields picklable records with a short repr. Closing the generator ends its threads.

        A record's `loss` is None, or an error of reading, which may stand for many samples.
        """

    @abc.abstractmethod
    def _by_record(self) -> Any:
        """Returns a picklable map-style dataset whose `[record]` is the sample."""

    @abc.abstractmethod
    def _files(self) -> list[tuple[str, int | None]]:
        """Returns the name of each shard, without credentials, and its size if that is known."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Registers as an IterableDataset when isinstance() asks, however late torch came."""
        if (data := loaded("torch.utils.data")) and hasattr(data, "IterableDataset"):
            data.IterableDataset.register(Streamed)
        return type(self)

    def __len__(self) -> int:
        """Returns the declared `length`, or raises TypeError if there is none."""
        if self.length is None:
            raise TypeError("this stream has no len(); declare its epoch's samples with length=")
        return self.length

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next iteration, plain or through a loader.

        Args:
            epoch: The epoch's number, on which a shuffled order depends.
        """
        self._next_epoch = operator.index(epoch)
        self._epoch_told = self._epoch_told[0] + 1, self._next_epoch

    def __iter__(self) -> Iterator[Any]:
        """Starts the next epoch. In a worker of torch's loader, it gives that worker's share."""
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
