"""Shards that are read from front to back, several at once."""

import contextlib
import functools
import itertools
import operator
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ... import _core
from ..._base.arguments import positive
from ..._base.cached import cached_property
from ..._base.errors import already_named, samples_lost, with_lost_count
from ..._base.seeds import SeedUse
from ..._io.background import stop_all
from ..._io.locations import Location
from ..._io.store import StoreKind, cache_folder, open_store
from ..._order.share import Share
from .._streaming.base import Streamed
from .._streaming.order import (
    DEFAULT_BUFFER,
    FEW_SHARDS,
    Records,
    draws,
    fitted,
    round_robin,
    shuffled,
)
from .format import ShardFormat
from .parts import Part, even_share, in_window, parts_of
from .reading import Record, ShardReader
from .sizes import PACK_MANIFEST, noted_size, packed_sizes

# It decides the order of a shuffled epoch, and so what a saved state means.
_INTERLEAVED = 4

# Its multiples spread evenly, so a few epochs begin all over the list of shards.
_GOLDEN_RATIO = 0.618033988749895

_PREFETCHED_SHARDS = 8
_READ_AHEAD_BYTES = 64 << 20  # The shards being read share this. It is a large batch or two.
_IDLE_BYTES = 512 << 20


@dataclass
class _Pass:
    """One reading of a rank's parts."""

    share: Share
    width: int  # So many shards take turns.
    opened: list[ShardReader] = field(default_factory=list)  # These readers are at work.
    first: ShardReader | None = None
    accounted_for: int = 0  # It counts the samples that came, and those known to be lost.
    uncounted: Record | None = None  # It marks where a shard of unknown size broke off.


class StreamedShards(Streamed):
    """Decides which records of which shards a rank reads, and reads them."""

    _format: ShardFormat
    _keeps_to_quota = True
    # It has each shard's count of samples, if every rank knows those without reading.
    _sizes: list[int] | None = None
    _has_looked_for_sizes = False

    def __init__(
        self,
        locations: list[Location],
        *,
        length: int | Sequence[int] | None = None,
        shuffle_buffer: int | None = None,
        shard_cache: bool | str | os.PathLike[str] | None = None,
        shard_cache_bytes: int | None = None,
    ) -> None:
        def checked(name: str, value: int | None) -> int | None:
            return None if value is None else positive(name, value)

        self._locations = locations
        if isinstance(length, Sequence) or getattr(length, "ndim", False):
            self._sizes = _checked_sizes(length, len(locations))
            length = sum(self._sizes)
        self.length = checked("length", length)
        self.shuffle_buffer = checked("shuffle_buffer", shuffle_buffer)
        self._cache_bytes = checked("shard_cache_bytes", shard_cache_bytes)
        self._cache_folder = _cache_folder(shard_cache)
        if self._cache_folder is None and shard_cache_bytes is not None:
            raise ValueError("shard_cache_bytes needs shard_cache")
        if self._cache_folder and not any(location.protocol for location in locations):
            raise ValueError("shard_cache keeps remote shards, but these are all local")

    @cached_property
    def _pool(self) -> _core.Pool:
        """Kept between epochs, which then fill their shuffle buffer without fresh pages."""
        pool = _core.Pool()
        pool.keep(_IDLE_BYTES)
        return pool

    def _files(self) -> list[tuple[str, int | None]]:
        return [(location.name, location.size) for location in self._locations]

    @cached_property
    def _counted(self) -> dict[int, int]:
        """The samples of each shard that this process has read to its end."""
        return {}

    def _records(self, share: Share) -> Records:
        return fitted(share, self._one_pass)

    def _one_pass(self, share: Share, repeat: int) -> Records:
        shuffles = share.shuffle or self.shuffle_buffer is not None
        size = self.shuffle_buffer or DEFAULT_BUFFER
        if self._sizes is None and not self._has_looked_for_sizes:
            self._sizes, self._has_looked_for_sizes = packed_sizes(self._locations, share), True
        parts = self._parts(share, shuffles, repeat)
        share = replace(share, held=share.held + size * shuffles)
        run = _Pass(share, _INTERLEAVED if shuffles else 1)
        read = functools.partial(self._records_of, run=run)
        records = round_robin(map(read, parts, self._readers(parts, run)), run.width)
        if repeat:
            records = (record for record in records if isinstance(record.members, dict))
        elif share.rotates:
            records = self._within_quota(itertools.chain(records, self._report_shortfall(run)), run)
        records = itertools.islice(records, share.count)
        if shuffles:
            draw = draws(SeedUse.SHARD_BUFFER, share.seed, share.epoch, share.rank, repeat)
            records = shuffled(records, size, draw)
        try:
            yield from records
        finally:
            stop_all(reader.background for reader in run.opened)

    # The following methods choose the records that a rank reads.

    def _order(self, seed: int, epoch: int, shuffles: bool) -> list[int]:
        count = len(self._locations)
        if not shuffles:
            return list(range(count))
        return list(map(int, _core.permutation(_core.key(SeedUse.SHARD_ORDER, seed, epoch), count)))

    def _has_few_shards(self, share: Share) -> bool:
        return len(self._locations) <= FEW_SHARDS * share.world_size

    def _parts(self, share: Share, shuffles: bool, repeat: int) -> list[Part]:
        order = self._order(share.seed, share.epoch, shuffles)
        if not share.rotates or share.length is None or share.quota is None:
            return _parts_of_rank(order, share)
        if (sizes := self._sizes) is not None:
            parts = in_window(list(map(Part, order)), sizes, share.length, share.epoch)
            return even_share(parts, sizes, share.rank, share.world_size)
        if self._has_few_shards(share):
            # A rank keeps its shards, so that it can give later what one epoch leaves out.
            places = {shard: place for place, shard in enumerate(order)}
            parts = _parts_of_rank(self._order(share.seed, 0, shuffles), share)
            parts.sort(key=lambda part: places[part.shard])
            if repeat or not share.epoch:
                return parts
            return in_window(parts, self._count(parts, share), share.quota, share.epoch)
        parts = _parts_of_rank(order, share)
        if shuffles or share.world_size == 1:
            return parts
        first = int(share.epoch * _GOLDEN_RATIO % 1 * len(parts))
        return parts[first:] + parts[:first]

    def _count(self, parts: list[Part], share: Share) -> dict[int, int]:
        """Counts the records of each part's shard. The damage that ends one counts as a record."""
        sizes = dict(self._counted)
        unknown = [part.shard for part in parts if part.shard not in sizes]
        run = _Pass(share, _INTERLEAVED)
        # Parts that begin beyond the end keep no record.
        readers = self._readers((Part(shard, start=sys.maxsize) for shard in unknown), run)
        try:
            for shard, reader in zip(unknown, readers, strict=True):
                deque(reader.background.items(share.timeout, share.closed), maxlen=0)
                sizes[shard] = reader.count + (reader.loss is not None)
                if reader.has_read_all:
                    self._counted[shard] = reader.count
        finally:
            stop_all(reader.background for reader in run.opened)
        return sizes

    def _within_quota(self, records: Iterator[Record], run: _Pass) -> Iterator[Record]:
        quota = run.share.quota
        if quota is None or self._sizes is not None or self._has_few_shards(run.share):
            return itertools.islice(records, quota)
        return itertools.chain(
            itertools.islice(records, max(quota - 1, 0)), self._last(records, run) if quota else ()
        )

    def _last(self, records: Iterator[Record], run: _Pass) -> Iterator[Record]:
        """Yields the quota's last record. Raises if no epoch would ever read those after it."""
        last = list(itertools.islice(records, 2))
        is_fixed = run.width == run.share.world_size == 1
        if last[1:] and last[1].loss is None and (is_fixed or run.first in run.opened):
            raise ValueError(
                f"length={run.share.length} ends the epoch in {last[1].shard}, and no epoch would "
                "come to the samples after that. Give the count of all samples as length=, or a "
                "list with that of each shard. Stream(dataset).take(n) gives just the first n"
            )
        yield from last[:1]

    # The following methods read those records.

    def _readers(self, parts: Iterable[Part], run: _Pass) -> Iterator[ShardReader]:
        cache, remaining = None, iter(parts)
        if self._cache_folder is not None:
            cache = open_store(StoreKind.SHARDS, self._cache_folder, self._cache_bytes)
        waiting: deque[ShardReader] = deque()
        while True:
            for part in itertools.islice(remaining, _PREFETCHED_SHARDS + 1 - len(waiting)):
                location, held = self._locations[part.shard], run.share.held
                reader = ShardReader(location, part, self._format, self._pool, cache, held)
                run.first = run.first or reader
                run.opened.append(reader)
                waiting.append(reader)
            if not waiting:
                return
            waiting[0].background.set_budget(_READ_AHEAD_BYTES // run.width)
            yield waiting.popleft()

    def _records_of(self, part: Part, reader: ShardReader, run: _Pass) -> Iterator[Record]:
        location = self._locations[part.shard]
        size = self._sizes[part.shard] if run.share.rotates and self._sizes else None
        for piece in reader.background.items(run.share.timeout, run.share.closed):
            if size is not None and reader.count > size:
                source = PACK_MANIFEST if self._has_looked_for_sizes else "length="
                raise ValueError(f"{location.name} has more than the {size} samples in {source}")
            if reader.has_read_all:
                self._counted[part.shard] = reader.count
            if piece and piece[0] is reader.loss:
                break
            run.accounted_for += len(piece)
            yield from piece
        run.opened.remove(reader)
        loss = reader.loss
        if loss is None:
            if size is None or part.count_in(reader.count) == part.count_in(size):
                return
            text = f"{location.name}: it ends after {reader.count} of its {size} samples"
            loss = Record(location.name, None, already_named(OSError(text)))
        assert isinstance(loss.members, Exception)
        if size is None:
            with contextlib.suppress(OSError):  # The server may be what has failed.
                size = noted_size(location, run.share)
        if size is None:
            run.uncounted = loss
        else:
            with_lost_count(part.count_in(size) - part.count_in(reader.count), loss.members)
        run.accounted_for += samples_lost(loss.members)
        yield loss

    def _report_shortfall(self, run: _Pass) -> Iterator[Record]:
        """Yields an error for what a broken shard of unknown size lost, once the end shows it."""
        expected = run.share.quota or (self.length if run.share.world_size == 1 else None)
        if run.uncounted and (missing := (expected or 0) - run.accounted_for) > 0:
            # A shuffle may bring this record before that of the damage, so it repeats the cause.
            name, cause = run.uncounted.shard, run.uncounted.members
            text = f"since it broke off with {cause!r}, the epoch falls short of its length"
            error = OSError(f"{name}: {text}")
            yield Record(name, None, with_lost_count(missing, already_named(error)))


def _parts_of_rank(order: list[int], share: Share) -> list[Part]:
    parts = parts_of(len(order), share.rank, share.world_size)
    return [part._replace(shard=order[part.shard]) for part in parts]


def _checked_sizes(length: Any, shards: int) -> list[int]:
    sizes = list(map(operator.index, length))
    if len(sizes) != shards or min(sizes) < 0:
        raise ValueError(f"length must be a count, or one count for each of the {shards} shards")
    return sizes


def _cache_folder(choice: bool | str | os.PathLike[str] | None) -> str | None:
    if choice is None or choice is False:
        return None
    folder = cache_folder() if choice is True else choice
    if folder is None:
        raise ValueError("shard_cache=True needs a home folder or FASTLOADER_CACHE_DIR")
    return os.path.abspath(os.path.expanduser(folder))
