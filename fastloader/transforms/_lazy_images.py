"""What native transforms know of images that are not decoded yet. The adapters make them."""

from __future__ import annotations

import io
from typing import NamedTuple

from PIL.JpegImagePlugin import JpegImageFile

from .. import _core
from .._base.patches import reading_patch
from .._io.images import Decoding, jpeg_segments, pixel_limit

JPEG_START = b"\xff\xd8\xff"
PLAIN_DECODINGS = {mode: Decoding(mode) for mode in ("RGB", "L")}
_OUR_DECODER = ("jpeg_indexed", "jpeg_first_visit")


class Encoded(NamedTuple):
    """A file that is known to decode without an error."""

    data: bytes
    width: int
    height: int
    decoding: Decoding
    store: _core.Store | None


def encoded_of(image: object) -> Encoded | None:
    encoded: Encoded | None = getattr(image, "__dict__", {}).get("_fastloader_encoded")
    return encoded


def count_as_loaded(image: object) -> None:
    """Notes a use that would have made Pillow load the file, after which draft() does nothing."""
    getattr(image, "__dict__", {}).pop("_fastloader_unloaded", None)


def check_jpeg(data: bytes, store: _core.Store | None, exif: bool = False) -> Encoded | None:
    """None unless the file is a clean single-scan JPEG, in colour or grey."""
    if reading_patch():
        return None
    header_end = data.find(b"\xff\xda")
    # Checking a progressive file costs as much as decoding it. Pillow opens MPO as another class.
    if not data.startswith(JPEG_START) or data.find(b"\xff\xc2", 0, header_end) >= 0:
        return None
    if not (checked := _core.check(data, exif, store)) or _is_multi_picture(data):
        return None
    width, height, is_grey, decoder = checked
    if width * height > pixel_limit():
        return None
    if not is_grey and decoder not in _OUR_DECODER and jpeg_header(data).mode != "RGB":
        return None
    return Encoded(data, width, height, PLAIN_DECODINGS["L" if is_grey else "RGB"], store)


def _is_multi_picture(data: bytes) -> bool:
    segments = jpeg_segments(data)
    return any(marker >= 0xE0 and data.startswith(b"MPF\0", at) for marker, at in segments)


def jpeg_header(data: bytes) -> JpegImageFile:
    return JpegImageFile(io.BytesIO(data))
