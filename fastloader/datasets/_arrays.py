"""Columns in memory or in .npy files as a dataset."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.cached import cached_property
from .._base.recognition import Unsupported
from .._batch.columns import Column, Ragged, RaggedRow
from .._io.npy import as_image, image_axes
from ._native.feed_builder import DIFFERENT_KINDS, FeedBuilder, Labels, array_feed
from ._native.feeds import Feed
from ._native.row_table import Locate, NotRows, Part, TableBuilder
from ._schema import Nest, Schema
from ._source import Source


class Arrays:
    """Samples that are the rows of some columns.

    A column is a NumPy array, a memory map, a tensor, the path of a .npy file or a Ragged.

    The columns must be equally long, and arrays are not copied. C gathers booleans, integers,
    floats and complex numbers, with any strides and byte order, and they keep their dtype. Python
    collates strings and objects. Without a transform, the workers gather only batches that lie on
    disk or exceed 1 MB, since a smaller one is gathered faster than it is handed over.

    A transform runs in C if the first column holds NumPy uint8 images of shape (H, W), (H, W, C) or
    (C, H, W), or uint8 or float32 tensors of shape (C, H, W), where C is 1 or 3. For other rows,
    use the loader's `batch_transform` to stay on the native route. A `target_transform` keeps that
    route only with two positional columns and a transform of images.

    A .npy path is read row by row and never mapped. The file may therefore be larger than memory,
    and one that is cut short raises instead of ending the process. Files in Fortran order and files
    of strings are loaded whole. Your loop's thread reads the images that are to be transformed, so
    on slow storage pass `numpy.load(path, mmap_mode="r")`, whose pages the workers fetch. Paths and
    whole memory maps are pickled by name.

    Args:
        *columns: The columns, if a sample is to be a tuple.
        transform: A function of each row of the first column. It gets NumPy rows that are uint8
            images as PIL images, and any others as they are.
        target_transform: A function of each row of the second column.
        **named: The columns by name, if a sample is to be a dict.
    """

    def __init__(
        self,
        /,
        *columns: Any,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        **named: Any,
    ) -> None:
        if bool(columns) == bool(named):
            raise TypeError("Arrays takes at least one column; give names to all or to none")
        given = {f"column {key!r}": column for key, column in named.items() or enumerate(columns)}
        self._names = tuple(named) or None
        self._columns = [
            column if isinstance(column, Ragged) else Column(column, name)
            for name, column in given.items()
        ]
        if len(set(map(len, self._columns))) > 1:
            counts = (f"{name} has {len(c)}" for name, c in zip(given, self._columns, strict=True))
            raise ValueError(f"the columns differ in their count of rows: {', '.join(counts)}")
        if target_transform is not None and len(given) < 2:
            raise ValueError("target_transform needs a second column")
        self.transform = transform
        self.target_transform = target_transform

    def __len__(self) -> int:
        """Returns the number of rows."""
        return len(self._columns[0])

    def __repr__(self) -> str:
        columns = ", ".join(self._names) if self._names else f"{len(self._columns)} columns"
        return f"{type(self).__name__}({len(self)} rows of {columns}, transform={self.transform!r})"

    def _transformed(self, row: Any) -> Any:
        assert self.transform is not None
        if isinstance(row, RaggedRow):
            result = self.transform(np.asarray(row))
            return result.view(RaggedRow) if isinstance(result, np.ndarray) else result
        image = as_image(row) if isinstance(row, np.ndarray) else None
        return self.transform(row if image is None else image)

    def __getitem__(self, index: int) -> Any:
        """Returns the sample at `index`, transformed."""
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} rows")
        fields = [column[index] for column in self._columns]
        if self.transform is not None:
            fields[0] = self._transformed(fields[0])
        if self.target_transform is not None:
            fields[1] = self.target_transform(fields[1])
        return dict(zip(self._names, fields, strict=True)) if self._names else tuple(fields)


class ArraysSource(Source, of=Arrays):
    dataset: Arrays

    @cached_property
    def _columns(self) -> dict[str, Any]:
        columns = self.dataset._columns
        return dict(zip(self.dataset._names or map(str, range(len(columns))), columns, strict=True))

    @property
    def schema(self) -> Schema:
        first = self.dataset._columns[0]
        has_images = isinstance(first, Column) and image_axes(first.shape, first.dtype)
        return Schema.of(self._columns, image=0 if has_images else None, label=1)

    def read(self, key: int) -> list[Any]:
        return [column[key] for column in self.dataset._columns]

    def name_of(self, key: int) -> str:
        return f"{getattr(self.dataset._columns[0], 'path', None) or self.name}, row {key}"

    def feed(self, builder: FeedBuilder) -> Feed:
        self._require_unchanged()
        dataset = self.dataset
        images, *others = dataset._columns
        if dataset.transform is None:
            raise Unsupported(DIFFERENT_KINDS)
        if isinstance(images, Ragged):
            raise Unsupported("a transform of a Ragged column is not native; try batch_transform")
        labels: Labels | None = None
        if dataset._names is None and len(others) == 1 and isinstance(column := others[0], Column):
            # Rows of the other types would not survive being taken apart and collated again.
            is_usual = column.is_numeric and not column.is_bfloat16 and column.dtype != np.uint64
            as_they_are = is_usual and dataset.target_transform is None
            labels = column.take if as_they_are else column.objects
        builder.has_other_columns |= labels is None
        return array_feed(builder, dataset, images, labels, images.is_tensor)

    def locator(self, builder: TableBuilder) -> Locate:
        self._require_unchanged()
        if self.dataset.transform is not None and not builder.with_images:
            raise NotRows
        if self.dataset.target_transform is not None:
            raise Unsupported(
                "a target_transform is native only on the labels of (image, label) rows"
            )
        return builder.add(Part(self.dataset._columns, Nest(self.dataset._names)))
