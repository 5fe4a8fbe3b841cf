"""One contender's turn, in its own process."""

import importlib
import itertools
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.contenders import CONTENDERS, Job
from benchmarks.recipes import BATCH_SIZE, MAIN_RECIPES, WORKERS

# Enough for a loader to have touched all the memory that it reuses.
WARM_UP_IMAGES = 8 * BATCH_SIZE
# Loaders are never torn down, since tf.data's iterators can stall for seconds then.
_kept_alive = []


def process_tree():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def cpu_seconds(tree):
    return sum(sum(process.cpu_times()[:2]) for process in tree)


def disk_bytes(tree):
    return sum(process.io_counters().read_bytes for process in tree)


def warm_page_cache(*folders):
    """Before every turn, since some machines drop idle pages even with memory to spare."""
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    for path in {path.stat().st_ino: path for path in files}.values():
        path.read_bytes()


def memory_bytes(tree):
    """Proportional set size, which counts a page once however many of the tree share it."""
    return sum(process.memory_full_info().pss for process in tree)


def peak_memory(tree, seconds):
    peak, end = memory_bytes(tree), time.perf_counter() + seconds
    while time.perf_counter() < end:
        peak = max(peak, memory_bytes(tree))
    return peak


def endless(loader):
    while True:
        yield from loader


def start(make_loader):
    loader = make_loader()
    _kept_alive.append(endless(loader))
    return loader, _kept_alive[-1]


def consume(batches, seconds, at_most, at_least=0):
    """Returns the count of images, and their time. Worker processes deliver in bursts of one batch
    each, so the count is of whole bursts."""
    began, count = time.perf_counter(), 0
    while True:
        for _ in range(WORKERS):
            next(batches)
        count += WORKERS * BATCH_SIZE
        elapsed = time.perf_counter() - began
        if (elapsed >= seconds and count >= at_least) or (at_most and count >= at_most):
            return count, elapsed


def counters(loader):
    """Those of the figures that only go up."""
    figures = loader.stats().to_dict() if hasattr(loader, "stats") else {}
    totals = ("samples", "stage_seconds", "decoded")
    return {name: value for name, value in figures.items() if name.partition("/")[0] in totals}


def take_turn(contender, job, warm_up, seconds, at_most=None, pixels=None):
    """Times a steady stream. The warm-up lasts longer than it takes to empty any queue, and the
    consumer does nothing, so no batch made before the clock starts is counted.

    `at_most` bounds the images of the warm-up and the timing together. `pixels` holds the
    arguments of save_pixels.
    """
    make_loader = CONTENDERS[contender].build(Job(**job))
    warm_page_cache(job["folder"], job["warm_index"])
    began = time.perf_counter()
    loader, batches = start(make_loader)
    next(batches)
    first_batch = time.perf_counter() - began

    tree = process_tree()
    used, _ = consume(batches, warm_up, at_most and at_most // 4, WARM_UP_IMAGES)
    disk_before = disk_bytes(tree)
    counters_before, cpu_before = counters(loader), cpu_seconds(tree)
    images, elapsed = consume(batches, seconds, at_most and at_most - used)
    cpu, counters_after = cpu_seconds(tree) - cpu_before, counters(loader)
    disk = disk_bytes(tree) - disk_before

    # Reading memory is slow, so it follows the timing. Queues fill meanwhile, as in training.
    peak = max(peak_memory(tree, seconds=0.12) for _ in itertools.islice(batches, 4))

    if pixels:
        save_pixels(contender, job, **pixels)
    verifies = job["recipe"] not in MAIN_RECIPES and hasattr(loader, "verify")
    return {
        "verified_difference": loader.verify(32).max_difference if verifies else 0.0,
        "images_a_second": images / elapsed,
        "cpu_seconds_an_image": cpu / images,
        "peak_bytes": peak,
        "disk_bytes": disk,
        "first_batch_seconds": first_batch,
        "stats": {name: value - counters_before[name] for name, value in counters_after.items()},
    }


def save_pixels(contender, job, file, images):
    """The first images of the eval pipeline, in order, channels first."""
    in_order = Job(**{**job, "recipe": "eval", "shuffle": False})
    _, batches = start(CONTENDERS[contender].build(in_order))
    arrays = [
        np.array(batch.as_array() if hasattr(batch, "as_array") else np.asarray(batch))
        for batch, _ in itertools.islice(batches, -(-images // BATCH_SIZE))
    ]
    pixels = np.concatenate(arrays)[:images]
    np.save(file, pixels.transpose(0, 3, 1, 2) if pixels.shape[-1] == 3 else pixels)


def version_of(module):
    """None if the module is not installed."""
    try:
        return importlib.import_module(module).__version__
    except ModuleNotFoundError:
        return None
