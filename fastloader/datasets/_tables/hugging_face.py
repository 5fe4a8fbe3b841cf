"""The Arrow tables of the `datasets` library."""

from __future__ import annotations

import abc
import os
from collections.abc import Callable, Sequence
from typing import Any, cast

from ..._base.dtypes import Array
from ..._base.frameworks import loaded
from .._records.dataset import IMAGE, FormatDecoder, RecordDataset, require_fields
from .._records.fields import FieldsArgument
from .._source import Source
from .arrow import ArrowColumn
from .handles import Memo


class ArrowSource(Source, abc.ABC):
    """The Source of a `datasets.Dataset`. The adapter that knows the library's insides has one."""

    @abc.abstractmethod
    def release_obstacle(self) -> str | None:
        """Returns why the installed release of the library cannot be read, if it cannot."""

    @abc.abstractmethod
    def table_rows(self) -> Array | None:
        """Returns each sample's row in the Arrow table, or None if it is the sample's index."""


def is_image_feature(feature: Any) -> bool:
    return isinstance(feature, loaded("datasets").Image)


class HuggingFace(RecordDataset):
    """The rows of a `datasets.Dataset`, whose images the loader reads where Arrow holds them.

    Images may be local paths, but not URLs. The other columns have the values that Parquet would
    give, whatever the dataset's format.

    Args:
        dataset: One split, without a transform of its own.
        fields: The columns to read. The default is a dict of them all. One name gives a bare value,
            a tuple gives tuples, and a dict gives dicts. A pair (name, decoder) passes the stored
            value through your function.
        transform: A function of each image.
        target_transform: A function of each label.
        mode: The Pillow mode to which images are converted. "RGB" and "L" are native.
        exif: Whether to turn images upright by their EXIF orientation, as that library does.
        draft: Whether large JPEGs may be shrunk as they are decoded, which changes pixels slightly.
    """

    def __init__(
        self,
        dataset: Any,
        *,
        fields: FieldsArgument | None = None,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        mode: str = "RGB",
        exif: bool = True,
        draft: bool = False,
    ) -> None:
        if not isinstance(source := Source.of(dataset), ArrowSource):
            raise TypeError(
                f"HuggingFace takes a datasets.Dataset, not a {type(dataset).__name__}: choose a "
                'split, as in dataset["train"], and give a streaming dataset to Stream'
            )
        if obstacle := source.release_obstacle():
            raise ImportError(obstacle, name="datasets")
        if dataset.format["type"] == "custom":
            raise ValueError(
                "the dataset's own transform would not run; pass dataset.with_format(None)"
            )
        if fields is None:
            fields = {name: name for name in dataset.format["columns"]}
        super().__init__(fields, transform, target_transform, mode, exif, draft)
        self._dataset, self._features, self._memo = dataset, dataset.features, Memo()
        require_fields(self._fields.names, self._features, "column")
        labels = (getattr(self._features[name], "names", None) for name in self._fields.names)
        if classes := next(filter(None, labels), None):
            self.classes = list(classes)

    def __len__(self) -> int:
        """Returns the number of rows."""
        return len(self._dataset)

    def _files(self) -> list[tuple[str, int | None]]:
        paths = [file["filename"] for file in self._dataset.cache_files]
        return [(path, os.path.getsize(path) if os.path.exists(path) else None) for path in paths]

    def _table_rows(self, keys: Sequence[int]) -> Sequence[int]:
        """Returns the keys' rows in the table, which shuffling and selecting leave as it is."""
        if None not in self._memo:
            self._memo[None] = cast(ArrowSource, Source.of(self._dataset)).table_rows()
        rows = self._memo[None]
        return keys if rows is None else list(rows[list(keys)].tolist())

    def _column(self, name: str) -> ArrowColumn:
        if name not in self._memo:
            self._memo[name] = ArrowColumn(self._dataset.data.column(name).chunks)
        column: ArrowColumn = self._memo[name]
        return column

    def _name(self, key: int) -> str:
        return f"{self._dataset.info.dataset_name or 'the Hugging Face dataset'}, row {key}"

    def _decoder(self, name: str) -> FormatDecoder:
        return IMAGE if is_image_feature(self._features[name]) else None

    def _read(self, keys: Sequence[int]) -> list[list[Any]]:
        rows = self._table_rows(keys)
        return [list(map(self._column(name).__getitem__, rows)) for name in self._fields.names]
