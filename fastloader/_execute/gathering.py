"""Gathers a table's rows into the arrays of a batch."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._base.dtypes import Array, Bfloat16Bits
from .._base.frameworks import is_tensor, to_tensor
from .._batch.outputs import Output, Role
from .._batch.padding import Padded
from ..datasets import Ragged
from ..datasets._native.row_table import Portion, Table

if TYPE_CHECKING:
    from .._batch.memory import Allocate

_BYTES, _BOOL = Output(Role.IMAGE), np.dtype(np.bool_)

# From a shape, a type and whether that stands for bfloat16: an array to fill, and the same memory
# as the consumer is to get it.
Empty = Callable[[tuple[int, ...], "np.dtype[Any]", bool], tuple[Array, Any]]


def pooled_arrays(pool: _core.Pool) -> Empty:
    def empty(shape: tuple[int, ...], dtype: np.dtype[Any], is_bfloat16: bool) -> tuple[Array, Any]:
        array = pool.empty(shape, dtype)
        return array, array.view(Bfloat16Bits) if is_bfloat16 else array

    return empty


def allocated_arrays(allocate: Allocate) -> Empty:
    """The hook knows only the types of images, so it is asked for bytes."""

    def empty(shape: tuple[int, ...], dtype: np.dtype[Any], is_bfloat16: bool) -> tuple[Array, Any]:
        size = math.prod(shape)
        raw, owner = allocate(_BYTES, (max(size, 1) * dtype.itemsize,))
        array = raw.view(dtype)[:size].reshape(shape)
        marked = array.view(Bfloat16Bits) if is_bfloat16 else array
        if not is_tensor(owner):
            return array, marked
        return array, owner.view(to_tensor(marked).dtype)[:size].view(shape)

    return empty


def reserved_arrays(table: Table, count: int, empty: Empty, otherwise: Empty) -> Empty:
    """Takes from `empty`, now, the arrays of one batch whose shapes are known in advance."""
    reserved = defaultdict(list)
    for like in table.parts[0].columns:
        if not isinstance(like, Ragged) and like.is_numeric:
            request = (count, *like.shape), like.dtype, like.is_bfloat16
            reserved[request].append(empty(*request))
    return lambda *request: reserved[request].pop() if reserved[request] else otherwise(*request)


class Gatherer:
    """Any number of threads may call it at once."""

    def __init__(
        self, table: Table, empty: Empty, collate: Callable[[Any], Any], first_column: int = 0
    ) -> None:
        self._table, self._empty, self._collate = table, empty, collate
        self._steps: list[tuple[Callable[..., Any], int, Any]] = []
        for number, column in list(enumerate(table.parts[0].columns))[first_column:]:
            if isinstance(column, Ragged):
                self._steps.append((Gatherer._padded, number, column._values))
            else:
                step = Gatherer._dense if column.is_numeric else Gatherer._objects
                self._steps.append((step, number, column))

    def __call__(self, indices: Array) -> list[Any]:
        """One value a column."""
        shares, count = self._table.locate(indices), len(indices)
        return [step(self, number, like, shares, count) for step, number, like in self._steps]

    def _dense(self, number: int, like: Any, shares: list[Portion], count: int) -> Any:
        array, owner = self._empty((count, *like.shape), like.dtype, like.is_bfloat16)
        for columns, indices, slots in shares:
            columns[number].gather(indices, slots, array)
        return owner

    def _padded(self, number: int, like: Any, shares: list[Portion], count: int) -> Padded:
        padding = self._table.padding
        assert padding is not None
        spans = [columns[number]._spans(indices) for columns, indices, _ in shares]
        width = max(padding.width(lengths) for _, lengths in spans)
        array, owner = self._empty((count, width, *like.shape), like.dtype, False)
        mask, mask_owner = self._empty((count, width), _BOOL, False)
        fill = padding.fill(self._table.fields[number], like)
        for (columns, _, slots), (starts, lengths) in zip(shares, spans, strict=True):
            source = columns[number]._values.source
            _core.gather_padded(source, starts, lengths, slots, array, mask, fill)
        return Padded(owner, mask_owner)

    def _objects(self, number: int, _: Any, shares: list[Portion], count: int) -> Any:
        values = [None] * count
        for columns, indices, slots in shares:
            rows = columns[number].objects(indices)
            for slot, row in zip(range(count) if slots is None else slots, rows, strict=True):
                values[slot] = row
        return self._collate(self._table.nest.column(values))
