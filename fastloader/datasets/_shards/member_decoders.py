"""How a member of a tar is decoded, by its extension. Nothing here unpickles or runs anything."""

import gzip
import io
import itertools
import json
import math
import zipfile
from typing import Any

import numpy as np

from ..._base.dtypes import Array
from ..._io.npy import packed_copy, read_header
from .._records.dataset import IMAGE, FormatDecoder

_MOST_INFLATED = 1 << 30
_KEPT_UNMEASURED = 64 << 20
_PIECE = 120 << 10  # This is below the size at which malloc maps fresh pages.
_DEEPEST_JSON = 100
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))
IMAGE_SUFFIXES = "jpg jpeg jpe jfif png apng webp avif bmp gif tif tiff ppm pgm pbm pnm jp2 j2k tga"


def _text(data: bytes) -> str:
    return data.decode("utf-8")


def _array(data: bytes) -> Array:
    header = read_header(io.BytesIO(data))
    values = np.frombuffer(data, header.dtype, math.prod(header.shape), len(header.raw))
    return packed_copy(values.reshape(header.shape, order="F" if header.is_fortran else "C"))


def _check_inflated(size: int) -> None:
    if size > _MOST_INFLATED:
        raise ValueError("it inflates to more than 1 GiB")


def _inflated(data: bytes) -> bytes:
    """Inflates a member. gzip does not state its size, so a large one is measured first."""
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
        pieces, size = [], 0
        while piece := file.read(_PIECE):
            _check_inflated(size := size + len(piece))
            if size <= _KEPT_UNMEASURED:
                pieces.append(piece)
        if size <= _KEPT_UNMEASURED:
            return b"".join(pieces)
        file.seek(0)
        return file.read(size)


def _arrays(data: bytes) -> dict[str, Array]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        _check_inflated(sum(entry.file_size for entry in entries))
        # With the other methods zipfile inflates all that there is, whatever size is stated.
        if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
            raise ValueError("it is not compressed as numpy.savez_compressed does it")
        return {
            entry.filename.removesuffix(".npy"): _array(archive.open(entry).read(entry.file_size))
            for entry in entries
        }


def _nesting(text: str) -> int:
    unescaped = text.encode("ascii", "ignore").replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = unescaped.translate(_DEPTH_STEPS, _NOT_STRUCTURE).split(b'"')[::2]
    return max(itertools.accumulate(memoryview(b"".join(outside_strings)).cast("b")), default=0)


def _json(data: bytes) -> Any:
    """Parses JSON. Deep nesting is refused here, since a later RecursionError names no sample."""
    text = data.decode(json.detect_encoding(data), "surrogatepass")
    if text.count("[") + text.count("{") > _DEEPEST_JSON and _nesting(text) > _DEEPEST_JSON:
        raise ValueError(f"it is nested more than {_DEEPEST_JSON} deep")
    return json.loads(text)


_DECODERS: dict[str, FormatDecoder] = {
    **dict.fromkeys(IMAGE_SUFFIXES.split(), IMAGE),
    **dict.fromkeys(["cls", "cls2", "index", "inx", "id"], int),
    **dict.fromkeys(["txt", "text", "transcript"], _text),
    **dict.fromkeys(["json", "jsn"], _json),
    "npy": _array,
    "npz": _arrays,
}


def is_gzipped(field: str) -> bool:
    return field.endswith(".gz")


def decoder_of(field: str) -> FormatDecoder:
    """Returns the decoder for a member's content, once that is inflated."""
    return _DECODERS.get(field.removesuffix(".gz").rpartition(".")[2])


def decode_member(field: str, data: bytes) -> Any:
    """Inflates and decodes a member by its extension. An image stays encoded."""
    if is_gzipped(field):
        data = _inflated(data)
    decoder = decoder_of(field)
    return decoder(data) if callable(decoder) else data
