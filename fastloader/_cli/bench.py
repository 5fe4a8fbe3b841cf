"""Implements `fastloader bench`, which times a script's loader, or worker counts on some data."""

import argparse
import importlib.util
import itertools
import os
import warnings
from typing import Any

from .._base.machine import usable_cpus
from .._base.progress_bar import progress
from .._base.text import printable
from .options import (
    AddParser,
    add_command,
    add_count,
    add_notes,
    add_scripts,
    amount,
    file_to_write,
    script_of,
    whole_number,
)
from .output import (
    FAILED,
    CommandError,
    UsageError,
    counted,
    describe,
    ending_with,
    say,
    say_json,
    say_table,
    whole_file,
)
from .pipelines import add_transform
from .scripts.arguments import Script
from .scripts.display import show_measurement
from .scripts.launch import on_first_loader
from .sources import Choices, open_source
from .timing import Bench

# The fewest workers that reach this share of the highest rate win, to leave cores free.
_AS_GOOD = 0.95
_MUCH_SLOWER = 0.2  # Indexing alone cannot slow the first pass to this share of the best rate.
_LINES = (("fastloader", "fastloader", "#1f6fb4"), ("torch", "torch's DataLoader", "#d9730d"))
_TITLE_LETTERS = 60

_NOTES = {
    "how a script is timed": (
        "Each side runs a copy of your loader, with its own class, workers, batch size, sampler "
        "and collate_fn, in a forked copy of the script's process. A loader that pins memory for a "
        "GPU is timed in the process itself, and one that cannot work in a copy is compared there "
        "too. torch first reads for --seconds without being timed, which sets the count of batches "
        "and fills the page cache. The rates leave out the start of the workers, unless the epoch "
        "ends within that first reading. The seek index is a temporary one. A function's dataset "
        "gets a shuffled DataLoader, with --batch-size and --workers (default: the cores)."
    ),
    "how its batches are compared": (
        "The first 8 batches, or two for each worker if that is more, must have equal types, "
        "shapes and bytes from the same seeds. A part that torch itself does not repeat is named, "
        "and does not count. torch is left out if the loader is a fastloader.Loader, reads one of "
        "fastloader's streams, or has an option that torch could not follow, such as seed. A class "
        "that makes its batches without DataLoader's methods, such as torchdata's "
        "StatefulDataLoader, gains nothing and is refused."
    ),
    "--json for a script": (
        "loader has the dataset's class, samples, batch_size and num_workers, and line is where "
        "the script reads it. first_visit and later have the samples a second of torch and "
        "fastloader and their ratio, or null. first_batch_seconds has the time to each side's "
        "first batch. batches counts the batches of a pass, and whole_epochs says whether that is "
        "the whole epoch. comparison has the verdict (same, different or unknown), the count of "
        "batches, the differences, and the parts that are unrepeatable or unreadable. route and "
        "reasons come from explain(). torch_left_out is the reason, or null. is_spawned says "
        "whether a process that the script started reads the loader, which 'fastloader run' does "
        "not reach."
    ),
    "how data is timed": (
        "The samples are read once before they are timed, so the table shows a later epoch, and "
        "the rate of the first pass is printed below it. The best setting is the fewest workers "
        "that come within 5 percent of the highest rate. torch's loader gets the same samples "
        "through Pillow and torchvision's v2 classes, or through your own transform as it is. A "
        "stream is read from its start each time, and is not compared."
    ),
}


def _worker_counts(text: str) -> list[int]:
    return sorted(set(map(whole_number(0, 1024), text.split(","))))


def add_parser(add: AddParser) -> None:
    parser = add_command(
        add,
        "bench",
        "time your script's loader, or find the best num_workers for some data",
        "torch's DataLoader runs beside ours, if it is installed.",
    )
    parser.set_defaults(run=run)
    add_scripts(parser)
    parser.add_argument(
        "--workers",
        type=_worker_counts,
        metavar="N,N,...",
        help="the counts to try (default: 1, 2, 4 and so on, to twice the cores)",
    )
    add_transform(parser)
    add_count(parser, "--batch-size", "", 64, least=1, most=1 << 20)
    text = "how many of the source's samples to read, again and again"
    add_count(parser, "--samples", text, 2048, least=1)
    parser.add_argument(
        "--seconds", type=amount, default=2.0, metavar="X", help="for each setting (default: 2)"
    )
    parser.add_argument(
        "--plot",
        type=file_to_write(".png", ".svg", ".pdf"),
        nargs="?",
        const="bench.png",
        metavar="FILE",
        help="draw the result (default: bench.png); needs matplotlib",
    )
    add_notes(parser, _NOTES)


def _default_counts(cores: int) -> list[int]:
    return sorted({*(1 << power for power in range(cores.bit_length())), cores, 2 * cores})


def best_row(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the row with the fewest workers that is nearly as fast as any."""
    highest = max(row["fastloader"] for row in rows)
    return next(row for row in rows if row["fastloader"] >= _AS_GOOD * highest)


def _sweep(bench: Bench, counts: list[int], samples: int) -> dict[str, Any]:
    why_not_torch, done = bench.why_not_torch, itertools.count(1)
    rows: list[dict[str, Any]] = []
    with progress("Timing", 1 + len(counts) * (1 if why_not_torch else 2)) as show:
        first_pass = bench.first_pass(samples, counts[-1])
        show(next(done))
        for workers in counts:
            rows.append({"workers": workers, "fastloader": bench.our_rate(workers), "torch": None})
            show(next(done))
        try:
            for row in () if why_not_torch else rows:
                row["torch"] = bench.torch_rate(row["workers"])
                show(next(done))
        except Exception as error:
            # A worker's error comes with its whole traceback, which ends in the cause.
            cause = str(error).strip().rpartition("\n")[2] or describe(error)
            why_not_torch, rows = f"it failed: {cause}", [{**row, "torch": None} for row in rows]
    return {
        "samples": bench.samples,
        "route": bench.explanation.route,
        "reasons": bench.explanation.reasons,
        "first_pass": first_pass,
        "rates": rows,
        "best": best_row(rows),
        "torch_transforms": bench.torch_transforms,
        "torch_left_out": why_not_torch,
    }


def _show(result: dict[str, Any]) -> None:
    rows, best, has_torch = result["rates"], result["best"], not result["torch_left_out"]
    say(
        f"{result['source']}: {counted(result['samples'], 'sample')} in batches of "
        f"{result['batch_size']}, on {counted(result['cores'], 'core')}"
    )
    say(f"  {result['route']} route; {'; '.join(result['reasons'])}")
    say("")
    say("Samples a second")
    table = [["workers", "fastloader", *(["torch", "ratio"] if has_torch else []), ""]]
    for row in rows:
        our_rate, torch_rate = row["fastloader"], row["torch"]
        beside = [f"{torch_rate:,.0f}", f"{our_rate / torch_rate:.1f}x"] if has_torch else []
        table.append([str(row["workers"]), f"{our_rate:,.0f}", *beside, "best" * (row is best)])
    say_table(table, ">" * (len(table[0]) - 1) + "<")
    say("")
    verdict = f"Best: num_workers={best['workers']}, at {best['fastloader']:,.0f} samples a second"
    if has_torch:
        verdict += f", {best['fastloader'] / max(row['torch'] for row in rows):.1f}x torch's best"
    say(verdict)
    say(f"The first pass, which also indexed the JPEGs, gave {result['first_pass']:,.0f}.")
    if result["first_pass"] < _MUCH_SLOWER * best["fastloader"] and result["samples"] >= 1000:
        say("If the data outgrows memory, storage may set the pace: try num_workers='auto'.")
    if not has_torch:
        say(f"torch's loader is left out: {result['torch_left_out']}")
    elif result["torch_transforms"] == "fastloader":
        say("torch's loader ran fastloader's transforms, for want of torchvision's.")


def _save_plot(result: dict[str, Any], path: str) -> None:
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


def _run_script(script: Script, arguments: argparse.Namespace) -> int:
    script.refuse_all_but("--seconds", *(("--batch-size", "--workers") if script.function else ()))
    workers, *more = arguments.workers or [usable_cpus()]
    if more:
        raise UsageError(f"--workers takes one count for {script.title}")
    for_dataset = {"batch_size": arguments.batch_size, "num_workers": workers}
    result = on_first_loader(script, "bench", {"seconds": arguments.seconds}, for_dataset)
    if arguments.json:
        say_json(result)
    else:
        show_measurement(result)
    return FAILED if result["comparison"] and result["comparison"]["differences"] else 0


def run(arguments: argparse.Namespace) -> int:
    if script := script_of(arguments):
        return _run_script(script, arguments)
    if arguments.plot and importlib.util.find_spec("matplotlib") is None:
        raise UsageError("--plot needs matplotlib: pip install matplotlib")
    source, cores = open_source(arguments.source, Choices.of(arguments)), usable_cpus()
    with ending_with(CommandError):
        bench = Bench(source, arguments.transform, arguments.batch_size, arguments.seconds)
        figures = _sweep(bench, arguments.workers or _default_counts(cores), arguments.samples)
    settings = {"transform": arguments.transform, "batch_size": arguments.batch_size}
    result = {"source": source.title, **settings, "cores": cores, **figures}
    if arguments.json:
        say_json(result)
    else:
        _show(result)
    if arguments.plot:
        _save_plot(result, arguments.plot)
        if not arguments.json:
            say(f"Drawn in {arguments.plot}")
    return 0
