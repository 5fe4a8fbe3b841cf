"""Stacks samples into NumPy arrays, and walks nests of lists, tuples and dicts."""

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from .. import _core
from .._base.dtypes import Array, Bfloat16Bits
from .._base.frameworks import from_tensor, is_bfloat16, is_jax_array, is_tensor, is_tf_tensor
from .dlpack import DLPackArray


def nest_like(nest: Any, items: Any) -> Any:
    """Returns a container of the same type as `nest` that holds `items`."""
    if isinstance(nest, MutableMapping):
        clone = copy.copy(nest)
        clone.update(items)
        return clone
    if isinstance(nest, Mapping):
        return items
    return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)


def map_leaves(
    function: Callable[[Any], Any], nest: Any, is_leaf: Callable[[Any], bool] | None = None
) -> Any:
    """Applies `function` to each leaf of a nest. `is_leaf` can make a container count as one."""
    if is_leaf is not None and is_leaf(nest):
        return function(nest)
    if isinstance(nest, Mapping):
        return nest_like(
            nest, {k: map_leaves(function, value, is_leaf) for k, value in nest.items()}
        )
    if isinstance(nest, list | tuple):
        return nest_like(nest, [map_leaves(function, item, is_leaf) for item in nest])
    return function(nest)


def is_array(leaf: Any) -> bool:
    """Returns whether this is an array of numbers in host memory or of a framework."""
    if isinstance(leaf, np.ndarray):
        return leaf.dtype.kind in "biufc" or is_bfloat16(leaf)
    if is_tf_tensor(leaf):
        return bool(leaf.dtype.name != "string")
    return is_tensor(leaf) or is_jax_array(leaf) or isinstance(leaf, DLPackArray)


def as_array(value: Any) -> Any:
    """Returns an image or any framework's array as a NumPy array, and anything else unchanged."""
    if isinstance(value, Bfloat16Bits):
        return value
    if isinstance(value, Image.Image):
        pixels = np.array(value)
        return pixels[:, :, None] if pixels.ndim == 2 else pixels
    if is_tensor(value):
        return from_tensor(value)
    if isinstance(value, np.ndarray) or is_tf_tensor(value) or is_jax_array(value):
        array = np.asarray(value)
        return array.view(np.uint16).view(Bfloat16Bits) if is_bfloat16(array) else array
    return value._unwrapped() if isinstance(value, DLPackArray) else value


class BatchMemory:
    """Stacks arrays into memory from `pool`, which keeps enough for `batches_alive` batches."""

    def __init__(self, pool: _core.Pool, batches_alive: int) -> None:
        self._pool = pool
        self._batches_alive = batches_alive
        self._largest: dict[tuple[Any, ...], int] = {}  # It has the bytes of each kind of array.
        self._allocated = self._most_allocated = 0  # These count the bytes of one batch.

    def allocate(self, size: int) -> Array:
        self._allocated += size
        return self._pool.empty((size,), np.uint8)

    def end_batch(self) -> None:
        """Lets the pool keep enough for batches that allocate as much as this one did."""
        allocated, self._allocated = self._allocated, 0
        if allocated > self._most_allocated:
            self._most_allocated = allocated
            self._keep()

    def _keep(self) -> None:
        batch_bytes = sum(self._largest.copy().values()) + self._most_allocated
        self._pool.keep(batch_bytes * self._batches_alive * 9 // 8)

    def stack(self, arrays: Sequence[Array]) -> Array:
        """Works like numpy.stack, with torch's error for arrays of different shapes."""
        first = arrays[0]
        for row, array in enumerate(arrays):
            if array.shape != first.shape:
                raise RuntimeError(
                    f"stack expects each array to be equal size, but got {list(first.shape)} at "
                    f"entry 0 and {list(array.shape)} at entry {row}"
                )
        out = None
        if first.dtype.kind in "biufc" and all(array.dtype == first.dtype for array in arrays):
            out = self._pool.empty((len(arrays), *first.shape), first.dtype)
            kind = first.dtype, first.shape[:1], out.nbytes.bit_length() // 2
            if out.nbytes > self._largest.get(kind, 0) and len(self._largest) < 16:
                self._largest[kind] = out.nbytes
                self._keep()
        is_filled = out is not None and _core.stack(tuple(arrays), out)
        stacked: Any = out if is_filled else np.stack(arrays, out=out)
        marked: Array = stacked.view(Bfloat16Bits) if isinstance(first, Bfloat16Bits) else stacked
        return marked


def collate_fields(samples: Sequence[Any], combine: Callable[[Any, Sequence[Any]], Any]) -> Any:
    """Calls `combine(key, values)` for each field of the samples, and nests as torch does."""
    first = samples[0]
    if isinstance(first, Mapping):
        return nest_like(first, {key: combine(key, [s[key] for s in samples]) for key in first})
    if any(len(sample) != len(first) for sample in samples):
        raise RuntimeError("each element in list of batch should be of equal size")
    columns = [combine(*field) for field in enumerate(zip(*samples, strict=True))]
    return nest_like(first, columns) if hasattr(first, "_fields") else columns


def collate(samples: Sequence[Any], stack: Callable[[Any], Array] | None = None) -> Any:
    """Works like torch's default_collate, but gives NumPy arrays, which `stack` makes."""
    first = samples[0]
    if isinstance(first, str | bytes):
        return samples
    if isinstance(first, int | float | np.generic):
        numbers = np.array(samples)
        if numbers.dtype.kind in "OUS" and not isinstance(first, np.generic):
            odd = next((s for s in samples if not isinstance(s, int | float | np.number)), None)
            if odd is not None or None in samples:
                raise TypeError(f"a field holds numbers such as {first!r}, but also {odd!r}")
        return numbers
    if isinstance(first, np.ndarray | Image.Image) or is_array(first) or is_tf_tensor(first):
        stack = stack or BatchMemory(_core.Pool(), 0).stack
        return stack([np.asanyarray(as_array(sample)) for sample in samples])
    if isinstance(first, Mapping | Sequence):
        return collate_fields(samples, lambda _, values: collate(values, stack))
    raise TypeError(
        "a batch is made of arrays, images, numbers, strings, dicts and lists, "
        f"not {type(first).__name__}; pass a collate_fn"
    )
