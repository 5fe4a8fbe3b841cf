"""A hash of a loader's data, transforms and sampling, and the manifest that it is the hash of."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._base.progress_bar import progress
from .._order.access import Access
from ..datasets._source import Source

MANIFEST_VERSION = 1
_PATH_COLUMNS = ("file", "mask", "paths", "image_paths", "files", "filenames")
_PERHAPS_PATHS = ("samples", "images", "data")
_THREADS = 16  # They mostly wait for storage.
_PIECE = 256


class Fingerprint:
    """What `loader.fingerprint()` returns. Its `hash` is the SHA-256 of its `text`.

    Args:
        text: The manifest as JSON, with a line for each file.
    """

    def __init__(self, text: str) -> None:
        # A byte of a name that is not UTF-8 becomes an escape, which JSON reads back.
        data = text.encode("utf-8", "backslashreplace")
        self.text = data.decode()
        self.hash = hashlib.sha256(data).hexdigest()

    @property
    def manifest(self) -> dict[str, Any]:
        """The manifest as a dict."""
        parsed: dict[str, Any] = json.loads(self.text)
        return parsed

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes the manifest's text.

        Args:
            file: The path to write.
        """
        with open(file, "wb") as out:
            out.write(self.text.encode())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint) and self.hash == other.hash

    def __hash__(self) -> int:
        return hash(self.hash)

    def __str__(self) -> str:
        return self.hash

    def __repr__(self) -> str:
        return f"Fingerprint({self.hash})"


def _one_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _holds_objects(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(item, dict) or _holds_objects(item) for item in items)


def _block(brackets: str, lines: Iterable[str], indent: str) -> str:
    body = f",\n{indent} ".join(lines)
    return f"{brackets[0]}\n{indent} {body}\n{indent}{brackets[1]}" if body else brackets


def _laid_out(value: Any, indent: str) -> str:
    """Returns JSON in which each transform has a line of its own."""
    if not _holds_objects(value):
        return _one_line(value)
    if isinstance(value, list):
        return _block("[]", (_laid_out(item, indent + " ") for item in value), indent)
    lines = (f"{_one_line(key)}: {_laid_out(item, indent + ' ')}" for key, item in value.items())
    return _block("{}", lines, indent)


def _content_hash(path: str) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(1 << 20):
            hasher.update(piece)
    return hasher.hexdigest()


def _paths_in(entry: dict[str, Any]) -> list[str]:
    return [
        name
        for name, value in entry.items()
        if isinstance(value, str)
        and (name in _PATH_COLUMNS or (name in _PERHAPS_PATHS and os.path.isfile(value)))
    ]


def _complete(entry: dict[str, Any], start: int, contents: bool) -> dict[str, Any]:
    """Adds the size of an entry's files, and drops the first `start` characters of their paths."""
    for name in _paths_in(entry):
        path, prefix = entry[name], "" if name == "file" else f"{name} "
        if "://" in path:
            if contents:
                raise ValueError(f"contents=True reads local files only, not {path}")
            continue
        entry[name] = os.path.abspath(path)[start:]
        try:
            entry[prefix + "size"] = os.stat(path).st_size
        except (FileNotFoundError, NotADirectoryError):
            entry[prefix + "size"] = None  # The loader's on_error may be there to pass over it.
            continue
        if contents:
            entry[prefix + "sha256"] = _content_hash(path)
    return entry


def _lines(
    source: Source, entry: Callable[[int], dict[str, Any]], count: int, contents: bool
) -> Iterator[str]:
    """Yields each entry's line. Names start from the folder that holds them all, which may move."""
    folders = {os.path.dirname(e[name]) for e in map(entry, range(count)) for name in _paths_in(e)}
    folders |= {leaf.root for leaf in source.leaves() if leaf.root is not None}
    local = [os.path.abspath(folder) for folder in folders if "://" not in folder + "/"]
    start = len(os.path.commonpath(local).rstrip("/")) + 1 if local else 0
    step = _PIECE if count > _THREADS * _PIECE else 1

    def piece(first: int) -> list[str]:
        entries = map(entry, range(count)[first : first + step])
        return [_one_line(_complete(each, start, contents)) for each in entries]

    with progress("fingerprint", count) as show, ThreadPoolExecutor(_THREADS) as threads:
        for done, lines in enumerate(threads.map(piece, range(0, count, step)), 1):
            show(min(done * step, count))
            yield from lines


def fingerprint(source: Source, setup: dict[str, Any], contents: bool) -> Fingerprint:
    files = [{"file": name, "size": size} for name, size in source.files()]
    has_samples = source.access is Access.INDEXED and source.has_entries
    if contents and not (files or has_samples):
        raise ValueError(
            f"contents=True needs the files or rows of the {source.name}, which keeps "
            'none under a usual name, such as "samples" or "paths"'
        )
    head = {"format": "fastloader-manifest", "version": MANIFEST_VERSION, **setup}
    parts = [f"{_one_line(key)}: {_laid_out(value, ' ')}" for key, value in head.items()]
    if files:
        lines = _lines(source, files.__getitem__, len(files), contents)
        parts.append('"files": ' + _block("[]", lines, " "))
    if has_samples:
        lines = _lines(source, source.entry, source.length or 0, contents)
        parts.append('"samples": ' + _block("[]", lines, " "))
    return Fingerprint(_block("{}", parts, "") + "\n")
