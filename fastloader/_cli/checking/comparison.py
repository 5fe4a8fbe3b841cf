"""Two reports side by side: the samples that they share, and how far their figures are apart."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from .report import Report
from .tally import Roster

_PAIRS_TO_NAME = 10_000


def _duplicates(ours: Roster, theirs: Roster) -> dict[str, Any]:
    known, first_places = np.unique(theirs.digests, return_index=True)
    shared = np.flatnonzero(np.isin(ours.digests, known))
    here = shared[:_PAIRS_TO_NAME]
    there = first_places[np.searchsorted(known, ours.digests[here])].tolist()
    our_names, their_names = ours.names(here.tolist()), theirs.names(there)
    pairs = [[our_names[a], their_names[b]] for a, b in zip(here.tolist(), there, strict=True)]
    return {"count": len(shared), "pairs": pairs}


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
