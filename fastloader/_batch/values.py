"""Turns arbitrary objects into plain values and digests, for labels, states and manifests."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base.dtypes import Array
from .._base.frameworks import is_tensor
from .._io.remote.credentials import without_credentials
from .collation import as_array

_LONGEST_SPELLED_OUT = 32
_PLAIN_TYPES = (np.dtype(np.int64), np.dtype(np.float64), np.dtype(np.bool_))


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def plain(value: Any) -> Any:
    """Returns the value in a form that JSON can hold.

    A large array becomes a hash, and an unknown object becomes the name of its class.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if is_tensor(value) and value.is_cpu and str(value.layout) == "torch.strided":
        value = as_array(value.detach())
    if isinstance(value, np.ndarray):
        if value.size <= _LONGEST_SPELLED_OUT or value.dtype.kind == "O":
            return plain(value.tolist())
        return f"{value.dtype}{list(value.shape)} {digest(value.tobytes())}"
    if isinstance(value, str | os.PathLike):
        return without_credentials(str(os.fsdecode(value)))
    if isinstance(value, bytes):
        return f"{len(value)} bytes {digest(value)}"
    if isinstance(value, float):
        return float(value) if np.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    return type(value).__name__


def plain_labels(labels: Sequence[Any] | Array) -> list[Any]:
    """Returns labels as a list, with Python's numbers where those collate to the same dtype."""
    if isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype in _PLAIN_TYPES:
        return list(labels.tolist())
    return list(labels)


def length_of(value: Any) -> int | None:
    """Returns len(value), or None for an object that has no length."""
    try:
        return len(value)
    except (TypeError, NotImplementedError):
        return None
