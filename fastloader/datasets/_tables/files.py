"""The files of a table, and the handles that libraries keep on them."""

from __future__ import annotations

import errno
import glob
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from ..._streaming.patterns import plain_patterns
from .._file import File
from .._paths import PathLike

Files = PathLike | Iterable[PathLike]
_MAX_OPEN = 32


def _matches(pattern: str, in_folder: Callable[[str], list[str]]) -> list[str]:
    path = os.path.expanduser(pattern)
    if "://" in path and not os.path.exists(path):
        raise ValueError("a table is read from local files; download it, or stream it with Stream")
    paths = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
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
    paths = glob.glob(os.path.join(glob.escape(folder), "**", "*"), recursive=True)
    return sorted(p for p in paths if p.lower().endswith(extensions) and not os.path.isdir(p))


class Spans:
    """Numbers the rows of some parts, such as files, from end to end."""

    def __init__(self, counts: Iterable[int]) -> None:
        self._starts = np.cumsum([0, *counts], dtype=np.int64)
        self.total = int(self._starts[-1])

    def locate(self, indices: Sequence[int]) -> list[tuple[int, int]]:
        """The part of each row, and its number there."""
        parts = np.searchsorted(self._starts, indices, "right") - 1
        return list(zip(parts.tolist(), (indices - self._starts[parts]).tolist(), strict=True))


class Memo(dict[Any, Any]):
    """What a process can work out again, and so leaves out of a pickle."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


class ForkSafeLock:
    """For the life of the process. A child does not inherit the thread that may hold it."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


class Handle:
    """A library's object for a file, opened on demand in whichever process.

    Only the latest few stay open. Nothing is ever closed but by dropping it, so a thread that is
    reading keeps its own alive.
    """

    _lock = ForkSafeLock()
    _latest: ClassVar[OrderedDict[weakref.ref[Handle], None]] = OrderedDict()

    def __init__(self, open_file: Callable[[File], Any], file: File) -> None:
        self._open_file = open_file
        self.file = file
        self._opened: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Handle, (self._open_file, self.file)

    def get(self) -> Any:
        with self._lock:
            if self._opened is None:
                self.file.require_unchanged()
                self._opened = self._open_file(self.file)
            self._latest[weakref.ref(self)] = None
            self._latest.move_to_end(weakref.ref(self))
            if len(self._latest) > _MAX_OPEN and (oldest := self._latest.popitem(last=False)[0]()):
                oldest._opened = None
            return self._opened
