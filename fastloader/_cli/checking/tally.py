"""Adds up what was found in each sample. It keeps some tens of bytes of each."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .examination import ODDITIES, Findings
from .report import FORMAT, VERSION, Report, Roster

_ODD_NAMES_TO_KEEP = 1000  # So many are kept of each kind.
_MOST_CLASSES = 100_000  # Labels with more values than this are texts or measurements.


def class_of(label: Any) -> int | str | None:
    """Returns the class that a label names, or None if it names none."""
    if isinstance(label, np.ndarray | np.generic | list) and np.size(label) == 1:
        label = np.asarray(label).item()
    if isinstance(label, bytes):
        return label.decode("utf-8", "surrogateescape")
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return int(label)
    return label if isinstance(label, str) else None


def _spread(counts: Counter[int]) -> dict[str, Any]:
    values = sorted(counts)
    reached = np.cumsum([counts[value] for value in values])
    return {
        "min": values[0],
        "median": values[int(np.searchsorted(reached, reached[-1] / 2))],
        "max": values[-1],
        "counts": {str(value): counts[value] for value in values},
    }


class Tally:
    def __init__(self, class_names: Mapping[int, str]) -> None:
        self.broken: list[dict[str, str]] = []
        self._class_names = class_names
        # A count under None means that the labels are not classes.
        self._classes: Counter[Any] = Counter(dict.fromkeys(class_names, 0))
        self._counts: dict[str, Counter[Any]] = defaultdict(Counter)
        self._odd_names: dict[str, list[str]] = defaultdict(list)
        self._bytes = self._pixels = 0
        self._sums = np.zeros((2, 3))
        self._digests, self._names = bytearray(), bytearray()
        self._deflater = zlib.compressobj()

    def add(self, name: str, label: Any, size: int, findings: Findings) -> None:
        if label is not None and None not in self._classes:
            self._classes[class_of(label) if len(self._classes) <= _MOST_CLASSES else None] += 1
        for figure in "format", "width", "height":
            self._counts[figure][getattr(findings, figure)] += 1
        self._bytes += size
        self._pixels += findings.width * findings.height
        self._sums += findings.sums
        self._digests += findings.digest
        encoded = name.replace("\0", "\\x00").encode("utf-8", "surrogatepass")
        self._names += self._deflater.compress(encoded + b"\0")
        for oddity in findings.oddities:
            self._counts["odd"][oddity] += 1
            if len(self._odd_names[oddity]) < _ODD_NAMES_TO_KEEP:
                self._odd_names[oddity].append(name)

    def _class_rows(self) -> Iterator[dict[str, Any]]:
        labels = () if None in self._classes else self._classes
        for label in sorted(labels, key=lambda label: (type(label) is str, label)):
            name = label if isinstance(label, str) else self._class_names.get(label)
            yield {"label": label, "name": name, "count": self._classes[label]}

    def _figures(self) -> dict[str, Any]:
        if not self._pixels:
            return dict.fromkeys(("width", "height", "mean", "std"))
        mean, squares = self._sums / self._pixels
        return {
            "width": _spread(self._counts["width"]),
            "height": _spread(self._counts["height"]),
            "mean": (mean / 255).round(6).tolist(),
            "std": (np.sqrt(np.maximum(squares - mean**2, 0)) / 255).round(6).tolist(),
        }

    def report(self, title: str) -> Report:
        roster = Roster(bytes(self._digests), bytes(self._names + self._deflater.flush()))
        good, odd = len(roster.digests), self._counts["odd"]
        if odd["grey"] == good:  # Grey is not odd if every image is grey.
            del odd["grey"]
        summary = {
            "format": FORMAT,
            "version": VERSION,
            "source": title,
            "samples": good + len(self.broken),
            "bytes": self._bytes,
            "formats": dict(self._counts["format"].most_common()),
            **self._figures(),
            "classes": list(self._class_rows()),
            "repeated": good - len(np.unique(roster.digests)),
            "odd": {k: {"count": odd[k], "names": self._odd_names[k]} for k in ODDITIES if odd[k]},
            "broken": self.broken,
        }
        return Report(summary, roster)
