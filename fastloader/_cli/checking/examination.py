"""Decodes one image from its first byte to its last, and says what is unusual about it."""

import hashlib
import io
import os
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageSequence

from ... import _core
from ..._base.dtypes import Array
from ..._io.images import Decoding, load_image, pixel_limit
from ..._io.npy import as_image
from . import jpeg

# Each kind of oddity comes with what the loader makes of it.
ODDITIES = {
    "rotated": "EXIF turns it; the loader does only with exif=True",
    "transparent": "the alpha channel is dropped",
    "cmyk": "converted to RGB without its colour profile",
    "wide": "over 8 bits a channel; reduced to 8",
    "frames": "only the first frame or page is read",
    "grey": "repeated in all three channels",
    "palette": "converted to RGB",
    "misnamed": "the extension is that of another format",
    "progressive": "a progressive JPEG, which has a larger seek index",
    "pillow": "left to Pillow, which is slower",
}
DIGEST_BYTES = 8
ORIENTATION = 0x0112
_PNG_DEPTH = 24  # A PNG's bit depth is at this offset.
_VALUES_AT_A_TIME = 1 << 17  # So many floats stay in the processor's cache.
_JPEG_FORMATS = ("JPEG", "MPO")


class Findings(NamedTuple):
    format: str
    width: int
    height: int
    sums: Array  # These are the sums of each channel's values, and of their squares.
    digest: bytes  # It is a digest of the pixels.
    oddities: list[str]


def _sums(planes: Array) -> Array:
    sums = np.zeros((2, 3))
    step = max(_VALUES_AT_A_TIME // (3 * planes.shape[2]), 1)
    for top in range(0, planes.shape[1], step):
        values = planes[:, top : top + step].astype(np.float32)
        sums[0] += np.einsum("chw->ch", values).sum(axis=1, dtype=np.float64)
        sums[1] += np.einsum("chw,chw->ch", values, values).sum(axis=1, dtype=np.float64)
    return sums


def _findings(kind: str, planes: Array, oddities: list[str]) -> Findings:
    _, height, width = planes.shape
    digest = hashlib.sha256(f"{width} {height} ".encode())
    digest.update(planes.data)
    return Findings(kind, width, height, _sums(planes), digest.digest()[:DIGEST_BYTES], oddities)


def _planes(image: Image.Image) -> Array:
    return np.ascontiguousarray(np.asarray(image.convert("RGB")).transpose(2, 0, 1))


def image_of(array: Array) -> Image.Image:
    if (image := as_image(array)) is None:
        raise ValueError(f"a {array.dtype} array of shape {array.shape} is not an image")
    return image


def orientation(image: Image.Image) -> int:
    try:
        # Not the plugins' own method, with which a PNG would be decoded.
        value = Image.Image.getexif(image).get(ORIENTATION)
    except Exception:  # Pillow raises all sorts on a malformed block, which turns nothing.
        return 1
    return value if isinstance(value, int) and 1 < value <= 8 else 1


def _oddities(header: Image.Image, data: bytes, name: str, is_native: bool) -> list[str]:
    mode, kind = header.mode, "JPEG" if header.format in _JPEG_FORMATS else header.format
    named = Image.registered_extensions().get(os.path.splitext(name)[1].lower(), kind)
    found = {
        "rotated": orientation(header) != 1,
        "transparent": header.has_transparency_data,
        "cmyk": mode == "CMYK",
        "wide": mode[0] in "IF" or (kind == "PNG" and data[_PNG_DEPTH] == 16),
        "frames": getattr(header, "is_animated", False),
        "grey": mode[0] in "1IF" or mode in ("L", "LA"),
        "palette": mode[0] == "P",
        "misnamed": named not in (kind, header.format),
        "progressive": header.info.get("progressive"),
        "pillow": not is_native,
    }
    return [oddity for oddity, is_so in found.items() if is_so]


def _read_the_rest(header: Image.Image, data: bytes) -> None:
    """Reads what a loader passes over: a PNG's checksums, and later frames."""
    try:
        if header.format == "PNG":
            Image.open(io.BytesIO(data)).verify()
        if getattr(header, "is_animated", False):
            for frame in ImageSequence.Iterator(header):
                frame.load()
    except Exception as error:
        raise ValueError(f"it decodes, but is damaged: {error}") from None


def examine(data: bytes | Array, name: str) -> Findings:
    """Raises what a loader would, and for damage."""
    if isinstance(data, np.ndarray):
        image = image_of(data)
        return _findings("array", _planes(image), ["grey"] if image.mode == "L" else [])
    decoded = _core.decode(data, "RGB", False, None, 1, None)
    planes, decoder = decoded or (_planes(load_image(data, Decoding())), None)
    with Image.open(io.BytesIO(data)) as header:
        oddities = _oddities(header, data, name, decoded is not None)
        if header.format not in _JPEG_FORMATS:
            _read_the_rest(header, data)
            return _findings(str(header.format), planes, oddities)
    is_doubtful = decoder != jpeg.STRICT_DECODER and planes[0].size <= pixel_limit()
    if is_doubtful and (damage := jpeg.find_damage(data, decoded is not None)):
        raise ValueError(damage)
    return _findings("JPEG", planes, oddities)
