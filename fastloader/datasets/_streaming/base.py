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
