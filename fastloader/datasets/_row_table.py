"""Datasets whose samples are plain rows, seen as one table from which C gathers batches."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.dtypes import Array, dtype_name
from .._base.frameworks import loaded
from .._base.recognition import Unsupported, known_class, qualified_name
from .._batch.columns import Column
from .._batch.padding import Padding
from .._io.npy import Header, read_header
from . import Arrays, ImageList, Ragged
from ._paths import PathTable

_FILES_TO_TRY = 16
NOTHING_TO_PAD = "collate.pad is native where it pads just the Ragged columns of Arrays"


class NpyFiles:
    """A column of one file a row. C reads those whose header is the same as the first's."""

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
    """Of the first file that has one, since `on_error` may be there to pass over others."""
    for path in paths[:_FILES_TO_TRY]:
        try:
            with open(path, "rb") as file:
                return read_header(file)
        except (OSError, ValueError, SyntaxError):
            continue
    raise Unsupported("the first .npy files cannot be read")


AnyColumn = Column | Ragged | NpyFiles


class Part(NamedTuple):
    """One dataset that holds rows."""

    columns: Sequence[AnyColumn]
    names: Sequence[str] | None = None
    is_bare: bool = False  # a sample is the row of the only column, and no tuple


class Portion(NamedTuple):
    """The rows that one part gives to a batch."""

    columns: Sequence[Any]  # each of the kind that the first part has there
    indices: Array
    slots: Array | None  # in the batch; None for all, in order


Locate = Callable[[Array], list[Portion]]


@dataclass(frozen=True)
class Table:
    parts: Sequence[Part]  # which are alike
    locate: Locate
    padding: Padding | None

    @property
    def fields(self) -> Sequence[Any]:
        """The name or the position of each column."""
        return self.parts[0].names or range(len(self.parts[0].columns))

    @property
    def may_move(self) -> bool:
        return any(values_of(c).may_move for part in self.parts for c in part.columns)

    @property
    def is_on_disk(self) -> bool:
        return any(values_of(c).is_on_disk for part in self.parts for c in part.columns)

    @property
    def row_bytes(self) -> int:
        """On average, and without padding."""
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

    def nest(self, values: list[Any]) -> Any:
        """A batch's fields, as collation would have held them."""
        _, names, is_bare = self.parts[0]
        if names:
            return dict(zip(names, values, strict=True))
        return values[0] if is_bare else values


def values_of(column: AnyColumn) -> Column | NpyFiles:
    return column._values if isinstance(column, Ragged) else column


def as_indices(keys: Sequence[Any] | Array) -> Array:
    if isinstance(keys, np.ndarray):
        return keys
    return np.fromiter(map(operator.index, keys), np.int64, len(keys))


def as_row_numbers(keys: Sequence[Any] | Array) -> Array:
    """Raises TypeError for keys such as True or tensor([3]), with which a tensor gains an axis."""
    if not isinstance(keys, np.ndarray) and not all(map(_is_integer_type, set(map(type, keys)))):
        for key in keys:
            dtype = dtype_name(getattr(key, "dtype", type(key)))
            if getattr(key, "ndim", 0) or dtype in ("bool", "uint8"):
                raise TypeError(f"{key!r} is not the number of a row")
    return as_indices(keys)


def _is_integer_type(cls: type) -> bool:
    return cls is int or issubclass(cls, np.integer)


class _NotRows(Exception):
    pass


class _Finder:
    def __init__(self, with_images: bool) -> None:
        self.parts: list[Part] = []
        self.with_images = with_images

    def locate(self, dataset: Any) -> Locate:
        name = known_class(dataset, _LOCATORS)
        if not name:
            raise _NotRows
        return _LOCATORS[name](self, dataset)

    def add(self, part: Part) -> Locate:
        self.parts.append(part)
        columns = part.columns
        return lambda indices: [Portion(columns, indices, None)]


def _arrays(finder: _Finder, dataset: Arrays) -> Locate:
    if dataset.transform is not None and not finder.with_images:
        raise _NotRows
    if dataset.target_transform is not None:
        raise Unsupported("a target_transform is native only on the labels of (image, label) rows")
    return finder.add(Part(dataset._columns, dataset._names))


def _tensor_dataset(finder: _Finder, dataset: Any) -> Locate:
    torch, columns = loaded("torch"), []
    for i, tensor in enumerate(dataset.tensors):
        if type(tensor) is not torch.Tensor or not tensor.is_cpu or tensor.requires_grad:
            raise Unsupported(f"tensor {i} is not a plain CPU tensor without gradients")
        try:
            columns.append(Column(tensor, f"tensor {i}"))
        except (TypeError, ValueError, RuntimeError) as error:
            raise Unsupported(f"tensor {i} is not a plain array: {error}") from None
    return finder.add(Part(columns))


def _npy_list(finder: _Finder, dataset: ImageList) -> Locate:
    if not dataset._gives_arrays or not isinstance(dataset.paths, PathTable):
        raise _NotRows
    if dataset.target_transform is not None:
        raise Unsupported("a target_transform is native only beside an image transform")
    columns: list[AnyColumn] = [NpyFiles(dataset.paths)]
    if (labels := dataset.targets) is not None:
        is_array = isinstance(labels, np.ndarray)
        columns.append(Column(labels if is_array else np.fromiter(labels, object), "labels"))
    return finder.add(Part(columns, is_bare=labels is None))


def _subset(finder: _Finder, subset: Any) -> Locate:
    inner, chosen = finder.locate(subset.dataset), subset.indices
    try:
        if isinstance(chosen, range):
            chosen = np.arange(chosen.start, chosen.stop, chosen.step)
        elif isinstance(chosen, list | tuple):
            chosen = as_row_numbers(chosen)
        chosen = np.asarray(chosen)
        if chosen.ndim != 1 or chosen.dtype.kind not in "iu":
            raise TypeError
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise Unsupported("the Subset's indices are not a list of integers") from None
    table = np.ascontiguousarray(chosen, np.int64)
    return lambda indices: inner(table.take(indices))


def _concatenation(finder: _Finder, dataset: Any) -> Locate:
    locators = [finder.locate(part) for part in dataset.datasets]
    starts = np.array([0, *dataset.cumulative_sizes], np.int64)

    def locate(indices: Array) -> list[Portion]:
        indices = np.where(indices < 0, indices + starts[-1], indices)
        owners = np.searchsorted(starts, indices, "right") - 1
        if owners.min() < 0 or owners.max() >= len(locators):
            raise IndexError(f"an index is out of range for {starts[-1]} rows")
        shares = []
        for owner in np.flatnonzero(np.bincount(owners)).tolist():
            slots = np.flatnonzero(owners == owner)
            for columns, rows, inner in locators[owner](indices[slots] - starts[owner]):
                shares.append(Portion(columns, rows, slots if inner is None else slots[inner]))
        return shares

    return locate


_LOCATORS: dict[str, Callable[[_Finder, Any], Locate]] = {
    qualified_name(Arrays): _arrays,
    qualified_name(ImageList): _npy_list,
    "torch.utils.data.dataset.TensorDataset": _tensor_dataset,
    "torch.utils.data.dataset.Subset": _subset,
    "torch.utils.data.dataset.ConcatDataset": _concatenation,
}


def _kind_of(part: Part, first_column: int) -> tuple[Any, ...]:
    columns = [(isinstance(c, Ragged), values_of(c)) for c in part.columns[first_column:]]
    kinds = [(r, c.is_numeric and (c.dtype.str, c.is_bfloat16, c.shape)) for r, c in columns]
    return part.names, part.is_bare, *kinds


def _check_padding(table: Table) -> None:
    padding, columns = table.padding, table.parts[0].columns
    ragged = {f for f, c in zip(table.fields, columns, strict=True) if isinstance(c, Ragged)}
    if padding is None:
        if ragged:
            raise Unsupported("Ragged columns are native with collate_fn=fastloader.collate.pad")
    elif not ragged or (padding.names_fields and set(padding.value) != ragged):
        raise Unsupported(NOTHING_TO_PAD)


def find_table(dataset: Any, padding: Padding | None, with_images: bool = False) -> Table | None:
    """None unless all of the dataset is rows. `with_images`, the first column is the engine's."""
    finder = _Finder(with_images)
    try:
        locate = finder.locate(dataset)
    except _NotRows:
        return None
    parts = [part for part in finder.parts if len(part.columns[0])] or finder.parts
    if len({_kind_of(part, with_images) for part in parts}) > 1:
        raise Unsupported("the dataset's parts differ in their columns' names, types or shapes")
    table = Table(parts, locate, padding)
    _check_padding(table)
    return table
