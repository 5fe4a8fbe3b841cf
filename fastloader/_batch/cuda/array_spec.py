"""Describes how an array lies in memory, so that a copy can lie in the same way."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base.dtypes import Array, Bfloat16Bits


class ArraySpec(NamedTuple):
    """Describes an array without gaps, whose axes may lie in any order."""

    shape: tuple[int, ...]
    order: tuple[int, ...]  # It lists the axes, starting with the outermost in memory.
    storage: np.dtype[Any]
    is_bfloat16: bool

    @property
    def dtype(self) -> str:
        return "bfloat16" if self.is_bfloat16 else self.storage.name

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.storage.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The step along each axis, in elements."""
        strides, stride = [0] * len(self.shape), 1
        for axis in reversed(self.order):
            strides[axis] = stride
            stride *= max(self.shape[axis], 1)
        return tuple(strides)

    def over(self, memory: Array) -> Array:
        """Returns such an array as a view of `memory`, which is `nbytes` contiguous bytes."""
        stored = memory.view(self.storage).reshape([self.shape[axis] for axis in self.order])
        array = stored.transpose(inverse(self.order))
        return array.view(Bfloat16Bits) if self.is_bfloat16 else array

    def describes(self, array: Array) -> bool:
        """Returns whether the array already lies in memory in this way."""
        return array.dtype == self.storage and array.transpose(self.order).flags.c_contiguous


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    """Returns the permutation that undoes `axes`."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def spec_of(array: Array) -> ArraySpec:
    """Describes a copy of the array, which keeps the order of its axes if it has no gaps."""
    order = tuple(range(array.ndim))
    if not array.flags.c_contiguous:
        by_stride = inverse([-stride for stride in array.strides])
        order = by_stride if array.transpose(by_stride).flags.c_contiguous else order
    storage = array.dtype.newbyteorder("=")
    return ArraySpec(array.shape, order, storage, isinstance(array, Bfloat16Bits))
