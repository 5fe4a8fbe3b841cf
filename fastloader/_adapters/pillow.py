"""PIL images that stay undecoded until a native transform takes them or anything touches them.

A lazy image has a size, a mode and an `info`, and no other attribute. Pillow's methods all reach
for another one, at which point the object turns into the real image.
"""

from __future__ import annotations

import contextlib
import io
import os
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile

from .. import _core
from .._base.deferring import ran_in_c, state
from .._base.errors import reading
from .._base.patches import Patch, is_foreign, patch_at, reading_patch, transforming_patch
from .._io.images import Decoding, decode_with_pillow, jpeg_segments, load_image
from .._io.store import jpeg_index_store
from ..transforms._lazy_images import (
    JPEG_START,
    PLAIN_DECODINGS,
    Encoded,
    check_jpeg,
    count_as_loaded,
    encoded_of,
    jpeg_header,
)
from .hooks import hook

_JFIF = b"\xff\xd8\xff\xe0\x00\x10"  # the start of a file, and of a segment that ends at 20
_TABLES = (0xC0, 0xC1, 0xC4, 0xDB, 0xDD)  # markers that add nothing to `info`
_JFIF_KEYS = {"jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi"}
_Info = dict[Any, Any]
_jfif_infos: dict[bytes, _Info] = {}


def _read_info(encoded: Encoded) -> _Info:
    """Pillow is slow to parse a header, and many files have the same one but for its tables."""
    data = encoded.data
    if data.startswith(_JFIF) and all(m in _TABLES for m, at in jpeg_segments(data) if at > 20):
        if (info := _jfif_infos.get(data[:20])) is None:
            info = jpeg_header(data).info
            if len(_jfif_infos) < 256 and info.keys() <= _JFIF_KEYS:
                _jfif_infos[data[:20]] = info
        return info.copy()
    stand_in = Image.new("L", (1, 1))
    stand_in.info = jpeg_header(data).info
    if encoded.decoding.exif:
        ImageOps.exif_transpose(stand_in, in_place=True)  # which removes the orientation
    return stand_in.info


def _become_real(image: Any) -> None:
    """Not a method, since another thread may change the image's class at any moment."""
    attributes = vars(image)
    with attributes.get("_fastloader_lock") or contextlib.nullcontext():
        if (encoded := encoded_of(image)) is None:
            return
        real = image._real(encoded)
        real.info = attributes.setdefault("info", real.info)
        del attributes["_fastloader_encoded"]
        attributes.update(vars(real))
        object.__setattr__(image, "__class__", type(real))
        for name in "_fastloader_unloaded", "_fastloader_file", "_fastloader_lock":
            attributes.pop(name, None)


class _Lazy:
    def __getattr__(self, name: str) -> Any:
        if name == "info" and (encoded := encoded_of(self)):
            return vars(self).setdefault(name, _read_info(encoded))
        _become_real(self)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        _become_real(self)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        _become_real(self)
        object.__delattr__(self, name)

    def __eq__(self, other: object) -> bool:
        for image in self, other:
            if isinstance(image, _Lazy):
                _become_real(image)
        return self == other

    def __reduce_ex__(self, protocol: Any) -> Any:
        _become_real(self)
        return self.__reduce_ex__(protocol)

    def __repr__(self) -> str:
        _become_real(self)
        return repr(self)

    def __dir__(self) -> list[str]:
        _become_real(self)
        return dir(self)

    def convert(self, mode: str | None = None, *args: Any, **options: Any) -> Image.Image:
        encoded, info = encoded_of(self), vars(self).get("info")
        # Only a file's own pixels can be converted without them: "L" to "RGB" is not the way back.
        may_change = mode in PLAIN_DECODINGS and isinstance(self, LazyJpegFile)
        if encoded and not args and not options and "transparency" not in (info or ()):
            if mode != encoded.decoding.mode and may_change:
                encoded = encoded._replace(decoding=PLAIN_DECODINGS[str(mode)])
            if mode == encoded.decoding.mode:
                count_as_loaded(self)
                return make_lazy(LazyImage, encoded, **({} if info is None else {"info": {**info}}))
        _become_real(self)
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
        image.info = _read_info(encoded)
        return image


class _NamedBytes(io.BytesIO):
    name: str


class LazyJpegFile(_Lazy, JpegImageFile):
    """What Image.open would have returned."""

    def _real(self, encoded: Encoded) -> Image.Image:
        attributes = vars(self)
        is_loaded = "_fastloader_unloaded" not in attributes
        file = attributes.get("_fastloader_file")
        if is_own_file := is_loaded or file is None or file.closed:
            content = _NamedBytes(encoded.data)
            content.name = attributes["filename"]
            file = io.BufferedReader(content)
        file.seek(0)
        image = JpegImageFile(file, attributes["filename"])
        image._exclusive_fp = is_own_file
        if is_loaded:
            image.load()
        return image

    def __exit__(self, *exception: Any) -> None:
        """A loaded image has no file to close."""
        if "_fastloader_unloaded" in vars(self):
            _become_real(self)
            self.__exit__(*exception)

    def close(self) -> None:
        is_loaded = "_fastloader_unloaded" not in vars(self)
        if is_loaded:  # nothing is decoded only to be dropped
            vars(self).update(_fastloader_unloaded=True, _fastloader_file=None)
        _become_real(self)
        if is_loaded:
            self.tile, self.map, self.readonly = [], None, 0
        self.close()


def make_lazy(kind: type[Image.Image], encoded: Encoded, **attributes: Any) -> Image.Image:
    """An image that Pillow would have loaded already."""
    image = object.__new__(kind)
    size, mode = (encoded.width, encoded.height), encoded.decoding.mode
    vars(image).update(attributes, _fastloader_encoded=encoded, _size=size, _mode=mode)
    vars(image)["_fastloader_lock"] = threading.RLock()
    return image


def open_lazy(
    encoded: Encoded, filename: str | bytes, file: io.IOBase | None = None
) -> Image.Image:
    """An image that Pillow would only have opened, from its name or from the caller's `file`."""
    return make_lazy(
        LazyJpegFile, encoded, filename=filename, _fastloader_unloaded=True, _fastloader_file=file
    )


def defer(store: _core.Store | None, data: bytes, decoding: Decoding) -> Image.Image | None:
    """For Decoding.defer."""
    encoded = check_jpeg(data, store, decoding.exif) if decoding.mode in PLAIN_DECODINGS else None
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
        return open_lazy(encoded, name)
    with reading(name or "an image in memory"):
        return decode_with_pillow(data)


def open_image(source: str | os.PathLike[str] | bytes) -> Image.Image:
    """Opens an image as PIL.Image.open does, but reads and checks the file at once.

    A plain JPEG stays undecoded, through `convert("RGB")` too, until something needs its pixels.
    A native transform then decodes only the part that it uses.

    Args:
        source: A path, or a file's bytes.
    """
    return open_with(_store(), source)


def _read_jpeg(source: Any) -> bytes | None:
    if type(source) in (io.BufferedReader, io.BytesIO) and source.seekable():
        source.seek(0)
        data: bytes = source.read(len(JPEG_START))
        source.seek(0)
        return source.read() if data == JPEG_START else None
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        with open(source, "rb", buffering=0) as file:
            return (
                file.read() if os.pread(file.fileno(), len(JPEG_START), 0) == JPEG_START else None
            )
    return None


@hook("PIL.Image:open", unless=reading_patch)
def _open(original: Any, fp: Any, mode: Any, formats: Any) -> Any:
    data = _read_jpeg(fp) if mode == "r" and formats is None else None
    if data and (encoded := check_jpeg(data, _store())):
        ran_in_c("Image.open")
        if isinstance(fp, io.IOBase):
            return open_lazy(encoded, "", fp)
        return open_lazy(encoded, os.fspath(fp))
    return original(fp, mode, formats)


def _store() -> _core.Store | None:
    return jpeg_index_store("auto") if state.fetch is None else state.fetch.store


def _find_foreign_reader() -> Patch | None:
    for name in "JPEG", "PNG", "WEBP":
        if any(map(is_foreign, Image.OPEN.get(name, ()))):
            said = f"Pillow has been given another reader of {name} files"
            return patch_at(Image.OPEN, name, said)
    return None


reading_patch.finders.append(_find_foreign_reader)
reading_patch.places += (
    "PIL.Image:open fromarray frombuffer frombytes _decompression_bomb_check",
    "PIL.Image:Image.convert Image.load Image.copy Image._new Image.getexif Image.transpose",
    "PIL.ImageOps:exif_transpose",
    "PIL.ImageFile:ImageFile",
    "PIL.JpegImagePlugin:JpegImageFile jpeg_factory",
    "PIL.PngImagePlugin:PngImageFile",
    "PIL.WebPImagePlugin:WebPImageFile",
)
transforming_patch.places += (
    "PIL.Image:Image new blend composite merge fromarray",
    *("PIL.ImageOps", "PIL.ImageEnhance", "PIL.ImageFilter", "PIL.ImageStat"),
)
