"""Sources with a file for each image, and arrays in .npy files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._adapters.sources import source_of
from ..._base.cached import cached_property
from ..._base.dtypes import Array
from ..._base.errors import reading
from ..._inspect.preview.inspection import class_names
from ..._io.npy import image_axes, is_npy, load_npy, read_header
from ...datasets import Arrays, ImageList
from ...datasets._csv import find_layout, sample_rows
from ...datasets._csv_labels import Cells
from ...datasets._csv_text import read_text
from ...datasets._paths import PathTable
from ..output import MISUSED, CommandError, describe
from .base import NO_LABEL, Choices, Source, with_transform

# The list's reader speaks of its own arguments.
_AS_OPTIONS = {
    r"label=\[\]": f"--label {NO_LABEL}",
    r"\bpath=": "--image",
    r"\blabel=": "--label",
    r"\broot=": "--root",
    r'name its encoding, as in encoding="\w+", or ': "",
    r", a number from 0, or a list of them": " or a number from 0",
    r"\. If these are the names of classes, pass class_to_idx|, or pass class_to_idx": "",
}


def read_image_file(path: str) -> bytes | Array:
    if not os.path.isfile(path):  # A pipe would never answer.
        os.stat(path)
        raise ValueError("it is not a regular file")
    if is_npy(path):
        return load_npy(path)
    with open(path, "rb", buffering=0) as file:
        return file.readall()


class FileSource(Source):
    def __init__(self, title: str, images: ImageList, folder: str | None = None) -> None:
        self.title, self.images, self.count = title, images, len(images)
        self.classes = class_names(source_of(images))
        self._folder = folder

    @cached_property
    def _start(self) -> str:
        folders = (os.path.dirname(path) for path in self.images.paths)
        return self._folder or os.path.commonpath(list(map(os.path.abspath, set(folders))))

    def name(self, key: int) -> str:
        return self.images.paths[key]

    def short_name(self, key: int) -> str:
        return os.path.relpath(self.name(key), self._start)

    def read(self, key: int) -> tuple[bytes | Array, Any]:
        label = None if self.images.targets is None else self.images.targets[key]
        return read_image_file(self.name(key)), label

    def files(self) -> Iterator[tuple[str, int | None]]:
        return ((path, None) for path in self.images.paths)

    def dataset(self, transform: Any) -> Any:
        return with_transform(self.images, transform)


def _column_key(text: str | None) -> str | int | None:
    return int(text) if text is not None and re.fullmatch("-?[0-9]+", text) else text


class ListSource(FileSource):
    def __init__(self, file: str, choices: Choices) -> None:
        self._file, self._root = file, choices.root and os.path.expanduser(choices.root)
        if self._root is not None and not os.path.isdir(self._root):
            raise CommandError(f"--root {choices.root}: no such folder", MISUSED)
        self._path, self._label = _column_key(choices.image), _column_key(choices.label)
        label: Any = [] if self._label == NO_LABEL else self._label
        try:
            images = ImageList.from_csv(file, root=self._root, path=self._path, label=label)
        except (ValueError, FileNotFoundError) as error:
            message = describe(error)
            for pattern, option in _AS_OPTIONS.items():
                message = re.sub(pattern, option, message)
            raise CommandError(message, MISUSED) from None
        super().__init__(file, images)
        self._other_columns: dict[str, PathTable] = {}

    def open_others(self) -> None:
        """The list is read again, since a dataset keeps only the labels."""
        listing = read_text(self._file)
        roots = [self._root] if self._root else [os.path.dirname(self._file), os.curdir]
        chosen = [] if self._label in (None, NO_LABEL) else [self._label]
        seen, layout = find_layout(listing, roots, self._path, chosen)
        cells = {i: Cells() for i in range(layout.width) if i != layout.path_column}
        for row in sample_rows(listing.text, seen, layout):
            for i, column in cells.items():
                column.add(row.cell(i), row.number)
        labels = layout.label_columns(cells) if self._label is None else map(layout.column, chosen)
        columns: dict[str, PathTable] = {}
        for i in sorted(cells.keys() - set(labels)):
            name = layout.names[i] if i < len(layout.names) else ""
            if any(texts := cells[i].texts):
                spread = map(texts.__getitem__, cells[i].spread(np.arange(len(texts))))
                columns[name if name and name not in columns else f"column {i}"] = PathTable(spread)
        self._other_columns = columns

    def others(self, key: int) -> dict[str, Any]:
        return {name: column[key] for name, column in self._other_columns.items()}

    def files(self) -> Iterator[tuple[str, int | None]]:
        yield self._file, None
        yield from super().files()


def npy_shape(path: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    with reading(path), open(path, "rb") as file:
        header = read_header(file)
    return header.shape, header.dtype


class NpySource(Source):
    """The rows of one array are the images, and those of another the labels."""

    def __init__(self, file: str, choices: Choices) -> None:
        choices.refuse("image", "root", source="a .npy file")
        shape, dtype = npy_shape(file)
        if not image_axes(shape[1:], dtype):
            raise CommandError(
                f"{file} holds {dtype} of shape {shape}, but images are uint8 of shape "
                "(count, height, width), or with 1 or 3 channels",
                MISUSED,
            )
        self._paths = [file]
        if choices.label is not None and choices.label != NO_LABEL:
            self._paths.append(os.path.expanduser(choices.label))
        self._rows = Arrays(*self._paths)
        self.title, self.count = file, len(self._rows)

    def name(self, key: int) -> str:
        return f"{self.title}, row {key}"

    def short_name(self, key: int) -> str:
        return os.path.basename(self.name(key))

    def read(self, key: int) -> tuple[Array, Any]:
        image, *label = self._rows[key]
        return image, label[0] if label else None

    def files(self) -> list[tuple[str, int | None]]:
        return [(path, None) for path in self._paths]

    def dataset(self, transform: Any) -> Any:
        return with_transform(self._rows, transform)
