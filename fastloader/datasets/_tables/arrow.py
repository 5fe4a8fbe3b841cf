"""Single values of Arrow columns."""

import bisect
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.frameworks import required

Getter = Callable[[int], Any]


@dataclass(frozen=True)
class Unreadable:
    """Stands for a damaged chunk, so that only its own rows are lost."""

    rows: int
    cause: str

    def __len__(self) -> int:
        return self.rows


def is_binary(kind: Any) -> bool:
    return str(kind) in ("binary", "large_binary", "binary_view")


def is_file_struct(kind: Any) -> bool:
    """Whether this is Hugging Face's type for files: their bytes or, if those are null, a path."""
    names = [field.name for field in kind] if required("pyarrow").types.is_struct(kind) else []
    return sorted(names) == ["bytes", "path"] and is_binary(kind.field("bytes").type)


def _is_number(kind: Any) -> bool:
    types = required("pyarrow").types
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def _binary(array: Any) -> Getter:
    """Returns a getter that gives views of the array's memory, if its values lie in one buffer."""
    if str(array.type) == "binary_view":
        return lambda row: array[row].as_py()
    _, offsets, data = array.buffers()
    width = "i" if required("pyarrow").types.is_binary(array.type) else "q"
    ends = np.frombuffer(offsets, width, array.offset + len(array) + 1)[array.offset :]
    memory = memoryview(data or b"").cast("B").toreadonly()
    nulls = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    return lambda row: (
        None if nulls is not None and nulls[row] else memory[ends[row] : ends[row + 1]]
    )


def _file_struct(array: Any) -> Getter:
    children = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
    bytes_of, paths = _binary(children["bytes"]), children["path"]
    return lambda row: paths[row].as_py() if (data := bytes_of(row)) is None else data


def _numbers(scalar: Any) -> Any:
    """Returns nested lists of numbers as an array, if they have one shape and no nulls."""
    values = scalar.values
    if values is not None and not values.null_count:
        if _is_number(values.type):
            return np.array(values.to_numpy(zero_copy_only=False))
        rows = [_numbers(inner) for inner in values]
        if rows and all(isinstance(r, np.ndarray) and r.shape == rows[0].shape for r in rows):
            return np.stack(rows)
    return scalar.as_py()


def _getter(array: Any) -> Getter:
    if isinstance(array, Unreadable):
        raise OSError(array.cause)
    pa, kind = required("pyarrow"), array.type
    if isinstance(kind, pa.BaseExtensionType):
        if isinstance(kind, pa.FixedShapeTensorType):
            return lambda row: np.array(array[row].to_numpy())
        return _getter(array.storage)
    if is_file_struct(kind):
        return _file_struct(array)
    if is_binary(kind):
        return _binary(array)
    if _is_number(kind) and not array.null_count:
        item: Getter = array.to_numpy(zero_copy_only=False).item
        return item
    inner = kind
    while isinstance(inner, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        inner = inner.value_type
    if inner is not kind and _is_number(inner):
        return lambda row: _numbers(array[row])
    return lambda row: array[row].as_py()


class ArrowColumn:
    """Gives bytes as views, lists of numbers as arrays, and other values as pyarrow does."""

    def __init__(self, chunks: list[Any]) -> None:
        self._starts = [0, *itertools.accumulate(map(len, chunks))]
        self._getter = functools.cache(lambda chunk: _getter(chunks[chunk]))

    def __getitem__(self, row: int) -> Any:
        chunk = bisect.bisect_right(self._starts, row) - 1
        return self._getter(chunk)(row - self._starts[chunk])
