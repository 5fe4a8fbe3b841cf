"""Speeds up the parts of v2's classes that are slow even when the image is deferred."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ... import _core
from ..._base.deferring import ran_in_c, state
from ..._base.dtypes import Array, DType, native_dtype
from ..._base.frameworks import from_tensor, loaded
from ..._base.patches import transforming_patch
from ..._base.recognition import Unsupported
from ...transforms import RandomIoUCrop
from ...transforms._apply import make_recipe
from ...transforms._generators import Generator, can_draw_as, randomness
from ...transforms._lowering import ImageType, SampleSpec, lower
from ...transforms._mixing import MixKind
from ..hooks import hook
from ..torch.deferred import class_of
from ..torch.operations import is_ordinary, require
from ..torch.shared_batches import empty

_V2 = "torchvision.transforms.v2"
_BOX_TYPES = torch.float32, torch.int32, torch.int64


@functools.lru_cache(16)
def _iou_recipe(*settings: Any) -> _core.Recipe:
    spec = SampleSpec(ImageType.IMAGE, 3, has_boxes=True)
    return make_recipe(lower(RandomIoUCrop(*settings), spec))


def _draw_iou_crop(crop: Any, corners: Array, width: int, height: int) -> dict[str, Any]:
    scales = crop.min_scale, crop.max_scale
    ratios = crop.min_aspect_ratio, crop.max_aspect_ratio
    recipe = _iou_recipe(*scales, *ratios, tuple(crop.options), crop.trials)
    steps: list[Any] = []

    def draw(states: Any) -> None:
        steps.extend(recipe.draw(states, (height, width, 3), False, False, corners, True)[0])

    randomness([Generator.TORCH], True, False, draw)
    for name, arguments, *_ in steps:
        if name == "zero_boxes_outside":
            box = {key: int(value) for key, value in arguments.items()}
            start = np.array([box["left"], box["top"]])
            end = start + np.array([box["width"], box["height"]])
            centres = 0.5 * (corners[:, :2] + corners[:, 2:])
            inside = (start < centres) & (centres < end)
            return {**box, "is_within_crop_area": torch.from_numpy(inside.all(1))}
    return {}


@hook(
    f"{_V2}:RandomIoUCrop.make_params",
    f"{_V2}:RandomIoUCrop._get_params",
    unless=transforming_patch,
)
def _iou_crop_parameters(original: Callable[..., Any], crop: Any, inputs: Any) -> Any:
    """The original tries hundreds of crops, each with a dozen calls of torch."""
    v2, xyxy = loaded(_V2), loaded("torchvision.tv_tensors").BoundingBoxFormat.XYXY
    height, width = v2._utils.query_size(inputs)
    boxes = v2._utils.get_bounding_boxes(inputs)
    given = boxes.as_subclass(torch.Tensor)
    is_plain = is_ordinary(given) and given.dtype in _BOX_TYPES and given.shape[1:] == (4,)
    if is_plain and can_draw_as([Generator.TORCH]):
        with contextlib.suppress(Unsupported, ValueError, TypeError):
            corners = v2.functional.convert_bounding_box_format(given, boxes.format, xyxy)
            corners = np.array(corners.tolist(), np.float32).reshape(-1, 4)
            # torchvision would divide by zero for an empty crop, and might for a box inside out.
            sides = corners[:, 2:] - corners[:, :2]
            require(crop.min_scale * height >= 2 and ((sides >= 0) & (sides < 1e9)).all())
            if not given.is_floating_point():  # C's float32 must hold the areas as exactly.
                require(sides.prod(1).max(initial=0) + width * height < 1 << 24)
                require(abs(corners).max(initial=0) < 1 << 22)
            drawn = _draw_iou_crop(crop, corners, width, height)
            ran_in_c("RandomIoUCrop")
            return drawn
    return original(crop, inputs)


@hook(f"{_V2}:MixUp.transform", f"{_V2}:CutMix.transform")
def _mix(original: Callable[..., Any], mixer: Any, images: Any, params: dict[str, Any]) -> Any:
    """Replaces the arithmetic on images, which makes three new batches. The rest stays."""
    is_batch = class_of(images) is torch.Tensor and images.ndim == 4 and images.is_cpu
    dtype = native_dtype(images.dtype) if is_batch and not images.requires_grad else None
    if (
        dtype is None
        or dtype is DType.UINT8
        or len(images) != params["batch_size"]
        or not images.is_contiguous()
    ):
        return original(mixer, images, params)
    assert state.fetch is not None
    left, top, right, bottom = params.get("box", (0, 0, 0, 0))
    kind = MixKind.PATCH if "box" in params else MixKind.BLEND
    mixed = empty(state.fetch.allocate, images.shape, images.dtype).copy_(images)
    how = kind, params.get("lam", 1.0), (left, top, right - left, bottom - top)
    _core.mix(from_tensor(mixed), dtype, False, how)
    return mixed
