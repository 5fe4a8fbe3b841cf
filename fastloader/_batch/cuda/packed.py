"""Describes images that travel as uint8, for the GPU to convert to floats.

csrc/cuda/finish_element.h has the format.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ... import _core
from ..._base.dtypes import Array, DType
from ..outputs import Output, Role, Shape
from .array_spec import ArraySpec, inverse

if TYPE_CHECKING:
    from ..._core import _Finish


def packed_size(output: Output, shape: Shape) -> int:
    """Returns the bytes of one packed image, or 0 if such an image cannot be packed."""
    is_image = output.role is Role.IMAGE
    return _core.packed_size((shape, output.dtype, output.interleaved)) if is_image else 0


@dataclass(frozen=True)
class PackedImages:
    """Stands in a batch, until the upload, for the array that these images will become."""

    slots: Array  # It has a row of bytes for each image.
    output: Output
    image_shape: Shape
    axes: tuple[int, ...] = (0, 1, 2, 3)

    ndim = 4

    @property
    def nbytes(self) -> int:
        return self.slots.nbytes

    def __getitem__(self, rows: slice) -> PackedImages:
        return replace(self, slots=self.slots[rows])

    def transpose(self, axes: tuple[int, ...]) -> PackedImages:
        return replace(self, axes=tuple(self.axes[axis] for axis in axes))

    @property
    def finish(self) -> _Finish:
        """The shape, dtype and layout that the kernel is to give each image."""
        return self.image_shape, self.output.dtype, self.output.interleaved

    @property
    def _stored_shape(self) -> tuple[int, ...]:
        return len(self.slots), *self.output.array_shape(self.image_shape)

    @property
    def spec(self) -> ArraySpec:
        shape, dtype = tuple(self._stored_shape[axis] for axis in self.axes), self.output.dtype
        return ArraySpec(shape, inverse(self.axes), dtype.storage, dtype is DType.BFLOAT16)

    def finished_on_host(self, row: int) -> Array:
        """Finishes one image on the CPU, for a batch in which another could not be packed."""
        image = np.empty(self._stored_shape[1:], self.output.storage)
        _core.finish_on_host(self.finish, self.slots[row], image)
        return image
