"""The paths of image files: which count, how they are found, and a table for millions of them."""

import array
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import overload

import numpy as np

from .._base.dtypes import Array

PathLike = str | os.PathLike[str]
IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".gif", ".bmp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"),
)
# Spark and Hadoop keep here what a task has not finished, or has written twice.
UNCOMMITTED_FOLDER = "_temporary"


class PathTable(Sequence[str]):
    """Paths packed into one string.

    A list would be copied into every forked worker, page by page, as its items' reference counts
    change.
    """

    def __init__(self, paths: Iterable[PathLike], name: str = "paths") -> None:
        if isinstance(paths, str | bytes | os.PathLike):
            raise TypeError(f"{name} must be a list of files, not the one path {paths!r}")
        text, ends = bytearray(), array.array("q", [0])
        for path in paths:
            try:
                text += os.fsdecode(path).encode("utf-8", "surrogatepass")
            except TypeError:
                raise TypeError(f"{name}[{len(ends) - 1}] is {path!r}, not a path") from None
            ends.append(len(text))
        self._text = bytes(text)
        self._offsets = np.array(ends, np.int64)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def take(self, indices: Array) -> list[str]:
        starts, ends = self._offsets[:-1][indices].tolist(), self._offsets[1:][indices].tolist()
        text = self._text
        return [
            text[a:b].decode("utf-8", "surrogatepass") for a, b in zip(starts, ends, strict=True)
        ]

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return self.take(np.array(chosen, np.int64))
        start, end = self._offsets[chosen : chosen + 2].tolist()
        return self._text[start:end].decode("utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), 4096):
            yield from self[start : start + 4096]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def has_image_name(path: str) -> bool:
    return path.lower().endswith(IMAGE_EXTENSIONS)


def _raise(error: OSError) -> None:
    raise error


def files_below(*roots: str, on_error: Callable[[OSError], None] | None = _raise) -> Iterator[str]:
    """Yields the files that are not hidden. It follows links, but enters no folder twice."""
    seen = set()
    for root in roots:
        for parent, folders, files in os.walk(root, onerror=on_error, followlinks=True):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(n for n in folders if not is_hidden(n) and n != UNCOMMITTED_FOLDER)
            yield from (os.path.join(parent, name) for name in sorted(files) if not is_hidden(name))
