"""Decodes images with Pillow, which is our reference and reads the files that the C declines."""

from __future__ import annotations

import io
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .. import _core
from .._base.dtypes import Array
from .image_limits import check_scans, check_webp_size
from .npy import is_npy, load_npy, load_npy_image

# This maps each of Pillow's modes of more than 8 bits to the dtype of its values.
_WIDE_MODES = {
    "I;16": "<u2",
    "I;16L": "<u2",
    "I;16B": ">u2",
    "I;16N": "=u2",
    "I": "=i4",
    "F": "=f4",
}
_SIGNATURES = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|BM....\0{4}|II[*+]\0|MM\0[*+]"
    rb"|....ftypavi[fs]|\0\0\0\x0cjP  |P[56]\s+(#.*?\n)*\d+\s+\d+\s+\d+\s",
    re.DOTALL,
)
# This matches the marker, length and precision of a frame header with one to four components.
_JPEG_FRAME = re.compile(rb"\xff[\xc0-\xcf]\0[\x0b\x0e\x11\x14][\x02-\x10]")
_warned_of_clipping = False


@dataclass(frozen=True)
class Decoding:
    """Says how a dataset turns a file into pixels."""

    mode: str = "RGB"
    exif: bool = False
    draft: bool = False
    scales_16_bit: bool = True  # If it is False they are clipped, as in torchvision's datasets.

    @property
    def channels(self) -> int:
        return Image.getmodebands(self.mode)


def pixel_limit() -> int:
    """Returns the pixel count above which Pillow warns or refuses. The C leaves such files to
    it."""
    limit = Image.MAX_IMAGE_PIXELS
    return 1 << 62 if limit is None else int(min(limit, 1 << 62))


def is_encoded_image(data: bytes) -> bool:
    """Returns whether the bytes start with the signature of an image format."""
    return _SIGNATURES.match(data) is not None


def has_image_header(data: bytes) -> bool:
    """Is stricter than `is_encoded_image`, since other data may start with a short signature."""
    if data.startswith(b"\xff\xd8\xff"):
        return _JPEG_FRAME.search(data) is not None
    if data.startswith((b"II*\0", b"MM\0*")):
        directory = int.from_bytes(data[4:8], "little" if data.startswith(b"II") else "big")
        return 8 <= directory < len(data)
    return is_encoded_image(data)


def jpeg_segments(data: bytes | memoryview) -> Iterator[tuple[int, int]]:
    """Yields the marker of each segment before the first scan, and the offset of its content."""
    at = 2
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != 0xDA:
        yield data[at + 1], at + 4
        at += 2 + (data[at + 2] << 8 | data[at + 3])


def stored_mode(data: memoryview) -> str | None:
    """Returns "RGB" or "L" if the header shows that Pillow gives a JPEG or PNG that mode."""
    if bytes(data[:4]) == b"\x89PNG":
        return {b"\x08\x00": "L", b"\x08\x02": "RGB"}.get(bytes(data[24:26]))
    for marker, at in jpeg_segments(data) if bytes(data[:2]) == b"\xff\xd8" else ():
        if marker in (0xC0, 0xC1, 0xC2):
            return {b"\x01": "L", b"\x03": "RGB"}.get(bytes(data[at + 5 : at + 6]))
    return None


def as_bytes(value: Any) -> Any:
    """Returns the bytes of a memoryview or of a range of a file, and any other value unchanged."""
    if isinstance(value, memoryview):
        return value.tobytes()
    return _core.read_range(value) if type(value) is tuple else value


def decode_with_pillow(source: str | bytes, exif: bool = False) -> Image.Image:
    """Loads an image from a path or from bytes, and turns it upright if `exif` is set."""
    if isinstance(source, str) and is_npy(source):
        return load_npy_image(source)
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        if file.seekable():
            check_webp_size(file)
        try:
            image: Image.Image = Image.open(file)
        except UnidentifiedImageError:
            is_empty = file.seek(0, os.SEEK_END) == 0
            cause = "the file is empty" if is_empty else "it is in no format that Pillow knows"
            raise UnidentifiedImageError(f"cannot identify image file: {cause}") from None
        if file.seekable():
            check_scans(file, image)
        image.load()
        if exif:
            ImageOps.exif_transpose(image, in_place=True)
    return image


def _does_not_fit(image: Image.Image, mode: str) -> ValueError:
    low, high = image.getextrema()
    kind, right = ("floating-point", "F") if image.mode == "F" else ("integer", "I")
    return ValueError(
        f'it holds {kind} values from {low} to {high}, which mode="{mode}" would lose; '
        f'a dataset with mode="{right}" gives the real values'
    )


def in_mode(image: Image.Image, mode: str) -> Image.Image:
    """Converts an image, scaling 16 bits to 8. It raises where Pillow would clip or round
    values."""
    if image.mode == mode:
        return image
    if image.mode not in _WIDE_MODES:
        return image.convert(mode)
    if image.mode == "F":
        raise _does_not_fit(image, mode)
    values = np.asarray(image)
    converted = values.astype(_WIDE_MODES.get(mode, "=u2"))
    if not np.array_equal(converted, values):
        raise _does_not_fit(image, mode)
    if mode in _WIDE_MODES:
        return Image.frombytes(mode, image.size, converted.tobytes())
    scaled = (converted.astype(np.uint32) + 128) // 257
    return in_mode(Image.fromarray(scaled.astype(np.uint8)), mode)


def load_image(source: str | bytes, decoding: Decoding) -> Image.Image:
    """Loads an image from a path or from bytes, as `decoding` says."""
    global _warned_of_clipping
    image = decode_with_pillow(source, decoding.exif)
    if decoding.scales_16_bit:
        return in_mode(image, decoding.mode)
    is_clipped = image.mode.startswith("I") and decoding.mode not in _WIDE_MODES
    if is_clipped and not _warned_of_clipping:
        _warned_of_clipping = True
        warnings.warn(
            f"{source_name(source)} is a 16-bit image, whose values above 255 Pillow turns "
            "white. This dataset keeps that result; those of fastloader.datasets scale it.",
            stacklevel=1,
        )
    return image if image.mode == decoding.mode else image.convert(decoding.mode)


def load_mask(source: str | bytes, exif: bool) -> Array:
    """Loads a mask's class numbers, not its colours, as uint8 or int32 (height, width, 1)."""
    if isinstance(source, str) and is_npy(source):
        mask = pixels_of(load_npy(source))
    else:
        mask = pixels_of(decode_with_pillow(source, exif))
    if mask.ndim != 3 or mask.shape[2] != 1 or mask.dtype.kind not in "biu" or mask.size == 0:
        raise ValueError(
            "a mask holds one integer a pixel, as grey and palette images do, "
            f"but this one is {mask.dtype} of shape {mask.shape}"
        )
    narrow = mask.astype(np.uint8 if mask.dtype in (np.uint8, np.bool_) else np.int32)
    if not np.array_equal(narrow, mask):
        raise ValueError("a mask's values must fit 32 bits")
    return narrow


def pixels_of(image: Image.Image | Array) -> Array:
    """Returns the pixels with the axes (height, width, channels)."""
    pixels = np.asarray(image)
    return pixels[:, :, None] if pixels.ndim == 2 else pixels


def source_name(source: object) -> str:
    """Returns what an error calls an image's source."""
    return source if isinstance(source, str) else "an image in memory"
