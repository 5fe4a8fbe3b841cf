"""The rows of a list of files, in whatever dialect it was saved.

Text alone leaves much open, so the files on disk decide: the right delimiter, column and folder
are those with which the most cells name a file.
"""

from __future__ import annotations

import codecs
import csv
import functools
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ._paths import IMAGE_EXTENSIONS

_EXTENSIONS = (*IMAGE_EXTENSIONS, ".npy")
_ANY_EXTENSION = "|".join(map(re.escape, _EXTENSIONS))
_ROW_INSIDE_CELL = re.compile(rf"[\r\n].*({_ANY_EXTENSION})\b", re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_BLANKS = " \t\r\n\xa0\u200b\ufeff"
_ROWS_TO_TRY = 64
# Where several fit equally, as in a list of one column, the first is taken.
_SPACE, _SPACE_AFTER_PATH, _WHOLE_LINE = " ", "space after the path", "\x1f"
_DELIMITERS = ("\t", ";", ",", "|", _SPACE, _SPACE_AFTER_PATH, _WHOLE_LINE)


class Row(NamedTuple):
    number: int  # from 1, as an editor counts lines
    cells: list[str]

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        width = len(self.cells)
        while not self.cells[width - 1]:
            width -= 1
        return width

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def looks_like_path(cell: str) -> bool:
    return cell.lower().endswith(_EXTENSIONS)


def read_text(file: str) -> tuple[str, bool]:
    """The text, and whether its encoding is a guess."""
    with open(file, "rb") as stream:
        data = stream.read()
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise ValueError("it is a spreadsheet or an archive; save the list as CSV")
    is_guess = False
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-32" if data.startswith(codecs.BOM_UTF32_LE) else "utf-16")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text, is_guess = data.decode("cp1252", "surrogateescape"), True
    if "\0" in text:
        raise ValueError("it is not text, or is UTF-16 without a BOM; save the list as UTF-8")
    return text.rstrip("\x1a"), is_guess


def find_file(root: str, cell: str) -> str | None:
    """The path that a cell stands for, if there is such a file."""
    if os.path.isfile(path := os.path.join(root, cell)):
        return path
    # Windows has its own separator, macOS stores accents apart from their letters, and some
    # lists start each path below their root with a slash.
    slashed = os.path.expanduser(cell.replace("\\", "/"))
    for spelling in slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")):
        name = os.fsdecode(spelling.encode("utf-8", "surrogateescape"))  # whatever the locale
        for path in os.path.join(root, name), os.path.join(root, name.lstrip("/")):
            if os.path.isfile(path):
                return path
    return None


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    root: str

    @property
    def is_spaced(self) -> bool:
        return self.delimiter in (_SPACE, _SPACE_AFTER_PATH)

    def rows(self, text: str) -> Iterator[Row]:
        """Those that hold anything."""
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
            raise ValueError(f"row {number} may lack a closing quote: {error}") from None


class Survey(NamedTuple):
    """What the first rows show in one dialect."""

    dialect: Dialect
    rows: list[Row]
    found: Counter[int]  # by column, the cells that name a file
    plausible: Counter[int]  # and those that end as images do

    @property
    def score(self) -> tuple[int, int]:
        return max(self.found.values(), default=0), max(self.plausible.values(), default=0)


def survey(text: str, roots: list[str]) -> Survey:
    find, surveys = functools.cache(find_file), []
    failure: ValueError | None = None
    for root, delimiter in itertools.product(roots, _DELIMITERS):
        result = Survey(Dialect(delimiter, root), [], Counter(), Counter())
        try:
            result.rows.extend(itertools.islice(result.dialect.rows(text), _ROWS_TO_TRY))
        except ValueError as error:
            failure = failure or error
        for row in result.rows:
            result.found.update(i for i, cell in enumerate(row.cells) if cell and find(root, cell))
            result.plausible.update(i for i, cell in enumerate(row.cells) if looks_like_path(cell))
        surveys.append(result)
    best = max(surveys, key=lambda result: result.score)
    if failure is not None and not best.found:
        raise failure
    return best
