"""Three ways to give any row of one column of one Parquet file, at a small cost for each."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _core
from ..._dtypes import Array
from ..._frameworks import required
from ..._store import Kind, cache_folder, open_store
from .arrow import ArrowColumn, Unreadable
from .files import File, ForkSafeLock, Memo, Spans
from .parquet_pages import PLACE, Codec, decompress, find_values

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


def _store_key(version: str, file: File, column: str, *more: int) -> bytes:
    return ascii((version, *file, column, *more)).encode()


def find_places(file: File, metadata: Any, leaf: int) -> Array | None:
    """None if the values cannot be read in place."""
    store = open_store(Kind.SHARD_OFFSETS, cache_folder())
    key = _store_key("parquet places 1", file, metadata.schema.column(leaf).path)
    if (stored := store.get(key)) is not None:
        return np.frombuffer(stored, PLACE)
    try:
        places = find_values(file.path, metadata, leaf)
    except Exception:  # if the file is at fault, pyarrow will say so for the rows concerned
        return None
    store.put(key, places.tobytes())
    return places


class InPlace:
    """Binary values: a range of the file, or else a view of the few blocks that hold one."""

    def __init__(self, file: File, places: Array, paths: Resident | Spilled | None) -> None:
        self._file, self._places = file, places
        self._paths = paths  # which stand in for null values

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
        try:
            return list(parquet.read_row_group(group, [self._name], False).column(0).chunks)
        except (OSError, ValueError) as error:
            return [Unreadable(parquet.metadata.row_group(group).num_rows, str(error))]

    def __getitem__(self, row: int) -> Any:
        if not self._memo:
            with opened(self._file) as parquet:
                groups = range(parquet.num_row_groups)
                chunks = [chunk for group in groups for chunk in self._chunks(parquet, group)]
            self._memo["column"] = ArrowColumn(chunks)
        return self._memo["column"][row]


class Spilled:
    """A large column. A row group is read once, and kept in the store in pieces of a few rows."""

    _one_at_a_time = ForkSafeLock()  # which bounds the memory, and spares double work

    def __init__(self, file: File, name: str, group_rows: list[int], size: int) -> None:
        self._file, self._name, self._groups = file, name, Spans(group_rows)
        rows = _PIECE_BYTES * self._groups.total // max(size, 1)
        self._piece_rows = min(max(rows, 1), _MAX_PIECE_ROWS)

    def _key(self, group: int, piece: int) -> bytes:
        return _store_key("parquet rows 1", self._file, self._name, self._piece_rows, group, piece)

    def _spill(self, store: _core.Store, group: int, wanted: int) -> bytes:
        """Returns one piece itself, since the store may be too small to keep it."""
        pa, kept = required("pyarrow"), b""
        with opened(self._file) as parquet:
            batches = parquet.iter_batches(self._piece_rows, [group], [self._name], False)
            for piece, batch in enumerate(batches):
                sink, batch = pa.BufferOutputStream(), batch.replace_schema_metadata()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                data = sink.getvalue().to_pybytes()
                store.put(self._key(group, piece), data)
                if piece == wanted:
                    kept = data
        if not kept:
            raise ValueError(f"row group {group} has fewer rows than the file's footer says")
        return kept

    def __getitem__(self, row: int) -> Any:
        ((group, row),) = self._groups.locate([row])
        piece, row = divmod(row, self._piece_rows)
        store = open_store(Kind.TABLE_ROWS, cache_folder(), memory_bytes=_MEMORY_WITHOUT_A_DISK)
        if (data := store.get(key := self._key(group, piece))) is None:
            with self._one_at_a_time:
                data = store.get(key) or self._spill(store, group, piece)
        return ArrowColumn(required("pyarrow").ipc.open_stream(data).read_next_batch().columns)[row]
