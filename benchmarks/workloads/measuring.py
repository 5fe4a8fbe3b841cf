"""Runs one workload under both loaders, and compares their batches and their processor time."""

import contextlib
import hashlib
import io
import random
import statistics
import time
from collections.abc import Mapping, Sized
from pathlib import Path

import numpy as np
import torch

import fastloader
from benchmarks.turn import cpu_seconds, process_tree
from benchmarks.workloads import (  # noqa: F401
    hand_written,
    libraries,
    other_styles,
    pillow_styles,
    with_opencv,
    without_images,
)
from benchmarks.workloads.catalogue import NO_SLOWER, WORKLOADS
from benchmarks.workloads.material import Material


def contents(batch):
    """Returns a nest of plain values, which is equal only for batches that are the same."""
    if isinstance(batch, Mapping):
        return type(batch).__name__, contents(list(batch.items()))
    if isinstance(batch, list | tuple):
        return type(batch).__name__, [contents(part) for part in batch]
    if isinstance(batch, torch.Tensor | np.ndarray):
        array = batch.numpy() if isinstance(batch, torch.Tensor) else batch
        digest = hashlib.sha1(np.ascontiguousarray(array)).hexdigest()
        return type(batch).__name__, str(batch.dtype), array.shape, digest
    return batch


def first_epoch(kind, workload, material, **options):
    """Returns a loader of this class, and the contents of the batches that it has given."""
    with contextlib.redirect_stdout(io.StringIO()):  # Some libraries report their progress.
        arguments = workload.arguments(material)
    for seed in random.seed, np.random.seed, torch.manual_seed:
        seed(0)
    workers = workload.workers
    loader = kind(**arguments, **options, num_workers=workers, persistent_workers=workers > 0)
    return loader, [contents(batch) for batch in loader]


def _cpu_seconds_at_rest():
    """Waits until no worker is reading ahead, so that the time goes to the right loader."""
    tree, before = process_tree(), -1.0
    while (now := cpu_seconds(tree)) - before > 0.015:
        before = now
        time.sleep(0.05)
    return now


def cpu_an_epoch(loader, seconds):
    before, end, epochs = _cpu_seconds_at_rest(), time.perf_counter() + seconds, 0
    while time.perf_counter() < end:
        for _ in loader:
            pass
        epochs += 1
    return (_cpu_seconds_at_rest() - before) / epochs


def measure(name, data, scratch, rounds, seconds):
    """Returns the workload's figures. The first epoch, which is not timed, warms the index.

    Where images must gain, a third loader has no index, and so decodes as a first visit does.
    """
    torch.set_num_threads(1)  # Threads that spin would count against torch.
    workload, material = WORKLOADS[name], Material.of(Path(data), Path(scratch))
    stock, expected = first_epoch(torch.utils.data.DataLoader, workload, material)
    indexes = [material.scratch / "index"]
    if workload.has_images and workload.target > NO_SLOWER:
        indexes.append(None)
    runs = [first_epoch(fastloader.DataLoader, workload, material, jpeg_index=it) for it in indexes]
    loaders, found = zip(*runs, strict=True)
    turns = [[cpu_an_epoch(it, seconds) for it in (stock, *loaders)] for _ in range(rounds)]
    for loader in loaders:
        loader.close()
    ours = loaders[0]
    ratios = [statistics.median(turn[0] / turn[1 + n] for turn in turns) for n in range(len(runs))]
    samples = len(ours.dataset if isinstance(ours.dataset, Sized) else material.paths())
    stock_seconds, our_seconds, *_ = map(statistics.median, zip(*turns, strict=True))
    explanation = ours.explain()
    return {
        "torch_ms": 1e3 * stock_seconds / samples,
        "our_ms": 1e3 * our_seconds / samples,
        "ratio": ratios[0],
        "ratio_without_index": ratios[1] if len(ratios) > 1 else None,
        "target": workload.target,
        "in_mean": workload.in_mean,
        "same_batches": all(batches == expected for batches in found),
        "route": explanation.route,
        "reasons": explanation.reasons,
    }
