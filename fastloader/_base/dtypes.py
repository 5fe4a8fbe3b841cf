"""The types in which an image can leave a pipeline, under any library's name for them."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Bfloat16Bits(np.ndarray[Any, np.dtype[np.uint16]]):
    """bfloat16 values, for which NumPy has no type, on their way to a library that has one."""


class DType(enum.IntEnum):
    """In the order of FlDType."""

    UINT8 = 0
    FLOAT32 = 1
    FLOAT16 = 2
    BFLOAT16 = 3

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def storage(self) -> np.dtype[Any]:
        return np.dtype("uint16" if self is DType.BFLOAT16 else self.label)

    def mark(self, array: Array) -> Array:
        """An array of the storage type, as values of this type."""
        return array.view(Bfloat16Bits) if self is DType.BFLOAT16 else array


def dtype_name(dtype: object) -> str:
    """Such as "float32": for that string, and for torch's, NumPy's, TensorFlow's or JAX's type."""
    for attribute in ("name", "__name__"):
        name = getattr(dtype, attribute, None)
        if isinstance(name, str):
            return name
    return str(dtype).removeprefix("torch.")


def native_dtype(dtype: object) -> DType | None:
    return DType.__members__.get(dtype_name(dtype).upper())


def widen(array: Array) -> NDArray[np.float32]:
    """Any of the floating-point types as float32, which holds them all exactly."""
    if isinstance(array, Bfloat16Bits):
        return (np.asarray(array).astype(np.uint32) << 16).view(np.float32)
    return np.asarray(array, dtype=np.float32)
