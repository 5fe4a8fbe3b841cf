"""How large a batch is, whatever it is made of. These never raise, and are quick on any batch."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

_DEEPEST = 4
_ITEMS_LOOKED_AT = 16  # of a long list, which stand for the others


def _items(nest: Any) -> list[Any] | tuple[Any, ...] | None:
    if isinstance(nest, (list, tuple)):
        return nest
    return list(nest.values()) if isinstance(nest, Mapping) else None


def _array_bytes(leaf: Any) -> int:
    try:
        if hasattr(leaf, "nbytes"):
            return int(leaf.nbytes)
        # TensorFlow's arrays and our own tell only their type's name.
        bits = re.search(r"[0-9]+", getattr(leaf.dtype, "name", leaf.dtype))
        return int(math.prod(leaf.shape)) * (int(bits[0]) // 8 if bits else 1)
    except Exception:  # Not an array, or a sparse one.
        return 0


def bytes_in(batch: Any, depth: int = 0) -> int:
    """Of its arrays."""
    if (items := _items(batch)) is None:
        return _array_bytes(batch)
    if not items or depth == _DEEPEST:
        return 0
    is_column = len(items) > _ITEMS_LOOKED_AT and not isinstance(batch, Mapping)
    if is_column and isinstance(items[0], int | float | str):
        return 0
    some = items[:: len(items) // _ITEMS_LOOKED_AT] if is_column else items
    return sum(bytes_in(item, depth + 1) for item in some) * len(items) // len(some)


def stacked_samples(batch: Any) -> int:
    """The length of its first array, or of its first list of strings."""
    for _ in range(_DEEPEST):
        if type(batch) is list:  # This is the usual case, and the test for a shape is slow.
            items: Any = batch
        else:
            items = None if hasattr(type(batch), "shape") else _items(batch)
        if not items:
            break
        if isinstance(items[0], (str, bytes)):
            return len(items)
        batch = items[0]
    try:
        return int(batch.shape[0])
    except Exception:
        return 1
