"""Defines RandomRotation, RandomAffine and RandomPerspective."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

from .._arguments import interval, probability
from .._base import Transform
from .._fill import Fill, checked_fill
from .._interpolation import InterpolationMode
from .._lowering import MAX_SIDE, Builder, Layout
from ._style import checked_interpolation, warp_style


def _angles(value: Any, name: str, lengths: tuple[int, ...] = (2,)) -> list[float]:
    """Returns the ends of one or two ranges. A number x stands for (-x, x)."""
    if isinstance(value, numbers.Real):
        if value < 0:
            raise ValueError(f"{name} must not be negative if it is one number, but is {value}")
        value = [-float(value), value]
    if not isinstance(value, Sequence):
        raise TypeError(f"{name} must be a number or (min, max), not {value!r}")
    if len(value) not in lengths:
        raise ValueError(f"{name} must hold {' or '.join(map(str, lengths))} numbers: {value!r}")
    return [end for i in range(0, len(value), 2) for end in interval(list(value)[i : i + 2], name)]


def _pair(value: Any, name: str, least: float, most: float) -> tuple[float, float]:
    if not isinstance(value, Sequence):
        raise TypeError(f"{name} must be a pair (x, y), not {value!r}")
    if len(value) != 2 or not all(least <= number <= most for number in value):
        raise ValueError(f"{name} must be two numbers from {least} to {most}, not {value!r}")
    return float(value[0]), float(value[1])


def _center_args(center: Any) -> dict[str, float]:
    x, y = (0, 0) if center is None else _pair(center, "center", -MAX_SIDE, MAX_SIDE)
    return {"has_center": center is not None, "center_x": x, "center_y": y}


def _translate_args(translate: Any) -> dict[str, float]:
    x, y = (0, 0) if translate is None else _pair(translate, "translate", 0, 1)
    return {"translates": translate is not None, "translate_x": x, "translate_y": y}


def _scale_args(scale: Any) -> dict[str, float]:
    low, high = (1, 1) if scale is None else interval(scale, "scale")
    if low <= 0:
        raise ValueError(f"scale must be positive, not {scale!r}")
    return {"scales": scale is not None, "min_scale": low, "max_scale": high}


def _shear_args(shear: Any) -> dict[str, float]:
    ends = [] if shear is None else _angles(shear, "shear", (2, 4))
    args: dict[str, float] = {}
    for axis, bounds in ("x", ends[:2]), ("y", ends[2:]):
        args[f"shears_{axis}"] = bool(bounds)
        args[f"min_shear_{axis}"], args[f"max_shear_{axis}"] = bounds or (0, 0)
    return args


def _rotation_args(builder: Builder, transform: Any) -> dict[str, float]:
    low, high = _angles(transform.degrees, "degrees")
    center = _center_args(transform.center)
    style = warp_style(builder, transform.interpolation, transform.fill)
    return {**style, **center, "min_angle": low, "max_angle": high}


class RandomRotation(Transform):
    """Rotates the image anticlockwise by a random angle.

    Args:
        degrees: The range (min, max) of the angle. A number x means (-x, x).
        interpolation: The filter: nearest, bilinear or, for PIL images, bicubic.
        expand: Whether to enlarge the result so that it holds the corners.
        center: The point (x, y) to rotate about, in pixels. None means the middle.
        fill: The colour of what is uncovered, as in Pad.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: InterpolationMode | str | int = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        _center_args(center)
        self.degrees = _angles(degrees, "degrees")
        self.interpolation = checked_interpolation(interpolation)
        self.expand = expand
        self.center = center
        self.fill = checked_fill(fill)

    def _lower(self, builder: Builder) -> None:
        spec = builder.spec
        builder.add_random(
            "random_rotation",
            layout=Layout.PLANAR,
            expand=bool(self.expand),
            **_rotation_args(builder, self),
        )
        if self.expand:
            builder.require(
                not spec.has_boxes,
                "with expand=True torchvision may give boxes another canvas than their image's",
            )
            builder.require(
                spec.on_tensor or not spec.has_mask,
                "with expand=True a PIL image and its mask may differ in size; "
                "put ToImage before it",
            )
            builder.update(size=None)


class RandomAffine(Transform):
    """Rotates, shifts, scales and shears the image by random amounts, keeping its size.

    Args:
        degrees: The range (min, max) of the angle. A number x means (-x, x).
        translate: The largest shifts (x, y), as fractions of the width and the height.
        scale: The range (min, max) of the scale factor.
        shear: The range of the shear along x, as for `degrees`, or four numbers for x and y.
        interpolation: The filter: nearest, bilinear or, for PIL images, bicubic.
        fill: The colour of what is uncovered, as in Pad.
        center: The point (x, y) to rotate about, in pixels. None means the middle.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: InterpolationMode | str | int = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        _translate_args(translate)
        _scale_args(scale)
        _center_args(center)
        self.degrees = _angles(degrees, "degrees")
        self.translate = translate
        self.scale = scale
        self.shear = None if shear is None else _angles(shear, "shear", (2, 4))
        self.interpolation = checked_interpolation(interpolation)
        self.fill = checked_fill(fill)
        self.center = center

    def _lower(self, builder: Builder) -> None:
        builder.add_random(
            "random_affine",
            layout=Layout.PLANAR,
            **_rotation_args(builder, self),
            **_translate_args(self.translate),
            **_scale_args(self.scale),
            **_shear_args(self.shear),
        )


class RandomPerspective(Transform):
    """With probability `p`, pulls each corner up to `distortion_scale` of the way to the middle.

    `interpolation` and `fill` are as in RandomAffine.
    """

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: InterpolationMode | str | int = "bilinear",
        fill: Fill = 0,
    ) -> None:
        self.distortion_scale = probability(distortion_scale, "distortion_scale")
        self.p = probability(p)
        self.interpolation = checked_interpolation(interpolation)
        self.fill = checked_fill(fill)

    def _lower(self, builder: Builder) -> None:
        builder.add_random(
            "random_perspective",
            layout=Layout.PLANAR,
            p=probability(self.p),
            distortion_scale=probability(self.distortion_scale, "distortion_scale"),
            **warp_style(builder, self.interpolation, self.fill),
        )
