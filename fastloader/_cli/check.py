"""`fastloader check`: decodes every sample, and reports on the whole."""

import argparse
import os
from typing import Any

from PIL import Image

from .._base.progress_bar import progress
from .checking.display import show_comparison, show_summary
from .checking.examination import Findings, examine
from .checking.report import Report, compare, is_report, load_report, save_report
from .checking.tally import Tally
from .options import (
    AddParser,
    add_command,
    add_count,
    add_notes,
    add_workers,
    amount,
    file_to_write,
)
from .output import FAILED, CommandError, UsageError, counted, ending_with, say, say_json
from .sources import Choices, Samples, open_source

_NOTES = {
    "oddly coded files": (
        "The report also counts files that are rotated by EXIF, transparent, CMYK, 16-bit, "
        "animated, grey among colour, palette, misnamed, progressive, or left to Pillow. They do "
        "not fail the check. --json names the first 1,000 of each kind. Classes are not counted if "
        "the labels are measurements or vectors."
    ),
    "comparing": (
        "--image, --label and --root apply to both sources. If they need different ones, save a "
        "report first. The output of --json also serves as OTHER, but only for drift. Broken "
        "samples of OTHER are not reported. Classes that only one side has, or that have another "
        "number there, are named."
    ),
    "drift": (
        "For the mean and the standard deviation, it is the largest difference of a channel, in "
        "units of the larger standard deviation. For width and height, it is the "
        "Kolmogorov-Smirnov distance, from 0 to 1. For classes, it is the share of samples that "
        "would have to change class."
    ),
}


def add_parser(add: AddParser) -> None:
    parser = add_command(
        add,
        "check",
        "decode everything, and report broken files, classes, sizes and statistics",
        "The exit status is 1 if a limit is passed.",
    )
    parser.set_defaults(run=run)
    parser.add_argument(
        "--against",
        nargs="+",
        metavar="OTHER",
        help="another source, or a saved report: show duplicates and drift",
    )
    parser.add_argument(
        "--save", type=file_to_write(".json"), metavar="FILE", help="save a report for --against"
    )
    add_workers(parser)
    limits = parser.add_argument_group("limits")
    add_count(limits, "--max-broken", "broken samples", 0)
    add_count(limits, "--max-duplicates", "samples that are also in OTHER")
    limits.add_argument(
        "--max-drift", type=amount, metavar="X", help="drift of any figure from OTHER, such as 0.2"
    )
    add_notes(parser, _NOTES)


def check_source(source: Samples, workers: int | None) -> Report:
    tally = Tally(source.classes)
    Image.init()

    def check_sample(key: Any) -> tuple[Any, int, Findings]:
        image, label = source.read(key)
        size = len(image) if isinstance(image, bytes) else image.nbytes
        return label, size, examine(image, source.name(key))

    with (
        ending_with(CommandError),
        progress("Checking", source.count) as show,
        source.outcomes(check_sample, source.keys(), workers) as outcomes,
    ):
        for done, (key, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, str):
                tally.broken.append({"name": source.name(key), "error": outcome})
            else:
                tally.add(source.name(key), *outcome)
            show(done)
    report = tally.report(source.title)
    if not report.summary["samples"]:
        raise UsageError(f"{source.title} holds no samples")
    return report


def _open_other(arguments: argparse.Namespace) -> Samples | Report | None:
    if arguments.against is None:
        for limit in "duplicates", "drift":
            if getattr(arguments, f"max_{limit}") is not None:
                raise UsageError(f"--max-{limit} needs --against")
        return None
    path = os.path.expanduser(arguments.against[0])
    if len(arguments.against) > 1 or not (os.path.isfile(path) and is_report(path)):
        return open_source(arguments.against, Choices.of(arguments, are_strict=False))
    report = load_report(path)
    if report.roster is None and arguments.max_duplicates is not None:
        raise UsageError(f"--max-duplicates needs a report from --save, but {path} is from --json")
    return report


def _failures(arguments: argparse.Namespace, result: dict[str, Any]) -> list[str]:
    failures = []

    def limit(option: str, value: float, what: str) -> None:
        if (most := getattr(arguments, f"max_{option}")) is not None and value > most:
            failures.append(f"{what} (--max-{option} is {most})")

    limit("broken", len(result["broken"]), counted(len(result["broken"]), "broken sample"))
    if against := result.get("against"):
        if duplicates := against["duplicates"]:
            limit("duplicates", duplicates["count"], counted(duplicates["count"], "duplicate"))
        for field, drift in against["drift"].items():
            limit("drift", drift, f"a drift of {drift:.3g} in {field}")
        if "mean" not in against["drift"] and arguments.max_drift is not None:
            failures.append("no drift can be measured, since one side has no readable image")
    return failures


def run(arguments: argparse.Namespace) -> int:
    source, other = open_source(arguments.source, Choices.of(arguments)), _open_other(arguments)
    report = check_source(source, arguments.workers)
    if arguments.save:
        save_report(report, arguments.save)
    result = dict(report.summary)
    if isinstance(other, Samples):
        other = check_source(other, arguments.workers)
    if other is not None:
        result["against"] = compare(report, other)
    failures = result["failures"] = _failures(arguments, result)
    if arguments.json:
        say_json(result)
    else:
        show_summary(result)
        if other is not None:
            show_comparison(result["against"], result, other.summary)
        say("")
        passed = f"Passed: {counted(len(result['broken']), 'broken sample')}"
        say(f"Failed: {'; '.join(failures)}" if failures else passed)
    return FAILED if failures else 0
