"""Shards that are read from front to back, several at once."""

from __future__ import annotations

import abc
import itertools
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import _core
from .._common.arguments import positive
from .._common.cached import cached_property
from .._common.seeds import Use
from .._common.store import Kind, cache_folder, open_store
from .ahead import stop_all
from .base import Share, Streamed
from .locations import Location
from .order import DEFAULT_BUFFER, Records, draws, fitted, in_turns, parts_of, shuffled
from .reading import Parser, Record, ShardReader

# It decides the order of a shuffled epoch, and so what a saved state means.
_INTERLEAVED = 4

_OPENED_AHEAD = 8
_READ_AHEAD_BYTES = 64 << 20  # over the shards whose turn it is; a large batch or two
_IDLE_BYTES = 512 << 20


class StreamedShards(Streamed):
    def __init__(
        self,
        locations: list[Location],
        *,
        length: int | None = None,
        shuffle_buffer: int | None = None,
        shard_cache: bool | str | os.PathLike[str] | None = None,
        shard_cache_bytes: int | None = None,
    ) -> None:
        def checked(name: str, value: int | None) -> int | None:
            return None if value is None else positive(name, value)

        self._locations = locations
        self.length = checked("length", length)
        self.shuffle_buffer = checked("shuffle_buffer", shuffle_buffer)
        self._cache_bytes = checked("shard_cache_bytes", shard_cache_bytes)
        self._cache_folder = _cache_folder(shard_cache)
        if self._cache_folder is None and shard_cache_bytes is not None:
            raise ValueError("shard_cache_bytes needs shard_cache")
        if self._cache_folder and not any(location.protocol for location in locations):
            raise ValueError("shard_cache keeps remote shards, but these are all local")

    @abc.abstractmethod
    def _parser(self) -> Parser: ...

    @cached_property
    def _pool(self) -> _core.Pool:
        """Kept between epochs, which then fill their shuffle buffer without fresh pages."""
        pool = _core.Pool()
        pool.keep(_IDLE_BYTES)
        return pool

    def _files(self) -> list[tuple[str, int | None]]:
        return [(location.name, location.size) for location in self._locations]

    def _records(self, share: Share) -> Records:
        return fitted(share, self._one_pass)

    def _one_pass(self, share: Share, lap: int) -> Records:
        shuffles = share.shuffle or self.shuffle_buffer is not None
        size = self.shuffle_buffer or DEFAULT_BUFFER
        share = replace(share, held=share.held + size * shuffles)
        opened: list[ShardReader] = []
        width = _INTERLEAVED if shuffles else 1
        records = in_turns(self._shards(share, shuffles, width, opened), width)
        if lap:
            records = (record for record in records if isinstance(record.members, dict))
        records = itertools.islice(records, share.count)
        if shuffles:
            draw = draws(Use.SHARD_BUFFER, share.seed, share.epoch, share.rank, lap)
            records = shuffled(records, size, draw)
        try:
            yield from records
        finally:
            stop_all(reader.ahead for reader in opened)

    def _shards(
        self, share: Share, shuffles: bool, width: int, opened: list[ShardReader]
    ) -> Iterator[Iterator[Record]]:
        """The records of each of the rank's shards. `opened` holds the readers that are at work."""
        count, cache = len(self._locations), None
        order: Any = range(count)
        if shuffles:
            order = _core.permutation(_core.key(Use.SHARD_ORDER, share.seed, share.epoch), count)
        if self._cache_folder is not None:
            cache = open_store(Kind.SHARDS, self._cache_folder, self._cache_bytes)

        def records_of(reader: ShardReader) -> Iterator[Record]:
            for piece in reader.ahead.items(share.timeout):
                yield from piece
            opened.remove(reader)

        parts = parts_of(count, share.rank, share.world_size)
        waiting: deque[ShardReader] = deque()
        while True:
            for part in itertools.islice(parts, _OPENED_AHEAD + 1 - len(waiting)):
                location = self._locations[order[part.shard]]
                reader = ShardReader(location, part, self._parser(), self._pool, cache, share.held)
                opened.append(reader)
                waiting.append(reader)
            if not waiting:
                return
            waiting[0].ahead.allow(_READ_AHEAD_BYTES // width)
            yield records_of(waiting.popleft())


def _cache_folder(choice: bool | str | os.PathLike[str] | None) -> str | None:
    if choice is None or choice is False:
        return None
    folder = cache_folder() if choice is True else choice
    if folder is None:
        raise ValueError("shard_cache=True needs a home folder or FASTLOADER_CACHE_DIR")
    return os.path.abspath(os.path.expanduser(folder))
