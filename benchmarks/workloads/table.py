"""Lays the workloads' figures out beside their targets."""

import statistics

from benchmarks.workloads.catalogue import MEAN_TARGET

HEADER = ("route", "torch ms", "fastloader ms", "no index", "ratio", "target", "batches")
MEAN = "geometric mean of those marked *"


def mean_ratio(results, kind="ratio"):
    ratios = [figures[kind] for figures in results.values() if figures["in_mean"]]
    return statistics.geometric_mean(ratios) if ratios else None


def rows(results):
    for name, figures in results.items():
        yield (
            f"{name} *" if figures["in_mean"] else name,
            figures["route"],
            f"{figures['torch_ms']:.3g}",
            f"{figures['our_ms']:.3g}",
            f"{unindexed:.2f}×" if (unindexed := figures["ratio_without_index"]) else "",
            f"{figures['ratio']:.2f}×",
            f"{figures['target']:g}×",
            "same" if figures["same_batches"] else "DIFFERENT",
        )
    if mean := mean_ratio(results):
        unindexed = mean_ratio(results, "ratio_without_index")
        yield MEAN, "", "", "", f"{unindexed:.2f}×", f"{mean:.2f}×", f"{MEAN_TARGET}×", ""
