"""The result of a check, the file that it is saved in, and its comparison with another."""

import base64
import json
import math
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._base.dtypes import Array
from ..output import UsageError, reading_json, save_json

FORMAT, VERSION = "fastloader-check", 1
_PAIRS_TO_NAME = 10_000


class Roster:
    """The digest and the name of every good sample."""

    def __init__(self, digests: bytes, packed_names: bytes) -> None:
        self.digests: Array = np.frombuffer(digests, "<u8")
        self.packed_names = packed_names

    def names(self) -> Iterator[bytes]:
        inflater, rest = zlib.decompressobj(), b""
        for start in range(0, len(self.packed_names), 4096):
            text = rest + inflater.decompress(self.packed_names[start : start + 4096])
            *names, rest = text.split(b"\0")
            yield from names

    def names_at(self, places: list[int]) -> list[str]:
        wanted = set(places)
        found = {i: name for i, name in enumerate(self.names() if wanted else ()) if i in wanted}
        return [found[place].decode("utf-8", "surrogatepass") for place in places]


class Report(NamedTuple):
    summary: dict[str, Any]
    roster: Roster | None  # The output of --json has none.


def save_report(report: Report, path: str) -> None:
    assert report.roster is not None
    parts = {"digests": report.roster.digests.tobytes(), "names": report.roster.packed_names}
    roster = {name: base64.b64encode(data).decode() for name, data in parts.items()}
    save_json(path, {**report.summary, "roster": roster})


def is_report(path: str) -> bool:
    """Whether a file looks like JSON. No source is JSON, so it is then meant as a report."""
    try:
        with open(path, "rb") as file:
            start = file.read(256)
    except OSError:
        return False
    text = start.decode(json.detect_encoding(start), "replace")
    return path.lower().endswith(".json") or "".join(text.split()).startswith('{"')


def _require(condition: object, field: str) -> None:
    if not condition:
        raise ValueError(f"its {field!r} is not as it was saved")


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 53


def _validate(summary: dict[str, Any]) -> None:
    """Checks everything that a comparison reads."""
    _require(isinstance(summary["source"], str), "source")
    for row in summary["classes"]:
        is_named = isinstance(row["label"], int | str) and isinstance(row["name"], str | None)
        _require(is_named and _is_count(row["count"]), "classes")
    if all(summary[field] is None for field in ("mean", "std", "width", "height")):
        return
    for field in "mean", "std":
        values = summary[field]
        _require(len(values) == 3 and all(math.isfinite(v) and 0 <= v <= 1 for v in values), field)
    for field in "width", "height":
        counts = summary[field]["counts"]
        _require(all(map(str.isdecimal, counts)) and all(map(_is_count, counts.values())), field)
        _require(any(counts.values()) and _is_count(summary[field]["median"]), field)


def load_report(path: str) -> Report:
    with reading_json(f"{path} is not valid JSON"):
        summary = json.loads(Path(path).read_bytes())
    if not isinstance(summary, dict) or summary.get("format") != FORMAT:
        raise UsageError(f"{path} is not a report; 'check --save' writes one")
    if (version := summary.get("version")) != VERSION:
        raise UsageError(
            f"{path} is a report of version {version!r}, but this fastloader reads version "
            f"{VERSION}; upgrade it, or save the report again"
        )
    with reading_json(f"the report {path} is damaged"):
        _validate(summary)
        if "roster" not in summary:
            return Report(summary, None)
        saved = summary.pop("roster")
        roster = Roster(*(base64.b64decode(saved[k], validate=True) for k in ("digests", "names")))
        _require(sum(1 for _ in roster.names()) == len(roster.digests), "roster")
        return Report(summary, roster)


def _duplicates(ours: Roster, theirs: Roster) -> dict[str, Any]:
    known, first_places = np.unique(theirs.digests, return_index=True)
    shared = np.flatnonzero(np.isin(ours.digests, known))
    here = shared[:_PAIRS_TO_NAME]
    there = first_places[np.searchsorted(known, ours.digests[here])].tolist()
    pairs = zip(ours.names_at(here.tolist()), theirs.names_at(there), strict=True)
    return {"count": len(shared), "pairs": list(map(list, pairs))}


def _size_drift(ours: dict[str, int], theirs: dict[str, int]) -> float:
    """Returns the Kolmogorov-Smirnov distance between two histograms of sizes."""
    sizes = sorted({*ours, *theirs}, key=int)
    a, b = (np.cumsum([counts.get(size, 0) for size in sizes]) for counts in (ours, theirs))
    return float(np.abs(a / a[-1] - b / b[-1]).max())


def _class_counts(*summaries: dict[str, Any]) -> list[Counter[str]]:
    """Counts classes by name if both sides have names, since a missing folder shifts numbers."""
    rows = [summary["classes"] for summary in summaries]
    key = "name" if all(row["name"] is not None for side in rows for row in side) else "label"
    return [+Counter({str(row[key]): row["count"] for row in side}) for side in rows]


def _renumbered(*summaries: dict[str, Any]) -> list[str]:
    ours, theirs = ({row["name"]: row["label"] for row in s["classes"]} for s in summaries)
    return [
        name
        for name, number in ours.items()
        if name is not None and type(number) is type(theirs.get(name)) and number != theirs[name]
    ]


def _image_drift(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, float]:
    """Returns each figure's drift. That of mean and std is in units of the larger std."""
    unit = np.maximum(np.maximum(ours["std"], theirs["std"]), 1 / 255)
    drift = {
        field: float((np.abs(np.subtract(ours[field], theirs[field])) / unit).max())
        for field in ("mean", "std")
    }
    for field in "width", "height":
        drift[field] = _size_drift(ours[field]["counts"], theirs[field]["counts"])
    return drift


def compare(report: Report, other: Report) -> dict[str, Any]:
    ours, theirs = report.summary, other.summary
    drift = _image_drift(ours, theirs) if ours["mean"] and theirs["mean"] else {}
    here, there = _class_counts(ours, theirs)
    if here and there:
        totals = here.total(), there.total()
        # This total variation distance is the share of samples that would have to change class.
        moved = (abs(here[name] / totals[0] - there[name] / totals[1]) for name in here | there)
        drift["classes"] = sum(moved) / 2
    return {
        "source": theirs["source"],
        "duplicates": report.roster and other.roster and _duplicates(report.roster, other.roster),
        "drift": {field: round(value, 6) for field, value in drift.items()},
        "classes_only_here": [name for name in here if there and name not in there],
        "classes_only_there": [name for name in there if here and name not in here],
        "classes_renumbered": _renumbered(ours, theirs),
    }
