"""ImageList.from_csv: which rows are samples, and which columns their paths and labels."""

import operator
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._base.dtypes import Array
from .._paths import PathTable
from .csv_labels import Cells, is_number, read_labels
from .csv_rows import ImagesById, Row, Survey, looks_like_path, survey
from .csv_text import GUESS_NOTE, ListText, check_guessed_names, read_text

ColumnKey = str | int

_LABEL_NAMES = frozenset(["label", "labels", "class", "target"])
_PATH_NAMES = frozenset(["path", "file", "filename", "filepath", "file_name", "image", "name"])
_ID_NAMES = _PATH_NAMES | {"id", "image_id", "imageid", "image_name", "img"}
_KNOWN_NAMES = _LABEL_NAMES | _ID_NAMES
_BOOKKEEPING_NAMES = frozenset(["unnamed: 0", "index", "id", "#", "split", "fold"])
_MISSING_TO_SHOW = 20
# A list without rows has at most so many characters of titles and header.
_LONGEST_HEADING = 10_000


class ListedFiles(NamedTuple):
    paths: PathTable
    labels: Array | None
    class_to_idx: dict[str, int] | None
    other_columns: dict[str, Sequence[str]]


def _folded(name: str) -> str:
    return (name.removeprefix("#").strip() or name).casefold()


def _counts_columns(row: Row) -> bool:
    """Whether the row is the header that pandas writes for columns without names."""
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
        self.path_column = self._only_path_column(labels) if path is None else self.column(path)

    def _is_sample(self, row: Row) -> bool:
        return not self.is_comment(row) and any(
            cell and (looks_like_path(cell) or self._seen.dialect.files(cell))
            for cell in map(row.cell, self._seen.found or self._seen.plausible)
        )

    def is_comment(self, row: Row) -> bool:
        first = row.cells[0]
        if not first.startswith("#") or self._seen.dialect.files(first):
            return False
        return first[1:2] in ("", " ") or not any(map(looks_like_path, row.cells))

    def _find_header(self, wanted: list[str]) -> Row | None:
        """Returns the likeliest header among the rows above the samples. The others are titles."""
        known = {*map(_folded, wanted)} or _LABEL_NAMES | _PATH_NAMES
        width = self._samples[0].width

        def merit(row: Row) -> tuple[int, bool, int]:
            named = len(known.intersection(map(_folded, row.cells)))
            return named * (row.width > 1 or width == 1), row.width == width, row.number

        best = max(self._above, key=merit, default=None)
        if best is None or merit(best)[0] or best.width == width:
            return best
        return best if best.width == width - 1 > 1 and not self.is_comment(best) else None

    def _name(self, column: int) -> str | None:
        return _folded(self.names[column]) if column < len(self.names) else None

    def _id_columns(self, columns: list[int], labels: Sequence[ColumnKey]) -> list[int]:
        """Leaves out labels and row numbers, which name files by chance if images are numbered."""
        chosen = set(map(self.column, labels))
        columns = [i for i in columns if i not in chosen and self._name(i) not in _LABEL_NAMES]
        if not columns:
            raise _no_files(self._seen, "Only the labels are names of images there")
        if len(columns) > 1 and columns[0] == 0 and self._name(0) in ("", "unnamed: 0"):
            del columns[0]  # It is the index that pandas writes.
        rows = self._samples
        distinct = [i for i in columns if len({row.cell(i) for row in rows}) == len(rows)]
        if len(distinct) == 1 and self._name(distinct[0]) in _ID_NAMES:
            return distinct
        if len(columns) == 1 and not distinct and self._name(columns[0]) not in _ID_NAMES:
            raise ValueError(
                f"only column {self.titles(columns)} names images in {self._seen.dialect.root} "
                "(root= sets that folder), but it repeats values, as labels do; "
                "if it holds the ids, choose it with path="
            )
        return columns

    def _only_path_column(self, labels: Sequence[ColumnKey]) -> int:
        counts = self._seen.found or self._seen.plausible
        columns = sorted(i for i, count in counts.items() if 2 * count >= max(counts.values()))
        if self._seen.dialect.ids is not None:
            columns = self._id_columns(columns, labels)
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
        """Chooses the columns of the labels, if the user chose none."""
        names = dict(enumerate(map(_folded, self.names)))
        others = [
            i
            for i, column in cells.items()
            if (any(column.texts) or names.get(i))
            and names.get(i) not in _BOOKKEEPING_NAMES
            # An unnamed column before the paths is the index that pandas writes.
            and (names.get(i) != "" or i > self.path_column)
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
        """Returns the rows above the first sample that hold labels. Their files are missing."""

        def is_label(cell: str, column: Cells) -> bool:
            return bool(cell) and (is_number(cell) if column.is_numeric else cell in column.texts)

        def has_labels(row: Row) -> bool:
            return bool(cells) and all(is_label(row.cell(i), column) for i, column in cells.items())

        return [
            row
            for row in self._above
            if not self.is_comment(row)
            and not _counts_columns(row)
            and (has_labels(row) or self._has_id(row))
        ]

    def _has_id(self, row: Row) -> bool:
        """Whether a row looks as if it had an id, since no extension marks a missing file."""
        if self._seen.dialect.ids is None or row.width != self._samples[0].width:
            return False
        if _KNOWN_NAMES.intersection(map(_folded, row.cells)):
            return False
        column = self.path_column
        headers = [above for above in self._above if _folded(above.cell(column)) in _ID_NAMES]
        is_below_header = bool(headers) and row.number > headers[0].number
        return is_below_header or re.fullmatch(r"[^ \d]*\d\S*", row.cell(column)) is not None


def _sample_rows(text: str, seen: Survey, layout: Layout) -> Iterator[Row]:
    """Yields the rows from the first sample on, and raises for cells that are out of line."""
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
        lines.append(GUESS_NOTE)
    return FileNotFoundError("\n".join(lines))


def _no_files(seen: Survey, start: str) -> ValueError:
    return ValueError(
        f"no column names files in {seen.dialect.root} (root= sets that folder). {start}"
    )


def _why_no_samples(listing: ListText, seen: Survey) -> ValueError:
    lines = listing.text.strip()[:_LONGEST_HEADING].splitlines()
    if not lines:
        return ValueError("it is empty")
    words = set(re.findall(r"\w+", lines[-1].casefold()))
    is_lone_row = len(lines) == 1 and re.fullmatch(r'[\w "]*([,;|\t][\w "]*)+', lines[0])
    is_header = (is_lone_row or words & _KNOWN_NAMES) and not any(w[0].isdigit() for w in words)
    if is_header and len(listing.text) <= _LONGEST_HEADING:
        return ValueError(f"it has the header {lines[-1][:80]!r}, but no rows")
    first = "; ".join(repr(line[:80]) for line in lines[:2])
    return _no_files(seen, f"It starts: {first}" + f". {GUESS_NOTE}" * listing.is_guess)


def _find_layout(
    listing: ListText, roots: list[str], path: ColumnKey | None, labels: Sequence[ColumnKey]
) -> tuple[Survey, Layout]:
    """Takes cells as ids without extensions only if they name no files as they are written."""
    roots = list(dict.fromkeys(map(os.path.abspath, roots)))
    seen = survey(listing.text, roots)
    layout = Layout(seen, path, labels) if seen.found or seen.plausible else None
    if layout is None or not (seen.found[layout.path_column] or seen.plausible[layout.path_column]):
        by_id = survey(listing.text, roots, ImagesById())
        if by_id.found:
            return by_id, Layout(by_id, path, labels)
    if layout is None:
        raise _why_no_samples(listing, seen)
    return seen, layout


def read_listing(
    file: str,
    root: str | None,
    path: ColumnKey | None,
    label: ColumnKey | Sequence[ColumnKey] | None,
    class_to_idx: Mapping[str, int] | None = None,
    encoding: str | None = None,
    keeps_others: bool = False,
) -> ListedFiles:
    """Reads a list for `ImageList.from_csv`. With `keeps_others`, no column is left out."""
    text, is_guess = listing = read_text(file, encoding)
    keys: list[Any] = (
        [] if label is None else list(label) if isinstance(label, list | tuple | range) else [label]
    )
    roots = [os.path.dirname(file), os.curdir] if root is None else [root]
    seen, layout = _find_layout(listing, roots, path, keys)
    chosen = [layout.column(key) for key in keys]
    if layout.path_column in chosen:
        raise ValueError(f"label= chooses the column of the paths, {layout.path_column}")
    candidates = range(layout.width) if label is None or keeps_others else chosen
    cells = {i: Cells() for i in candidates if i != layout.path_column}
    missing: list[tuple[int, str]] = []

    def paths() -> Iterator[str]:
        for row in _sample_rows(text, seen, layout):
            cell = row.cell(layout.path_column)
            if found := seen.dialect.files(cell):
                if len(found) > 1:
                    raise ValueError(
                        f"row {row.number} has the id {cell!r}, which fits both {found[0]} and "
                        f"{found[1]}; write the extensions in the list"
                    )
                for i, column in cells.items():
                    column.add(row.cell(i), row.number)
                yield found[0]
            else:
                missing.append((row.number, cell))

    table = PathTable(paths())
    if not missing:
        chosen = layout.label_columns(cells) if label is None else chosen
        lost = layout.lost_samples({i: cells[i] for i in chosen})
        missing = [(row.number, row.cell(layout.path_column)) for row in lost]
    if missing:
        raise _missing_files(missing, seen.dialect.root, is_guess)
    if class_to_idx is not None and len(chosen) != 1:
        raise ValueError(f"class_to_idx needs one column of labels, not {len(chosen)}")
    others: dict[str, Sequence[str]] = {}
    for i, column in cells.items():
        if keeps_others and i not in chosen and any(column.texts):
            name = layout.names[i] if i < len(layout.names) else ""
            others[name if name and name not in others else f"column {i}"] = PathTable(column)
    if not chosen:
        return ListedFiles(table, None, None, others)
    labels, classes = read_labels([cells[i] for i in chosen], seen.dialect.delimiter, class_to_idx)
    if is_guess and classes is not None and class_to_idx is None:
        check_guessed_names(file, classes)
    return ListedFiles(table, labels, classes, others)
