"""Collects the figures of a run, prints them as tables and keeps them for the JSON file."""

import platform
from pathlib import Path

from benchmarks.apart import CORES
from benchmarks.recipes import BATCH_SIZE, WORKERS

MB = 1e6
RACE_HEADER = (
    "images/s",
    "range",
    "ratio",
    "CPU µs",
    "peak MB",
    "first batch",
    "error max / mean",
    "disk MB",
)


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def race_row(figures, baseline):
    speeds = [turn["images_a_second"] for turn in figures["turns"]]
    errors = (figures["max_error"], ".0f"), (figures["mean_error"], ".2f")
    return (
        f"{figures['images_a_second']:,.0f}",
        f"{min(speeds):,.0f}–{max(speeds):,.0f}",
        f"{figures['images_a_second'] / baseline['images_a_second']:.2f}×",
        f"{figures['cpu_seconds_an_image'] * 1e6:,.0f}",
        f"{figures['peak_bytes'] / MB:,.0f}",
        f"{figures['first_batch_seconds'] * 1e3:,.0f} ms",
        " / ".join("-" if error is None else format(error, style) for error, style in errors),
        f"{max(turn['disk_bytes'] for turn in figures['turns']) / MB:.0f}",
    )


def is_native(stats):
    return any(count for name, count in stats.items() if name.startswith("decoded/"))


def stage_cells(stats):
    """By column: µs an image in each stage, and the share of the images that each decoder took."""
    cells = {}
    for key, value in stats.items():
        group, _, name = key.partition("/")
        if group == "stage_seconds":
            cells[f"{name} µs"] = f"{value / stats['samples'] * 1e6:,.0f}"
        elif group == "decoded" and "jpeg" in name:
            cells[name] = f"{value / stats['samples']:.1%}"
    return cells


def aligned(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


class Report:
    def __init__(self, **setting):
        self.setting = {"processor": processor(), "cores": CORES, **setting}
        self.setting.update(batch_size=BATCH_SIZE, workers=WORKERS)
        self.cases = {}
        self.tables = []
        self.targets = []

    def add_table(self, case, header, rows, figures):
        self.tables.append([(case, *header), *rows])
        self.cases[case] = figures

    def add_race(self, case, results):
        baseline = next(iter(results.values()))
        missing = ("MISSING", *[""] * (len(RACE_HEADER) - 1))
        rows = [
            (name, *(race_row(figures, baseline) if figures else missing))
            for name, figures in results.items()
        ]
        self.add_table(case, RACE_HEADER, rows, results)

        ours = {name: each["stats"] for name, each in results.items() if each and each["stats"]}
        stages = {name: stage_cells(stats) for name, stats in ours.items() if is_native(stats)}
        if not stages:
            return
        header = (f"{case}: stages", *next(iter(stages.values())))
        self.tables.append([header, *((name, *cells.values()) for name, cells in stages.items())])

    def add_target(self, what, measured, *, at_least=None, at_most=None, unit=""):
        """`measured` is None when a missing peer leaves the target open."""
        if measured is None:
            verdict = "not judged"
        else:
            met = measured <= at_most if at_least is None else measured >= at_least
            verdict = "met" if met else "MISSED"
        bound = f"<= {at_most}" if at_least is None else f">= {at_least}"
        self.targets.append(
            {"what": what, "measured": measured, "bound": bound, "unit": unit, "verdict": verdict}
        )

    def missed(self):
        return [target["what"] for target in self.targets if target["verdict"] == "MISSED"]

    def lines(self):
        yield from (f"{key}: {value}" for key, value in self.setting.items())
        targets = [("target", "measured", "wanted", "")]
        for target in self.targets:
            measured, unit = target["measured"], target["unit"]
            shown = "-" if measured is None else f"{round(measured, 3):g}{unit}"
            targets.append((target["what"], shown, target["bound"] + unit, target["verdict"]))
        for table in (*self.tables, targets):
            yield ""
            yield from aligned(table)

    def as_json(self):
        return {"setting": self.setting, "cases": self.cases, "targets": self.targets}
