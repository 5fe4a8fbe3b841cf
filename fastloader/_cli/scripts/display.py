"""Prints what `fastloader bench` has found of a script's loader."""

from typing import Any

from ..._inspect.explanation import Explanation
from ..loaders import LoaderFacts
from ..output import counted, say, say_table

_MOST_SHOWN = 5


def _some(parts: list[str]) -> str:
    more = f" and {len(parts) - _MOST_SHOWN} more" if len(parts) > _MOST_SHOWN else ""
    return ", ".join(parts[:_MOST_SHOWN]) + more


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _show_figures(result: dict[str, Any]) -> None:
    sides = ["fastloader"] if result["torch_left_out"] else ["torch", "fastloader"]
    table = [["", *sides, "" if result["torch_left_out"] else "ratio"]]
    for key, title in ("first_visit", "first visit"), ("later", "later visits"):
        if all((rates := result[key])[side] for side in sides):
            ratio = f"{rates['ratio']:.2f}x" if rates["ratio"] else ""
            table.append([f"Samples a second, {title}", *(_rate(rates[s]) for s in sides), ratio])
    waits = result["first_batch_seconds"]
    table.append(["Seconds to the first batch", *(f"{waits[side]:.2f}" for side in sides), ""])
    say_table(table, "<" + ">" * (len(sides) + 1))
    say("")
    batches = counted(result["batches"], "batch", "batches")
    if result["whole_epochs"]:
        say(f"Timed on whole epochs of {batches}, each with its start.")
    else:
        say(f"Timed on the first {batches}, without the start.")
    if not result["later"]["fastloader"]:
        say("There are no later visits, since the dataset can be read only once.")


def _show_comparison(found: dict[str, Any]) -> None:
    compared = f"{found['batches']:,} compared from the same seeds"
    if found["verdict"] == "same":
        say(f"The batches are the same, bit for bit ({compared}).")
    elif found["verdict"] == "different":
        say(f"The batches DIFFER from torch's ({compared}):")
        for sentence in found["differences"][:_MOST_SHOWN]:
            say(f"  - {sentence}")
    else:
        say(f"The batches cannot be compared in full; all else is the same ({compared}):")
    if found["unrepeatable"]:
        say(f"  - torch does not repeat itself in {_some(found['unrepeatable'])}")
    if found["unreadable"]:
        say(f"  - the values of {_some(found['unreadable'])} cannot be read")


def show_measurement(result: dict[str, Any]) -> None:
    """Takes what --json prints."""
    line = f", read at {result['line']}" if result["line"] else ""
    cores = counted(result["cores"], "core")
    say(f"{result['source']}: {LoaderFacts(**result['loader'])}{line}, on {cores}")
    say("")
    _show_figures(result)
    if result["torch_left_out"]:
        say(f"torch's loader is left out: {result['torch_left_out']}")
    else:
        _show_comparison(result["comparison"])
    if result["is_spawned"]:
        say("The script reads it in a process of its own, which needs fastloader.install().")
    say("")
    for text in str(Explanation(result["route"], result["reasons"])).split("\n"):
        say(text)
