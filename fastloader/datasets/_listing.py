"""What a dataset holds, as far as that shows without making a sample."""

from __future__ import annotations

import bisect
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.frameworks import is_tensor
from .._base.recognition import derives_from
from .._batch.collation import as_array
from .._io.remote.credentials import without_credentials
from . import Arrays, ImageList

# Under which torchvision's datasets, and most hand-written ones, keep a value for each sample.
_USUAL_COLUMNS = (
    *("samples", "data", "images", "paths", "image_paths", "files", "filenames"),
    *("targets", "labels"),
)
_LONGEST_SPELLED_OUT = 32


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def plain(value: Any) -> Any:
    """As JSON can hold it. A large array becomes a hash, and an unknown object its class's name."""
    if isinstance(value, np.generic):
        value = value.item()
    if is_tensor(value) and value.is_cpu and str(value.layout) == "torch.strided":
        value = as_array(value.detach())
    if isinstance(value, np.ndarray):
        if value.size <= _LONGEST_SPELLED_OUT or value.dtype.kind == "O":
            return plain(value.tolist())
        return f"{value.dtype}{list(value.shape)} {digest(value.tobytes())}"
    if isinstance(value, str | os.PathLike):
        return without_credentials(str(os.fsdecode(value)))
    if isinstance(value, bytes):
        return f"{len(value)} bytes {digest(value)}"
    if isinstance(value, float):
        return float(value) if np.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    return type(value).__name__


def _is_torchs(dataset: Any, name: str) -> bool:
    return derives_from(dataset, f"torch.utils.data.dataset.{name}")


def parts_of(dataset: Any) -> Sequence[Any]:
    """The datasets directly inside a Subset or ConcatDataset."""
    if _is_torchs(dataset, "Subset"):
        return [dataset.dataset]
    return dataset.datasets if _is_torchs(dataset, "ConcatDataset") else ()


def leaves_of(dataset: Any) -> Iterator[Any]:
    if not (parts := parts_of(dataset)):
        yield dataset
    for part in parts:
        yield from leaves_of(part)


def length_of(value: Any) -> int | None:
    try:
        return len(value)
    except (TypeError, NotImplementedError):
        return None


class _Boxes:
    def __init__(self, table: Any) -> None:
        self._table = table

    def __getitem__(self, index: int) -> Any:
        labels = self._table.labels(index)
        return self._table.corners(index).tolist(), None if labels is None else labels.tolist()


def _columns(dataset: Any) -> dict[str, Any]:
    if isinstance(dataset, ImageList):
        boxes = dataset._boxes and _Boxes(dataset._boxes)
        found = {"file": dataset.paths, "label": dataset.targets, "mask": dataset._masks}
        return {name: c for name, c in (found | {"boxes": boxes}).items() if c is not None}
    if isinstance(dataset, Arrays):
        names = dataset._names or map(str, range(len(dataset._columns)))
        return dict(zip(names, dataset._columns, strict=True))
    if _is_torchs(dataset, "TensorDataset"):
        return {str(i): tensor for i, tensor in enumerate(dataset.tensors)}
    attributes, count = getattr(dataset, "__dict__", {}), length_of(dataset)
    return {
        name: column
        for name in _USUAL_COLUMNS
        if isinstance(column := attributes.get(name), list | tuple | np.ndarray)
        or is_tensor(column)
        if length_of(column) == count
    }


class Listing:
    """For each index, what the dataset keeps for that sample: its file, its label, its row."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._parts = list(map(Listing, parts_of(dataset)))
        self._columns = {} if self._parts else _columns(dataset)
        self._is_subset = _is_torchs(dataset, "Subset")

    @property
    def has_columns(self) -> bool:
        return bool(self._columns) or any(part.has_columns for part in self._parts)

    def __getitem__(self, index: Any) -> dict[str, Any]:
        if self._is_subset:
            return self._parts[0][self._dataset.indices[index]]
        if self._parts:
            ends, index = self._dataset.cumulative_sizes, range(len(self._dataset))[index]
            part = bisect.bisect_right(ends, index)
            return self._parts[part][index - (ends[part - 1] if part else 0)]
        entry = {name: plain(column[int(index)]) for name, column in self._columns.items()}
        pair = entry.get("samples")
        if isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str):
            return {"file": pair[0], "label": pair[1]}
        return entry or {"index": plain(index)}
