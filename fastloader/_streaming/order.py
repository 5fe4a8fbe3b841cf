"""The order of a stream: sharing out, shuffling and padding. None of it depends on timing."""

from __future__ import annotations

import contextlib
import itertools
import math
import random
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from .. import _core
from .base import Share

T = TypeVar("T")
Records = Generator[Any, None, None]

DEFAULT_BUFFER = 1000


class Part(NamedTuple):
    """The records of a shard whose number, modulo `period`, is in `turns`."""

    shard: int
    turns: range
    period: int


def parts_of(shards: int, rank: int, world_size: int) -> Iterator[Part]:
    """Laid end to end, the shards are cut into equal lengths, one for each rank. So a rank shares
    at most its first and its last shard with others, however few there are."""
    common = math.gcd(shards, world_size)
    span, period = shards // common, world_size // common
    start, end = rank * span, (rank + 1) * span
    for shard in range(start // period, -(-end // period)):
        first = shard * period
        yield Part(shard, range(max(start - first, 0), min(end - first, period)), period)


def draws(*key: int) -> Callable[[], float]:
    """random() is the one method whose values Python promises to keep."""
    return random.Random(_core.key(*key)).random


def shuffled(items: Iterator[T], size: int, draw: Callable[[], float]) -> Iterator[T]:
    buffer = list(itertools.islice(items, size))
    if len(buffer) == size:
        for item in items:
            slot = int(draw() * size)
            yield buffer[slot]
            buffer[slot] = item
    while buffer:
        slot = int(draw() * len(buffer))
        buffer[slot], buffer[-1] = buffer[-1], buffer[slot]
        yield buffer.pop()


def in_turns(sources: Iterable[Iterator[T]], width: int) -> Iterator[T]:
    """An item from each of `width` sources in turn. One that ends makes room for the next."""
    waiting = iter(sources)
    active = deque(itertools.islice(waiting, width))
    while active:
        for item in active[0]:
            yield item
            active.rotate(-1)
            break
        else:
            active.popleft()
            active.extendleft(itertools.islice(waiting, 1))


def _padded(share: Share, one_pass: Callable[[Share, int], Records]) -> Records:
    assert share.count is not None
    missing = share.count
    for lap in itertools.count():
        if missing == 0:
            return
        before = missing
        with contextlib.closing(one_pass(replace(share, count=missing), lap)) as records:
            for record in itertools.islice(records, missing):
                missing -= 1
                yield record
        if missing == before:
            if share.world_size == 1:
                raise ValueError("the stream has no good sample with which to fill its length")
            # With none of its own, a rank borrows: the others would wait for it for ever.
            share = replace(share, rank=0, world_size=1)


def fitted(share: Share, one_pass: Callable[[Share, int], Records]) -> Records:
    """Applies `count` and `skip` to `one_pass(share, lap)`, which gives a rank's records once.

    Laps after the first are padding, and leave out bad records, which were reported already.
    """
    records = one_pass(share, 0) if share.count is None else _padded(share, one_pass)
    with contextlib.closing(records):
        yield from itertools.islice(records, share.skip, None)
