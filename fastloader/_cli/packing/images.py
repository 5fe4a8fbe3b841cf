"""The image of a packed sample: its own bytes, unless it has none or is too large."""

import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ... import _core
from ..._base.dtypes import Array
from ..._io.images import decode_with_pillow
from ..checking.examination import ORIENTATION, image_of, orientation

DEFAULT_QUALITY = 90
_EXTENSIONS = {"JPEG": "jpg", "MPO": "jpg", "JPEG2000": "jp2"}
_LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "AVIF")


class PackedImage(NamedTuple):
    extension: str
    data: bytes
    was_resized: bool = False


def extension_of(header: Image.Image) -> str:
    kind = str(header.format)
    return _EXTENSIONS.get(kind, kind.lower())


def _with_plain_mode(image: Image.Image) -> Image.Image:
    """Converts an image to a mode that can be interpolated, and keeps grey, alpha and depth."""
    if image.mode.startswith(("I", "F")):
        return image if image.mode == "F" else Image.fromarray(np.asarray(image).astype(np.int32))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    mode += "A" * image.has_transparency_data
    return image if image.mode == mode else image.convert(mode)


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    how = Image.Resampling.LANCZOS
    if image.mode.endswith("A"):
        # Pillow would blacken what is transparent, and a loader shows that.
        return Image.merge(image.mode, [band.resize(size, how) for band in image.split()])
    image = image.resize(size, how)
    if image.mode == "I":
        return Image.fromarray(np.asarray(image).clip(0, 65535).astype(np.uint16))
    return image


def _saved(image: Image.Image, quality: int | None, **metadata: Any) -> tuple[str, bytes]:
    """Encodes a JPEG if there is a quality and the mode allows it, or else a lossless file."""
    file = io.BytesIO()
    if quality is not None and image.mode in ("RGB", "L"):
        image.save(file, "JPEG", quality=quality, **metadata)
        return "jpg", file.getvalue()
    kind = "TIFF" if image.mode == "F" else "PNG"
    image.save(file, kind, **metadata)
    return kind.lower(), file.getvalue()


def _shrunk(image: Image.Image, max_side: int, quality: int | None) -> PackedImage:
    """Shrinks an image without turning it, and keeps its orientation tag."""
    scale = max_side / max(image.size)
    metadata: dict[str, Any] = {"icc_profile": None}
    if image.mode != "CMYK":
        metadata["icc_profile"] = image.info.get("icc_profile")
    if (turn := orientation(image)) != 1:
        metadata["exif"] = Image.Exif()
        metadata["exif"][ORIENTATION] = turn
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    small = _resized(_with_plain_mode(image), size)
    small.info = {}
    return PackedImage(*_saved(small, quality, **metadata), was_resized=True)


def pack_image(data: bytes | Array, max_side: int | None, quality: int | None) -> PackedImage:
    """Raises for an image that a loader could not read."""
    if isinstance(data, np.ndarray):
        image = image_of(data)
        if max_side is None or max(image.size) <= max_side:
            return PackedImage(*_saved(image, None))
        return _shrunk(image, max_side, quality)
    checked = _core.check(data, False, None)
    if checked is not None and (max_side is None or max(checked[:2]) <= max_side):
        return PackedImage(extension_of(Image.open(io.BytesIO(data))), data)
    image = decode_with_pillow(data)
    if max_side is None or max(image.size) <= max_side:
        return PackedImage(extension_of(image), data)
    if quality is None and image.format in _LOSSY_FORMATS:
        quality = DEFAULT_QUALITY
    return _shrunk(image, max_side, quality)
