"""The samplers that a loader makes for itself."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized
from typing import Any

from .. import _core
from .._base.dtypes import Array
from .._base.seeds import SeedUse


def in_pieces(order: Array) -> Iterator[int]:
    """Python's integers take five times the room."""
    pieces = (order[start : start + 4096].tolist() for start in range(0, len(order), 4096))
    return itertools.chain.from_iterable(pieces)


class Seeded:
    """A sampler of the loader's own, whose epoch the loader advances."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.epoch = 0
        self._epoch_was_set = False

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass the one with the number `epoch`."""
        self.epoch = epoch
        self._epoch_was_set = True


class Shuffled(Seeded):
    """Every index once, in an order that depends only on the seed and the epoch."""

    def __init__(self, data_source: Sized, seed: int) -> None:
        if len(data_source) == 0:
            raise ValueError("an empty dataset cannot be shuffled: num_samples=0")
        super().__init__(seed)
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def _order(self) -> Array:
        return _core.permutation(_core.key(SeedUse.SHUFFLE, self.seed, self.epoch), len(self))

    def __iter__(self) -> Iterator[int]:
        return in_pieces(self._order())


class InOrder:
    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


class Batched:
    """Groups a sampler's keys into lists, as torch's BatchSampler does."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        if not isinstance(batch_size, int) or isinstance(batch_size, bool) or batch_size <= 0:
            raise ValueError(f"batch_size should be a positive integer, not {batch_size!r}")
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last should be True or False, not {drop_last!r}")
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        return in_batches(iter(self.sampler), self.batch_size, self.drop_last)


def in_batches(items: Iterator[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    while batch := list(itertools.islice(items, size)):
        if len(batch) == size or not drop_last:
            yield batch
