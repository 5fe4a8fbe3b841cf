"""Times a hand-written dataset on threads and in processes, for free-threaded Python."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch

import fastloader
from benchmarks.corpus import default_data
from benchmarks.recipes import WORKERS
from benchmarks.workloads.measuring import WORKLOADS, Material

ROUNDS, SECONDS = 3, 2


def samples_a_second(loader):
    began, samples = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < SECONDS:
        samples += sum(len(labels) for _, labels in loader)
    return samples / elapsed


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="fastloader-bench-") as scratch:
        arguments = WORKLOADS["plain_class"].arguments(Material.of(default_data(), Path(scratch)))
        arguments |= {"num_workers": WORKERS, "persistent_workers": True}
        ours = arguments | {"jpeg_index": Path(scratch, "index")}
        loaders = {
            "torch's processes": torch.utils.data.DataLoader(**arguments),
            "our processes": fastloader.DataLoader(**ours),
            "our threads": fastloader.DataLoader(**ours, worker_mode="thread"),
        }
        for loader in loaders.values():
            list(loader)  # This starts its workers, and warms the index.
        turns = [list(map(samples_a_second, loaders.values())) for _ in range(ROUNDS)]
    print("The GIL is", "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off")
    for name, speeds in zip(loaders, zip(*turns, strict=True), strict=True):
        print(f"{name:20}{statistics.median(speeds):8,.0f} samples a second")


if __name__ == "__main__":
    main()
