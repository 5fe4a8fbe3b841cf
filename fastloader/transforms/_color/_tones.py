"""Defines the transforms that make one fixed change of tone with some probability."""

from __future__ import annotations

import math
import numbers
from typing import Any

from ..._base.dtypes import DType
from .._arguments import probability
from .._base import ProbabilisticTransform, Transform
from .._lowering import Builder, Layout
from ._common import MAX_FACTOR, add_color_op


class RandomInvert(ProbabilisticTransform):
    """Inverts the colours with probability `p`."""

    def _lower(self, builder: Builder) -> None:
        add_color_op(builder, "random_invert", p=self.p)


class RandomAutocontrast(ProbabilisticTransform):
    """Stretches each channel over the whole range, with probability `p`."""

    def _lower(self, builder: Builder) -> None:
        add_color_op(builder, "random_autocontrast", p=self.p)


class RandomEqualize(ProbabilisticTransform):
    """Flattens each channel's histogram, with probability `p`."""

    def _lower(self, builder: Builder) -> None:
        builder.require_image(DType.UINT8)
        add_color_op(builder, "random_equalize", layout=Layout.PLANAR, p=self.p)


class RandomPosterize(Transform):
    """Keeps only the highest `bits` of each value, with probability `p`."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        self.bits = _checked_bits(bits)
        self.p = probability(p)

    def _lower(self, builder: Builder) -> None:
        if builder.version == 1:
            builder.require_image(DType.UINT8)
        add_color_op(builder, "random_posterize", p=self.p, bits=_checked_bits(self.bits))


class RandomSolarize(Transform):
    """Inverts the values from `threshold` up, with probability `p`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        self.threshold = _checked_threshold(threshold)
        self.p = probability(p)

    def _lower(self, builder: Builder) -> None:
        threshold = _checked_threshold(self.threshold)
        white = 255 if builder.spec.dtype is DType.UINT8 else 1
        builder.require(
            not builder.spec.on_tensor or 0 <= threshold <= white,
            f"on {builder.spec.dtype.label} tensors its threshold must be from 0 to {white}",
        )
        add_color_op(builder, "random_solarize", p=self.p, threshold=threshold)


class RandomAdjustSharpness(Transform):
    """Blurs (`sharpness_factor` below 1) or sharpens (above 1) with probability `p`."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        self.sharpness_factor = _checked_factor(sharpness_factor)
        self.p = probability(p)

    def _lower(self, builder: Builder) -> None:
        factor = _checked_factor(self.sharpness_factor)
        add_color_op(builder, "random_sharpness", p=self.p, factor=factor)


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
