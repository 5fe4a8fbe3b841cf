"""The rows of a list of files, in whatever dialect it was saved.

Text alone leaves much open, so the files on disk decide: the right delimiter, column and folder
are those with which the most cells name a file.
"""

import csv
import functools
import itertools
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .._paths import IMAGE_EXTENSIONS

_EXTENSIONS = (*IMAGE_EXTENSIONS, ".npy")
_ANY_EXTENSION = "|".join(map(re.escape, _EXTENSIONS))
_ROW_INSIDE_CELL = re.compile(rf"[\r\n][^\r\n]*({_ANY_EXTENSION})\b", re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_BLANKS = " \t\r\n\xa0\u200b\ufeff"
_ROWS_TO_TRY = 64
_CELLS_TO_TRY = 128  # Each cell of a row that is tried costs several look-ups on disk.
# Where several fit equally, as in a list of one column, the first is taken.
_SPACE, _SPACE_AFTER_PATH, _WHOLE_LINE = " ", "space after the path", "\x1f"
_DELIMITERS = ("\t", ";", ",", "|", _SPACE, _SPACE_AFTER_PATH, _WHOLE_LINE)


class Row(NamedTuple):
    number: int  # It counts from 1, as an editor does.
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        width = len(self.cells)
        while not self.cells[width - 1]:
            width -= 1
        return width

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def looks_like_path(cell: str) -> bool:
    return cell.lower().endswith(_EXTENSIONS)


def find_file(root: str, cell: str) -> str | None:
    """Returns the path that a cell stands for, if there is such a file."""
    if os.path.isfile(path := os.path.join(root, cell)):
        return path
    return next(filter(os.path.isfile, _spellings(root, cell)), None)


def _spellings(root: str, cell: str) -> Iterator[str]:
    # Windows has its own separator, macOS stores accents apart from their letters, and some
    # lists start each path below their root with a slash.
    slashed = os.path.expanduser(cell.replace("\\", "/"))
    for spelling in slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")):
        name = os.fsdecode(spelling.encode("utf-8", "surrogateescape"))
        yield os.path.join(root, name)
        yield os.path.join(root, name.lstrip("/"))


class ImagesById:
    """Finds images by their names without an extension. Each folder is listed once."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, tuple[str, ...]]] = {}

    def _extensions(self, folder: str) -> dict[str, tuple[str, ...]]:
        if folder not in self._folders:
            found = self._folders[folder] = {}
            if os.path.isdir(folder):
                with os.scandir(folder) as entries:
                    for entry in entries:
                        stem, extension = os.path.splitext(entry.name)
                        if looks_like_path(extension) and entry.is_file():
                            found[stem] = (*found.get(stem, ()), sys.intern(extension))
        return self._folders[folder]

    def matches(self, root: str, cell: str) -> list[str]:
        for path in _spellings(root, cell) if cell else ():
            folder, stem = os.path.split(path)
            if extensions := self._extensions(folder).get(stem):
                return [path + extension for extension in sorted(extensions)]
        return [path] if (path := find_file(root, cell) or "") else []


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    root: str
    ids: ImagesById | None = None  # It is set if the list leaves out the extensions.

    def files(self, cell: str) -> list[str]:
        """Returns the files that a cell may stand for. Only an id can stand for several."""
        if self.ids is not None:
            return self.ids.matches(self.root, cell)
        return [path] if (path := find_file(self.root, cell)) else []

    @property
    def is_spaced(self) -> bool:
        return self.delimiter in (_SPACE, _SPACE_AFTER_PATH)

    def rows(self, text: str) -> Iterator[Row]:
        """Yields the rows that are not empty."""
        lines: Iterator[str] = (line.group() for line in _LINE.finditer(text))
        if self.is_spaced:
            lines = (line.replace("\t", " ") for line in lines)
        delimiter = _SPACE if self.is_spaced else self.delimiter
        reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        try:
            for raw in reader:
                cells = [cell.strip(_BLANKS) for cell in raw]
                if reader.line_num > number and any(map(_ROW_INSIDE_CELL.search, cells)):
                    raise csv.Error("it runs on into the rows below")
                if self.delimiter == _SPACE_AFTER_PATH:
                    end = next((i + 1 for i, cell in enumerate(cells) if looks_like_path(cell)), 1)
                    cells[:end] = [" ".join(cells[:end])]
                if any(cells):
                    yield Row(number, cells)
                number = reader.line_num + 1
        except csv.Error as error:
            cause = "may lack a closing quote" if reader.line_num > number else "cannot be split"
            raise ValueError(f"row {number} {cause}: {error}") from None


class Survey(NamedTuple):
    """What the first rows show in one dialect."""

    dialect: Dialect
    rows: list[Row]
    found: Counter[int]  # It counts each column's cells that name a file.
    plausible: Counter[int]  # It counts each column's cells that end as images' names do.

    @property
    def score(self) -> tuple[int, int]:
        return max(self.found.values(), default=0), max(self.plausible.values(), default=0)


def _worth_trying(cells: list[str]) -> list[int]:
    """Chooses the columns to look up: first those that end as images do, then from the left."""
    filled = (i for i, cell in enumerate(cells) if cell)
    return sorted(filled, key=lambda i: not looks_like_path(cells[i]))[:_CELLS_TO_TRY]


def survey(text: str, roots: list[str], ids: ImagesById | None = None) -> Survey:
    """Tries each root and delimiter on the first rows, and returns the one that fits best."""
    find, surveys = functools.cache(find_file if ids is None else ids.matches), []
    failure: ValueError | None = None
    for root, delimiter in itertools.product(roots, _DELIMITERS):
        result = Survey(Dialect(delimiter, root, ids), [], Counter(), Counter())
        try:
            result.rows.extend(itertools.islice(result.dialect.rows(text), _ROWS_TO_TRY))
        except ValueError as error:
            failure = failure or error
        for row in result.rows:
            columns = _worth_trying(row.cells)
            result.found.update(i for i in columns if find(root, row.cells[i]))
            result.plausible.update(i for i in columns if looks_like_path(row.cells[i]))
        surveys.append(result)
    best = max(surveys, key=lambda result: result.score)
    if failure is not None and not best.found:
        raise failure
    return best
