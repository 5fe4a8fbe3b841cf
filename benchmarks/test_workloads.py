"""Whole pipelines as training scripts write them, by processor time a sample."""

import tempfile

from benchmarks.apart import run_apart
from benchmarks.workloads import table
from benchmarks.workloads.catalogue import MEAN_TARGET


def measure_all(**arguments):
    from benchmarks.workloads.measuring import WORKLOADS, measure

    return {name: measure(name, **arguments) for name in WORKLOADS}


def test_workloads(pytestconfig, originals, effort, report):
    with tempfile.TemporaryDirectory(prefix="fastloader-bench-") as scratch:
        places = {"data": str(pytestconfig.option.data), "scratch": scratch}
        results = run_apart(measure_all, **places, rounds=effort.rounds, seconds=effort.seconds)

    report.add_table("workloads", table.HEADER, list(table.rows(results)), results)
    for name, figures in results.items():
        what = f"{name}: torch's processor time / ours"
        report.add_target(what, figures["ratio"], at_least=figures["target"], unit="×")
    mean = table.mean_ratio(results)
    report.add_target(f"workloads: {table.MEAN}", mean, at_least=MEAN_TARGET, unit="×")
    assert [name for name, figures in results.items() if not figures["same_batches"]] == []
