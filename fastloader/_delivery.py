"""The last things that happen to a batch: its layout, its array type and `batch_transform`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._collation import as_array, map_leaves
from ._dlpack import DLPackArray
from ._dtypes import Array, Bfloat16Bits
from ._frameworks import is_tensor, to_tensor
from ._options import Layout, OutputKind

_CHANNEL_COUNTS = (1, 3, 4)


def is_array(leaf: Any) -> bool:
    return (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc") or is_tensor(leaf)


def _permuted(array: Any, axes: tuple[int, ...]) -> Any:
    return array.permute(axes) if is_tensor(array) else array.transpose(axes)


def _contiguous(array: Any) -> Any:
    return array.contiguous() if is_tensor(array) else array.copy(order="C")


def channels_first(images: Any) -> Any:
    """A view of interleaved images, one or a batch, with the channels before the rows."""
    return _permuted(images, (0, 3, 1, 2) if images.ndim == 4 else (2, 0, 1))


def lay_out(batch: Any, layout: Layout, is_stacked: bool) -> Any:
    """Rearranges the images of a batch that Python made, which only their shapes give away."""
    rank, found = 4 if is_stacked else 3, False

    def rearrange(leaf: Any) -> Any:
        nonlocal found
        if not is_array(leaf) or leaf.ndim != rank:
            return leaf
        if leaf.shape[-3] in _CHANNEL_COUNTS:
            planar = leaf
        elif leaf.shape[-1] in _CHANNEL_COUNTS:
            planar = channels_first(leaf)
        else:
            return leaf
        found = True
        if layout == "NCHW":
            return leaf if planar is leaf else _contiguous(planar)
        interleaved = _contiguous(_permuted(planar, (0, 2, 3, 1) if is_stacked else (1, 2, 0)))
        return interleaved if layout == "NHWC" else channels_first(interleaved)

    batch = map_leaves(rearrange, batch)
    if not found:
        raise ValueError(f'layout="{layout}" needs images, but the batch has none')
    return batch


def _as_numpy(array: Array) -> Any:
    if not isinstance(array, Bfloat16Bits):
        return array
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(
            'NumPy has no bfloat16: install ml_dtypes, or choose output="torch" or "dlpack"'
        ) from None
    return np.asarray(array).view(ml_dtypes.bfloat16)


def convert(batch: Any, output: OutputKind, pool: _core.Pool) -> Any:
    def convert_leaf(leaf: Any) -> Any:
        if not is_array(leaf) or (output == "torch" and is_tensor(leaf)):
            return leaf
        array = as_array(leaf)
        if output == "torch":
            return to_tensor(array)
        return _as_numpy(array) if output == "numpy" else DLPackArray(array, pool)

    return map_leaves(convert_leaf, batch)


def transform_batch(transform: Callable[..., Any], batch: Any) -> Any:
    return transform(*batch) if isinstance(batch, list | tuple) else transform(batch)
