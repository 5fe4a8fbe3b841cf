"""A report as tables."""

from collections.abc import Sequence
from typing import Any

from ..._base.text import format_size
from ..output import counted, say, say_table
from .examination import ODDITIES

_ROWS_TO_SHOW = 20
_NAMES_TO_SHOW = 3
_PAIRS_TO_SHOW = 5
_BAR = 24


def _channels(values: Sequence[float]) -> str:
    return f"({', '.join(f'{value:.4f}' for value in values)})"


def _heading(text: str) -> None:
    say("")
    say(text)


def _say_rest(count: int, shown: int, indent: str = "  ") -> None:
    if count > shown:
        say(f"{indent}and {count - shown:,} more")


def _show_classes(rows: list[dict[str, Any]]) -> None:
    total, largest = sum(row["count"] for row in rows), max(row["count"] for row in rows)
    if not total:
        return

    def cells(row: dict[str, Any]) -> list[str]:
        number = "" if isinstance(row["label"], str) else str(row["label"])
        count, bar = row["count"], "#" * round(_BAR * row["count"] / largest)
        return [number, (row["name"] or "")[:60], f"{count:,}", f"{count / total:.1%}", bar]

    heading = counted(len(rows), "class", "classes")
    if len(rows) <= _ROWS_TO_SHOW:
        table = list(map(cells, rows))
    elif all(row["count"] == largest for row in rows):
        return _heading(f"{heading}, each of {counted(largest, 'sample')}")
    else:
        heading += ", of which the largest and the smallest"
        rows = sorted(rows, key=lambda row: -row["count"])
        table = [*map(cells, rows[:5]), ["", "...", "", "", ""], *map(cells, rows[-5:])]
    _heading(heading)
    say_table(table, "><>><")


def show_summary(summary: dict[str, Any]) -> None:
    say(f"{summary['source']}: {counted(summary['samples'], 'sample')}")
    if summary["mean"]:
        formats = ", ".join(f"{count:,} {kind}" for kind, count in summary["formats"].items())
        rows = [["images", f"{formats}; {format_size(summary['bytes'])}"]]
        for side in "width", "height":
            sizes = summary[side]
            spread = "{min} to {max}, median {median}" if len(sizes["counts"]) > 1 else "{min}"
            rows.append([side, spread.format(**sizes)])
        rows += [[field, _channels(summary[field])] for field in ("mean", "std")]
        if summary["repeated"]:
            rows.append(["repeated", f"{summary['repeated']:,} with the pixels of an earlier one"])
        say_table(rows, "<<")
    if summary["classes"]:
        _show_classes(summary["classes"])
    if summary["odd"]:
        _heading("Oddly coded, but readable")
    for kind, found in summary["odd"].items():
        say(f"  {found['count']:,} {kind}: {ODDITIES[kind]}")
        for name in found["names"][:_NAMES_TO_SHOW]:
            say(f"      {name}")
        _say_rest(found["count"], _NAMES_TO_SHOW, "      ")
    if broken := summary["broken"]:
        _heading(f"{len(broken):,} broken")
        for sample in broken[:_ROWS_TO_SHOW]:
            say(f"  {sample['name']}: {sample['error']}")
        if len(broken) > _ROWS_TO_SHOW:
            say(f"  and {len(broken) - _ROWS_TO_SHOW:,} more, which --json lists")


def _figure(summary: dict[str, Any], field: str) -> str:
    if field == "classes":
        return f"{sum(row['count'] > 0 for row in summary[field]):,}"
    value = summary[field]
    return f"median {value['median']}" if isinstance(value, dict) else _channels(value)


def show_comparison(against: dict[str, Any], ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    _heading(f"Against {against['source']}")
    rows = [
        [field, _figure(ours, field), _figure(theirs, field), f"{drift:.3f}"]
        for field, drift in against["drift"].items()
    ]
    if rows:
        say_table([["", "here", "there", "drift"], *rows], "<<<>")
    for key, words in (
        ("classes_only_here", "only here"),
        ("classes_only_there", "only there"),
        ("classes_renumbered", "with another number there"),
    ):
        if names := against[key]:
            listed = ", ".join(names[:5] + ["..."] * (len(names) > 5))
            say(f"  {counted(len(names), 'class', 'classes')} {words}: {listed}")
    if (duplicates := against["duplicates"]) is None:
        return _heading("Duplicates were not looked for: that needs a report from --save")
    _heading(f"{counted(duplicates['count'], 'duplicate')} across the two")
    for here, there in duplicates["pairs"][:_PAIRS_TO_SHOW]:
        say(f"  {here} = {there}")
    _say_rest(duplicates["count"], _PAIRS_TO_SHOW)
