"""Which samples come when: shuffling, batching, tickets and replacements."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._common.dtypes import Array

# Keeps the hashes of different uses of one seed apart.
_SHUFFLE, _SAMPLES, _REPLACEMENT, _BATCH = range(4)
RESERVE_SIZE = 256
_MAX_REPLACEMENT_TRIES = 1000


class Tickets(NamedTuple):
    """The samples of one batch."""

    epoch_key: int
    position: int  # of the first, in the epoch
    keys: list[Any]  # on the route of plain rows, often an int64 array
    spares: Sequence[Any]  # keys that may stand in for a bad one
    stride: int = 1  # from one position to the next; the other ranks have those between

    def random_keys(self) -> list[int]:
        return _core.sample_keys(self.epoch_key, self.position, self.stride, self.keys)

    def random_key(self, slot: int, key: Any) -> int:
        index = key if hasattr(key, "__index__") else 0
        return _core.key(self.epoch_key, self.position + slot * self.stride, index)

    def batch_key(self) -> int:
        return _core.key(_BATCH, self.epoch_key, self.position)

    def replacements(self, slot: int) -> Iterator[Any]:
        """Keys to try, in turn, in place of a bad sample."""
        start = _core.key(_REPLACEMENT, self.epoch_key, self.position + slot * self.stride)
        count = len(self.spares)
        tries = min(count, _MAX_REPLACEMENT_TRIES)
        for attempt in range(tries):
            yield self.spares[(start + attempt * count // tries) % count]
        yield from self.keys


def epoch_key(seed: int, epoch: int, rank: int) -> int:
    return _core.key(_SAMPLES, seed, epoch, rank)


def each(items: Iterator[Any]) -> Iterator[Any]:
    """Only next() is called: a sampler that is its own iterator may start over at iter()."""
    end = object()
    while (item := next(items, end)) is not end:
        yield item


def issue_tickets(
    batches: Iterator[Any],
    key: int,
    spares: Sequence[Any] | None,
    hold: Callable[[Any], Any],
    position: int = 0,
    stride: int = 1,
    skip: int = 0,
) -> Iterator[Tickets]:
    """Lazily, since a sampler may be endless. `hold` makes a batch's keys ours.

    Without `spares` the epoch's first keys serve. A sampler may stand for a split or a shard of
    the dataset, so a replacement must be a key that it gave.
    """
    remaining = each(batches)
    if spares is None:
        spares = reserve = []
        first = []
        for keys in remaining:
            first.append(keys.copy() if isinstance(keys, np.ndarray) else list(keys))
            reserve.extend(hold(first[-1]))
            if len(reserve) >= RESERVE_SIZE:
                break
        remaining = itertools.chain(first, remaining)
    position += sum(map(operator.length_hint, itertools.islice(remaining, skip))) * stride
    for keys in map(hold, remaining):
        yield Tickets(key, position, keys, spares, stride)
        position += operator.length_hint(keys) * stride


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
        return _core.permutation(_core.key(_SHUFFLE, self.seed, self.epoch), len(self))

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


class EpochCounter:
    """The epoch goes up at each iter(), unless set_epoch was called on the loader or a sampler."""

    def __init__(self) -> None:
        self._next = 0
        self._seen: int | None = None  # the sampler's epoch, when we last looked

    def set(self, epoch: int, sampler: Any) -> None:
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        self.go_on_from(epoch, sampler)

    def go_on_from(self, epoch: int, sampler: Any) -> None:
        self._next, self._seen = epoch, getattr(sampler, "epoch", None)
        if isinstance(sampler, Seeded):
            sampler._epoch_was_set = False

    def was_told(self, sampler: Any) -> bool:
        told = getattr(sampler, "epoch", None)
        was_set = getattr(sampler, "_epoch_was_set", False)
        return isinstance(told, int) and (was_set or told != self._seen)

    def peek(self, sampler: Any) -> int:
        return int(sampler.epoch) if self.was_told(sampler) else self._next

    def begin(self, sampler: Any) -> int:
        epoch = self.peek(sampler)
        if isinstance(sampler, Seeded):
            sampler.epoch = epoch
        self.go_on_from(epoch + 1, sampler)
        return epoch
