"""torch's collation for worker threads."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data._utils import collate as torch_collate

from .._batches.collation import BatchMemory
from .._common.frameworks import from_tensor, to_tensor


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

    functions = {**torch_collate.default_collate_fn_map, torch.Tensor: stack}
    return functools.partial(torch_collate.collate, collate_fn_map=functions)
