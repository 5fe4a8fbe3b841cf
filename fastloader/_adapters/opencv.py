"""Decodes JPEGs and PNGs for `cv2.imread` and `cv2.imdecode`.

The seeking decoder takes only files that every release of libjpeg-turbo reads alike. WebP is left
alone, since OpenCV has the same library as we do. What differs between OpenCV's builds is asked of
the installed one: whether it gives our pixels, what a file's metadata does to them, and whether it
takes a Path.
"""

from __future__ import annotations

import functools
import io
import os
import random
import struct
import zlib
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from .. import _core
from .._base import deferring
from .._base.dtypes import Array
from .._base.patches import Watch
from .hooks import hook

# These are the values of cv2.IMREAD_*, some of which older releases lack.
_UNCHANGED, _COLOR, _ANY_DEPTH, _ANY_COLOR, _IGNORE_ORIENTATION, _RGB = -1, 1, 2, 4, 128, 256
_REDUCED = {0: 1, 16: 2, 32: 4, 64: 8}
_LIMITS = [f"OPENCV_IO_MAX_IMAGE_{name}" for name in ("WIDTH", "HEIGHT", "PIXELS")]

_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png")
# OpenCV is as fast on fewer bytes of compressed pixels, and the decoder takes no larger file.
_MIN_BYTES, _MAX_BYTES = 8 << 10, 256 << 20
_APP1, _SCAN = 0xE1, 0xDA
# This EXIF block has one entry, which asks for a quarter turn.
_QUARTER_TURN = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"

# Looking at a file adds a third to the time of a tiny one. After this many in a row have been left
# to OpenCV, only one in this many is looked at.
_PATIENCE = 64

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_HEADER = struct.Struct(">8xIIBBxx?4x")  # It gives the size, depth, type and interlacing.
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # The keys are the colour types without a palette.
# Some releases of OpenCV refuse a chunk of 8 MB.
_MAX_CHUNK_BYTES, _MAX_METADATA_BYTES = 7 << 20, 64 << 10

_UNUSUAL_PNG = "a PNG is damaged or interlaced, or has a palette or other than 8 bits"
_SMALL = "a small file is decoded no faster"
_UNUSUAL = "a JPEG is unusual or damaged"


class _LeftToOpenCV(Exception):
    """Its message is the reason, for explain()."""


class _Reading(NamedTuple):
    """Says what a value of `flags` asks for. `channels` is 0 for as many as the file has."""

    channels: int
    blue_first: bool
    shrink: int
    heeds_exif: bool

    def decode(self, data: bytes | memoryview, orientation: int, store: _core.Store | None) -> Any:
        options = self.channels, self.blue_first, self.shrink, orientation, store
        return deferring.in_c(_core.decode_whole_jpeg, data, *options)


def _reading_of(flags: int) -> _Reading | None:
    if flags == _UNCHANGED:
        return _Reading(0, True, 1, False)
    colour = flags & (_COLOR | _RGB)
    shrink = _REDUCED.get(flags & ~(colour | _ANY_DEPTH | _ANY_COLOR | _IGNORE_ORIENTATION))
    if shrink is None or colour == _COLOR | _RGB:
        return None
    channels = 3 if colour else 0 if flags & _ANY_COLOR else 1
    return _Reading(channels, colour != _RGB, shrink, not flags & _IGNORE_ORIENTATION)


def _encode(image: Image.Image, **options: Any) -> bytes:
    file = io.BytesIO()
    with deferring.suspended():
        image.save(file, "JPEG", quality=90, **options)
    return file.getvalue()


def _opencvs_pixels(data: bytes, flags: int) -> Any:
    try:
        with deferring.suspended():
            return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        return None


def _test_images() -> list[bytes]:
    """Returns noise in each sampling. Other JPEG libraries transform or upsample it otherwise."""
    size = width, height = 53, 37
    noise = random.Random(0).randbytes(width * height * 3)
    with deferring.suspended():
        colour, grey = (Image.frombytes(mode, size, noise) for mode in ("RGB", "L"))
    kinds = (colour, 0), (colour, 1), (colour, 2), (grey, 0)
    files = [_encode(image, subsampling=kind, exif=_QUARTER_TURN) for image, kind in kinds]
    return [*files, _encode(colour, progressive=True, exif=_QUARTER_TURN)]


@functools.cache
def _gives_our_pixels(flags: int, reading: _Reading) -> bool:
    for data in _test_images():
        ours = reading.decode(data, 6 if reading.heeds_exif else 1, None)
        if ours is None or not np.array_equal(ours, _opencvs_pixels(data, flags)):
            return False
    return True


@functools.cache
def _compass() -> tuple[bytes, dict[bytes, int]]:
    """Returns a tiny JPEG, and the orientation tag that each arrangement of its pixels shows."""
    with deferring.suspended():
        data = _encode(Image.frombytes("L", (2, 2), bytes([0, 80, 160, 240])))
    grey = _Reading(1, False, 1, True)
    return data, {grey.decode(data, tag, None).tobytes(): tag for tag in range(1, 9)}


def _orientation(metadata: list[Any]) -> int:
    """Returns how OpenCV turns an image that has these segments, by giving it a tiny one.

    Its releases differ from each other, and from Pillow, over EXIF data that is odd or damaged.
    """
    data, tags = _compass()
    pixels = _opencvs_pixels(b"".join([data[:2], *metadata, data[2:]]), cv2.IMREAD_GRAYSCALE)
    if pixels is None or (tag := tags.get(pixels.tobytes())) is None:
        raise _LeftToOpenCV("a file's EXIF data is unreadable")
    return tag


def _metadata(data: bytes | memoryview) -> list[Any]:
    """Returns a JPEG's APP1 segments, which hold its EXIF data."""
    if data[:3] != b"\xff\xd8\xff":
        raise _LeftToOpenCV("only JPEGs and PNGs are decoded faster")
    segments: list[Any] = []
    at, last = 2, len(data) - _MIN_BYTES
    while at <= last:
        if data[at] != 0xFF or (marker := data[at + 1]) == 0xFF:
            raise _LeftToOpenCV(_UNUSUAL)
        if marker == _SCAN:
            return segments
        start, at = at, at + 2 + (data[at + 2] << 8 | data[at + 3])
        if marker == _APP1:
            segments.append(data[start:at])
    raise _LeftToOpenCV(_SMALL)


def _decode_jpeg(data: bytes | memoryview, flags: int, reading: _Reading) -> Array:
    metadata = _metadata(data)
    if not _gives_our_pixels(flags, reading):
        raise _LeftToOpenCV("this build of OpenCV gives other pixels than fastloader would")
    orientation = _orientation(metadata) if metadata and reading.heeds_exif else 1
    fetch = deferring.state.fetch
    pixels: Array | None = reading.decode(data, orientation, fetch.store if fetch else None)
    if pixels is None:
        raise _LeftToOpenCV(_UNUSUAL)
    return pixels


def _chunk(name: bytes, body: bytes) -> bytes:
    return b"".join([struct.pack(">I4s", len(body), name), body, _checksum(name + body)])


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4, "big")


def _around_the_pixels(data: bytes, inflated_bytes: int) -> tuple[bytes, bytes]:
    """Returns a PNG's chunks between its header and its pixels, and all that follows the pixels.

    It also checks what libpng is strict about, and Pillow and our decoder are not.
    """
    view, start = memoryview(data), len(_PNG) + _PNG_HEADER.size
    at = start
    while at < len(data) and data[at + 4 : at + 8] != b"IDAT":
        at += 12 + int.from_bytes(data[at : at + 4], "big")
    before = data[start:at]
    declared_window = 256 << (int.from_bytes(data[at + 8 : at + 9], "big") >> 4)
    if declared_window < min(inflated_bytes, 32 << 10):
        raise _LeftToOpenCV(_UNUSUAL_PNG)
    while data[at + 4 : at + 8] == b"IDAT":
        end = at + 8 + (size := int.from_bytes(data[at : at + 4], "big"))
        if not 0 < size <= _MAX_CHUNK_BYTES or _checksum(view[at + 4 : end]) != data[end : end + 4]:
            raise _LeftToOpenCV(_UNUSUAL_PNG)
        at = end + 4
    if len(before) + len(data) - at > _MAX_METADATA_BYTES:
        raise _LeftToOpenCV(_UNUSUAL_PNG)
    return before, data[at:]


def _our_png(data: bytes, is_grey: bool, blue_first: bool) -> Array | None:
    mode = "L" if is_grey else "RGB"
    if (decoded := deferring.in_c(_core.decode, data, mode, False, None, 1, None)) is None:
        return None
    planes: list[Array] = list(decoded[0])
    if is_grey:
        return planes[0].copy()
    merged: Array = cv2.merge(planes[::-1] if blue_first else planes)
    return merged


@functools.lru_cache(16)
def _gives_our_png(kind: int, around: tuple[bytes, bytes], flags: int, *form: bool) -> bool:
    """Puts a file's metadata around a tiny image. OpenCV may turn that, add alpha or refuse it."""
    width, height, noise = 7, 5, random.Random(0)
    rows = b"".join(b"\0" + noise.randbytes(width * _PNG_CHANNELS[kind]) for _ in range(height))
    header = _chunk(b"IHDR", struct.pack(">IIBBxxx", width, height, 8, kind))
    data = b"".join([_PNG, header, around[0], _chunk(b"IDAT", zlib.compress(rows)), around[1]])
    if (ours := _our_png(data, *form)) is None:
        return False
    theirs = _opencvs_pixels(data, flags)
    return np.array_equal(ours, theirs) and ours.dtype == theirs.dtype


def _decode_png(data: bytes, flags: int, reading: _Reading) -> Array:
    width, height, depth, kind, is_interlaced = _PNG_HEADER.unpack_from(data, len(_PNG))
    if depth != 8 or is_interlaced or kind not in _PNG_CHANNELS or max(width, height) >> 16:
        raise _LeftToOpenCV(_UNUSUAL_PNG)
    channels = reading.channels or _PNG_CHANNELS[kind]
    if reading.shrink != 1 or (channels != 3 and kind != 0):
        raise _LeftToOpenCV("a PNG is to be reduced, made grey or given with its alpha")
    form = channels == 1, reading.blue_first
    around = _around_the_pixels(data, height * (1 + width * _PNG_CHANNELS[kind]))
    if not _gives_our_png(kind, around, flags, *form):
        raise _LeftToOpenCV("a PNG's metadata changes its pixels, or is damaged")
    if (pixels := _our_png(data, *form)) is None:
        raise _LeftToOpenCV(_UNUSUAL_PNG)
    return pixels


def _decode(data: bytes | memoryview, flags: Any) -> Array:
    if type(flags) is not int or (reading := _reading_of(flags)) is None:
        raise _LeftToOpenCV("the flags are unknown")
    if data[: len(_PNG)] == _PNG:
        return _decode_png(bytes(data), flags, reading)
    return _decode_jpeg(data, flags, reading)


@functools.cache
def _takes_paths() -> bool:
    """Whether this release takes a Path. An empty file, unlike a missing one, prints no warning."""
    try:
        with deferring.suspended():
            cv2.imread(PurePath(os.devnull))
    except (TypeError, cv2.error):
        return False
    return True


def _read(filename: Any) -> bytes:
    name = os.fspath(filename) if isinstance(filename, PurePath) and _takes_paths() else filename
    if not isinstance(name, str) or not name.lower().endswith(_SUFFIXES):
        raise _LeftToOpenCV("only files that are named as JPEGs or PNGs are decoded faster")
    try:
        path = name.encode()  # OpenCV uses UTF-8 in every locale.
        # This also keeps us from pipes and devices, whose size is 0.
        if not _MIN_BYTES <= os.stat(path).st_size <= _MAX_BYTES:
            raise _LeftToOpenCV("a small or huge file is decoded no faster")
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (OSError, ValueError):
        raise _LeftToOpenCV("a file cannot be read") from None


def _bytes_of(buf: Any) -> memoryview:
    if isinstance(buf, np.ndarray):
        if (size := buf.size) < _MIN_BYTES:
            raise _LeftToOpenCV(_SMALL)
        if buf.dtype == np.uint8 and buf.flags.c_contiguous and buf.shape in ((size,), (size, 1)):
            return buf.data.cast("B")
    raise _LeftToOpenCV("the buffer is not a plain array of bytes")


def _setting_in_the_way() -> str:
    if _core.cpu_level() == "c":
        return "OpenCV's own decoder is faster on a processor without AVX2"
    return next((f"OpenCV decodes, since {at} is set" for at in _LIMITS if at in os.environ), "")


# The questions to OpenCV go through both functions, so a patch of either would see them.
_obstacle = Watch("cv2:imread imdecode")
_obstacle.checks.append(_setting_in_the_way)


def _is_reporting() -> bool:
    return (fetch := deferring.state.fetch) is not None and fetch.report is not None


def _hook(name: str, bind: Callable[..., tuple[Any, Any]], load: Callable[[Any], Any]) -> None:
    """`bind` has the parameters that we know, and `load` gets the bytes from the first of them."""
    title, misses = f"cv2.{name}", 0

    @hook(f"cv2:{name}", unless=_obstacle, under_any_name=True)
    def read(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        nonlocal misses
        misses += 1
        if misses > _PATIENCE and misses % _PATIENCE and not _is_reporting():
            return original(*arguments, **options)
        try:
            try:
                source, flags = bind(*arguments, **options)
            except TypeError:
                raise _LeftToOpenCV("the call has other arguments than a file and flags") from None
            pixels = _decode(load(source), flags)
        except _LeftToOpenCV as reason:
            deferring.declined(title, reason.args[0])
        else:
            misses = 0
            deferring.ran_in_c(title)
            return pixels
        return original(*arguments, **options)


_hook("imread", lambda filename, flags=_COLOR: (filename, flags), _read)
_hook("imdecode", lambda buf, flags: (buf, flags), _bytes_of)
