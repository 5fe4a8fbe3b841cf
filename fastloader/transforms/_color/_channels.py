"""Transforms that merge, repeat or reorder channels."""

from __future__ import annotations

from typing import Any

from .._arguments import probability
from .._base import Transform
from .._lowering import Builder, lowers
from ._common import add_random, require_colours


class Grayscale(Transform):
    """Converts to grey, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = _channel_count(num_output_channels)


class RandomGrayscale(Transform):
    """Converts to grey with probability `p`, keeping the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        self.p = probability(p)


class RGB(Transform):
    """Repeats the channel of a grey image three times."""


class RandomChannelPermutation(Transform):
    """Puts the channels in a random order."""


def _channel_count(count: Any) -> int:
    if count not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, not {count!r}")
    return int(count)


def _add_grayscale(builder: Builder, channels: int) -> None:
    require_colours(builder)
    builder.add("grayscale", channels=channels)
    builder.update(channels=channels)


@lowers(Grayscale, v1="transforms.Grayscale", v2="_color.Grayscale")
def _lower_grayscale(builder: Builder, grayscale: Any) -> None:
    channels = _channel_count(grayscale.num_output_channels)
    if builder.version == 1 and builder.spec.on_tensor:
        # v1 never gives a tensor more channels than it had.
        channels = min(channels, builder.spec.channels)
    _add_grayscale(builder, channels)


@lowers(RandomGrayscale, v1="transforms.RandomGrayscale", v2="_color.RandomGrayscale")
def _lower_random_grayscale(builder: Builder, grayscale: Any) -> None:
    add_random(builder, "random_grayscale", p=grayscale.p)


@lowers(RGB, v2="_color.RGB")
def _lower_rgb(builder: Builder, _: Any) -> None:
    builder.require_image()
    if builder.spec.channels == 1:
        _add_grayscale(builder, 3)


@lowers(RandomChannelPermutation, v2="_color.RandomChannelPermutation")
def _lower_channel_permutation(builder: Builder, _: Any) -> None:
    add_random(builder, "channel_permutation")
