"""As much of Thrift, Snappy and Parquet's encodings as it takes to find values in a file."""

import io
import os
from typing import Any, BinaryIO

import numpy as np

from ..._base.dtypes import Array

_TRUE, _FALSE, _BYTE, _DOUBLE, _STRING, _LIST, _STRUCT = 1, 2, 3, 7, 8, 9, 12
_INTEGERS = 4, 5, 6
_FIXED_SIZES = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}

_SNAPPY_BLOCK = 1 << 16
_SNAPPY_WINDOW = 1 << 17
# Data with more tags than this is not images, and Python would be slow to walk it.
_MIN_BYTES_A_TAG = 16
_LONGEST_TAG = 5


def read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = file.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("a number has no end")


def varint(value: int) -> bytes:
    data = bytearray()
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*data, value])


def _read_signed(file: BinaryIO) -> int:
    value = read_varint(file)
    return (value >> 1) ^ -(value & 1)


def _read_thrift(file: BinaryIO, kind: int) -> Any:
    """Reads an integer, a struct or a list, and passes over any other value."""
    if kind in _INTEGERS:
        return _read_signed(file)
    if kind == _STRUCT:
        return read_thrift_struct(file)
    if kind == _LIST:
        (head,) = file.read(1)
        count = read_varint(file) if head >> 4 == 15 else head >> 4
        return [_read_thrift(file, head & 0xF) for _ in range(count)]
    if kind == _STRING:
        file.seek(read_varint(file), os.SEEK_CUR)
    elif kind not in _FIXED_SIZES or not file.read(_FIXED_SIZES[kind]):
        raise ValueError("a field is cut off, or of a type that Parquet does not use")
    return None


def read_thrift_struct(file: BinaryIO) -> dict[int, Any]:
    """Reads a struct in Thrift's compact protocol, and returns its fields by number."""
    fields: dict[int, Any] = {}
    number = 0
    while head := file.read(1)[0]:
        number = number + (head >> 4) if head >> 4 else _read_signed(file)
        kind = head & 0xF
        fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _read_thrift(file, kind)
    return fields


def unpack_runs(data: bytes, width: int, count: int) -> Array:
    """Decodes Parquet's hybrid of run lengths and bit packing."""
    if width > 32:
        raise ValueError("the numbers are too wide")
    file, runs = io.BytesIO(data), [np.empty(0, np.int64)]
    while count > 0:
        head = read_varint(file)
        length = min(count, head >> 1 << 3 if head & 1 else head >> 1)
        if not length:
            raise ValueError("a run is empty")
        if head & 1:
            packed = np.frombuffer(file.read((head >> 1) * width), np.uint8)
            bits = np.unpackbits(packed, bitorder="little")[: length * width]
            runs.append(bits.reshape(length, width) @ (1 << np.arange(width, dtype=np.int64)))
        else:
            if len(value := file.read((width + 7) // 8)) * 8 < width:
                raise ValueError("a run is cut off")
            runs.append(np.full(length, int.from_bytes(value, "little")))
        count -= length
    return np.concatenate(runs)


def snappy_blocks(file: BinaryIO, start: int, end: int) -> tuple[list[int], list[int]]:
    """Cuts a Snappy stream into blocks that refer to nothing before them.

    Compressors start afresh every 64 KiB, but the format does not promise it, so every copy is
    checked. Returns the blocks' bounds in the file, and in the decompressed data.
    """
    file.seek(start)
    allowance = read_varint(file) // _MIN_BYTES_A_TAG + _SNAPPY_BLOCK
    position, made = file.tell(), 0
    stored, plain = [position], [0]
    while position < end:
        window, at = os.pread(file.fileno(), _SNAPPY_WINDOW + _LONGEST_TAG, position), 0
        last = min(end - position, _SNAPPY_WINDOW)
        while at < last:
            if made - plain[-1] >= _SNAPPY_BLOCK:
                stored.append(position + at)
                plain.append(made)
            tag = window[at]
            kind, length, at, allowance = tag & 3, (tag >> 2) + 1, at + 1, allowance - 1
            if kind == 0:  # The tag starts a literal.
                if length > 60:
                    extra = length - 60
                    length, at = int.from_bytes(window[at : at + extra], "little") + 1, at + extra
                at += length
            else:
                extra = 1 << kind - 1
                distance, at = int.from_bytes(window[at : at + extra], "little"), at + extra
                if kind == 1:
                    length, distance = (tag >> 2 & 7) + 4, distance | tag >> 5 << 8
                while made - distance < plain[-1]:
                    del stored[-1], plain[-1]
            made += length
        position += at
        if allowance < 0:
            raise ValueError("the data is too finely compressed")
    if position != end:
        raise ValueError("the stream overruns its page")
    return [*stored, end], [*plain, made]
