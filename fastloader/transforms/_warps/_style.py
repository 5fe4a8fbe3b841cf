"""The filter and the fill of a warp, which the augmentation policies take too."""

from __future__ import annotations

from typing import Any

from ..._base.dtypes import DType
from .._fill import fill_args, image_fill
from .._interpolation import FILTERS, InterpolationMode, interpolation_mode
from .._lowering import Builder, Family
from ._grid import torch_fuses

_ON_TENSORS = (InterpolationMode.NEAREST, InterpolationMode.BILINEAR)
_ON_PIL = (*_ON_TENSORS, InterpolationMode.NEAREST_EXACT, InterpolationMode.BICUBIC)


def checked_interpolation(interpolation: Any) -> InterpolationMode:
    mode = interpolation_mode(interpolation)
    if mode not in _ON_PIL:
        raise ValueError(f"interpolation must be nearest, bilinear or bicubic, not {mode.value}")
    return mode


def warp_style(builder: Builder, interpolation: Any, fill: Any) -> dict[str, float]:
    """As FL_WARP_STYLE_PARAMS."""
    builder.require_image(DType.UINT8, DType.FLOAT32)
    mode = checked_interpolation(interpolation)
    builder.require(
        mode in _ON_TENSORS or not builder.spec.on_tensor,
        f"torchvision has no {mode.value} interpolation for it on tensors",
    )
    return {
        "filter": FILTERS.index(mode),
        "has_fill": image_fill(builder, fill) is not None,
        "fuses": builder.family in (Family.V1, Family.V2) and torch_fuses(),
        **fill_args(builder, fill),
    }
