"""Tickets: a batch's keys, with all that decides their randomness and their replacements."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .. import _core
from .._base.seeds import SeedUse

# An executor takes a batch's keys as the sampler gave them, as a list, or if possible as an array.
Keys = Literal["given", "list", "array"]

RESERVE_SIZE = 256
_MAX_REPLACEMENT_TRIES = 1000


class Tickets(NamedTuple):
    """Names the samples of one batch.

    Attributes:
        position: The place of the first sample in the epoch.
        keys: The samples' keys. For plain rows they are often an int64 array.
        spares: Keys that may stand in for a bad one.
        stride: The step from one position to the next. The other ranks have those between.
    """

    epoch_key: int
    position: int
    keys: list[Any]
    spares: Sequence[Any]
    stride: int = 1

    def random_keys(self) -> list[int]:
        return _core.sample_keys(self.epoch_key, self.position, self.stride, self.keys)

    def random_key(self, slot: int, key: Any) -> int:
        try:
            index = operator.index(key)
        except TypeError:  # A key may be anything, such as a name or an array of indices.
            index = 0
        return _core.key(self.epoch_key, self.position + slot * self.stride, index)

    def batch_key(self) -> int:
        return _core.key(SeedUse.BATCH, self.epoch_key, self.position)

    def generators_key(self) -> int:
        """Returns what seeds the global generators while the user's code makes the batch."""
        return _core.key(SeedUse.GLOBAL_GENERATORS, self.epoch_key, self.position)

    def replacements(self, slot: int) -> Iterator[Any]:
        """Yields the keys to try, in turn, in place of a bad sample."""
        start = _core.key(SeedUse.REPLACEMENT, self.epoch_key, self.position + slot * self.stride)
        count = len(self.spares)
        tries = min(count, _MAX_REPLACEMENT_TRIES)
        for attempt in range(tries):
            yield self.spares[(start + attempt * count // tries) % count]
        yield from self.keys


def epoch_key(seed: int, epoch: int, rank: int) -> int:
    return _core.key(SeedUse.SAMPLES, seed, epoch, rank)


def each(items: Iterator[Any]) -> Iterator[Any]:
    """Only next() is called: a sampler that is its own iterator may start over at iter()."""
    end = object()
    while (item := next(items, end)) is not end:
        yield item


def places_of(keys: Any) -> int:
    """A batch of unknown length takes one place, so that no two have the same randomness."""
    return operator.length_hint(keys, 1)


def issue_tickets(
    batches: Iterator[Any],
    key: int,
    spares: Sequence[Any] | None,
    hold: Callable[[Any], Any],
    position: int = 0,
    stride: int = 1,
    skip: int = 0,
) -> Iterator[Tickets]:
    """Yields tickets lazily, since a sampler may be endless. `hold` copies a batch's keys.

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
    position += sum(map(places_of, itertools.islice(remaining, skip))) * stride
    for keys in map(hold, remaining):
        places = places_of(keys)  # An iterator of keys has none left afterwards.
        yield Tickets(key, position, keys, spares, stride)
        position += places * stride
