"""Shares arrays in host memory with other libraries, through DLPack."""

from typing import Any

import numpy as np

from .. import _core
from .._base.dtypes import Array, Bfloat16Bits

CPU_DEVICE = (1, 0)
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4


def type_code(storage: np.dtype[Any], is_bfloat16: bool) -> int:
    """Returns DLPack's code for the kind of the values."""
    return _BFLOAT if is_bfloat16 else _TYPE_CODES[storage.kind]


def _pooled_copy(array: Array, pool: _core.Pool) -> Array:
    """Returns a copy whose axes lie in the same order in memory."""
    axes = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    memory = pool.empty([array.shape[axis] for axis in axes], array.dtype.newbyteorder("="))
    copy = memory.transpose([axes.index(axis) for axis in range(array.ndim)])
    copy[...] = array
    return copy


def row_major(array: Array, pool: _core.Pool) -> Array:
    """Returns the array as TensorFlow and JAX can share it, and copies it only if it must.

    They need memory that is aligned, has no gaps, and will not be refilled by a dataset.
    """
    if _core.is_pooled(array) and array.flags.c_contiguous and array.dtype.isnative:
        return array
    copy = pool.empty(array.shape, array.dtype.newbyteorder("="))
    copy[...] = array
    return copy.view(Bfloat16Bits) if isinstance(array, Bfloat16Bits) else copy


class DLPackArray:
    """An array in host memory, for any library's `from_dlpack`. output="dlpack" gives these.

    Its memory lives as long as it does, or any array that was imported from it.
    """

    def __init__(self, array: Array, pool: _core.Pool) -> None:
        self._is_bfloat16 = isinstance(array, Bfloat16Bits)
        self._array = np.asarray(array) if _core.is_pooled(array) else _pooled_copy(array, pool)
        self._pool = pool

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._array.shape

    @property
    def dtype(self) -> str:
        """The name of the values' type, such as "float32"."""
        return "bfloat16" if self._is_bfloat16 else self._array.dtype.name

    def __len__(self) -> int:
        return len(self._array)

    def __repr__(self) -> str:
        return f"DLPackArray(shape={self.shape}, dtype={self.dtype})"

    def _unwrapped(self) -> Array:
        return self._array.view(Bfloat16Bits) if self._is_bfloat16 else self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self._is_bfloat16:
            raise TypeError("NumPy has no bfloat16; use another library's from_dlpack")
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU_DEVICE

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if stream is not None:
            raise ValueError(f"an array on the CPU takes no stream, but got {stream!r}")
        if dl_device is not None and tuple(dl_device) != CPU_DEVICE:
            raise BufferError(f"an array on the CPU cannot be exported to device {dl_device}")
        array = _pooled_copy(self._array, self._pool) if copy else self._array
        code = type_code(array.dtype, self._is_bfloat16)
        versioned = max_version is not None and max_version[0] >= 1
        return _core.dlpack_capsule(array, code, versioned, bool(copy))
