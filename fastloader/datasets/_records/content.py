"""Decides from a sample of its values whether a field holds images."""

import enum
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from ..._io.images import has_image_header, is_encoded_image
from ..._io.npy import image_axes

USUAL_SAMPLE, LARGEST_SAMPLE = 16, 256
_IMAGES_THAT_SETTLE = 8


class Content(enum.Enum):
    """What a field holds. An IMAGE is a file's bytes, a path or a PIL image."""

    IMAGE = enum.auto()
    PIXELS = enum.auto()  # Such an array counts as an image only if there is a transform.
    OTHER = enum.auto()


def spread_rows(count: int) -> Iterator[int]:
    """Yields up to LARGEST_SAMPLE rows, so that however few are taken, they span the table."""
    steps = (LARGEST_SAMPLE >> shift for shift in range(LARGEST_SAMPLE.bit_length()))
    places = (place for step in steps for place in range(0, LARGEST_SAMPLE, step))
    yield from dict.fromkeys(place * count // LARGEST_SAMPLE for place in places if count)


def is_image(value: Any) -> bool:
    """Whether a stored value is an image file's bytes, or an array of uint8 pixels."""
    if isinstance(value, np.ndarray):
        return image_axes(value.shape, value.dtype) is not None
    return isinstance(value, bytes) and has_image_header(value)


def _is_empty(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size == 0
    return value is None or (isinstance(value, list | str) and not value)


class Evidence:
    """Counts what the values of one field have been. Null and empty values show nothing."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._by_type: Content | None = None
        self._images = 0
        self._signatures = 0  # These start as image files do, but lack the rest of a header.
        self._others = 0

    def add(self, value: Any) -> None:
        if isinstance(value, Image.Image):
            self._by_type = Content.IMAGE
        elif isinstance(value, bytes):
            if has_image_header(value):
                self._images += 1
            elif is_encoded_image(value):
                self._signatures += 1
            else:
                self._others += bool(value)
        elif isinstance(value, np.ndarray) and image_axes(value.shape, value.dtype):
            self._by_type = Content.PIXELS
        elif isinstance(value, np.ndarray) and value.dtype == np.uint8:
            self._others += 1  # Later rows may have the shape of an image.
        elif self._by_type is None and not _is_empty(value):
            self._by_type = Content.OTHER

    def add_numbers(self, row: bytes) -> None:
        """Counts a row of uint8 numbers, which may start as an image file does by chance."""
        if has_image_header(row):
            self._images += 1
        else:
            self._others += bool(row)

    @property
    def _count(self) -> int:
        return self._images + self._signatures + self._others

    @property
    def _is_mostly_images(self) -> bool:
        return self._images > 0 and self._images + self._signatures >= self._others

    @property
    def is_settled(self) -> bool:
        """Whether further values need not be read."""
        if self._images or self._signatures:
            return self._images >= _IMAGES_THAT_SETTLE + 2 * self._others
        return self._by_type is not None or self._others >= USUAL_SAMPLE

    def content(self) -> Content:
        """Returns what the field holds, or raises if its values leave that unclear."""
        if self._is_mostly_images or self._by_type is Content.IMAGE:
            return Content.IMAGE
        if self._images or self._signatures > self._others:
            name = repr(self._name)
            raise ValueError(
                f"it is unclear whether field {name} holds images: of {self._count} values, "
                f"{self._images} are image files and {self._signatures} only start as such. "
                f"Say which with a decoder: ({name}, lambda data: Image.open(io.BytesIO(data))) "
                f"for images, or ({name}, lambda data: np.frombuffer(data, np.uint8)) for numbers"
            )
        return self._by_type or Content.OTHER
