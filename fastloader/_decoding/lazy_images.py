"""PIL images that stay undecoded until a native transform takes them or anything touches them.

A lazy image has a size and a mode and no other attribute. Pillow's methods all reach for another
one, at which point the object turns into the real image.
"""

from __future__ import annotations

import contextlib
import io
import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from .. import _core
from .._common.errors import reading
from .._common.store import jpeg_index_store
from .images import Decoding, decode_with_pillow, jpeg_segments, load_image, pixel_limit

JPEG_START = b"\xff\xd8\xff"
_PLAIN = {mode: Decoding(mode) for mode in ("RGB", "L")}
_OUR_DECODER = ("jpeg_indexed", "jpeg_first_visit")


class Encoded(NamedTuple):
    """A file that is known to decode without an error."""

    data: bytes
    width: int
    height: int
    decoding: Decoding
    store: _core.Store | None


class _Context(threading.local):
    """A loader's `jpeg_index`, for the code that it runs."""

    jpeg_index: Any = "auto"


context = _Context()


@contextlib.contextmanager
def using_index(jpeg_index: Any) -> Iterator[None]:
    outer, context.jpeg_index = context.jpeg_index, jpeg_index
    try:
        yield
    finally:
        context.jpeg_index = outer


def encoded_of(image: object) -> Encoded | None:
    encoded: Encoded | None = getattr(image, "__dict__", {}).get("_fastloader_encoded")
    return encoded


def check_jpeg(data: bytes, store: _core.Store | None, exif: bool = False) -> Encoded | None:
    """None unless the file is a clean single-scan JPEG, in colour or grey."""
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
    return Encoded(data, width, height, _PLAIN["L" if is_grey else "RGB"], store)


def _is_multi_picture(data: bytes) -> bool:
    segments = jpeg_segments(data)
    return any(marker >= 0xE0 and data.startswith(b"MPF\0", at) for marker, at in segments)


def jpeg_header(data: bytes) -> JpegImageFile:
    return JpegImageFile(io.BytesIO(data))


class _Lazy:
    def _real(self, encoded: Encoded) -> Image.Image:
        raise AssertionError("each lazy class says what it stands for")

    def _become_real(self) -> None:
        if (encoded := encoded_of(self)) is not None:
            real = self._real(encoded)
            object.__setattr__(self, "__dict__", vars(real))
            object.__setattr__(self, "__class__", type(real))

    def __getattr__(self, name: str) -> Any:
        self._become_real()
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._become_real()
        object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        for image in self, other:
            if isinstance(image, _Lazy):
                image._become_real()
        return self == other

    def __reduce_ex__(self, protocol: Any) -> Any:
        self._become_real()
        return self.__reduce_ex__(protocol)

    def convert(self, mode: str | None = None, *args: Any, **options: Any) -> Image.Image:
        encoded = encoded_of(self)
        # Only a file's own pixels can be converted without them: "L" to "RGB" is not the way back.
        is_original = isinstance(self, LazyJpegFile)
        if encoded and not args and not options:
            if mode == encoded.decoding.mode:
                return make_lazy(LazyImage, encoded)
            if mode in _PLAIN and is_original:
                return make_lazy(LazyImage, encoded._replace(decoding=_PLAIN[mode]))
        self._become_real()
        return self.convert(mode, *args, **options)


class LazyImage(_Lazy, Image.Image):
    """What convert() would have returned."""

    def _real(self, encoded: Encoded) -> Image.Image:
        data, decoding = encoded.data, encoded.decoding
        decoded = (
            None
            if decoding.exif
            else _core.decode(data, decoding.mode, False, None, 1, encoded.store)
        )
        if decoded is None:
            return load_image(data, decoding).copy()
        image = Image.merge(decoding.mode, [Image.fromarray(plane) for plane in decoded[0]])
        image.info = jpeg_header(data).info
        return image


class LazyJpegFile(_Lazy, JpegImageFile):
    """What Image.open would have returned."""

    def _real(self, encoded: Encoded) -> Image.Image:
        image = jpeg_header(encoded.data)
        image.filename = vars(self)["filename"]
        return image

    def __exit__(self, *exception: object) -> None:
        """There is no file to close."""


def make_lazy(kind: type[Image.Image], encoded: Encoded, **attributes: Any) -> Image.Image:
    image = object.__new__(kind)
    size, mode = (encoded.width, encoded.height), encoded.decoding.mode
    vars(image).update(attributes, _fastloader_encoded=encoded, _size=size, _mode=mode)
    return image


def defer(store: _core.Store | None, data: bytes, decoding: Decoding) -> Image.Image | None:
    """For Decoding.defer."""
    encoded = check_jpeg(data, store, decoding.exif) if decoding.mode in _PLAIN else None
    if encoded is None:
        return None
    return make_lazy(LazyImage, encoded._replace(decoding=replace(decoding, defer=None)))


def open_with(store: _core.Store | None, source: str | os.PathLike[str] | bytes) -> Image.Image:
    if isinstance(source, bytes | bytearray | memoryview):
        data, name = bytes(source), ""
    else:
        name = os.fspath(source)
        data = _core.read_file(name) or Path(name).read_bytes()
    if encoded := check_jpeg(data, store):
        return make_lazy(LazyJpegFile, encoded, filename=name)
    with reading(name or "an image in memory"):
        return decode_with_pillow(data)


def open_image(source: str | os.PathLike[str] | bytes) -> Image.Image:
    """Like PIL.Image.open, from a path or a file's bytes, but the file is read and checked at once.

    A plain JPEG stays undecoded, through `convert("RGB")` too, until something needs its pixels.
    A native transform then decodes only the part that it uses.
    """
    return open_with(jpeg_index_store(context.jpeg_index), source)
