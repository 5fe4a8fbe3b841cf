"""Stacking samples into NumPy arrays, and walking the nests that batches are."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from ._dtypes import Array, Bfloat16Bits
from ._frameworks import from_tensor, is_tensor


def _like(nest: Any, items: Any) -> Any:
    """A container of the same type around other items."""
    if isinstance(nest, MutableMapping):
        clone = copy.copy(nest)
        clone.update(items)
        return clone
    if isinstance(nest, Mapping):
        return items
    return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, Mapping):
        return _like(nest, {key: map_leaves(function, value) for key, value in nest.items()})
    if isinstance(nest, list | tuple):
        return _like(nest, [map_leaves(function, item) for item in nest])
    return function(nest)


def as_array(value: Any) -> Any:
    """An image or a tensor as a NumPy array; anything else as it is."""
    if isinstance(value, Bfloat16Bits):
        return value
    if isinstance(value, Image.Image):
        pixels = np.array(value)
        return pixels[:, :, None] if pixels.ndim == 2 else pixels
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    return from_tensor(value) if is_tensor(value) else value


def _stack(arrays: Sequence[Array]) -> Array:
    for row, array in enumerate(arrays):
        if array.shape != arrays[0].shape:
            raise RuntimeError(
                f"samples of different shapes cannot be stacked: {arrays[0].shape} in row 0 and "
                f"{array.shape} in row {row}"
            )
    stacked = np.stack(arrays)
    return stacked.view(Bfloat16Bits) if isinstance(arrays[0], Bfloat16Bits) else stacked


def collate(samples: Sequence[Any]) -> Any:
    """As torch's default_collate, with NumPy arrays for tensors."""
    first = samples[0]
    if isinstance(first, str | bytes):
        return samples
    if isinstance(first, int | float | np.generic):
        return np.array(samples)
    if isinstance(first, np.ndarray | Image.Image) or is_tensor(first):
        return _stack([np.asanyarray(as_array(sample)) for sample in samples])
    if isinstance(first, Mapping):
        return _like(first, {key: collate([sample[key] for sample in samples]) for key in first})
    if isinstance(first, Sequence):
        if any(len(sample) != len(first) for sample in samples):
            raise RuntimeError("each element in list of batch should be of equal size")
        columns = [collate(column) for column in zip(*samples, strict=True)]
        return _like(first, columns) if hasattr(first, "_fields") else columns
    raise TypeError(
        "a batch is made of arrays, images, numbers, strings, dicts and lists, "
        f"not {type(first).__name__}; pass a collate_fn"
    )
