"""Lays the workloads' figures out beside their targets."""

import statistics

from benchmarks.workloads.catalogue import MEAN_TARGET

HEADER = ("route", "torch ms", "fastloader ms", "ratio", "target", "batches")
MEAN = "geometric mean of those marked *"


def mean_ratio(results):
    ratios = [figures["ratio"] for figures in results.values() if figures["in_mean"]]
    return statistics.geometric_mean(ratios) if ratios else None


def rows(results):
    for name, figures in results.items():
        yield (
            f"{name} *" if figures["in_mean"] else name,
            figures["route"],
            f"{figures['torch_ms']:.3g}",
            f"{figures['our_ms']:.3g}",
            f"{figures['ratio']:.2f}×",
            f"{figures['target']:g}×",
            "same" if figures["same_batches"] else "DIFFERENT",
        )
    if mean := mean_ratio(results):
        yield MEAN, "", "", "", f"{mean:.2f}×", f"{MEAN_TARGET}×", ""
