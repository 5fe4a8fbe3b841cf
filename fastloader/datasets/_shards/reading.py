"""From one shard's bytes to its undecoded records."""

import contextlib
import sys
from collections.abc import Generator
from typing import Any

import numpy as np

from ... import _core
from ..._base.errors import with_source
from ..._io.background import BackgroundReader
from ..._io.decompression import Decompressed, Readable
from ..._io.locations import Location
from ..._io.remote.download import CachedDownload, Download
from .format import ShardFormat, WindowParser
from .parts import Part

_WINDOW_BYTES = 1 << 20
_LARGEST_WINDOW = 1 << 30  # A small file may inflate to any size.
_POOLED_BYTES = 16 << 10  # Smaller values are left to Python's allocator.
_MOST_VIEWS = 16
_MOST_VIEWED_BYTES = 192 << 20
_RECORD_OVERHEAD = 512  # A record's Python objects take about so many bytes.
_WAITING_BUDGET = 1  # A shard whose turn is yet to come reads one window.

Members = dict[str, Any] | Exception


class Record:
    """A sample as it lay in its shard, or the error in its place."""

    __slots__ = ("key", "members", "shard")

    def __init__(self, shard: str, key: str | int | None, members: Members) -> None:
        self.shard, self.key, self.members = shard, key, members

    def __repr__(self) -> str:
        if self.key is None:
            return self.shard
        where = f"sample {self.key!r}" if isinstance(self.key, str) else f"byte {self.key}"
        return f"{self.shard}, {where}"

    @property
    def loss(self) -> Exception | None:
        error = self.members
        return with_source(repr(self), error) if isinstance(error, Exception) else None

    def __reduce__(self) -> tuple[Any, ...]:
        members = self.members
        if isinstance(members, dict):
            members = {k: bytes(v) if isinstance(v, memoryview) else v for k, v in members.items()}
        return Record, (self.shard, self.key, members)


class Window:
    """The bytes of a shard that are not parsed yet."""

    def __init__(self, source: Readable, pool: _core.Pool) -> None:
        self._source, self._pool = source, pool
        self._memory = pool.empty((_WINDOW_BYTES,), np.uint8).data
        self._filled = 0
        self.has_ended = False
        self.error: Exception | None = None  # It is set if a failed read ended the shard.

    def _grow(self) -> None:
        try:
            larger = self._pool.empty((2 * len(self._memory),), np.uint8).data
        except MemoryError:
            raise MemoryError(f"no memory for a sample of over {self._filled:,} bytes") from None
        larger[: self._filled] = self._memory[: self._filled]
        self._memory = larger

    def fill(self) -> memoryview:
        if self._filled >= _LARGEST_WINDOW:
            raise OSError(f"no sample ends within {_LARGEST_WINDOW >> 20} MiB, the most for one")
        # It grows with what has really come, never with what a header claims.
        if len(self._memory) < min(2 * self._filled, _LARGEST_WINDOW):
            self._grow()
        try:
            while self._filled < len(self._memory) and not self.has_ended:
                count = self._source.readinto(self._memory[self._filled :])
                self._filled += count
                self.has_ended = count == 0
        except Exception as error:
            self.error, self.has_ended = error, True
        return self._memory[: self._filled]

    def consume(self, count: int, is_viewed: bool) -> None:
        """Drops the first bytes. If the memory `is_viewed`, the rest moves to new memory."""
        rest = self._memory[count : self._filled]
        if is_viewed:
            self._memory = self._pool.empty((len(self._memory),), np.uint8).data
        self._memory[: len(rest)], self._filled = rest, len(rest)


class ShardReader:
    """Reads a rank's part of a shard on a thread of its own, from the moment it is made.

    Up to `held` of its records may wait in shuffle buffers.
    """

    def __init__(
        self,
        location: Location,
        part: Part,
        format: ShardFormat,
        pool: _core.Pool,
        cache: _core.Store | None = None,
        held: int = 0,
    ) -> None:
        self.count = 0  # It counts the shard's records so far, of every rank.
        self.has_read_all = False
        self.loss: Record | None = None  # It is the last record, if the shard broke off.
        self._held = held
        self._name, self._part, self._pool = location.name, part, pool
        self._parser = WindowParser(format)
        download = None
        if location.protocol is not None:
            download = Download(location) if cache is None else CachedDownload(location, cache)
        self.background = BackgroundReader(
            self._pieces(download), _WAITING_BUDGET, download.interrupt if download else None
        )

    def _pieces(self, download: Download | None) -> Generator[tuple[list[Record], int], None, None]:
        try:
            with contextlib.closing(download or open(self._name, "rb", buffering=0)) as source:
                yield from self._parse(Window(Decompressed(source), self._pool))
        except Exception as error:
            # Its traceback would keep the window alive.
            self.loss = Record(
                self._name, None, with_source(self._name, error).with_traceback(None)
            )
            yield [self.loss], 0

    def _parse(self, window: Window) -> Generator[tuple[list[Record], int], None, None]:
        parser, (_, turns, period, start, stop) = self._parser, self._part
        end = sys.maxsize if stop is None else stop
        while not (window.has_ended or parser.broken or self.count >= end):
            data = window.fill()
            is_last = window.has_ended and window.error is None
            consumed, entries = parser.feed(data, is_last)
            whole = entries[: len(entries) - parser.broken]
            ours = [
                entry
                for number, entry in enumerate(whole, self.count)
                if number % period in turns and start <= number < end
            ]
            self.count += len(whole)
            self.has_read_all = is_last and not parser.broken
            yield self._take(ours, window, consumed)
        if self.count >= end:
            return
        # Damage that ends a shard goes to every rank that shares it, since each has lost some.
        if parser.broken:
            self.loss = Record(self._name, *entries[-1])
            yield [self.loss], 0
        elif window.error is not None:
            raise window.error

    def _can_view(self, count: int, kept: int, consumed: int) -> bool:
        """Whether records may be views of the window instead of copies.

        A view keeps its whole window alive. In a shuffle buffer that takes about three times the
        records' own size, and more if they are small or far apart.
        """
        is_dense = 0 < count <= _MOST_VIEWS and kept >= consumed * 3 // 4
        return is_dense and self._held * kept // count <= _MOST_VIEWED_BYTES

    def _copy(self, view: memoryview) -> bytes | memoryview:
        if len(view) < _POOLED_BYTES:
            return bytes(view)
        copy = self._pool.empty((len(view),), np.uint8).data
        copy[:] = view
        return copy

    def _take(
        self, entries: list[tuple[Any, Members]], window: Window, consumed: int
    ) -> tuple[list[Record], int]:
        """Returns records that outlast the window's next filling, and their size in bytes."""
        views = [
            (members, name)
            for _, members in entries
            if isinstance(members, dict)
            for name, value in members.items()
            if type(value) is memoryview
        ]
        kept = sum(len(members[name]) for members, name in views)
        is_viewed = self._can_view(len(entries), kept, consumed)
        if not is_viewed:
            for members, name in views:
                members[name] = self._copy(members[name])
        window.consume(consumed, is_viewed)
        records = [Record(self._name, key, members) for key, members in entries]
        return records, kept + _RECORD_OVERHEAD * max(len(records), 1)
