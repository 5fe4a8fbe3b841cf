"""The result of a check, and the file that it is saved in."""

from __future__ import annotations

import base64
import json
import math
import zlib
from typing import Any, NamedTuple

from ..output import MISUSED, CommandError, whole_file
from .tally import Roster

FORMAT, VERSION = "fastloader-check", 1


class Report(NamedTuple):
    summary: dict[str, Any]
    roster: Roster | None  # The output of --json has none.


def save_report(report: Report, path: str) -> None:
    assert report.roster is not None
    parts = {"digests": report.roster.digests.tobytes(), "names": report.roster.packed_names}
    roster = {name: base64.b64encode(data).decode() for name, data in parts.items()}
    with whole_file(path) as file:
        file.write(json.dumps({**report.summary, "roster": roster}, indent=2).encode() + b"\n")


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


def _read_roster(saved: dict[str, str]) -> Roster:
    roster = Roster(
        *(base64.b64decode(saved[part], validate=True) for part in ("digests", "names"))
    )
    _require(roster.count_names() == len(roster.digests), "roster")
    return roster


def load_report(path: str) -> Report:
    try:
        with open(path, "rb") as file:
            summary = json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{path} is not valid JSON: {error}", MISUSED) from None
    if not isinstance(summary, dict) or summary.get("format") != FORMAT:
        raise CommandError(f"{path} is not a report; 'check --save' writes one", MISUSED)
    if (version := summary.get("version")) != VERSION:
        raise CommandError(
            f"{path} is a report of version {version!r}, but this fastloader reads version "
            f"{VERSION}; upgrade it, or save the report again",
            MISUSED,
        )
    try:
        _validate(summary)
        return Report(summary, _read_roster(summary.pop("roster")) if "roster" in summary else None)
    except (KeyError, ValueError, TypeError, AttributeError, OverflowError, zlib.error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CommandError(f"the report {path} is damaged: {cause}", MISUSED) from None
