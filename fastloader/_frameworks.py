"""Frameworks' objects, recognised without importing a framework."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ._dtypes import Array, Bfloat16Bits


def loaded(module: str) -> Any:
    """The module if the program has imported it, else None."""
    return sys.modules.get(module)


def is_tensor(value: object) -> bool:
    torch = loaded("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_tensor(array: Array) -> Any:
    import torch

    if isinstance(array, Bfloat16Bits):
        return torch.from_numpy(np.asarray(array).view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def from_tensor(tensor: Any) -> Array:
    torch = loaded("torch")
    if tensor.requires_grad or not tensor.is_cpu:
        tensor = tensor.detach().cpu()
    if tensor.dtype is torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy()).view(np.uint16).view(Bfloat16Bits)
    return np.asarray(tensor.numpy())
