"""Datasets whose samples are plain rows, seen as one table from which C gathers batches."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._base.dtypes import Array, dtype_name
from ..._base.recognition import Unsupported
from ..._batch.columns import Column, Ragged
from ..._batch.padding import Padding
from ..._io.npy import Header, read_header
from .._paths import PathTable
from .._schema import Nest

_FILES_TO_TRY = 16
NOTHING_TO_PAD = "collate.pad is native where it pads just the Ragged columns of Arrays"


class NpyFiles:
    """A column with a .npy file for each row. C reads those that have the first file's header."""

    is_numeric, is_on_disk, is_bfloat16 = True, True, False
    may_move = False

    def __init__(self, paths: PathTable) -> None:
        header = first_header(paths)
        if header.is_fortran or not header.dtype.isnative or header.dtype.kind not in "biufc":
            order = "Fortran" if header.is_fortran else "C"
            raise Unsupported(
                f"NumPy reads .npy files of {header.dtype} in {order} order; "
                "numbers in C order and this machine's byte order are native"
            )
        self._paths, self._header = paths, header.raw
        self.shape, self.dtype = header.shape, header.dtype
        self.row_bytes = math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self._paths)

    def gather(self, indices: Array, slots: Array | None, batch: Array) -> None:
        paths = tuple(self._paths.take(indices))
        rows = batch if slots is None else np.empty((len(paths), *self.shape), self.dtype)
        if (done := _core.gather_files(paths, self._header, rows)) < len(paths):
            raise OSError(f"{paths[done]} is unreadable, or unlike the dataset's first file")
        if slots is not None:
            batch[slots] = rows


def first_header(paths: PathTable) -> Header:
    """Returns the first readable header, since `on_error` may be there to pass over others."""
    for path in paths[:_FILES_TO_TRY]:
        try:
            with open(path, "rb") as file:
                return read_header(file)
        except (OSError, ValueError, SyntaxError):
            continue
    raise Unsupported("the first .npy files cannot be read")


AnyColumn = Column | Ragged | NpyFiles


class Part(NamedTuple):
    """The columns of one dataset, and how a sample holds a row of each."""

    columns: Sequence[AnyColumn]
    nest: Nest = Nest()


class Portion(NamedTuple):
    """The rows that one part gives to a batch."""

    columns: Sequence[Any]  # Each is of the same class as in the first part.
    indices: Array
    slots: Array | None  # These are the rows' places in the batch. None means all, in order.


Locate = Callable[[Array], list[Portion]]


@dataclass(frozen=True)
class Table:
    """Parts that have columns of the same names, types and shapes."""

    parts: Sequence[Part]
    locate: Locate
    padding: Padding | None

    @property
    def nest(self) -> Nest:
        return self.parts[0].nest

    @property
    def fields(self) -> Sequence[Any]:
        """The name or the position of each column."""
        return self.nest.keys or range(len(self.parts[0].columns))

    @property
    def may_move(self) -> bool:
        return any(values_of(c).may_move for part in self.parts for c in part.columns)

    @property
    def is_on_disk(self) -> bool:
        return any(values_of(c).is_on_disk for part in self.parts for c in part.columns)

    @property
    def row_bytes(self) -> int:
        """The average size of a row, without padding."""
        return sum(
            len(c._values) * c._values.row_bytes // max(len(c), 1)
            if isinstance(c, Ragged)
            else c.row_bytes
            for c in self.parts[0].columns
        )

    def reasons(self) -> list[str]:
        columns = zip(self.fields, self.parts[0].columns, strict=True)
        return [
            "in C: gather rows" if self.padding is None else "in C: gather rows, pad",
            *(
                f"column {field!r} holds no numbers, so Python collates it"
                for field, column in columns
                if not values_of(column).is_numeric
            ),
        ]


def values_of(column: AnyColumn) -> Column | NpyFiles:
    return column._values if isinstance(column, Ragged) else column


def as_indices(keys: Sequence[Any] | Array) -> Array:
    if isinstance(keys, np.ndarray):
        return keys
    return np.fromiter(map(operator.index, keys), np.int64, len(keys))


def as_row_numbers(keys: Sequence[Any] | Array) -> Array:
    """Returns the keys as an array. It refuses True or tensor([3]), which add an axis to a row."""
    if not isinstance(keys, np.ndarray) and not all(map(_is_integer_type, set(map(type, keys)))):
        for key in keys:
            dtype = dtype_name(getattr(key, "dtype", type(key)))
            if getattr(key, "ndim", 0) or dtype in ("bool", "uint8"):
                raise TypeError(f"{key!r} is not the number of a row")
    return as_indices(keys)


def _is_integer_type(cls: type) -> bool:
    return cls is int or issubclass(cls, np.integer)


class NotRows(Exception):
    """A dataset's samples are not plain rows."""


class TableBuilder:
    """Collects the columns of each part of a dataset."""

    def __init__(self, with_images: bool) -> None:
        self.with_images = with_images  # If so, the engine makes the first column.
        self._parts: list[Part] = []

    def add(self, part: Part) -> Locate:
        self._parts.append(part)
        return lambda indices: [Portion(part.columns, indices, None)]

    def table(self, locate: Locate, padding: Padding | None) -> Table:
        parts = [part for part in self._parts if len(part.columns[0])] or self._parts
        if len({_kind_of(part, self.with_images) for part in parts}) > 1:
            raise Unsupported("the dataset's parts differ in their columns' names, types or shapes")
        table = Table(parts, locate, padding)
        _check_padding(table)
        return table


def _kind_of(part: Part, first_column: int) -> tuple[Any, ...]:
    columns = [(isinstance(c, Ragged), values_of(c)) for c in part.columns[first_column:]]
    kinds = [(r, c.is_numeric and (c.dtype.str, c.is_bfloat16, c.shape)) for r, c in columns]
    return part.nest, *kinds


def _check_padding(table: Table) -> None:
    padding, columns = table.padding, table.parts[0].columns
    ragged = {f for f, c in zip(table.fields, columns, strict=True) if isinstance(c, Ragged)}
    if padding is None:
        if ragged:
            raise Unsupported("Ragged columns are native with collate_fn=fastloader.collate.pad")
    elif not ragged or (padding.names_fields and set(padding.value) != ragged):
        raise Unsupported(NOTHING_TO_PAD)
