"""ImageList.from_csv: which rows are samples, and which columns their paths and labels."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._common.dtypes import Array
from ._csv_labels import Cells, is_number, read_labels
from ._csv_rows import Row, Survey, find_file, looks_like_path, read_text, survey
from ._paths import PathTable

ColumnKey = str | int

_LABEL_NAMES = frozenset(["label", "labels", "class", "target"])
_PATH_NAMES = frozenset(["path", "file", "filename", "filepath", "file_name", "image", "name"])
_BOOKKEEPING_NAMES = frozenset(["unnamed: 0", "index", "id", "#", "split", "fold"])
_MISSING_TO_SHOW = 20


class ListedFiles(NamedTuple):
    paths: PathTable
    labels: Array | None
    class_to_idx: dict[str, int] | None


def _folded(name: str) -> str:
    return (name.removeprefix("#").strip() or name).casefold()


def _counts_columns(row: Row) -> bool:
    """The header that pandas writes for columns without names."""
    filled = [cell for cell in row.cells if cell]
    return filled == [str(i) for i in range(len(filled))]


class Layout:
    """Where the samples start, and what their columns are called."""

    def __init__(self, seen: Survey, path: ColumnKey | None, labels: Sequence[ColumnKey]) -> None:
        self._seen = seen
        start = next(i for i, row in enumerate(seen.rows) if self._is_sample(row))
        self.first_row = seen.rows[start].number
        self._above, self._samples = seen.rows[:start], seen.rows[start:]
        self.header = self._find_header([key for key in (path, *labels) if isinstance(key, str)])
        self.names = [] if self.header is None else self.header.cells[: self.header.width]
        widest = max(row.width for row in self._samples)
        if seen.dialect.is_spaced and self.names:
            if self.names[0] == "#":
                del self.names[0]
            # CelebA's lists, and R's, give the first column no name.
            if len(self.names) == widest - 1 > 0 and _folded(self.names[0]) not in _PATH_NAMES:
                self.names.insert(0, "")
        self.width = max(len(self.names), len(self._samples[0].cells))
        self.path_column = self._only_path_column() if path is None else self.column(path)

    def _is_sample(self, row: Row) -> bool:
        root = self._seen.dialect.root
        return not self.is_comment(row) and any(
            cell and (looks_like_path(cell) or find_file(root, cell))
            for cell in map(row.cell, self._seen.found or self._seen.plausible)
        )

    def is_comment(self, row: Row) -> bool:
        first = row.cells[0]
        if not first.startswith("#") or find_file(self._seen.dialect.root, first):
            return False
        return first[1:2] in ("", " ") or not any(map(looks_like_path, row.cells))

    def _find_header(self, wanted: list[str]) -> Row | None:
        """Of the rows above the samples, the likeliest; the others are titles."""
        known = {*map(_folded, wanted)} or _LABEL_NAMES | _PATH_NAMES
        width = self._samples[0].width

        def merit(row: Row) -> tuple[int, bool, int]:
            named = len(known.intersection(map(_folded, row.cells)))
            return named * (row.width > 1 or width == 1), row.width == width, row.number

        best = max(self._above, key=merit, default=None)
        if best is None or merit(best)[0] or best.width == width:
            return best
        return best if best.width == width - 1 > 1 and not self.is_comment(best) else None

    def _only_path_column(self) -> int:
        counts = self._seen.found or self._seen.plausible
        columns = sorted(i for i, count in counts.items() if 2 * count >= max(counts.values()))
        if len(columns) > 1:
            raise ValueError(
                f"the columns {self.titles(columns)} all name files; choose one with path="
            )
        return columns[0]

    def titles(self, columns: Sequence[int]) -> str:
        names = self.names
        return ", ".join(repr(names[i] if i < len(names) and names[i] else i) for i in columns)

    def column(self, key: ColumnKey) -> int:
        if not isinstance(key, str):
            if not -self.width <= operator.index(key) < self.width:
                raise ValueError(f"there is no column {key}: they run from 0 to {self.width - 1}")
            return key % max(len(self.names), self._samples[0].width) if key < 0 else key
        if not self.names:
            raise ValueError(f"no header names a column {key!r}; choose it by its number, from 0")
        matches = [i for i, name in enumerate(self.names) if name == key] or [
            i for i, name in enumerate(self.names) if _folded(name) == _folded(key)
        ]
        if len(matches) != 1:
            raise ValueError(
                f"{len(matches) or 'no'} columns are called {key!r}; "
                f"the header has {self.titles(range(len(self.names)))}"
            )
        return matches[0]

    def label_columns(self, cells: Mapping[int, Cells]) -> list[int]:
        """Where the user chose none."""
        names = dict(enumerate(map(_folded, self.names)))
        others = [
            i
            for i, column in cells.items()
            if (any(column.texts) or names.get(i))
            and names.get(i) not in _BOOKKEEPING_NAMES
            and (names.get(i) != "" or i > self.path_column)  # pandas leaves its index unnamed
        ]
        named = [i for i in others if names.get(i) in _LABEL_NAMES]
        if len(named) == 1 or len(others) <= 1:
            return named or others
        words = [cells[i].at(word) for i in others if (word := cells[i].first_word)]
        if not (named or words) and all(
            i > self.path_column and any(cells[i].texts) for i in others
        ):
            return others
        raise ValueError(
            (f"{words[0]}, which is no number, and " if words else "")
            + f"any of the columns {self.titles(others)} may hold the labels; "
            "choose with label=, which takes a name, a number from 0, or a list of them"
        )

    def lost_samples(self, cells: Mapping[int, Cells]) -> list[Row]:
        """Rows above the first known sample that hold labels too: their files must be missing."""

        def is_label(cell: str, column: Cells) -> bool:
            return bool(cell) and (is_number(cell) if column.is_numeric else cell in column.texts)

        return [
            row
            for row in self._above
            if cells
            and not self.is_comment(row)
            and not _counts_columns(row)
            and all(is_label(row.cell(i), column) for i, column in cells.items())
        ]


def sample_rows(text: str, seen: Survey, layout: Layout) -> Iterator[Row]:
    """The rows from the first sample on, checked for cells that have slipped out of line."""
    header = layout.header and layout.header.cells
    widest = shortest = None
    for row in seen.dialect.rows(text):
        # The header comes again where lists were joined.
        if row.number < layout.first_row or row.cells == header or layout.is_comment(row):
            continue
        widest = row if widest is None or row.width > widest.width else widest
        shortest = row if shortest is None or len(row.cells) < len(shortest.cells) else shortest
        allowed = len(layout.names) or len(shortest.cells)
        if widest.width > allowed:
            other = "the header" if layout.names else f"row {shortest.number}"
            raise ValueError(
                f"row {widest.number} has {widest.width} cells, but {other} has {allowed}; "
                "a label may be missing, or a cell that holds the delimiter may need quotes"
            )
        yield row


def _missing_files(missing: list[tuple[int, str]], root: str, is_guess: bool) -> FileNotFoundError:
    lines = [f"{len(missing)} of its files are missing from {root} (root= sets that folder):"]
    lines += [f"  row {row}: {cell or '(no path)'}" for row, cell in missing[:_MISSING_TO_SHOW]]
    if later := [str(row) for row, _ in missing[_MISSING_TO_SHOW:]]:
        shown = later[: 10 * _MISSING_TO_SHOW]
        more = f" and {len(later) - len(shown)} more" if later != shown else ""
        lines.append(f"  and those of rows {', '.join(shown)}{more}")
    if is_guess:
        lines.append("The list is not UTF-8, so it was read as Windows-1252; save it as UTF-8.")
    return FileNotFoundError("\n".join(lines))


def read_listing(
    file: str,
    root: str | None,
    path: ColumnKey | None,
    label: ColumnKey | Sequence[ColumnKey] | None,
    class_to_idx: Mapping[str, int] | None,
) -> ListedFiles:
    text, is_guess = read_text(file)
    roots = [os.path.dirname(file), os.curdir] if root is None else [root]
    seen = survey(text, list(dict.fromkeys(map(os.path.abspath, roots))))
    root = seen.dialect.root
    if not seen.found and not seen.plausible:
        first = "; ".join(repr(line[:80]) for line in text.strip()[:400].splitlines()[:2])
        raise ValueError(
            f"no column names files in {root} (root= sets that folder). It starts: {first}"
            if first
            else "it is empty"
        )
    keys: list[Any] = (
        [] if label is None else list(label) if isinstance(label, list | tuple | range) else [label]
    )
    layout = Layout(seen, path, keys)
    chosen = [layout.column(key) for key in keys]
    if layout.path_column in chosen:
        raise ValueError(f"label= chooses the column of the paths, {layout.path_column}")
    candidates = range(layout.width) if label is None else chosen
    cells = {i: Cells() for i in candidates if i != layout.path_column}
    missing: list[tuple[int, str]] = []

    def paths() -> Iterator[str]:
        for row in sample_rows(text, seen, layout):
            cell = row.cell(layout.path_column)
            if found := find_file(root, cell):
                for i, column in cells.items():
                    column.add(row.cell(i), row.number)
                yield found
            else:
                missing.append((row.number, cell))

    table = PathTable(paths())
    if not missing:
        chosen = layout.label_columns(cells) if label is None else chosen
        lost = layout.lost_samples({i: cells[i] for i in chosen})
        missing = [(row.number, row.cell(layout.path_column)) for row in lost]
    if missing:
        raise _missing_files(missing, root, is_guess)
    if class_to_idx is not None and len(chosen) != 1:
        raise ValueError(f"class_to_idx needs one column of labels, not {len(chosen)}")
    if not chosen:
        return ListedFiles(table, None, None)
    labels, classes = read_labels([cells[i] for i in chosen], seen.dialect.delimiter, class_to_idx)
    return ListedFiles(table, labels, classes)
