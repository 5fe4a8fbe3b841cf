"""Defines CenterCrop and RandomCrop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._arguments import height_and_width
from ._base import Transform
from ._fill import Fill, checked_fill
from ._lowering import Builder, Layout
from ._padding import checked_mode, margins, pad_args
from ._replay import Step, replays, through_numpy


class CenterCrop(Transform):
    """Crops the middle to `size`, a side or (height, width). A smaller image is padded with 0."""

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = height_and_width(size)

    def _lower(self, builder: Builder) -> None:
        add_center_crop(builder, self.size)


class RandomCrop(Transform, torchvision=["v1"]):
    """Crops the image at a random place, after padding it if asked to.

    Args:
        size: The side of the crop, or its (height, width).
        padding: The margins to add first, as in Pad.
        pad_if_needed: Whether to pad an image that is smaller than the crop.
        fill: The colour of constant padding, as in Pad.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        margins(padding or 0)
        self.size = height_and_width(size)
        self.padding = padding
        self.pad_if_needed = pad_if_needed
        self.fill = checked_fill(fill)
        self.padding_mode = checked_mode(padding_mode)

    def _lower(self, builder: Builder) -> None:
        builder.require_image()
        height, width = height_and_width(self.size)
        builder.add_random(
            "random_crop",
            layout=Layout.VIEW,
            height=height,
            width=width,
            pad_if_needed=bool(self.pad_if_needed),
            **pad_args(builder, self.padding or 0, self),
        )
        builder.update(size=(height, width))


def add_center_crop(builder: Builder, size: Any) -> None:
    builder.require_image()
    height, width = height_and_width(size)
    builder.add("center_crop", layout=Layout.VIEW, height=height, width=width)
    builder.update(size=(height, width))


def _crop_array(image: Any, step: Step) -> Any:
    top, left, height, width = step.ints("top left height width")
    return image[..., top : top + height, left : left + width]


@replays("crop", without_torchvision=through_numpy(_crop_array))
def _replay_crop(image: Any, step: Step) -> Any:
    return step.functional.crop(image, *step.ints("top left height width"))
