"""Defines the Gaussian blurs of torchvision and of Pillow."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from .._base.dtypes import DType
from .._base.recognition import Unsupported
from ._arguments import height_and_width, interval
from ._base import Transform
from ._generators import Generator, python_random
from ._lowering import Builder, Layout
from ._replay import Step, always_replays, replays, through_numpy

# Time grows with the radius here, and not in Pillow.
_MAX_NATIVE_RADIUS = 20


def _range(value: Any, name: str, least: float) -> tuple[float, float]:
    """Reads a number, or a pair (min, max)."""
    values = [value] if isinstance(value, numbers.Real) else value
    is_single = isinstance(values, Sequence) and len(values) == 1
    return interval([values[0]] * 2 if is_single else values, name, least)


def _kernel_sides(kernel_size: Any) -> tuple[int, int]:
    """Returns (width, height), which is the reverse of other sizes."""
    width, height = height_and_width(kernel_size)
    if width % 2 == 0 or height % 2 == 0:
        raise ValueError(f"kernel_size must be odd, not {kernel_size!r}")
    return width, height


class GaussianBlur(Transform):
    """Blurs the image with a Gaussian kernel.

    Args:
        kernel_size: The kernel's side, or its (width, height). Each must be odd.
        sigma: The standard deviation, or a range (min, max) to draw it from.
    """

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0)
    ) -> None:
        self.kernel_size = _kernel_sides(kernel_size)
        self.sigma = _range(sigma, "sigma", 1e-30)

    def _lower(self, builder: Builder) -> None:
        builder.require_image(DType.UINT8, DType.FLOAT32)
        width, height = _kernel_sides(self.kernel_size)
        low, high = _range(self.sigma, "sigma", 1e-30)
        builder.add_random(
            "gaussian_blur",
            layout=Layout.PLANAR,
            kernel_width=width,
            kernel_height=height,
            min_sigma=low,
            max_sigma=high,
        )


def _gaussian_blur_array(image: Any, step: Step) -> Any:
    blurred = image.astype(np.float64)
    for axis, size in zip((2, 1), step.ints("kernel_width kernel_height"), strict=True):
        bell = np.exp(-0.5 * ((np.arange(size) - size // 2) / step["sigma"]) ** 2)
        margins = [(size // 2 * (i == axis),) * 2 for i in range(3)]
        padded = np.pad(blurred, margins, "reflect")
        blurred = np.lib.stride_tricks.sliding_window_view(padded, size, axis) @ bell / bell.sum()
    return (blurred.round() if image.dtype == np.uint8 else blurred).astype(image.dtype)


@replays("gaussian_blur", without_torchvision=through_numpy(_gaussian_blur_array), keeps_info=False)
def _replay_gaussian_blur(image: Any, step: Step) -> Any:
    size = step.ints("kernel_width kernel_height")
    return step.functional.gaussian_blur(image, size, [step["sigma"]] * 2)


class PILGaussianBlur(Transform, torchvision=[]):
    """Blurs a PIL image with Pillow's ImageFilter.GaussianBlur, as DINO and MoCo do.

    `radius` is a number, or a range (min, max) to draw it from. RandomApply adds a probability.
    """

    def __init__(self, radius: float | Sequence[float] = (0.1, 2.0)) -> None:
        self.radius = _range(radius, "radius", 0)

    def _call_in_python(self, inputs: tuple[Any, ...], reason: Unsupported) -> Any:
        image, *rest = inputs[0] if len(inputs) == 1 and type(inputs[0]) is tuple else inputs
        if not isinstance(image, Image.Image):
            raise TypeError(f"PILGaussianBlur cannot take this sample: {reason}")
        blur = ImageFilter.GaussianBlur(python_random().uniform(*self.radius))
        others = (item.filter(blur) if isinstance(item, Image.Image) else item for item in rest)
        return (image.filter(blur), *others) if rest else image.filter(blur)

    def _lower(self, builder: Builder) -> None:
        builder.require(
            not builder.spec.on_tensor,
            "it takes PIL images; move it before the conversion to a tensor",
        )
        builder.require_image(DType.UINT8)
        low, high = _range(self.radius, "radius", 0)
        builder.require(
            high <= _MAX_NATIVE_RADIUS, f"a radius above {_MAX_NATIVE_RADIUS} is not native"
        )
        builder.draws_from(Generator.PYTHON)
        builder.add("pillow_blur", min_radius=low, max_radius=high)


@always_replays("pillow_blur")
def _replay_pillow_blur(image: Image.Image, step: Step) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(step["radius"]))
