"""Reads the filter and the fill of a warp, and registers Pillow as the warps' reference."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from PIL import Image

from ..._base.dtypes import DType
from .._fill import fill_args, image_fill
from .._interpolation import FILTERS, InterpolationMode, interpolation_mode, pillow_code
from .._lowering import Builder, Family
from .._replay import WITHOUT_TORCHVISION, Step, always_replays, through_pillow

_ON_TENSORS = (InterpolationMode.NEAREST, InterpolationMode.BILINEAR)
_ON_PIL = (*_ON_TENSORS, InterpolationMode.NEAREST_EXACT, InterpolationMode.BICUBIC)
# An adapter says here whether its library's sampling positions come from fused multiply-adds.
FUSES: dict[Family, Callable[[], bool]] = {}


def checked_interpolation(interpolation: Any) -> InterpolationMode:
    mode = interpolation_mode(interpolation)
    if mode not in _ON_PIL:
        raise ValueError(f"interpolation must be nearest, bilinear or bicubic, not {mode.value}")
    return mode


def warp_style(builder: Builder, interpolation: Any, fill: Any) -> dict[str, float]:
    """Returns the arguments that FL_WARP_STYLE_PARAMS names."""
    builder.require_image(DType.UINT8, DType.FLOAT32)
    mode = checked_interpolation(interpolation)
    builder.require(
        mode in _ON_TENSORS or not builder.spec.on_tensor,
        f"torchvision has no {mode.value} interpolation for it on tensors",
    )
    return {
        "filter": FILTERS.index(mode),
        "has_fill": image_fill(builder, fill) is not None,
        "fuses": builder.family in FUSES and FUSES[builder.family](),
        **fill_args(builder, fill),
    }


def step_mode(step: Step) -> InterpolationMode:
    return InterpolationMode.NEAREST if step.on_mask else FILTERS[int(step["filter"])]


def step_center(step: Step) -> Any:
    return step.floats("center_x center_y") if step["has_center"] else None


def _pillow_style(image: Image.Image, step: Step) -> dict[str, Any]:
    fill = step.ints("fill0 fill1 fill2")[: len(image.getbands())]
    return {"resample": pillow_code(step_mode(step)), "fillcolor": tuple(fill)}


def _rotate_in_pillow(image: Image.Image, step: Step) -> Image.Image:
    style = _pillow_style(image, step)
    return image.rotate(
        step["angle"], expand=bool(step["expand"]), center=step_center(step), **style
    )


@always_replays("pillow_affine")
def transform_in_pillow(image: Image.Image, step: Step) -> Image.Image:
    matrix = [step[name] for name in "abcdefgh" if name in step.args]
    method = Image.Transform.AFFINE if len(matrix) == 6 else Image.Transform.PERSPECTIVE
    return image.transform(image.size, method, matrix, **_pillow_style(image, step))


# The references that use torchvision depend on its rounding, so they are in its adapter.
WITHOUT_TORCHVISION["rotate"] = through_pillow(_rotate_in_pillow)
WITHOUT_TORCHVISION["perspective"] = through_pillow(transform_in_pillow)
