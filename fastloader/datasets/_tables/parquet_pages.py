"""Finds where each value of a binary column lies in a Parquet file.

pyarrow reads no less than a row group, which is hopeless for a shuffled order. Whatever is unusual
or damaged here raises, and the column is then left to pyarrow.
"""

import bisect
import enum
import functools
import io
import os
import zlib
from typing import Any, BinaryIO

import numpy as np

from ..._base.dtypes import Array
from ..._base.frameworks import required
from .encodings import read_thrift_struct, snappy_blocks, unpack_runs, varint

# A value is `length` bytes, from `skip` on, of the `size` that a span of the file decompresses to.
PLACE = np.dtype(
    [
        *(("offset", "<u8"), ("stored", "<u4"), ("size", "<u4")),
        *(("skip", "<u4"), ("length", "<u4"), ("codec", "u1")),
    ]
)
# A chunk is one column of one row group. Its codec has Parquet's number.
CHUNK = np.dtype([(name, "<i8") for name in ("start", "stored", "size", "values", "codec")])
# At most so much is decompressed for one value. Writers aim at pages of 1 MiB.
_MAX_BLOCK = 2 << 20
_MAX_PADDING = 8  # A page by fastparquet has so many bytes after its values.
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8


class Codec(enum.IntEnum):
    """How a value is compressed. The store keeps these numbers, so they must not change."""

    NULL = 0  # The row has no value.
    UNCOMPRESSED = 1
    SNAPPY = 2
    ZSTD = 3
    GZIP = 4
    BROTLI = 5
    LZ4_RAW = 6


_CODEC_NAMES = {0: "UNCOMPRESSED", 1: "SNAPPY", 2: "GZIP", 4: "BROTLI", 6: "ZSTD", 7: "LZ4_RAW"}


def decompress(codec: int, stored: bytes, size: int) -> memoryview:
    if codec == Codec.SNAPPY:
        stored = varint(size) + stored  # With its size in front, a run of blocks is a stream.
    # A codec may keep state, so threads do not share one.
    decoder = required("pyarrow").Codec(Codec(codec).name.lower())
    return memoryview(decoder.decompress(stored, size)).cast("B")


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("the page is unusual or damaged")


def _require_filled(codec: Codec, stored: bytes, size: int) -> None:
    """Raises if a page is shorter than `size`, which some codecs do not report."""
    try:
        decompress(codec, stored, size - 1)
    except OSError:
        return
    raise ValueError("the page is shorter than its header says")


class _Page:
    """The decompressed bytes of a page, of which only a block at a time is in memory."""

    def __init__(self, file: BinaryIO, start: int, end: int, size: int, codec: Codec) -> None:
        self._descriptor, self._codec, self.size = file.fileno(), codec, size
        self._stored, self._plain = [start, end], [0, size]
        if codec is Codec.UNCOMPRESSED:
            _require(size == end - start)
        elif codec is Codec.SNAPPY:
            self._stored, self._plain = snappy_blocks(file, start, end)
            _require(self._plain[-1] == size)
        _require(codec is Codec.UNCOMPRESSED or np.diff(self._plain).max() <= _MAX_BLOCK)
        if size > 1 and codec not in (Codec.UNCOMPRESSED, Codec.SNAPPY, Codec.ZSTD):
            _require_filled(codec, os.pread(self._descriptor, end - start, start), size)
        self._latest: tuple[int, int, memoryview] = 0, 0, memoryview(b"")

    def place(self, at: int, length: int) -> tuple[int, ...]:
        _require(at + length <= self.size)
        stored, plain = self._stored, self._plain
        if self._codec is Codec.UNCOMPRESSED or length == 0:
            return stored[0] + at * bool(length), length, length, 0, length, Codec.UNCOMPRESSED
        first, last = bisect.bisect_right(plain, at) - 1, bisect.bisect_left(plain, at + length)
        sizes = stored[last] - stored[first], plain[last] - plain[first]
        return stored[first], *sizes, at - plain[first], length, self._codec

    def read(self, at: int, length: int) -> bytes:
        offset, stored, size, skip, _, codec = self.place(at, length)
        read = functools.partial(os.pread, self._descriptor, stored, offset)
        if codec == Codec.UNCOMPRESSED:
            return read()
        if self._latest[:2] != (offset, stored):
            self._latest = offset, stored, decompress(codec, read(), size)
        return bytes(self._latest[2][skip : skip + length])

    def length_at(self, at: int) -> int:
        return int.from_bytes(self.read(at, 4), "little")

    def plain_values(self, at: int, count: int) -> Array:
        places = []
        for _ in range(count):
            places.append(self.place(at + 4, length := self.length_at(at)))
            at += 4 + length
        _require(self.size - at <= _MAX_PADDING and not any(self.read(at, self.size - at)))
        return np.array(places, PLACE)


def _check_sum(file: BinaryIO, start: int, end: int, expected: int) -> None:
    checksum = 0
    for at in range(start, end, _MAX_BLOCK):
        checksum = zlib.crc32(os.pread(file.fileno(), min(_MAX_BLOCK, end - at), at), checksum)
    _require(checksum == expected & 0xFFFFFFFF)


class _Chunk:
    """One column of one row group. Page headers are read by their fields' numbers."""

    def __init__(self, file: BinaryIO, chunk: np.void, max_level: int) -> None:
        self._file, self._max_level = file, max_level
        self._position = int(chunk["start"])
        self._end = min(self._position + int(chunk["stored"]), os.fstat(file.fileno()).st_size)
        self._codec = Codec[_CODEC_NAMES[int(chunk["codec"])]]
        self._dictionary = np.empty(0, PLACE)

    def places(self, rows: int) -> list[Array]:
        pages = []
        while rows > 0:
            self._file.seek(self._position)
            header = read_thrift_struct(self._file)
            kind, size, start = header[1], header[2], self._file.tell()
            self._position = end = start + header[3]
            _require(start <= end <= self._end and size >= 0)
            if 4 in header:
                _check_sum(self._file, start, end, header[4])
            if kind == _DICTIONARY_PAGE:
                _require(header[7][2] in (_PLAIN, _PLAIN_DICTIONARY))
                page = _Page(self._file, start, end, size, self._codec)
                self._dictionary = page.plain_values(0, header[7][1])
                continue
            details = header[{_DATA_PAGE: 5, _DATA_PAGE_V2: 8}[kind]]
            _require(0 <= details[1] <= rows)
            read = self._data_page if kind == _DATA_PAGE else self._data_page_v2
            pages.append(read(details, start, end, size))
            rows -= details[1]
        return pages

    def _data_page(self, details: dict[int, Any], start: int, end: int, size: int) -> Array:
        page, levels, at = _Page(self._file, start, end, size, self._codec), b"", 0
        if self._max_level:
            _require(details[3] == _RLE)
            levels = page.read(4, page.length_at(0))
            at = 4 + len(levels)
        return self._rows(page, at, details[1], details[2], levels)

    def _data_page_v2(self, details: dict[int, Any], start: int, end: int, size: int) -> Array:
        """Reads a page of version 2, whose levels come before the compressed part."""
        at = start + details[6] + details[5]
        _require(start <= start + details[6] <= at <= end)
        levels = os.pread(self._file.fileno(), details[5], start + details[6])
        codec = self._codec if details.get(7, True) and at < end else Codec.UNCOMPRESSED
        page = _Page(self._file, at, end, size - (at - start), codec)
        places = self._rows(page, 0, details[1], details[4], levels)
        _require(np.count_nonzero(places["codec"] == Codec.NULL) == details[2])
        return places

    def _rows(self, page: _Page, at: int, count: int, encoding: int, levels: bytes) -> Array:
        top = self._max_level
        depths = unpack_runs(levels, top.bit_length(), count) if top else np.zeros(count, int)
        _require(depths.max(initial=0) <= top)
        places, present = np.zeros(count, PLACE), depths == top
        found = int(present.sum())
        if encoding == _PLAIN:
            places[present] = page.plain_values(at, found)
        elif found:
            _require(encoding in (_PLAIN_DICTIONARY, _RLE_DICTIONARY))
            data = page.read(at, page.size - at)
            places[present] = self._dictionary[unpack_runs(data[1:], data[0], found)]
        return places


def read_chunks(path: str) -> Array:
    """Returns a CHUNK for each row group and leaf column, from a footer that pyarrow accepts.

    pyarrow's own description of a chunk aborts the process if that part of the footer is damaged.
    """
    with open(path, "rb") as file:
        file.seek(-8, os.SEEK_END)
        size = int.from_bytes(file.read(4), "little")
        file.seek(-8 - size, os.SEEK_END)
        footer = io.BytesIO(file.read(size))

    def described(chunk: dict[int, Any]) -> tuple[int, ...]:
        start = min(filter(None, [chunk[9], chunk.get(11)]), default=0)
        return start, chunk[7], chunk[6], chunk[5], chunk[4]

    try:
        groups = read_thrift_struct(footer)[4]
        return np.array([[described(column[3]) for column in group[1]] for group in groups], CHUNK)
    except (LookupError, OverflowError, RecursionError, TypeError, ValueError):
        raise ValueError("the footer is damaged, or columns are encrypted") from None


def find_values(path: str, chunks: Array, group_rows: list[int], max_level: int) -> Array:
    """Returns a PLACE for each row of a leaf column that is not inside a list."""
    pages = [np.empty(0, PLACE)]
    with open(path, "rb") as file:
        for chunk, rows in zip(chunks, group_rows, strict=True):
            if rows:
                _require(rows == chunk["values"])
                pages += _Chunk(file, chunk, max_level).places(rows)
    return np.concatenate(pages)
