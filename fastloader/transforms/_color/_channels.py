"""Transforms that merge, repeat or reorder channels."""

from __future__ import annotations

from typing import Any

from .._arguments import probability
from .._base import Transform
from .._lowering import Builder, Layout
from ._common import add_color_op, require_colours


class Grayscale(Transform):
    """Converts to grey, in one channel or in three equal ones."""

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


class RGB(Transform, twins=["v2"]):
    """Repeats the channel of a grey image three times."""

    def _lower(self, builder: Builder) -> None:
        builder.require_image()
        if builder.spec.channels == 1:
            _add_grayscale(builder, 3)


class RandomChannelPermutation(Transform, twins=["v2"]):
    """Puts the channels in a random order."""

    def _lower(self, builder: Builder) -> None:
        add_color_op(builder, "channel_permutation", layout=Layout.PLANAR)


def _channel_count(count: Any) -> int:
    if count not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, not {count!r}")
    return int(count)


def _add_grayscale(builder: Builder, channels: int) -> None:
    require_colours(builder)
    builder.add("grayscale", layout=Layout.PLANAR, channels=channels)
    builder.update(channels=channels)
