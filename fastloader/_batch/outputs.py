"""Describes the arrays that a program writes for each sample."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._base.dtypes import Array, DType

if TYPE_CHECKING:
    from .._core import _Output

Shape = tuple[int, int, int]  # The sizes are the channels, the height and the width.


class Role(enum.IntEnum):
    """Says what an output holds. The numbers are those of FlRole in the C."""

    IMAGE = 0
    MASK = 1
    BOXES = 2
    BOX_ORIGIN = 3


class Output(NamedTuple):
    """Describes one array that a program writes for each sample."""

    role: Role
    dtype: DType = DType.UINT8
    interleaved: bool = False
    shape: Shape | None = None  # It is None unless every sample has the same shape.

    @property
    def storage(self) -> np.dtype[np.generic]:
        return self.dtype.storage if self.role is Role.IMAGE else np.dtype(np.int64)

    def array_shape(self, shape: Shape) -> tuple[int, ...]:
        """Returns the shape of one sample's array, whose axes depend on the role and layout."""
        channels, height, width = shape
        if self.role is Role.MASK:
            return height, width
        return (height, width, channels) if self.interleaved else shape

    def shape_of(self, array: Array) -> Shape:
        """Returns the channels, height and width of one sample's array."""
        if self.role is Role.MASK:
            return 1, array.shape[0], array.shape[1]
        first, second, third = array.shape
        return (third, first, second) if self.interleaved else (first, second, third)

    def for_engine(
        self, shape: Shape | None = None, memory: Array | None = None, packed: bool = False
    ) -> _Output:
        """Returns the tuple that `_core.Batch` takes."""
        return self.role, self.dtype, self.interleaved, shape or (0, 0, 0), memory, packed
