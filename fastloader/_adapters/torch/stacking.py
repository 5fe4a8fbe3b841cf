"""Collates as torch does, but straight into the memory in which batches are delivered."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils import collate as torch_collate

from ... import _core
from ..._base.deferring import ran_in_c, state
from ..._base.dtypes import native_dtype
from ..._base.frameworks import from_tensor, loaded, to_tensor
from ..._base.patches import collating_patch
from ..._base.recognition import Unsupported
from ..._batch.collation import BatchMemory, map_leaves
from ..hooks import hook
from .deferred import can_stand_for, class_of, is_unwritten
from .images import mark_as_batch
from .operations import join
from .shared_batches import empty

_KIND = operator.attrgetter("shape", "dtype", "is_cpu", "requires_grad", "layout")


def _gives_plain_results(cls: type) -> bool:
    helpers = loaded("torchvision.tv_tensors._torch_function_helpers")
    return can_stand_for(cls) and not helpers._must_return_subclass()


def _stack_deferred(batch: Any, contiguous: bool) -> torch.Tensor | None:
    """Returns None unless some samples are deferred, and all are alike."""
    if (fetch := state.fetch) is None or not any(deferred := list(map(is_unwritten, batch))):
        return None
    classes = set(map(class_of, batch)) - {torch.Tensor}
    # torchvision refuses a mix of its classes, and can be told to let results keep their class.
    if len(classes) > 1 or (classes and not _gives_plain_results(*classes)):
        return None
    if all(deferred):
        with contextlib.suppress(Unsupported):
            stacked = join(torch.stack, batch, contiguous=contiguous)
            mark_as_batch(stacked, fetch.allocate)
            ran_in_c("default_collate")
            return stacked
    shape, dtype, *_ = like = batch[0].shape, batch[0].dtype, True, False, torch.strided
    if not contiguous or any(_KIND(sample) != like for sample in batch):
        return None
    stacked = empty(fetch.allocate, (len(batch), *shape), dtype)
    for row, sample in zip(stacked, batch, strict=True):
        row.copy_(sample)
    return stacked


def _stack_interleaved(batch: Any, out: torch.Tensor) -> bool:
    """Stacks images with interleaved channels faster than torch. Returns False for others."""
    if out.ndim != 4 or batch[0].stride(0) != 1 or native_dtype(out.dtype) is None:
        return False
    plain = torch.Tensor, getattr(loaded("torchvision.tv_tensors"), "Image", None)
    if any(class_of(image) not in plain for image in batch):
        return False
    with torch._C.DisableTorchFunctionSubclass():
        like = out.dtype, out.shape[1:], False
        if any((image.dtype, image.shape, image.requires_grad) != like for image in batch):
            return False
        return _core.stack(tuple(map(from_tensor, batch)), from_tensor(out))


@hook("torch.utils.data._utils.collate:collate_tensor_fn", unless=collating_patch)
def _collate_tensors(original: Any, batch: Any, *, collate_fn_map: Any) -> Any:
    in_worker = get_worker_info() is not None
    if (stacked := _stack_deferred(batch, contiguous=in_worker)) is not None:
        return stacked
    first, fetch = batch[0], state.fetch
    is_plain = first.layout is torch.strided and not (first.is_nested or first.is_quantized)
    if fetch is None or not in_worker or not is_plain or not first.is_cpu:
        return original(batch, collate_fn_map=collate_fn_map)
    out = empty(fetch.allocate, (len(batch), *first.shape), first.dtype)
    return out if _stack_interleaved(batch, out) else torch.stack(batch, 0, out=out)


def _safe_to_move(leaf: Any) -> Any:
    if type(leaf) is not torch.Tensor or leaf.requires_grad or not leaf.is_cpu:
        return leaf
    try:
        return to_tensor(from_tensor(leaf))
    except (TypeError, RuntimeError):  # NumPy cannot view it, so no view can be left behind.
        return leaf


def collate_labels(samples: Any) -> Any:
    """Runs default_collate, and gives tensors whose NumPy views survive a move to shared memory.

    Those of torch's workers are in shared memory from the start, so scripts rely on that.
    """
    collate: Callable[[Any], Any] = torch_collate.default_collate
    return map_leaves(_safe_to_move, collate(samples))


def collate_into(memory: BatchMemory) -> Callable[[Any], Any]:
    """Returns a default_collate that stacks into pooled memory and wakes no threads of torch."""
    stock = torch_collate.default_collate_fn_map[torch.Tensor]

    def stack(batch: Any, *, collate_fn_map: Any = None) -> Any:
        if (stacked := _stack_deferred(batch, contiguous=True)) is not None:
            return stacked
        dtype = batch[0].dtype
        try:
            if all(t.dtype is dtype and t.is_cpu and not t.requires_grad for t in batch):
                return to_tensor(memory.stack([from_tensor(tensor) for tensor in batch]))
        except (AttributeError, TypeError, RuntimeError):
            pass  # sparse, say, or of different shapes: torch deals with it, or complains
        return stock(batch, collate_fn_map=collate_fn_map)

    def collate(batch: Any) -> Any:
        functions = torch_collate.default_collate_fn_map
        if not collating_patch():
            functions = {**functions, torch.Tensor: stack}
        return map_leaves(_safe_to_move, torch_collate.collate(batch, collate_fn_map=functions))

    return collate
