"""The base of the datasets whose rows lie in several local files."""

from __future__ import annotations

import abc
import errno
import glob
import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from ... import _core
from ..._base.errors import reading
from ..._io.patterns import plain_patterns
from .._file import File
from .._paths import UNCOMMITTED_FOLDER, PathLike
from .._records.content import is_image
from .._records.dataset import IMAGE
from .._records.fields import FieldsArgument
from .._records.formats import ContainerDataset, Examples, first_values

Files = PathLike | Iterable[PathLike]


class Spans:
    """Numbers the rows of some parts, such as files, from end to end."""

    def __init__(self, counts: Iterable[int]) -> None:
        self._starts = np.cumsum([0, *counts], dtype=np.int64)
        self.total = int(self._starts[-1])

    def locate(self, indices: Sequence[int]) -> list[tuple[int, int]]:
        """Returns the part that holds each row, and the row's number there."""
        parts = np.searchsorted(self._starts, indices, "right") - 1
        return list(zip(parts.tolist(), (indices - self._starts[parts]).tolist(), strict=True))


class TableDataset(ContainerDataset):
    """The rows of some files, numbered from end to end.

    A format supplies `_field_names`, `_open_files` and `_read`.
    """

    # If so, the names that `_field_names` gives are guesses, and any pattern may name a field.
    _FIELDS_ARE_PATTERNS: ClassVar[bool] = False

    def __init__(
        self,
        files: Files,
        fields: FieldsArgument,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        mode: str = "RGB",
        exif: bool = False,
        draft: bool = False,
    ) -> None:
        super().__init__(fields, transform, target_transform, mode, exif, draft)
        self._sources = self._find_files(files)
        self._rows = Spans(self._open_files(self._sources))
        weakref.finalize(self, _core.close_idle_files).atexit = False

    @classmethod
    @abc.abstractmethod
    def _field_names(cls, file: File) -> list[str]:
        """Returns the names of all the fields that a file has."""

    @abc.abstractmethod
    def _open_files(self, files: list[File]) -> Iterable[int]:
        """Prepares to read `_fields.names` from the files, and returns each one's count of rows."""

    @classmethod
    def _files_in(cls, folder: str) -> list[str]:
        """Returns the files of this format below a folder."""
        paths = _glob(os.path.join(glob.escape(folder), "**", "*"))
        return [path for path in paths if cls._is_own_name(path) and not os.path.isdir(path)]

    @classmethod
    def _find_files(cls, files: Files) -> list[File]:
        """Expands each of the user's paths, globs, brace patterns and folders."""
        listed = [files] if isinstance(files, str | bytes | os.PathLike) else list(files)
        if not listed:
            raise ValueError("the list of files is empty")
        patterns = (pattern for each in listed for pattern in plain_patterns(os.fsdecode(each)))
        return [File.at(path) for pattern in patterns for path in _matches(pattern, cls._files_in)]

    @classmethod
    def _examine(cls, files: list[str], wanted: Sequence[str]) -> Examples:
        file = cls._find_files(files)[0]
        with reading(file.path):
            names = cls._field_names(file)
        names = names + [name for name in wanted if cls._FIELDS_ARE_PATTERNS and "{" in name]
        examples = Examples({}, [], {})
        for name in dict.fromkeys(names):
            # Each column is opened alone, since a file may hold tables of several lengths.
            column = cls(file.path, fields=name)
            values = examples.values[name] = first_values(column)
            examples.row_counts[name] = len(column)
            if column._decoder(name) is IMAGE or any(map(is_image, values)):
                examples.image_fields.append(name)
        return examples

    def __len__(self) -> int:
        """Returns the number of rows in all the files."""
        return self._rows.total

    def _files(self) -> list[tuple[str, int | None]]:
        return [(file.path, file.size) for file in self._sources]

    def _name(self, key: int) -> str:
        ((file, row),) = self._rows.locate([key])
        return f"{self._sources[file].path}, row {row}"


def _glob(pattern: str) -> list[str]:
    """Expands a glob, whose wildcards do not lead into a folder of uncommitted files."""
    named = pattern.split(os.sep).count(UNCOMMITTED_FOLDER)
    paths = glob.glob(pattern, recursive=True)
    return sorted(p for p in paths if p.split(os.sep).count(UNCOMMITTED_FOLDER) == named)


def _matches(pattern: str, in_folder: Callable[[str], list[str]]) -> list[str]:
    path = os.path.expanduser(pattern)
    if "://" in path and not os.path.exists(path):
        raise ValueError("a table is read from local files; download it, or stream it with Stream")
    paths = [path] if os.path.exists(path) else _glob(path)
    found = [file for p in paths for file in (in_folder(p) if os.path.isdir(p) else [p])]
    if not found:
        cause = "The folder holds no file of this format" if paths else "No such file"
        raise FileNotFoundError(errno.ENOENT, cause, path)
    return found
