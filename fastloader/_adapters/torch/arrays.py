"""Lets a trace start from an image that reaches torch as a NumPy array.

The tensor shares the array's memory, as torch's does. What is made of it is deferred.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.recognition import Unsupported
from ..hooks import hook
from .deferred import tensor_patch
from .images import borrow

# torch converts a smaller image in less time than it takes to record the calls.
SMALLEST_BYTES = 192 << 10
_SHORTEST_SIDE = 5  # With this, the channels cannot be mistaken for a side.


def _axes_of(array: Any) -> str:
    """Returns "" unless the array holds the levels of one large image, without gaps."""
    if type(array) is not np.ndarray or array.dtype != np.uint8 or array.size < SMALLEST_BYTES:
        return ""
    sides = "".join(
        "c" if size in (1, 3) else "s" * (size >= _SHORTEST_SIDE) for size in array.shape
    )
    axes = {"ss": "yx", "ssc": "yxc", "css": "cyx"}.get(sides, "")
    if len(axes) != array.ndim:
        return ""
    outermost_first = sorted(range(array.ndim), key=array.strides.__getitem__, reverse=True)
    return axes if array.transpose(outermost_first).flags.c_contiguous else ""


@hook("torch:from_numpy", unless=tensor_patch, under_any_name=True)
def _from_numpy(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    tensor = original(*arguments, **options)
    if axes := _axes_of(arguments[0]):
        pixels = arguments[0].transpose([axes.index(axis) for axis in "yxc" if axis in axes])
        with contextlib.suppress(Unsupported):
            return borrow(tensor, axes, pixels)
    return tensor
