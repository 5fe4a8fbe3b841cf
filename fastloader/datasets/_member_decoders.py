"""How a member of a tar is decoded, by its extension. Nothing here unpickles or runs anything."""

from __future__ import annotations

import gzip
import io
import json
import math
import zipfile
from typing import IO, Any

import numpy as np

from .._dtypes import Array
from .._npy import packed_copy, read_header
from ._records import IMAGE, FormatDecoder

_MOST_INFLATED = 1 << 30
_IMAGES = "jpg jpeg jpe jfif png apng webp avif bmp gif tif tiff ppm pgm pbm pnm jp2 j2k tga"


def _text(data: bytes) -> str:
    return data.decode("utf-8")


def _array(data: bytes) -> Array:
    header = read_header(io.BytesIO(data))
    values = np.frombuffer(data, header.dtype, math.prod(header.shape), len(header.raw))
    return packed_copy(values.reshape(header.shape, order="F" if header.is_fortran else "C"))


def _inflated(file: IO[bytes] | gzip.GzipFile) -> bytes:
    data = io.BytesIO()
    while piece := file.read(1 << 20):
        if data.write(piece) and data.tell() > _MOST_INFLATED:
            raise ValueError("it inflates to more than 1 GiB")
    return data.getvalue()


def _arrays(data: bytes) -> dict[str, Array]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {
            name.removesuffix(".npy"): _array(_inflated(archive.open(name)))
            for name in archive.namelist()
        }


_DECODERS: dict[str, FormatDecoder] = {
    **dict.fromkeys(_IMAGES.split(), IMAGE),
    **dict.fromkeys(["cls", "cls2", "index", "inx", "id"], int),
    **dict.fromkeys(["txt", "text", "transcript"], _text),
    **dict.fromkeys(["json", "jsn"], json.loads),
    "npy": _array,
    "npz": _arrays,
}


def is_compressed(field: str) -> bool:
    return field.endswith(".gz")


def decoder_of(field: str) -> FormatDecoder:
    """For the member's content, once it is inflated."""
    return _DECODERS.get(field.removesuffix(".gz").rpartition(".")[2])


def decode_member(field: str, data: bytes) -> Any:
    """An image stays encoded."""
    if is_compressed(field):
        data = _inflated(gzip.GzipFile(fileobj=io.BytesIO(data)))
    decoder = decoder_of(field)
    return decoder(data) if callable(decoder) else data
