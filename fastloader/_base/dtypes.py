"""Describes the types that an image's values can have, under any library's name for them."""

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Bfloat16Bits(np.ndarray[Any, np.dtype[np.uint16]]):
    """Marks a uint16 array as holding bfloat16 values, for which NumPy has no type."""


class DType(enum.IntEnum):
    """The type of an image's values. The numbers are those of FlDType in the C."""

    UINT8 = 0
    FLOAT32 = 1
    FLOAT16 = 2
    BFLOAT16 = 3

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def storage(self) -> np.dtype[Any]:
        """The NumPy type that holds such values."""
        return np.dtype("uint16" if self is DType.BFLOAT16 else self.label)

    def mark(self, array: Array) -> Array:
        """Takes an array of the storage type, and marks it if it holds bfloat16 values."""
        return array.view(Bfloat16Bits) if self is DType.BFLOAT16 else array


def dtype_name(dtype: object) -> str:
    """Returns a name such as "float32" for a string or for any framework's dtype."""
    for attribute in ("name", "__name__"):
        name = getattr(dtype, attribute, None)
        if isinstance(name, str):
            return name
    return str(dtype).removeprefix("torch.")


def native_dtype(dtype: object) -> DType | None:
    """Returns our DType for any framework's dtype, or None if the C cannot write that type."""
    return DType.__members__.get(dtype_name(dtype).upper())


def widen(array: Array) -> NDArray[np.float32]:
    """Converts floats of 16 or 32 bits to float32, which holds them exactly."""
    if isinstance(array, Bfloat16Bits):
        return (np.asarray(array).astype(np.uint32) << 16).view(np.float32)
    return np.asarray(array, dtype=np.float32)
