"""Holds the columns of `Arrays`, in memory or in files, so that the C can gather their rows."""

from __future__ import annotations

import math
import mmap
import operator
import os
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._base.dtypes import Array, Bfloat16Bits
from .._base.errors import reading, with_source
from .._base.frameworks import from_tensor, is_tensor, to_tensor
from .._io.npy import load_npy, packed_copy, read_header

if TYPE_CHECKING:
    from .._core import _Rows

_PYTHON_TYPES = (np.int64, np.float64, np.bool_, np.str_, np.bytes_)


class Column:
    """Holds rows of one shape and type. `values` is an array, a tensor or a .npy file's path."""

    def __init__(self, values: Any, name: str) -> None:
        self._given, self._name = values, name
        self.path = os.fspath(values) if isinstance(values, str | os.PathLike) else None
        self.is_tensor = is_tensor(values)
        self._source: _Rows
        shape: tuple[int, ...]
        if self.path is None:
            self._source = array = _array_of(values, name)
            shape, stored = array.shape, array.dtype
            self._given = values if self.is_tensor or isinstance(values, np.ndarray) else array
        else:
            self._given = self.path = os.path.abspath(os.path.expanduser(self.path))
            with reading(self.path):
                shape, stored = self._open(self.path)
        if not shape:
            raise ValueError(f"{self.path or name} is a single value, but must have rows")
        self._address = values.data_ptr() if self.is_tensor else None
        self._count, self.shape = shape[0], shape[1:]
        self.is_numeric = stored.kind in "biufc"
        self.dtype = stored if stored.isnative else stored.newbyteorder("=")
        self.is_bfloat16 = isinstance(self.source, Bfloat16Bits)
        self.row_bytes = math.prod(self.shape) * stored.itemsize
        self.is_on_disk = isinstance(self.source, tuple) or _is_mapped(self.source)

    @property
    def may_move(self) -> bool:
        """Whether share_memory_(), or sending the tensor away, could free memory that C reads."""
        return self.is_tensor and not self._given.is_shared()

    @property
    def source(self) -> _Rows:
        """The rows as the C takes them. It is renewed once share_memory_() has moved a tensor."""
        if self.is_tensor and (address := self._given.data_ptr()) != self._address:
            self._source, self._address = _array_of(self._given, self._name), address
        return self._source

    def _open(self, path: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """Opens the file for reading. It is not mapped, since a shrunken map kills the process."""
        with open(path, "rb") as file:
            header = read_header(file)
            if header.is_fortran or header.dtype.kind not in "biufc" or not header.shape:
                self._source = load_npy(path)
            else:
                descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, descriptor).atexit = False
                is_swapped = not header.dtype.isnative
                self._source = descriptor, len(header.raw), header.shape[0], is_swapped
        return header.shape, header.dtype

    def __reduce__(self) -> tuple[Any, ...]:
        given = self._given
        is_whole_map = isinstance(given, np.memmap) and isinstance(given.base, mmap.mmap)
        if is_whole_map and given.mode != "c" and os.path.exists(given.filename or ""):
            # NumPy would pickle every value, and each spawned worker would hold a copy.
            order = "C" if given.flags.c_contiguous else "F"
            where = given.filename, given.dtype, "r", given.offset, given.shape, order
            return _mapped_again, (where, self._name)
        return Column, (given, self._name)

    def __len__(self) -> int:
        return self._count

    def gather(self, indices: Array, slots: Array | None, batch: Array) -> None:
        """Copies the rows at `indices` into `batch`, at `slots` or else in order."""
        try:
            _core.gather(self.source, indices, slots, batch)
        except OSError as error:
            raise with_source(self.path or self._name, error) from None

    def take(self, indices: Array) -> Array:
        """Returns the rows at `indices` as one new array."""
        if not self.is_numeric:
            assert isinstance(self.source, np.ndarray)
            return packed_copy(self.source[indices])
        rows = np.empty((len(indices), *self.shape), self.dtype)
        self.gather(indices, None, rows)
        return rows.view(Bfloat16Bits) if self.is_bfloat16 else rows

    def objects(self, indices: Array) -> list[Any]:
        """Returns rows as samples hold them. They are copies, so a transform may write to them."""
        rows = self.take(indices)
        if self.is_tensor:
            return list(to_tensor(rows))
        if self.dtype == np.uint64:
            # torch collates arrays of this type, but not its scalars.
            return [rows[i, ...] for i in range(len(rows))]
        return [row.item() if isinstance(row, _PYTHON_TYPES) else row for row in rows]

    def __getitem__(self, index: int) -> Any:
        return self.objects(np.array([index], np.int64))[0]


def _mapped_again(where: tuple[Any, ...], name: str) -> Column:
    return Column(np.memmap(*where), name)


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def _array_of(values: Any, name: str) -> Array:
    if is_tensor(values):
        return from_tensor(values.resolve_conj().resolve_neg())
    if isinstance(values, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; give its filled() values, and the mask apart")
    try:
        return np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length; give it as Ragged(rows)") from None


class RaggedRow(np.ndarray[Any, Any]):
    """Marks a row of a Ragged column, so that collate.pad pads it even if a batch's rows match."""


class Ragged:
    """A column of `Arrays` whose rows differ in length.

    The offsets run from 0 to `len(values)`. The values may have further axes, as the frames of a
    spectrogram do.

    Args:
        values: All the rows, one after another, as an array, a memory map or the path of a .npy
            file. Without `offsets` it is a list of rows, which are packed into one array.
        offsets: Integers in any of those forms, one more than there are rows. Row `i` is
            `values[offsets[i]:offsets[i + 1]]`.
    """

    def __init__(self, values: Any, offsets: Any = None) -> None:
        if offsets is None:
            if isinstance(values, str | os.PathLike):
                raise TypeError(f"the values in {values} need offsets, which say where rows start")
            values, offsets = join_rows(values)
        self._values = Column(values, "values")
        if not self._values.is_numeric or self._values.is_bfloat16:
            found = "bfloat16" if self._values.is_bfloat16 else self._values.dtype
            raise TypeError(f"ragged values must be numbers that NumPy has, not {found}")
        self._offsets = _checked_offsets(Column(offsets, "offsets"), len(self._values))

    @property
    def lengths(self) -> Array:
        """The length of every row, as `samplers.LengthBuckets` takes them."""
        return np.diff(self._offsets)

    def __len__(self) -> int:
        """Returns the number of rows."""
        return len(self._offsets) - 1

    def __repr__(self) -> str:
        return f"Ragged({len(self)} rows, {len(self._values)} values of {self._values.dtype})"

    def __getitem__(self, index: int) -> Any:
        """Returns a copy of the row at `index`."""
        index = range(len(self))[operator.index(index)]
        values, (starts, lengths) = self._values, self._spans(np.array([index]))
        mask = np.empty((1, lengths[0]), np.bool_)
        row = np.empty((*mask.shape, *values.shape), values.dtype)
        with reading(values.path or "values"):
            _core.gather_padded(
                values.source, starts, lengths, None, row, mask, bytes(row.itemsize)
            )
        return row[0].view(RaggedRow)

    def _spans(self, indices: Array) -> tuple[Array, Array]:
        """Returns where these rows start, and their lengths."""
        starts = self._offsets[:-1].take(indices)
        return starts, self._offsets[1:].take(indices) - starts


def join_rows(rows: Iterable[Any]) -> tuple[Any, Array]:
    """Concatenates sequences, and returns the values and the offset at which each one starts."""
    rows = list(rows)
    arrays = [from_tensor(row) if is_tensor(row) else np.asarray(row) for row in rows]
    # An empty list has no type or shape of its own.
    typed = [i for i, row in enumerate(rows) if not isinstance(row, list | tuple) or row]
    for i in typed:
        if arrays[i].ndim == 0:
            raise ValueError(f"row {i} is the single value {rows[i]!r}, but must be a sequence")
        if arrays[i].shape[1:] != arrays[typed[0]].shape[1:]:
            raise ValueError(
                f"only the first axis of a sequence may vary, but row {typed[0]} has the shape "
                f"{arrays[typed[0]].shape} and row {i} {arrays[i].shape}"
            )
    values = np.concatenate([arrays[i] for i in typed] or [np.empty(0, np.int64)])
    if typed and isinstance(arrays[typed[0]], Bfloat16Bits):
        values = to_tensor(values.view(Bfloat16Bits))
    return values, np.cumsum([0, *map(len, arrays)], dtype=np.int64)


def _checked_offsets(column: Column, value_count: int) -> Array:
    if column.shape or column.dtype.kind not in "iu" or len(column) == 0:
        raise ValueError(
            "offsets must be a list of integers, one more than there are rows, not "
            f"{column.dtype} of shape {(len(column), *column.shape)}"
        )
    offsets = np.asarray(load_npy(column.path) if column.path else column.source).astype(np.int64)
    if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
        i = falls[0] + 1
        raise ValueError(
            f"offsets must not fall, but offsets[{i}] is {offsets[i]} after {offsets[i - 1]}. "
            "From lengths, make them with numpy.cumsum([0, *lengths])."
        )
    if offsets[0] != 0 or offsets[-1] != value_count:
        raise ValueError(
            f"offsets must run from 0 to the count of values, {value_count}, "
            f"but run from {offsets[0]} to {offsets[-1]}"
        )
    return offsets
