"""Reads NumPy's .npy files, and turns arrays into images."""

import math
import os
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from .._base.dtypes import Array

# NumPy has the same limit, but applies it only after reading as much as the file claims.
_LONGEST_HEADER = 10_000


class Header(NamedTuple):
    """Describes the array in a .npy file."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[np.generic]
    raw: bytes  # These are all the bytes before the values.


def is_npy(source: object) -> bool:
    return isinstance(source, str) and source[-4:].lower() == ".npy"


def read_header(file: BinaryIO) -> Header:
    """Reads the header, and checks that the file holds all its values and no pickles."""
    magic = np.lib.format.MAGIC_PREFIX
    if file.read(len(magic)) != magic:
        raise ValueError("it is not a .npy file, as numpy.save writes them")
    file.seek(0)
    if np.lib.format.read_magic(file) == (1, 0):
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        if int.from_bytes(file.read(4), "little") > _LONGEST_HEADER:
            raise ValueError(f"its header is longer than {_LONGEST_HEADER:,} bytes")
        file.seek(np.lib.format.MAGIC_LEN)
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise ValueError(
            "it holds pickled Python objects (dtype object), which could run code when loaded"
        )
    start = file.tell()
    wanted, found = math.prod(shape) * dtype.itemsize, file.seek(0, os.SEEK_END) - start
    if found < wanted:
        raise ValueError(
            f"the file has been cut short: {dtype} of shape {shape} takes {wanted} bytes, "
            f"but it holds {found}"
        )
    file.seek(0)
    return Header(shape, is_fortran, dtype, file.read(start))


def packed_copy(array: Array) -> Array:
    """Returns a copy in C order and native byte order, which every framework accepts."""
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def load_npy(path: str) -> Array:
    """Reads a whole file into an array of native byte order. It refuses pickles."""
    with open(path, "rb") as file:
        header = read_header(file)
        values = np.fromfile(file, header.dtype, math.prod(header.shape))
    array = values.reshape(header.shape, order="F" if header.is_fortran else "C")
    return array if array.dtype.isnative and not header.is_fortran else packed_copy(array)


def image_axes(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> tuple[int, ...] | None:
    """Returns the axes of the height, width and any channels, or None if this is no image."""
    if dtype != np.uint8 or 0 in shape:
        return None
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3)):
        return tuple(range(len(shape)))
    return (1, 2, 0) if len(shape) == 3 and shape[0] in (1, 3) else None


def as_image(array: Array) -> Image.Image | None:
    """Returns the array as a Pillow image, or None if it has not the shape and type of one."""
    axes = image_axes(array.shape, array.dtype)
    if axes is None:
        return None
    pixels = np.asarray(array).transpose(axes)
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)


def load_npy_image(path: str) -> Image.Image:
    array = load_npy(path)
    if (image := as_image(array)) is None:
        raise ValueError(
            "an image is uint8 of shape (height, width), or with 1 or 3 channels, "
            f"but this array is {array.dtype} of shape {array.shape}"
        )
    return image
