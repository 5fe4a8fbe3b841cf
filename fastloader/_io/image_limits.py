"""Rejects image files on which Pillow would spend minutes or gigabytes before it gave up."""

import os
import re
from typing import IO

from PIL import Image

_SCANS_AT_ANY_SIZE = 500  # Encoders write about ten.
_MOST_SCANNED_PIXELS = 10**10  # Each scan visits every pixel, and this many take seconds.
_SHORTEST_SCAN_BYTES = 10
_BLOCK = 1 << 13
_END_OR_SEGMENT = re.compile(rb"\xff(?:\xd9|([\xc0-\xcf\xda-\xfe])(..))", re.DOTALL)


def _has_more_scans(file: IO[bytes], most: int) -> bool:
    """Counts a JPEG's scans. It skips segments and trailing data, which may hold any bytes."""
    if file.seek(0, os.SEEK_END) <= most * _SHORTEST_SCAN_BYTES:
        return False
    at = 2
    while most >= 0:
        file.seek(at)
        block = file.read(_BLOCK)
        found = _END_OR_SEGMENT.search(block)
        if found is None and len(block) == _BLOCK:
            at += _BLOCK - 3  # A marker and its length may straddle two blocks.
        elif found is None or found[1] is None:
            return False
        else:
            most -= found[1] == b"\xda"
            at += found.start() + 2 + max(int.from_bytes(found[2], "big"), 2)
    return True


def check_scans(file: IO[bytes], image: Image.Image) -> None:
    """Raises for a JPEG with too many scans. Call it between Image.open() and load()."""
    if image.format not in ("JPEG", "MPO") or Image.MAX_IMAGE_PIXELS is None:
        return
    most = max(_SCANS_AT_ANY_SIZE, _MOST_SCANNED_PIXELS // (image.width * image.height))
    if _has_more_scans(file, most):
        raise Image.DecompressionBombError(
            f"it has more than {most:,} scans, the limit for a JPEG of {image.width}x{image.height}"
        )


def _webp_size(head: bytes) -> tuple[int, int]:
    def bits(at: int, skip: int, count: int) -> int:
        return int.from_bytes(head[at : at + 4], "little") >> skip & (1 << count) - 1

    match head[:4] + head[8:16]:
        case b"RIFFWEBPVP8X":
            return bits(24, 0, 24) + 1, bits(27, 0, 24) + 1
        case b"RIFFWEBPVP8L":
            return bits(21, 0, 14) + 1, bits(21, 14, 14) + 1
        case b"RIFFWEBPVP8 ":
            return bits(26, 0, 14), bits(28, 0, 14)
    return 0, 0


def check_webp_size(file: IO[bytes]) -> None:
    """Raises for a WebP above Pillow's limit, which Pillow checks only after it has allocated."""
    width, height = _webp_size(file.read(30))
    file.seek(0)
    if (limit := Image.MAX_IMAGE_PIXELS) is not None and width * height > 2 * limit:
        raise Image.DecompressionBombError(
            f"its size of {width}x{height} exceeds limit of {2 * limit} pixels"
        )
