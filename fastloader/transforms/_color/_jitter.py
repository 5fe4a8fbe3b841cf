"""Defines the random changes of brightness, contrast, saturation and hue."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

from .._arguments import interval, probability
from .._base import Transform
from .._lowering import Builder
from ._common import MAX_FACTOR, add_color_op

_Jitter = float | Sequence[float] | None
_ADJUSTMENTS = ("brightness", "contrast", "saturation", "hue")


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    `brightness`, `contrast` and `saturation` each give the range (min, max) of a factor, and a
    number x means (1 - x, 1 + x). `hue` gives the range of a shift within (-0.5, 0.5), and a
    number x means (-x, x). None leaves that property unchanged.
    """

    def __init__(
        self,
        brightness: _Jitter = None,
        contrast: _Jitter = None,
        saturation: _Jitter = None,
        hue: _Jitter = None,
    ) -> None:
        self.brightness = _jitter_range(brightness, "brightness")
        self.contrast = _jitter_range(contrast, "contrast")
        self.saturation = _jitter_range(saturation, "saturation")
        self.hue = _jitter_range(hue, "hue")

    def _lower(self, builder: Builder) -> None:
        add_color_op(builder, "color_jitter", **_range_args(self, optional=True))


class RandomPhotometricDistort(Transform, torchvision=["v2"]):
    """Applies SSD's four adjustments and channel shuffle, each with probability `p`.

    `brightness`, `contrast` and `saturation` each give the range (min, max) of a factor. `hue`
    gives the range of a shift within (-0.5, 0.5).
    """

    def __init__(
        self,
        brightness: tuple[float, float] = (0.875, 1.125),
        contrast: tuple[float, float] = (0.5, 1.5),
        saturation: tuple[float, float] = (0.5, 1.5),
        hue: tuple[float, float] = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        self.brightness = _checked_range(brightness, "brightness")
        self.contrast = _checked_range(contrast, "contrast")
        self.saturation = _checked_range(saturation, "saturation")
        self.hue = _checked_range(hue, "hue")
        self.p = probability(p)

    def _lower(self, builder: Builder) -> None:
        add_color_op(builder, "photometric_distort", **_range_args(self, optional=False), p=self.p)


def _checked_range(pair: Any, name: str) -> tuple[float, float]:
    return interval(pair, name, -0.5, 0.5) if name == "hue" else interval(pair, name, 0, MAX_FACTOR)


def _jitter_range(value: Any, name: str) -> tuple[float, float] | None:
    """Returns the range, or None if it would change nothing."""
    if value is None:
        return None
    if isinstance(value, numbers.Real):
        reach = float(value)
        if reach < 0:
            raise ValueError(f"{name} must not be negative, not {value!r}")
        value = (-reach, reach) if name == "hue" else (max(1 - reach, 0), 1 + reach)
    bounds = _checked_range(value, name)
    return None if bounds == ((0, 0) if name == "hue" else (1, 1)) else bounds


def _range_args(transform: Any, optional: bool) -> dict[str, float]:
    """Returns the arguments that RANGE_PARAMS names in csrc/ops/transforms/color.c."""
    args = {}
    for name in _ADJUSTMENTS:
        pair = getattr(transform, name)
        bounds = (math.nan, math.nan) if optional and pair is None else _checked_range(pair, name)
        args[f"{name}_min"], args[f"{name}_max"] = bounds
    return args
