"""The Arrow tables of the `datasets` library."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from ..._base.frameworks import loaded
from ..._base.versions import has_changed, too_old
from .._fields import FieldsArgument
from .._records import IMAGE, FormatDecoder, RecordDataset, unknown_field
from .arrow import ArrowColumn
from .handles import Memo

_PRIVATE_NAMES = ("_indices", "_fingerprint", "_info", "_format_kwargs")


def is_hugging_face(dataset: Any) -> bool:
    library = loaded("datasets.arrow_dataset")
    return library is not None and issubclass(type(dataset), library.Dataset)


def is_image_feature(feature: Any) -> bool:
    return isinstance(feature, loaded("datasets").Image)


def release_obstacle(dataset: Any) -> str | None:
    """Why fastloader cannot read the insides of a `datasets.Dataset`, if it cannot."""
    missing = (f"a Dataset has no {name}" for name in _PRIVATE_NAMES if not hasattr(dataset, name))
    return too_old("datasets") or next((has_changed("datasets", gap) for gap in missing), None)


class HuggingFace(RecordDataset):
    """The rows of a `datasets.Dataset`, whose images the loader reads where Arrow holds them.

    `fields` names columns; by default a sample is a dict of them all. Images are turned upright,
    as that library does it.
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
        if not is_hugging_face(dataset):
            raise TypeError(
                f"HuggingFace takes a datasets.Dataset, not a {type(dataset).__name__}: choose a "
                'split, as in dataset["train"], and give a streaming dataset to Stream'
            )
        if obstacle := release_obstacle(dataset):
            raise ImportError(obstacle, name="datasets")
        if dataset.format["type"] == "custom":
            raise ValueError(
                "the dataset's own transform would not run; pass dataset.with_format(None)"
            )
        super().__init__(
            {name: name for name in dataset.format["columns"]} if fields is None else fields,
            transform=transform,
            target_transform=target_transform,
            mode=mode,
            exif=exif,
            draft=draft,
        )
        self._dataset, self._features, self._memo = dataset, dataset.features, Memo()
        for name in self._fields.names:
            if name not in self._features:
                raise unknown_field("column", name, self._features)
        labels = (getattr(self._features[name], "names", None) for name in self._fields.names)
        if classes := next(filter(None, labels), None):
            self.classes = list(classes)

    def __len__(self) -> int:
        return len(self._dataset)

    def _files(self) -> list[tuple[str, int | None]]:
        paths = [file["filename"] for file in self._dataset.cache_files]
        return [(path, os.path.getsize(path) if os.path.exists(path) else None) for path in paths]

    def _table_rows(self, keys: Sequence[int]) -> Sequence[int]:
        """Shuffling, selecting and splitting leave the table as it is."""
        if self._dataset._indices is None:
            return keys
        if None not in self._memo:
            self._memo[None] = self._dataset._indices.column(0).to_numpy()
        rows: list[int] = self._memo[None][list(keys)].tolist()
        return rows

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
