"""Gives an opened file a deferred core at the moment when Pillow would decode it."""

from __future__ import annotations

import functools
import io
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from ... import _core
from ..._base import deferring
from ..._base.errors import reading
from ..._base.patches import reading_patch
from ..._io.images import decode_with_pillow
from ..._io.store import jpeg_index_store
from ...transforms._lowering import ImageType
from ...transforms._trace import DEFERRERS, READERS, Trace, Traced
from ..hooks import hook
from .access import lease, peek_core
from .core import SWATCHES, ConvertedFile, DeferredCore
from .images import image_of
from .memory import MODES, RealCore, imaging
from .patches import decoding_patch

Original = Callable[..., Any]
_JPEG_START = b"\xff\xd8\xff"
_PNG_CHUNK_HEAD = struct.Struct(">I4s")
_PNG_CHECKSUM_SIZE = 4
# For each class and mode whose pixels C gives exactly, this has the mode that C is asked for.
_NATIVE_MODES = {
    (JpegImageFile, "RGB"): "RGB",
    (JpegImageFile, "L"): "L",
    (PngImageFile, "RGB"): "RGB",
    (PngImageFile, "L"): "labels",
    (PngImageFile, "P"): "labels",
}
# C gives these only after a conversion to "RGB" or "L".
_CONVERTIBLE = {
    *((PngImageFile, mode) for mode in ("RGBA", "LA", "1")),
    (WebPImageFile, "RGBA"),
}


def _store() -> _core.Store | None:
    fetch = deferring.state.fetch
    return jpeg_index_store("auto") if fetch is None else fetch.store


def _is_as_opened(image: Any) -> bool:
    """Whether all of the image is to be decoded, unchanged by `draft` or by an edited `tile`."""
    if len(image.tile) != 1 or tuple(image.tile[0][1]) != (0, 0, *image.size):
        return False
    if isinstance(image, PngImageFile):
        return image.custom_mimetype is None  # An animation has a type of its own.
    is_whole = image.decoderconfig in ((), (1, 0))
    return (
        is_whole and image.tile[0][2:] == (0, (image.mode, "")) and image.layers == len(image.mode)
    )


def _end_of_png_pixels(data: bytes, start: int) -> int:
    """Returns where the body of the last IDAT chunk ends, given where that of the first starts."""
    at = start - _PNG_CHUNK_HEAD.size
    while (head := _PNG_CHUNK_HEAD.unpack_from(data, at))[1] == b"IDAT":
        at += _PNG_CHUNK_HEAD.size + head[0] + _PNG_CHECKSUM_SIZE
    return at - _PNG_CHECKSUM_SIZE


def _decode(data: bytes) -> RealCore:
    with deferring.suspended():
        return decode_with_pillow(data).im


def _adopt(image: Any, trace: Trace, data: bytes = b"") -> None:
    """Leaves an opened file as `ImageFile.load` does. Any but a JPEG needs its `data`."""
    if image.mode in MODES:
        core = DeferredCore(trace, SWATCHES[image.mode], lease())
    else:
        core = DeferredCore(None, imaging.new(image.mode, (1, 1)), lease())
        core.size, core.file = trace.size, ConvertedFile(trace, functools.partial(_decode, data))
    image.im = core
    if image.format == "PNG":  # Its `load_end` reads the chunks after the pixels.
        image.load_prepare()
        image.fp.seek(_end_of_png_pixels(data, image.tile[0][2]))
        image._PngImageFile__idat = 0
    image.map, image.tile, image.readonly = None, [], 0
    image.load_end()
    if image._exclusive_fp:
        image.fp.close()
    image.fp = None
    deferring.ran_in_c("Image.open")


def _defer_decoding(image: Any, converted_to: str | None = None) -> None:
    """Leaves every file that may not decode to Pillow, which then raises what it always does."""
    mode, file = _NATIVE_MODES.get((type(image), image.mode), converted_to), image.fp
    if mode is None:
        deferring.declined("Image.open", f"Pillow decodes {image.format} in mode {image.mode}")
    elif isinstance(file, io.IOBase) and not file.closed and _is_as_opened(image):
        if type(file) is io.BufferedReader:
            file.seek(0, os.SEEK_END)  # This empties its buffer, or `read` would copy all twice.
        file.seek(0)
        data = file.read()
        # A PNG may have been opened further on in a file that starts with another.
        is_first = image.format == "JPEG" or data.find(b"IDAT") + 4 == image.tile[0][2]
        trace = Trace.open(data, mode, store=_store()) if is_first else None
        if trace is not None and trace.size == image.size:
            _adopt(image, trace, data)
        else:
            deferring.declined("Image.open", "Pillow decodes a file that is unusual or damaged")


@hook("PIL.ImageFile:ImageFile.load", unless=decoding_patch)
def _load(original: Original, image: Any) -> Any:
    if image.tile:
        _defer_decoding(image)
    return original(image)


class _WebPDecoder:
    """Stands in for Pillow's, to keep the bytes that it was given when the file was opened."""

    def __init__(self, decoder: Any, data: bytes) -> None:
        self.decoder, self.data = decoder, data

    def __getattr__(self, name: str) -> Any:
        return getattr(self.decoder, name)


@hook("PIL.WebPImagePlugin:WebPImageFile._open", unless=decoding_patch)
def _open_webp(original: Original, image: Any) -> None:
    file, start = image.fp, image.fp.tell()
    original(image)
    if type(image) is WebPImageFile and hasattr(image, "_decoder"):
        file.seek(start)
        image._decoder = _WebPDecoder(image._decoder, file.read())


def _defer_webp(image: Any, converted_to: str | None = None) -> None:
    if type(held := getattr(image, "_decoder", None)) is _WebPDecoder:
        image._decoder, mode = held.decoder, "RGB" if image.mode == "RGB" else converted_to
        if mode and not image.is_animated and image.fp and (trace := Trace.open(held.data, mode)):
            image.info.update(timestamp=0, duration=0)
            image._WebPImageFile__loaded = 0
            _adopt(image, trace, held.data)


@hook("PIL.WebPImagePlugin:WebPImageFile.load", unless=decoding_patch)
def _load_webp(original: Original, image: Any) -> Any:
    _defer_webp(image)
    return original(image)


@hook("PIL.Image:Image.convert", unless=decoding_patch)
def _convert(original: Original, image: Any, mode: Any, *options: Any) -> Any:
    """Only here is it known that a file's alpha is not wanted."""
    if (type(image), image.mode) in _CONVERTIBLE and type(mode) is str and mode in ("RGB", "L"):
        (_defer_decoding if image.tile else _defer_webp)(image, mode)
    return original(image, mode, *options)


class _NamedBytes(io.BytesIO):
    name: str


class _CheckedJpegFile(JpegImageFile):
    """What `open_image` returns. It defers its decoding also where no hooks are on."""

    _checked: Trace

    def adopt_trace(self) -> None:
        trace = vars(self).pop("_checked", None)
        self.__class__ = JpegImageFile  # type: ignore[assignment]
        if trace is not None and self.fp and _is_as_opened(self) and trace.size == self.size:
            _adopt(self, trace)

    def load(self) -> Any:
        self.adopt_trace()
        return self.load()

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.adopt_trace()
        return self.__reduce_ex__(protocol)


def open_image(source: str | os.PathLike[str] | bytes) -> Image.Image:
    """Opens an image as `PIL.Image.open` does, but reads and checks the file at once.

    A plain JPEG stays undecoded, through `convert`, `crop`, `resize` and their like too, until
    something needs its pixels. Only the part that is used is then decoded.

    Args:
        source: The path of a file, or its bytes.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        data, name = bytes(source), ""
    else:
        name = os.fspath(source)
        data = _core.read_file(name) or Path(name).read_bytes()
    with reading(name or "an image in memory"):
        is_jpeg = data.startswith(_JPEG_START) and not reading_patch()
        if is_jpeg and (trace := Trace.open(data, None, store=_store())) is not None:
            content = _NamedBytes(data)
            content.name = name
            image: Any = Image.open(io.BufferedReader(content))
            if (type(image), image.mode) in _NATIVE_MODES:
                image.__class__, image._checked = _CheckedJpegFile, trace
                image.filename, image._exclusive_fp = name, True
                opened: Image.Image = image
                return opened
        return decode_with_pillow(data)


def _read(image: Any) -> Traced | None:
    """Loads only a file that is sure to decode, since a transform draws before any load fails."""
    if image.mode not in ("RGB", "L"):
        return None
    if type(image) is _CheckedJpegFile:
        image.adopt_trace()
    elif ImageFile in type(image).__mro__ and deferring.state.fetch and not decoding_patch():
        (_defer_decoding if image.tile else _defer_webp)(image)
    core = peek_core(image)
    if type(core) is not DeferredCore or (trace := core.trace) is None:
        return None
    return Traced(trace, ImageType.PIL, image.info)


def _defer(traced: Traced) -> Image.Image:
    image = image_of(traced.trace)
    image.info = traced.info or {}
    return image


READERS[Image.Image] = _read
DEFERRERS[ImageType.PIL] = _defer
