"""Workers from a fork server, the default from Python 3.14, against forked ones."""

import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.apart import run_apart
from benchmarks.recipes import WORKERS
from benchmarks.workloads.catalogue import NO_SLOWER

WORKLOADS = "plain_class", "strings"
CONTENDERS = "torch, fork", "ours, fork", "torch, forkserver", "ours, forkserver"
HEADER = "CPU µs a sample", "first batch of a later epoch"


def first_batch_seconds(loader):
    began = time.perf_counter()
    next(batches := iter(loader))
    seconds = time.perf_counter() - began
    del batches
    return seconds


def measure(name, data, scratch, rounds, seconds):
    import torch

    import fastloader
    from benchmarks.workloads import measuring

    torch.set_num_threads(1)
    # Python 3.14's server imports a script in the same way.
    multiprocessing.set_forkserver_preload([measuring.__name__])
    material = measuring.Material.of(Path(data), Path(scratch))
    arguments = measuring.WORKLOADS[name].arguments(material) | {"num_workers": WORKERS}
    figures = {}
    for contender in reversed(CONTENDERS):  # Our loader must be the one that starts the server.
        side, method = contender.split(", ")
        kind = fastloader.DataLoader if side == "ours" else torch.utils.data.DataLoader
        loader = kind(**arguments, multiprocessing_context=method)
        starts = [first_batch_seconds(loader) for _ in range(2 + 2 * rounds)]
        loader = kind(**arguments, multiprocessing_context=method, persistent_workers=True)
        list(loader)
        epochs = [measuring.cpu_an_epoch(loader, seconds) for _ in range(rounds)]
        figures[contender] = {
            "cpu_seconds_a_sample": statistics.median(epochs) / len(loader.dataset),
            "first_batch_seconds": statistics.median(starts[1:]),
        }
        del loader
    return {contender: figures[contender] for contender in CONTENDERS}


def test_start_methods(pytestconfig, originals, effort, report):
    for name in WORKLOADS:
        with tempfile.TemporaryDirectory(prefix="fastloader-bench-") as scratch:
            places = {"data": str(pytestconfig.option.data), "scratch": scratch}
            figures = run_apart(
                measure, name=name, **places, rounds=effort.rounds, seconds=effort.seconds
            )
        cpu = {who: each["cpu_seconds_a_sample"] for who, each in figures.items()}
        wait = {who: each["first_batch_seconds"] for who, each in figures.items()}
        rows = [(who, f"{cpu[who] * 1e6:,.1f}", f"{wait[who] * 1e3:,.0f} ms") for who in figures]
        report.add_table(f"{name} by start method", HEADER, rows, figures)
        what = f"{name}: our processor time with fork / with forkserver"
        ratio = cpu["ours, fork"] / cpu["ours, forkserver"]
        report.add_target(what, ratio, at_least=NO_SLOWER, unit="×")
        what = f"{name}: wait for a first batch with forkserver, torch's / ours"
        ratio = wait["torch, forkserver"] / wait["ours, forkserver"]
        report.add_target(what, ratio, at_least=NO_SLOWER, unit="×")
