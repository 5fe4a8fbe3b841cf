"""Pads sequences of different lengths into one array and a mask."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import positive
from .._base.dtypes import Array, Bfloat16Bits
from .._base.frameworks import is_tensor, loaded, to_tensor
from .collation import collate, collate_fields, map_leaves
from .columns import Column, RaggedRow, join_rows


class Padded(NamedTuple):
    """A padded field of a batch.

    Attributes:
        values: The sequences, padded at their ends to one length.
        mask: Booleans of shape (batch, length), which are True where there is no padding.
    """

    values: Any
    mask: Any


Padded.__module__ = "fastloader.collate"


@dataclass(frozen=True)
class Padding:
    """Holds the arguments of `collate.pad`, which describes them."""

    value: Any = 0
    multiple: int = 1

    def __post_init__(self) -> None:
        positive("multiple", self.multiple)
        values = list(self.value.values()) if self.names_fields else [self.value]
        if not values or not all(isinstance(v, int | float | complex | np.number) for v in values):
            raise TypeError(
                "value must be a number, or a dict from the fields to be padded to their numbers, "
                f"not {self.value!r}"
            )

    @property
    def names_fields(self) -> bool:
        """Whether `value` is a dict, which then also chooses the fields to pad."""
        return isinstance(self.value, Mapping)

    def collate(self, samples: Sequence[Any]) -> Any:
        return _pad_samples(samples, self)

    def width(self, lengths: Array) -> int:
        """Returns the length to which sequences of these lengths are padded."""
        return int(-(-int(lengths.max(initial=0)) // self.multiple) * self.multiple)

    def fill(self, field: Any, column: Column) -> bytes:
        """Returns the bytes of one padding value for this field."""
        value = self.value[field] if self.names_fields else self.value
        try:
            return _encoded(value, column.dtype, column.is_bfloat16)
        except (ArithmeticError, TypeError, ValueError):
            raise ValueError(
                f"field {field!r} holds {column.dtype}, which cannot be padded with {value!r}"
            ) from None


@functools.lru_cache(maxsize=64, typed=True)
def _encoded(value: Any, dtype: np.dtype[Any], is_bfloat16: bool) -> bytes:
    if is_bfloat16:
        bits = int(np.array(value, np.float32).view(np.uint32))
        return np.uint16((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).tobytes()  # Ties round to even.
    with np.errstate(all="raise"):
        stored = np.array(value, dtype)
    if dtype.kind in "biu" and stored.item() != value:
        raise ValueError
    return stored.tobytes()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def _is_sequence(column: Sequence[Any], is_sample: bool) -> bool:
    """Returns whether these values are sequences to pad.

    A whole sample that is a list counts only if it holds numbers, since its items are otherwise
    fields. A field may also be a list of lists of numbers.
    """
    first = column[0]
    if isinstance(first, list):
        items = next((row for row in column if len(row)), [0])
        if is_sample:
            return all(map(_is_number, items))
        while isinstance(items, list) and items:
            items = items[0]
        return _is_number(items)
    is_numeric = is_tensor(first) or (isinstance(first, np.ndarray) and first.dtype.kind in "biufc")
    return is_numeric and first.ndim > 0


def _pad_field(field: Any, rows: Sequence[Any], padding: Padding) -> Padded:
    try:
        values, offsets = join_rows(rows)
    except ValueError as error:
        raise ValueError(f"field {field!r} cannot be padded: {error}") from None
    column, lengths = Column(values, f"field {field!r}"), np.diff(offsets)
    if not column.is_numeric:
        raise TypeError(f"field {field!r} cannot be padded: it holds {column.dtype}, not numbers")
    mask = np.empty((len(rows), padding.width(lengths)), np.bool_)
    padded = np.empty((*mask.shape, *column.shape), column.dtype)
    fill = padding.fill(field, column)
    _core.gather_padded(column.source, offsets[:-1], lengths, None, padded, mask, fill)
    return Padded(padded.view(Bfloat16Bits) if column.is_bfloat16 else padded, mask)


def _has_ragged_rows(sample: Any) -> bool:
    if isinstance(sample, Mapping):
        sample = tuple(sample.values())
    if isinstance(sample, tuple):
        return any(map(_has_ragged_rows, sample))
    return isinstance(sample, RaggedRow)


def _as_tensor(leaf: Any) -> Any:
    return to_tensor(leaf) if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc" else leaf


def _pad_samples(samples: Sequence[Any], padding: Padding) -> Any:
    only_ragged, padded = _has_ragged_rows(samples[0]), set()

    def is_chosen(field: Any, column: Sequence[Any]) -> bool:
        if padding.names_fields:
            return field in padding.value and not isinstance(column[0], Mapping)
        if only_ragged:
            return isinstance(column[0], RaggedRow)
        return _is_sequence(column, is_sample=column is samples)

    def combine(field: Any, column: Sequence[Any]) -> Any:
        if is_chosen(field, column):
            padded.add(field)
            return _pad_field(field, column, padding)
        is_nested = isinstance(column[0], Mapping | tuple | list)
        return collate_fields(column, combine) if is_nested else collate(column)

    batch = combine(None, samples)
    if padding.names_fields and (missing := [key for key in padding.value if key not in padded]):
        raise ValueError(f"value names fields that the samples lack: {missing}")
    return batch if loaded("torch") is None else map_leaves(_as_tensor, batch)
