"""The files of a table, and which of them holds a row."""

from __future__ import annotations

import errno
import glob
import os
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..._io.patterns import plain_patterns
from .._file import File
from .._paths import UNCOMMITTED_FOLDER, PathLike

Files = PathLike | Iterable[PathLike]


def _glob(pattern: str) -> list[str]:
    """A wildcard does not lead into the folder of uncommitted files."""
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


def find_files(sources: Files, in_folder: Callable[[str], list[str]]) -> list[File]:
    """Each source is a file, a glob, a brace pattern or a folder."""
    listed = [sources] if isinstance(sources, str | bytes | os.PathLike) else list(sources)
    if not listed:
        raise ValueError("the list of files is empty")
    patterns = (pattern for source in listed for pattern in plain_patterns(os.fsdecode(source)))
    return [File.at(path) for pattern in patterns for path in _matches(pattern, in_folder)]


def files_below(extensions: tuple[str, ...], folder: str) -> list[str]:
    paths = _glob(os.path.join(glob.escape(folder), "**", "*"))
    return [p for p in paths if p.lower().endswith(extensions) and not os.path.isdir(p)]


class Spans:
    """Numbers the rows of some parts, such as files, from end to end."""

    def __init__(self, counts: Iterable[int]) -> None:
        self._starts = np.cumsum([0, *counts], dtype=np.int64)
        self.total = int(self._starts[-1])

    def locate(self, indices: Sequence[int]) -> list[tuple[int, int]]:
        """The part of each row, and its number there."""
        parts = np.searchsorted(self._starts, indices, "right") - 1
        return list(zip(parts.tolist(), (indices - self._starts[parts]).tolist(), strict=True))
