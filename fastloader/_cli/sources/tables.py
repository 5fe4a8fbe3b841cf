"""Parquet, HDF5 and LMDB as sources."""

from __future__ import annotations

import os
from typing import Any

from ... import datasets
from ..._adapters.sources import source_of
from ..._base.dtypes import Array
from ..._inspect.preview.inspection import class_names
from ..._io.images import as_bytes
from ...datasets._records import IMAGE
from ...datasets._tables.parquet import files_in_folder
from ..output import complain
from .base import Choices, Source, with_transform
from .fields import (
    EXAMPLES,
    as_label,
    as_text,
    choose_image,
    choose_label,
    is_image,
    is_text,
    require_image,
)
from .files import read_image_file


def _row(table: Any, key: int) -> list[Any]:
    return [as_bytes(column[0]) for column in table._read([key])]


class _Column:
    """What a field's first rows show."""

    def __init__(self, table: Any, name: str) -> None:
        self.count = len(table)
        self.values, errors = [], []
        for key in range(min(self.count, EXAMPLES)):
            try:
                self.values += _row(table, key)
            except Exception as error:
                errors.append(error)
        if errors and not self.values:
            raise errors[0]
        self.has_images = table._decoder(name) is IMAGE or any(map(is_image, self.values))
        self.has_text = all(map(is_text, self.values))


class TableSource(Source):
    def __init__(self, title: str, paths: list[str], kind: str, choices: Choices) -> None:
        choices.refuse("root", source=kind)
        if kind == "Parquet" and os.path.isdir(title):
            wanted = set(files_in_folder(title))
            paths = [path for path in paths if path in wanted] or [title]
        self.title, self._paths, self._class = title, paths, getattr(datasets, kind)
        names = self._class._field_names(paths)
        # LMDB's names are guesses, which the user may better.
        if kind == "LMDB":
            names += [name for name in (choices.image, choices.label) if name and "{" in name]
        # One by one, since a file may hold tables of several lengths.
        self._columns = {n: _Column(self._class(paths[0], fields=n), n) for n in names}
        examples = {name: column.values for name, column in self._columns.items()}
        with_images = [name for name, column in self._columns.items() if column.has_images]
        image = choose_image(choices.image, with_images, title, examples)
        count = self._columns[image].count
        self._beside = [n for n, c in self._columns.items() if c.count == count and n != image]
        candidates = {name: examples[name] for name in self._beside}
        label = choose_label(choices.label, title, examples if choices.label else candidates)
        has_bytes = label is not None and any(isinstance(v, bytes) for v in examples[label])
        fields = image if label is None else (image, (label, as_label) if has_bytes else label)
        self._table = self._class(paths, fields=fields)
        self._paths_are_images = self._table._decoder(image) is IMAGE
        self.count, self.classes = len(self._table), class_names(source_of(self._table))
        self._others: Any = None

    def name(self, key: int) -> str:
        return str(self._table._name(key))

    def short_name(self, key: int) -> str:
        ((file, _),) = self._table._rows.locate([key])
        folder = os.path.dirname(self._table._sources[file].path)
        return self.name(key).removeprefix(folder + os.sep)

    def read(self, key: int) -> tuple[bytes | Array, Any]:
        image, *label = _row(self._table, key)
        if isinstance(image, str) and self._paths_are_images:
            image = read_image_file(image)
        return require_image(image), as_label(label[0]) if label else None

    def open_others(self) -> None:
        if names := [name for name in self._beside if name not in self._table._fields.names]:
            self._others = self._class(self._paths, fields=names)
        if lost := [
            n for n in self._columns if n not in (*self._beside, *self._table._fields.names)
        ]:
            complain(f"leaving out {', '.join(map(repr, lost))}: not a row for each image")

    def others(self, key: int) -> dict[str, Any]:
        if self._others is None:
            return {}
        return {
            name: as_text(value) if self._columns[name].has_text else value
            for name, value in zip(self._others._fields.names, _row(self._others, key), strict=True)
        }

    def files(self) -> list[tuple[str, int | None]]:
        return list(self._table._files())

    def dataset(self, transform: Any) -> Any:
        return with_transform(self._table, transform)
