"""Transforms that make one fixed change with some probability."""

from __future__ import annotations

import math
import numbers
from typing import Any

from ..._base.dtypes import DType
from .._arguments import probability
from .._base import Transform
from .._lowering import Builder, lowers
from ._common import MAX_FACTOR, add_random


class RandomInvert(Transform):
    """Gives the negative with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability(p)


class RandomAutocontrast(Transform):
    """Stretches each channel over the whole range, with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability(p)


class RandomEqualize(Transform):
    """Flattens each channel's histogram, with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability(p)


class RandomPosterize(Transform):
    """Keeps only the highest `bits` of each value, with probability `p`."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        self.bits = _checked_bits(bits)
        self.p = probability(p)


class RandomSolarize(Transform):
    """Inverts the values from `threshold` up, with probability `p`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        self.threshold = _checked_threshold(threshold)
        self.p = probability(p)


class RandomAdjustSharpness(Transform):
    """Blurs (a factor below 1) or sharpens (above 1), with probability `p`."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        self.sharpness_factor = _checked_factor(sharpness_factor)
        self.p = probability(p)


def _checked_bits(bits: Any) -> int:
    if not isinstance(bits, numbers.Integral) or not 0 <= int(bits) <= 8:
        raise ValueError(f"bits must be an integer from 0 to 8, not {bits!r}")
    return int(bits)


def _checked_threshold(threshold: float) -> float:
    if math.isnan(threshold):
        raise ValueError("threshold must be a number, not nan")
    return threshold


def _checked_factor(factor: float) -> float:
    if not 0 <= factor <= MAX_FACTOR:
        raise ValueError(f"sharpness_factor must be from 0 to {MAX_FACTOR:g}, not {factor!r}")
    return float(factor)


@lowers(RandomInvert, v1="transforms.RandomInvert", v2="_color.RandomInvert")
def _lower_invert(builder: Builder, invert: Any) -> None:
    add_random(builder, "random_invert", p=invert.p)


@lowers(RandomAutocontrast, v1="transforms.RandomAutocontrast", v2="_color.RandomAutocontrast")
def _lower_autocontrast(builder: Builder, autocontrast: Any) -> None:
    add_random(builder, "random_autocontrast", p=autocontrast.p)


@lowers(RandomEqualize, v1="transforms.RandomEqualize", v2="_color.RandomEqualize")
def _lower_equalize(builder: Builder, equalize: Any) -> None:
    builder.require_image(DType.UINT8)
    add_random(builder, "random_equalize", p=equalize.p)


@lowers(RandomPosterize, v1="transforms.RandomPosterize", v2="_color.RandomPosterize")
def _lower_posterize(builder: Builder, posterize: Any) -> None:
    if builder.version == 1:
        builder.require_image(DType.UINT8)
    add_random(builder, "random_posterize", p=posterize.p, bits=_checked_bits(posterize.bits))


@lowers(RandomSolarize, v1="transforms.RandomSolarize", v2="_color.RandomSolarize")
def _lower_solarize(builder: Builder, solarize: Any) -> None:
    threshold = _checked_threshold(solarize.threshold)
    white = 255 if builder.spec.dtype is DType.UINT8 else 1
    builder.require(
        not builder.spec.on_tensor or 0 <= threshold <= white,
        f"on {builder.spec.dtype.label} tensors its threshold must be from 0 to {white}",
    )
    add_random(builder, "random_solarize", p=solarize.p, threshold=threshold)


@lowers(
    RandomAdjustSharpness, v1="transforms.RandomAdjustSharpness", v2="_color.RandomAdjustSharpness"
)
def _lower_sharpness(builder: Builder, sharpness: Any) -> None:
    factor = _checked_factor(sharpness.sharpness_factor)
    add_random(builder, "random_sharpness", p=sharpness.p, factor=factor)
