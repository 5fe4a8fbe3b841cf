"""Replaces parts of torch in one of our worker processes."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils.data import get_worker_info

from ... import _core
from ..._base.deferring import state
from ..._base.dtypes import native_dtype
from ..._base.frameworks import from_tensor, loaded
from ..._base.patches import collating_patch
from ..hooks import hook
from .lazy_tensor import LazyTensor
from .shared_batches import empty


@hook("torch:Tensor.resize_")
def _resize(original: Any, self: torch.Tensor, *size: Any, **options: Any) -> Any:
    """Lets `resize_` grow a native result, by moving the tensor to memory of torch's own."""
    if type(self) is not LazyTensor and self.layout is torch.strided and self.is_cpu:
        storage: Any = self.untyped_storage()
        offset = self.storage_offset()
        if not storage.resizable():
            grown = original(torch.empty(0, device="meta"), *size, **options)
            if (offset + grown.numel()) * self.element_size() > storage.nbytes():
                self.set_(storage.clone(), offset, self.shape, self.stride())
    return original(self, *size, **options)


def _stack_interleaved(batch: Any, out: torch.Tensor) -> bool:
    """Stacks images with interleaved channels faster than torch. Returns False for others."""
    if out.ndim != 4 or batch[0].stride(0) != 1 or native_dtype(out.dtype) is None:
        return False
    plain = torch.Tensor, getattr(loaded("torchvision.tv_tensors"), "Image", None)
    if any(type(image) not in plain for image in batch):
        return False
    with torch._C.DisableTorchFunctionSubclass():
        like = out.dtype, out.shape[1:], False
        if any((image.dtype, image.shape, image.requires_grad) != like for image in batch):
            return False
        return _core.stack(tuple(map(from_tensor, batch)), from_tensor(out))


@hook("torch.utils.data._utils.collate:collate_tensor_fn", unless=collating_patch)
def _stack(original: Any, batch: Any, *, collate_fn_map: Any) -> Any:
    """Makes default_collate stack tensors straight into a worker's shared memory."""
    first, fetch = batch[0], state.fetch
    is_plain = first.layout is torch.strided and not (first.is_nested or first.is_quantized)
    if fetch is None or get_worker_info() is None or not is_plain or not first.is_cpu:
        return original(batch, collate_fn_map=collate_fn_map)
    out = empty(fetch.allocate, (len(batch), *first.shape), first.dtype)
    return out if _stack_interleaved(batch, out) else torch.stack(batch, 0, out=out)
