"""What a program's results look like to the engine, and how they nest in a sample."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._base.dtypes import Array, DType

if TYPE_CHECKING:
    from .._core import _Output

Shape = tuple[int, int, int]  # channels, height, width


class Role(enum.IntEnum):
    """In the order of FlRole."""

    IMAGE = 0
    MASK = 1
    BOXES = 2
    BOX_ORIGIN = 3


class Output(NamedTuple):
    role: Role
    dtype: DType = DType.UINT8
    interleaved: bool = False
    shape: Shape | None = None  # if it is the same for every sample

    @property
    def storage(self) -> np.dtype[np.generic]:
        return self.dtype.storage if self.role is Role.IMAGE else np.dtype(np.int64)

    def array_shape(self, shape: Shape) -> tuple[int, ...]:
        channels, height, width = shape
        if self.role is Role.MASK:
            return height, width
        return (height, width, channels) if self.interleaved else shape

    def shape_of(self, array: Array) -> Shape:
        if self.role is Role.MASK:
            return 1, array.shape[0], array.shape[1]
        first, second, third = array.shape
        return (third, first, second) if self.interleaved else (first, second, third)

    def for_engine(
        self, shape: Shape | None = None, memory: Array | None = None, packed: bool = False
    ) -> _Output:
        return self.role, self.dtype, self.interleaved, shape or (0, 0, 0), memory, packed
