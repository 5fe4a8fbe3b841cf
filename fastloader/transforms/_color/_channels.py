"""Defines the transforms that merge, repeat or reorder channels."""

from __future__ import annotations

from typing import Any

from ..._base.dtypes import DType
from .._arguments import probability
from .._base import Transform
from .._lowering import Builder, Layout
from ._common import add_color_op


class Grayscale(Transform):
    """Converts the image to grey, in `num_output_channels` (1 or 3) equal channels."""

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = _channel_count(num_output_channels)

    def _lower(self, builder: Builder) -> None:
        channels = _channel_count(self.num_output_channels)
        if builder.version == 1 and builder.spec.on_tensor:
            # v1 never gives a tensor more channels than it had.
            channels = min(channels, builder.spec.channels)
        _add_grayscale(builder, channels)


class RandomGrayscale(Transform):
    """Converts to grey with probability `p`, keeping the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        self.p = probability(p)

    def _lower(self, builder: Builder) -> None:
        add_color_op(builder, "random_grayscale", p=self.p)


class RGB(Transform, torchvision=["v2"]):
    """Repeats the channel of a grey image three times."""

    def _lower(self, builder: Builder) -> None:
        builder.require_image()
        if builder.spec.channels == 1:
            _add_grayscale(builder, 3)


class RandomChannelPermutation(Transform, torchvision=["v2"]):
    """Puts the channels in a random order."""

    def _lower(self, builder: Builder) -> None:
        add_color_op(builder, "channel_permutation", layout=Layout.PLANAR)


def _channel_count(count: Any) -> int:
    if count not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, not {count!r}")
    return int(count)


def _add_grayscale(builder: Builder, channels: int) -> None:
    builder.require_image(DType.UINT8, DType.FLOAT32)
    builder.add("grayscale", layout=Layout.PLANAR, channels=channels)
    builder.update(channels=channels)
