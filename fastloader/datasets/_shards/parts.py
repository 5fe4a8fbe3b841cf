"""Which records of which shards a rank reads."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._streaming.order import window_start

Sizes = Sequence[int] | dict[int, int]  # These are the counts of records, by shard.


class Part(NamedTuple):
    """The records of a shard from `start` to `stop` whose number modulo `period` is in `turns`."""

    shard: int
    turns: range = range(1)
    period: int = 1
    start: int = 0
    stop: int | None = None

    def _count_before(self, number: int) -> int:
        rounds, rest = divmod(number, self.period)
        return rounds * len(self.turns) + min(max(rest - self.turns.start, 0), len(self.turns))

    def _number_of(self, place: int) -> int:
        rounds, rest = divmod(place + self._count_before(self.start), len(self.turns))
        return rounds * self.period + self.turns[rest]

    def count_in(self, size: int) -> int:
        """Returns how many records the part has, if its shard has `size`."""
        end = size if self.stop is None else min(size, self.stop)
        return max(self._count_before(end) - self._count_before(self.start), 0)

    def between(self, first: int, last: int, size: int) -> Part:
        stop = self.stop if last >= self.count_in(size) else self._number_of(last)
        return self._replace(start=self._number_of(first), stop=stop)


def parts_of(shards: int, rank: int, world_size: int) -> Iterator[Part]:
    """Yields a rank's parts of the shards.

    The shards are laid end to end and cut into equal lengths. So a rank shares at most its first
    and its last shard with others, however few there are.
    """
    common = math.gcd(shards, world_size)
    span, period = shards // common, world_size // common
    start, end = rank * span, (rank + 1) * span
    for shard in range(start // period, -(-end // period)):
        first = shard * period
        yield Part(shard, range(max(start - first, 0), min(end - first, period)), period)


def _total(parts: Iterable[Part], sizes: Sizes) -> int:
    return sum(part.count_in(sizes[part.shard]) for part in parts)


def _cut(parts: list[Part], sizes: Sizes, start: int, count: int) -> list[Part]:
    """Returns the parts that hold `count` records from `start` on, if all are laid end to end."""
    kept = []
    for part in parts:
        size = sizes[part.shard]
        own = part.count_in(size)
        if max(start, 0) < min(start + count, own):
            kept.append(part.between(max(start, 0), start + count, size))
        start -= own
    return kept


def in_window(parts: list[Part], sizes: Sizes, count: int, epoch: int) -> list[Part]:
    """Returns the parts in order, without the records beyond `count`, which other epochs give."""
    total = _total(parts, sizes)
    if total <= count:
        return parts
    by_shard = sorted(parts, key=lambda part: part.shard)
    window = _cut(by_shard, sizes, window_start(total, count, epoch), count)
    kept = {part.shard: part for part in window}
    return [kept[part.shard] for part in parts if part.shard in kept]


def even_share(parts: list[Part], sizes: Sequence[int], rank: int, world_size: int) -> list[Part]:
    """Returns a rank's parts. The first ranks get one record more if the count does not divide."""
    each, more = divmod(_total(parts, sizes), world_size)
    return _cut(parts, sizes, rank * each + min(rank, more), each + (rank < more))
