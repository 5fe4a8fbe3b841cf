"""Three ways to give any row of one column of one Parquet file, at a small cost for each."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ... import _core
from ..._base.dtypes import Array
from ..._base.frameworks import required
from ..._io.store import StoreKind, cache_folder, open_store
from .._file import File
from .arrow import ArrowColumn, Unreadable
from .handles import ForkSafeLock, Memo
from .parquet_pages import CHUNK, PLACE, Codec, decompress, find_values, read_chunks
from .table import Spans

_READ_BYTES = 1 << 20
_PIECE_BYTES = 32 << 10
_MAX_PIECE_ROWS = 256
_MEMORY_WITHOUT_A_DISK = 256 << 20


@contextlib.contextmanager
def opened(file: File) -> Iterator[Any]:
    file.require_unchanged()
    pa, parquet = required("pyarrow"), required("pyarrow.parquet")
    with pa.OSFile(os.fsencode(file.path)) as source:
        yield parquet.ParquetFile(
            source, buffer_size=_READ_BYTES, pre_buffer=False, page_checksum_verification=True
        )


def _store_key(version: str, file: File, *more: str | int) -> bytes:
    return ascii((version, *file.version, *more)).encode()


def _remembered(key: bytes, dtype: np.dtype[Any], find: Callable[[], Array]) -> Array:
    store = open_store(StoreKind.SHARD_OFFSETS, cache_folder())
    if (stored := store.get(key)) is None:
        store.put(key, stored := find().tobytes())
    return np.frombuffer(stored, dtype)


def find_chunks(file: File, groups: int, leaves: int) -> Array:
    key = _store_key("parquet chunks 1", file)
    chunks = _remembered(key, CHUNK, lambda: read_chunks(file.path))
    if len(chunks) != groups * leaves:
        raise ValueError("the footer is damaged")
    return chunks.reshape(groups, leaves)


def find_places(file: File, leaf: Any, chunks: Array, group_rows: list[int]) -> Array | None:
    """Returns where each value lies, or None if the values cannot be read in place."""
    key, top = _store_key("parquet places 1", file, leaf.path), leaf.max_definition_level
    try:
        return _remembered(key, PLACE, lambda: find_values(file.path, chunks, group_rows, top))
    except Exception:  # If the file is at fault, pyarrow will say so for the rows concerned.
        return None


def _require_rows(found: int, promised: int) -> None:
    """Raises if pyarrow has passed over a page of an unknown type, which shifts later values."""
    if found != promised:
        raise ValueError(f"its row group is damaged: it has {found} of its {promised} values")


class InPlace:
    """Gives a binary value as a range of the file, or decompresses the few blocks that hold it."""

    def __init__(self, file: File, places: Array, paths: Resident | Spilled | None) -> None:
        self._file, self._places = file, places
        self._paths = paths  # An image whose bytes are null has a path instead.

    def __getitem__(self, row: int) -> Any:
        offset, stored, size, skip, length, codec = self._places.item(row)
        if codec == Codec.NULL:
            value = None if self._paths is None else self._paths[row]
            return value and value["path"]
        span = self._file.range(offset, stored)
        if codec == Codec.UNCOMPRESSED:
            return span
        value = decompress(codec, _core.read_range(span), size)[skip : skip + length]
        # A view would keep all the blocks alive for as long as the batch is.
        return value if 2 * length > size else bytes(value)


class Resident:
    """A small column, read whole when it is first needed."""

    def __init__(self, file: File, name: str) -> None:
        self._file, self._name, self._memo = file, name, Memo()

    def _chunks(self, parquet: Any, group: int) -> list[Any]:
        rows = parquet.metadata.row_group(group).num_rows
        try:
            column = parquet.read_row_group(group, [self._name], False).column(0)
            _require_rows(len(column), rows)
        except (OSError, ValueError, NotImplementedError) as error:
            return [Unreadable(rows, str(error))]
        return list(column.chunks)

    def __getitem__(self, row: int) -> Any:
        if not self._memo:
            with opened(self._file) as parquet:
                groups = range(parquet.num_row_groups)
                chunks = [chunk for group in groups for chunk in self._chunks(parquet, group)]
            self._memo["column"] = ArrowColumn(chunks)
        return self._memo["column"][row]


class Spilled:
    """A large column. A row group is read once, and kept in the store in pieces of a few rows."""

    _one_at_a_time = ForkSafeLock()  # It bounds the memory, and spares double work.

    def __init__(self, file: File, name: str, group_rows: list[int], size: int) -> None:
        self._file, self._name, self._groups = file, name, Spans(group_rows)
        self._group_rows = group_rows
        rows = _PIECE_BYTES * self._groups.total // max(size, 1)
        self._piece_rows = min(max(rows, 1), _MAX_PIECE_ROWS)

    def _key(self, group: int, piece: int | str) -> bytes:
        return _store_key("parquet rows 1", self._file, self._name, self._piece_rows, group, piece)

    def _spill(self, store: _core.Store, group: int, wanted: int) -> bytes:
        """Stores a row group and returns its `wanted` piece, which the store may not keep."""
        pa, kept, rows = required("pyarrow"), b"", 0
        with opened(self._file) as parquet:
            batches = parquet.iter_batches(self._piece_rows, [group], [self._name], False)
            for piece, batch in enumerate(batches):
                sink, batch = pa.BufferOutputStream(), batch.replace_schema_metadata()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                data = sink.getvalue().to_pybytes()
                store.put(self._key(group, piece), data)
                rows += len(batch)
                if piece == wanted:
                    kept = data
        _require_rows(rows, self._group_rows[group])
        store.put(self._key(group, "whole"), b"1")
        return kept

    def _stored(self, store: _core.Store, group: int, piece: int) -> bytes | None:
        """Returns a stored piece, but only once all of its row group has proved sound."""
        return store.get(self._key(group, "whole")) and store.get(self._key(group, piece))

    def __getitem__(self, row: int) -> Any:
        ((group, row),) = self._groups.locate([row])
        piece, row = divmod(row, self._piece_rows)
        store = open_store(
            StoreKind.TABLE_ROWS, cache_folder(), memory_bytes=_MEMORY_WITHOUT_A_DISK
        )
        if (data := self._stored(store, group, piece)) is None:
            with self._one_at_a_time:
                data = self._stored(store, group, piece) or self._spill(store, group, piece)
        return ArrowColumn(required("pyarrow").ipc.open_stream(data).read_next_batch().columns)[row]
