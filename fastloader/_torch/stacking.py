"""torch's collation for worker threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data._utils import collate as torch_collate

from .._batches.collation import BatchMemory, map_leaves
from .._common.frameworks import from_tensor, to_tensor
from .._common.patches import collating_patch


def _safe_to_move(leaf: Any) -> Any:
    if type(leaf) is not torch.Tensor or leaf.requires_grad or not leaf.is_cpu:
        return leaf
    try:
        return to_tensor(from_tensor(leaf))
    except (TypeError, RuntimeError):  # NumPy cannot view it, so no view can be left behind.
        return leaf


def collate_labels(samples: Any) -> Any:
    """default_collate, with tensors whose NumPy views survive a move to shared memory.

    Those of torch's workers are in shared memory from the start, so scripts rely on that.
    """
    collate: Callable[[Any], Any] = torch_collate.default_collate
    return map_leaves(_safe_to_move, collate(samples))


def collate_into(memory: BatchMemory) -> Callable[[Any], Any]:
    """default_collate, into pooled memory and without waking torch's own threads."""
    stock = torch_collate.default_collate_fn_map[torch.Tensor]

    def stack(batch: Any, *, collate_fn_map: Any = None) -> Any:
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
