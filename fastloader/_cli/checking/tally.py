"""Adds up what was found in each sample. It keeps some tens of bytes of each."""

from __future__ import annotations

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ..._base.dtypes import Array
from .examination import ODDITIES, Findings

_ODD_NAMES_TO_KEEP = 1000  # So many are kept of each kind.
_MOST_CLASSES = 100_000  # Labels with more values than this are texts or measurements.


class Roster:
    """The digest and the name of every good sample."""

    def __init__(self, digests: bytes, packed_names: bytes) -> None:
        self.digests: Array = np.frombuffer(digests, "<u8")
        self.packed_names = packed_names

    def _all_names(self) -> Iterator[bytes]:
        inflater, rest = zlib.decompressobj(), b""
        for start in range(0, len(self.packed_names), 4096):
            text = rest + inflater.decompress(self.packed_names[start : start + 4096])
            *names, rest = text.split(b"\0")
            yield from names

    def count_names(self) -> int:
        return sum(1 for _ in self._all_names())

    def names(self, places: Collection[int]) -> dict[int, str]:
        wanted = set(places)
        return {
            place: name.decode("utf-8", "surrogatepass")
            for place, name in enumerate(self._all_names() if wanted else ())
            if place in wanted
        }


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
        self.samples = 0
        self._broken: list[dict[str, str]] = []
        self._class_names = class_names
        self._classes: Counter[int | str] | None = Counter(dict.fromkeys(class_names, 0))
        self._formats: Counter[str] = Counter()
        self._widths: Counter[int] = Counter()
        self._heights: Counter[int] = Counter()
        self._odd_counts: Counter[str] = Counter()
        self._odd_names: dict[str, list[str]] = defaultdict(list)
        self._bytes = self._pixels = 0
        self._sums = np.zeros((2, 3))
        self._digests, self._names = bytearray(), bytearray()
        self._deflater = zlib.compressobj()

    def add_broken(self, name: str, cause: str) -> None:
        self.samples += 1
        self._broken.append({"name": name, "error": cause})

    def add(self, name: str, label: Any, size: int, findings: Findings) -> None:
        self.samples += 1
        self._count_label(label)
        self._formats[findings.format] += 1
        self._widths[findings.width] += 1
        self._heights[findings.height] += 1
        self._bytes += size
        self._pixels += findings.width * findings.height
        self._sums += findings.sums
        self._digests += findings.digest
        encoded = name.replace("\0", "\\x00").encode("utf-8", "surrogatepass")
        self._names += self._deflater.compress(encoded + b"\0")
        for oddity in findings.oddities:
            self._odd_counts[oddity] += 1
            if self._odd_counts[oddity] <= _ODD_NAMES_TO_KEEP:
                self._odd_names[oddity].append(name)

    def _count_label(self, label: Any) -> None:
        if self._classes is None or label is None:
            return
        if (known := class_of(label)) is None or len(self._classes) > _MOST_CLASSES:
            self._classes = None
        else:
            self._classes[known] += 1

    def _class_rows(self) -> list[dict[str, Any]]:
        rows = sorted((self._classes or {}).items(), key=lambda row: (type(row[0]) is str, row[0]))
        return [
            {
                "label": label,
                "name": label if isinstance(label, str) else self._class_names.get(label),
                "count": count,
            }
            for label, count in rows
        ]

    def _figures(self) -> dict[str, Any]:
        if not self._pixels:
            return dict.fromkeys(("width", "height", "mean", "std"))
        mean, squares = self._sums / self._pixels
        return {
            "width": _spread(self._widths),
            "height": _spread(self._heights),
            "mean": (mean / 255).round(6).tolist(),
            "std": (np.sqrt(np.maximum(squares - mean**2, 0)) / 255).round(6).tolist(),
        }

    def finish(self) -> tuple[dict[str, Any], Roster]:
        roster = Roster(bytes(self._digests), bytes(self._names + self._deflater.flush()))
        good = len(roster.digests)
        if self._odd_counts["grey"] == good:  # Grey is not odd if every image is grey.
            del self._odd_counts["grey"]
        summary = {
            "samples": self.samples,
            "bytes": self._bytes,
            "formats": dict(self._formats.most_common()),
            **self._figures(),
            "classes": self._class_rows(),
            "repeated": good - len(np.unique(roster.digests)),
            "odd": {
                kind: {"count": self._odd_counts[kind], "names": self._odd_names[kind]}
                for kind in ODDITIES
                if self._odd_counts[kind]
            },
            "broken": self._broken,
        }
        return summary, roster
