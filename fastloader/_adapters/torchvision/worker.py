"""Replaces torchvision's decoders and batch mixers in one of our worker processes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from ... import _core
from ..._base.deferring import ran_in_c, state
from ..._base.dtypes import DType, native_dtype
from ..._base.frameworks import from_tensor, loaded
from ..._io.images import Decoding
from ...transforms._lazy_images import check_jpeg
from ...transforms._mixing import MixKind
from ..hooks import hook
from ..torch.lazy_tensor import LazyTensor
from ..torch.shared_batches import empty


@hook("torch:ops.image.decode_image", "torch:ops.image.decode_jpeg")
def _decode(original: Any, data: Any, mode: int, exif: bool = False) -> Any:
    modes, store = loaded("torchvision.io").ImageReadMode, state.fetch and state.fetch.store
    is_bytes = type(data) is torch.Tensor and data.dtype is torch.uint8 and data.ndim == 1
    encoded = check_jpeg(data.numpy().tobytes(), store) if is_bytes and not exif else None
    if encoded and mode == modes.RGB.value:
        encoded = encoded._replace(decoding=Decoding("RGB"))
    elif encoded and mode != modes.UNCHANGED.value:
        encoded = None
    if encoded is None:
        return original(data, mode, exif)
    ran_in_c("decode_image")
    return LazyTensor(encoded, functools.partial(_decode_bytes, original, encoded.data, mode))


def _decode_bytes(decode: Callable[..., Any], data: bytes, mode: int) -> Any:
    return decode(torch.frombuffer(bytearray(data), dtype=torch.uint8), mode, False)


@hook("torchvision.transforms.v2:MixUp.transform", "torchvision.transforms.v2:CutMix.transform")
def _mix(original: Any, self: Any, images: Any, params: dict[str, Any]) -> Any:
    """Replaces the arithmetic on images, which makes three new batches. The rest stays."""
    is_batch = type(images) is torch.Tensor and images.ndim == 4 and images.is_cpu
    dtype = native_dtype(images.dtype) if is_batch and not images.requires_grad else None
    if (
        dtype in (None, DType.UINT8)
        or len(images) != params["batch_size"]
        or not images.is_contiguous()
    ):
        return original(self, images, params)
    assert dtype is not None and state.fetch is not None
    left, top, right, bottom = params.get("box", (0, 0, 0, 0))
    kind = MixKind.PATCH if "box" in params else MixKind.BLEND
    mixed = empty(state.fetch.allocate, images.shape, images.dtype).copy_(images)
    how = kind, params.get("lam", 1.0), (left, top, right - left, bottom - top)
    _core.mix(from_tensor(mixed), dtype, False, how)
    return mixed
