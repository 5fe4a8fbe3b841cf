"""From the cells of a list's label columns to numbers."""

import array
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..._base.dtypes import Array

_INTEGER = re.compile(r"[-+]?\d+")
_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# This matches several numbers, or one with a currency, a percent sign, grouping or quotes.
_FORMATTED = re.compile(r"[-+($€£¥='\"\s]*\d[\d.,;'\u2019\s]*[-%)$€£¥\"\s]*")
_MISSING = frozenset(["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "\\n"])
_TRUTH = {"false": "0", "true": "1"}
_AS_NAMES = "If these are the names of classes, pass class_to_idx"


class Cells:
    """One column, with each distinct text kept once."""

    def __init__(self) -> None:
        self._codes = array.array("i")
        # Each text has a code, and the first row that holds it.
        self._distinct: dict[str, tuple[int, int]] = {}

    def add(self, cell: str, row: int) -> None:
        self._codes.append(self._distinct.setdefault(cell, (len(self._distinct), row))[0])

    def __iter__(self) -> Iterator[str]:
        return map(self.texts.__getitem__, self._codes)

    @property
    def texts(self) -> list[str]:
        return list(self._distinct)

    @property
    def is_numeric(self) -> bool:
        return self.first_word is None

    @property
    def first_word(self) -> str | None:
        """The first text that is not a number."""
        return next((text for text in self._distinct if text and not is_number(_plain(text))), None)

    def at(self, text: str) -> str:
        return f"row {self._distinct[text][1]} has the label {text!r}"

    def spread(self, values: Array) -> Array:
        """Returns a value for each row, given one for each distinct text."""
        return np.asarray(values[np.asarray(self._codes)])

    def require_all(self, allowed: Mapping[str, int]) -> None:
        for text, (_, row) in self._distinct.items():
            if not text:
                raise ValueError(f"row {row} has no label; to read only the paths, pass label=[]")
            if text.lower() in _MISSING and text not in allowed:
                raise ValueError(f"{self.at(text)}, which marks a missing value. {_AS_NAMES}")


def _plain(text: str) -> str:
    return _TRUTH.get(text.lower()) or text.replace("\uff0e", ".").replace("\uff0d", "-").replace(
        "\u2212", "-"
    )


def is_number(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text))


def _check_separators(cells: Cells, delimiter: str) -> None:
    commas, points = ([text for text in cells.texts if mark in text] for mark in ",.")
    if commas and points:
        raise ValueError(
            f"{cells.at(commas[0])} and {cells.at(points[0])}; use one decimal mark throughout"
        )
    # Semicolons come from countries whose thousands are set off by points.
    doubtful = commas or (points if delimiter == ";" else [])
    if doubtful and all(_THOUSANDS.fullmatch(_plain(text)) for text in doubtful):
        raise ValueError(
            f"{cells.at(doubtful[0])}, whose mark may set off decimals or thousands; "
            "save the list with commas between cells, decimal points and no grouping of digits"
        )
    if commas and delimiter == ",":
        raise ValueError(
            f"{cells.at(commas[0])}, which may be one number or two; "
            "write a decimal point, or give each number a column"
        )


def numbers(cells: Cells, delimiter: str) -> Array:
    cells.require_all({})
    if (name := cells.first_word) is not None:
        raise ValueError(f"{cells.at(name)}, but several columns of labels must hold numbers")
    texts = [_plain(text) for text in cells.texts]
    if all(map(_INTEGER.fullmatch, texts)):
        longest = max(cells.texts, key=lambda text: abs(int(_plain(text))))
        if abs(int(_plain(longest))) >= 1 << 63:
            raise ValueError(f"{cells.at(longest)}, which does not fit 64 bits. {_AS_NAMES}")
        return cells.spread(np.array(list(map(int, texts)), np.int64))
    _check_separators(cells, delimiter)
    return cells.spread(np.array([float(text.replace(",", ".")) for text in texts]))


def _check_names(cells: Cells) -> None:
    """Raises if damaged numbers or a misspelt name would quietly become more classes."""
    texts = cells.texts
    names = [text for text in texts if not is_number(text.replace("\u2212", "-"))]
    if all(map(_FORMATTED.fullmatch, names)):
        raise ValueError(f"{cells.at(names[0])}, which is not one plain number. {_AS_NAMES}")
    if len(names) < len(texts):
        number = next(text for text in texts if text not in names)
        raise ValueError(f"{cells.at(number)}, a number, but {cells.at(names[0])}. {_AS_NAMES}")
    spellings: dict[str, str] = {}
    for text in texts:
        other = spellings.setdefault(" ".join(_composed(text).casefold().split()), text)
        if len(text) > 1 and _composed(other) != _composed(text):
            raise ValueError(
                f"{cells.at(other)} and {cells.at(text)}, which may be one class or two; "
                "spell them alike, or pass class_to_idx"
            )


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def read_labels(
    columns: Sequence[Cells], delimiter: str, class_to_idx: Mapping[str, int] | None
) -> tuple[Array, dict[str, int] | None]:
    """Returns the labels, and the number of each class if they were names."""
    if len(columns) > 1:
        return np.stack([numbers(cells, delimiter) for cells in columns], axis=1), None
    (cells,) = columns
    if class_to_idx is None and cells.is_numeric:
        return numbers(cells, delimiter), None
    cells.require_all(class_to_idx or {})
    if class_to_idx is None:
        _check_names(cells)
        class_to_idx = {name: i for i, name in enumerate(sorted(set(map(_composed, cells.texts))))}
    known = {_composed(str(name)): number for name, number in class_to_idx.items()}
    if unknown := [text for text in cells.texts if _composed(text) not in known]:
        raise ValueError(f"{cells.at(unknown[0])}, which class_to_idx lacks")
    values = np.array([known[_composed(text)] for text in cells.texts], np.int64)
    return cells.spread(values), dict(class_to_idx)
