"""Defines FiveCrop and TenCrop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ._arguments import height_and_width
from ._base import Transform
from ._lowering import Builder, Layout


class FiveCrop(Transform):
    """Returns a tuple of crops from the four corners and the centre.

    `size` is their side, or their (height, width). Later transforms apply to each crop.
    """

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = height_and_width(size)

    def _lower(self, builder: Builder) -> None:
        _add_crops(builder, self.size, 5, False)


class TenCrop(Transform):
    """Returns FiveCrop's crops of `size` from the image, and then from its mirror image.

    The image is mirrored from left to right, or with `vertical_flip` from top to bottom.
    """

    def __init__(self, size: int | Sequence[int], vertical_flip: bool = False) -> None:
        self.size = height_and_width(size)
        self.vertical_flip = vertical_flip

    def _lower(self, builder: Builder) -> None:
        _add_crops(builder, self.size, 10, bool(self.vertical_flip))


def _add_crops(builder: Builder, size: Any, count: int, vertical: bool) -> None:
    builder.require_image()
    builder.require_single_image()
    height, width = height_and_width(size)
    builder.add(
        "several_crops",
        layout=Layout.VIEW,
        height=height,
        width=width,
        count=count,
        vertical=vertical,
    )
    builder.update(size=(height, width))
    builder.spec = replace(builder.spec, views=(builder.spec,) * count, container=tuple)
