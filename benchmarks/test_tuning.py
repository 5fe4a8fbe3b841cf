"""Read-ahead on slow storage, "auto" against fixed settings, and what counting costs."""

import contextlib
import ctypes
import operator
import os
import statistics
import time
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from benchmarks import turn
from benchmarks.apart import run_apart
from benchmarks.recipes import BATCH_SIZE, WORKERS, geometry, normalised
from tests.support import slow_storage

READ_SECONDS = 0.005
STEP = 500_000  # additions in the slow consumer's step, which is longer than a batch's making
AUTO = ("auto", "auto")
# By case: num_workers and prefetch_factor of the fixed settings that have a chance to be best.
FIXED = {
    "CPU-bound": [(2, 2), (2, 8), (4, 2)],
    "slow storage": [(2, 2), (2, 8), (4, 4)],
    "slow consumer": [(1, 2), (1, 8), (2, 2)],
}


@pytest.fixture(scope="module")
def slow_reads(corpus, tmp_path_factory):
    library = slow_storage.build_library(tmp_path_factory.mktemp("slow"))
    return slow_storage.slowing(library, corpus.folder, READ_SECONDS)


def train_loader(job, workers, prefetch_factor):
    from fastloader import Loader, datasets, transforms

    dataset = datasets.ImageFolder(
        job["folder"], normalised(geometry("train", transforms), transforms)
    )
    return Loader(
        dataset,
        BATCH_SIZE,
        shuffle=True,
        num_workers=workers,
        prefetch_factor=prefetch_factor,
        persistent_workers=True,
        jpeg_index=job["warm_index"],
        native=True,
    )


def warm_up_files(job):
    """The delay comes on top of a warm page cache, but need not be paid for warming it."""
    for path in Path(job["folder"]).glob("*/*"):
        with path.open("rb") as file, open(os.devnull, "wb") as nowhere:
            os.sendfile(nowhere.fileno(), file.fileno(), 0, 1 << 30)
    turn.warm_page_cache(job["warm_index"])


def images_a_second(batches, seconds, step=0):
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        count += len(next(batches)[1])
        sum(range(step))
    return count / elapsed


def busy_share(job, warm_up, seconds):
    """The workers' processor time, which neither waiting nor being preempted can add to."""

    def worker_seconds():
        tasks = Path("/proc/self/task").iterdir()
        workers = [task for task in tasks if (task / "comm").read_text() == "fastloader\n"]
        assert len(workers) == WORKERS
        return sum(int((task / "schedstat").read_text().split()[0]) for task in workers) / 1e9

    warm_up_files(job)
    loader, batches = turn.start(lambda: train_loader(job, WORKERS, 2))
    turn.consume(batches, warm_up, None, turn.WARM_UP_IMAGES)
    began, before = time.perf_counter(), worker_seconds()
    speed = images_a_second(batches, seconds)
    busy = (worker_seconds() - before) / (time.perf_counter() - began) / WORKERS
    stats = loader.stats()
    assert stats.stage_seconds["read"] / stats.samples > READ_SECONDS, "the storage is not slow"
    return {"busy": busy, "images_a_second": speed, "readers": stats.readers}


def test_read_ahead(corpus, effort, report, slow_reads):
    timing = {"warm_up": effort.warm_up, "seconds": effort.seconds}
    turns = [
        run_apart(busy_share, variables=slow_reads, job=corpus.job("train"), **timing)
        for _ in range(effort.rounds)
    ]
    median = {key: statistics.median(each[key] for each in turns) for key in turns[0]}
    row = f"{median['images_a_second']:,.0f}", f"{median['busy']:.0%}", f"{median['readers']:.0f}"
    header = ["images/s", "workers busy", "readers"]
    report.add_table("5 ms a read", header, [(f"num_workers={WORKERS}", *row)], turns)
    report.add_target("5 ms a read: workers busy", 100 * median["busy"], at_least=80, unit="%")


def speeds_by_setting(job, settings, step, rounds, warm_up, seconds):
    """Many short turns, since the differences are smaller than a machine's drift. Each begins by
    emptying the queue that filled during the others' turns."""
    warm_up_files(job)
    running = [turn.start(partial(train_loader, job, *setting)) for setting in settings]
    for _, batches in running:
        images_a_second(batches, warm_up, step)
    speeds = [[] for _ in settings]
    for number in range(8 * rounds):
        for place in sorted(range(len(running)), reverse=number % 2):
            loader, batches = running[place]
            for _ in range(loader.stats().prefetched_batches):
                next(batches)
                sum(range(step))
            images_a_second(batches, warm_up / 5, step)
            speeds[place].append(images_a_second(batches, seconds / 3, step))
    return speeds


@pytest.mark.parametrize("case", FIXED)
def test_auto(case, corpus, effort, report, slow_reads):
    settings = [*FIXED[case], AUTO]
    turns = run_apart(
        speeds_by_setting,
        variables=slow_reads if case == "slow storage" else None,
        job=corpus.job("train"),
        settings=settings,
        step=STEP if case == "slow consumer" else 0,
        rounds=effort.rounds,
        warm_up=effort.warm_up,
        seconds=effort.seconds,
    )
    names = [f"num_workers={workers}, prefetch_factor={factor}" for workers, factor in settings]
    medians = list(map(statistics.median, turns))
    rows = [
        (name, f"{median:,.0f}", f"{min(speeds):,.0f}–{max(speeds):,.0f}")
        for name, median, speeds in zip(names, medians, turns, strict=True)
    ]
    report.add_table(case, ["images/s", "range"], rows, dict(zip(names, turns, strict=True)))
    # Turns of one round share the machine's speed of the moment.
    *fixed, auto = turns
    ratio = min(statistics.median(map(operator.truediv, auto, rival)) for rival in fixed)
    report.add_target(f"{case}: auto / best fixed", ratio, at_least=0.95, unit="×")


@contextlib.contextmanager
def without_counting():
    from fastloader._execute.engine_batch import EngineBatch
    from fastloader._execute.measuring.meter import Meter
    from fastloader._execute.prefetch import Prefetcher

    with (
        mock.patch.object(Meter, "time", lambda _, next_batch: next_batch()),
        mock.patch.object(Prefetcher, "_await_turn_measured", Prefetcher._await_turn),
        mock.patch.multiple(EngineBatch, counts=lambda _: {}, report_slowest=lambda *_: None),
    ):
        yield


def counting_shares(job, library, rounds, warm_up, seconds):
    """Of the processor time. A difference in speed this small would drown in noise, so Python's
    part is taken from the loop's thread alone, and C's from its calls to the clocks."""
    take_measuring_seconds = ctypes.CDLL(library).take_measuring_seconds
    take_measuring_seconds.restype = ctypes.c_double

    def loop_share():
        loop, process = time.thread_time(), time.process_time()
        images_a_second(batches, seconds / 6)
        return (time.thread_time() - loop) / (time.process_time() - process)

    warm_up_files(job)
    _, batches = turn.start(lambda: train_loader(job, WORKERS, 2))
    images_a_second(batches, warm_up)
    differences = []
    for _ in range(3 * rounds):
        counted = loop_share()
        with without_counting():
            differences.append(counted - loop_share())
    take_measuring_seconds()
    process = time.process_time()
    images_a_second(batches, seconds)
    process = time.process_time() - process
    return {"Python": statistics.median(differences), "clocks": take_measuring_seconds() / process}


def test_counting(corpus, effort, report, tmp_path):
    library = str(slow_storage.build_library(tmp_path, Path(__file__).parent / "c/count_clocks.c"))
    shares = run_apart(
        counting_shares,
        variables={"LD_PRELOAD": library},
        job=corpus.job("train"),
        library=library,
        rounds=effort.rounds,
        warm_up=effort.warm_up,
        seconds=effort.seconds,
    )
    assert shares["clocks"] > 0, "the calls were not counted"
    rows = [(part, f"{share:.2%}") for part, share in shares.items()]
    report.add_table("counting for stats()", ["of the processor time"], rows, shares)
    report.add_target("counting for stats()", 100 * sum(shares.values()), at_most=1, unit="%")
