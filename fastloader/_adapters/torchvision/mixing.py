"""Does the arithmetic of v2's MixUp and CutMix in C."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ... import _core
from ..._base.deferring import state
from ..._base.dtypes import DType, native_dtype
from ..._base.frameworks import from_tensor
from ...transforms._mixing import MixKind
from ..hooks import hook
from ..torch.deferred import class_of
from ..torch.shared_batches import empty

_V2 = "torchvision.transforms.v2"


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
