"""Draws the result of `fastloader bench` as a chart."""

import importlib.util
import os
import warnings
from typing import Any

from ..._base.text import printable
from ..output import MISUSED, CommandError, whole_file

_LINES = (("fastloader", "fastloader", "#1f6fb4"), ("torch", "torch's DataLoader", "#d9730d"))
_TITLE_LETTERS = 60


def require_matplotlib() -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise CommandError("--plot needs matplotlib: pip install matplotlib", MISUSED)


def save_plot(result: dict[str, Any], path: str) -> None:
    """Draws `result`, which is what --json prints, into the file at `path`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), dpi=120, layout="constrained")
    axes, rows, best = figure.subplots(), result["rates"], result["best"]
    # The counts stand at equal steps, since they double and may start with 0.
    places = {row["workers"]: place for place, row in enumerate(rows)}
    for key, label, colour in _LINES:
        if rows[0][key] is not None:
            axes.plot([row[key] for row in rows], "o-", label=label, color=colour)
    axes.plot(
        places[best["workers"]],
        best["fastloader"],
        "ko",
        markersize=14,
        markerfacecolor="none",
        label=f"best: num_workers={best['workers']}",
    )
    name = printable(result["source"])
    name = name if len(name) <= _TITLE_LETTERS else f"...{name[-_TITLE_LETTERS:]}"
    axes.set_title(name, parse_math=False, usetex=False)
    axes.set_xticks(list(places.values()), list(map(str, places)))
    axes.set(xlabel="num_workers", ylabel="samples a second", ylim=(0, axes.get_ylim()[1] * 1.08))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with whole_file(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=os.path.splitext(path)[1][1:].lower())
