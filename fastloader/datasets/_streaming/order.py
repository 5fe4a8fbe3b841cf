"""The order of a stream: sharing out, shuffling and padding. None of it depends on timing."""

import contextlib
import itertools
import random
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from ... import _core
from ..._order.share import Share

T = TypeVar("T")
Records = Generator[Any, None, None]

DEFAULT_BUFFER = 1000
# With up to so many shards a rank, it is affordable to read them just to count their samples.
FEW_SHARDS = 16


def draws(*key: int) -> Callable[[], float]:
    """Returns a seeded `random()`, the one method whose values Python promises to keep."""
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


def round_robin(sources: Iterable[Iterator[T]], width: int) -> Iterator[T]:
    """Yields an item from each of `width` sources in turn. The next replaces one that ends."""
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


def window_start(total: int, count: int, epoch: int) -> int:
    """Returns where an epoch's `count` records begin, so that later epochs cover all `total`."""
    if not 0 < count < total:
        return 0
    return min(epoch % -(-total // count) * count, total - count)


def _padded(share: Share, one_pass: Callable[[Share, int], Records]) -> Records:
    assert share.count is not None
    missing = share.count
    for repeat in itertools.count():
        if missing == 0:
            return
        if repeat == 1:
            share.padding_starts.append(share.count - missing)
        before = missing
        with contextlib.closing(one_pass(replace(share, count=missing), repeat)) as records:
            for record in itertools.islice(records, missing):
                missing -= 1
                yield record
        if missing == before:
            if share.world_size == 1:
                raise ValueError("the stream has no good sample with which to fill its length")
            # With none of its own, a rank borrows: the others would wait for it for ever.
            share = replace(share, rank=0, world_size=1)


def fitted(share: Share, one_pass: Callable[[Share, int], Records]) -> Records:
    """Applies `count` and `skip` to `one_pass(share, repeat)`, which gives a rank's records once.

    Repeats after the first are padding, and leave out bad records, which were reported already.
    """
    records = one_pass(share, 0) if share.count is None else _padded(share, one_pass)
    with contextlib.closing(records):
        yield from itertools.islice(records, share.skip, None)
