"""Start-up time and memory from 1 to 10 million samples."""

import functools
import io
import os
import re
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.apart import run_apart
from benchmarks.recipes import BATCH_SIZE, WORKERS
from benchmarks.report import MB

ORDERS = {
    "seed=0": {"seed": 0},
    "seed=None": {},
    "distributed=True": {"distributed": True, "rank": 1, "world_size": 8},
}
SHARD_SAMPLES = 10_000
# Ten times the samples. The rest is for noise, and for a shuffle that outgrows the CPU's caches.
MOST_TIME, MOST_MEMORY = 15, 11


def write_inputs(kind, folder, count):
    """Every sample is one small image; shards are links to one file, each scanned by itself."""
    Image.new("RGB", (8, 8)).save(folder / "a.jpg")
    if kind == "CSV":
        rows = "".join(f"a.jpg,{label}\n" for label in range(1000))
        (folder / "list.csv").write_text("path,label\n" + rows * (count // 1000))
    elif kind == "Arrays":
        np.save(folder / "rows.npy", np.zeros((count, 4), np.float32))
    elif kind == "tar shards":
        members = {"jpg": (folder / "a.jpg").read_bytes(), "cls": b"7"}
        with tarfile.open(folder / "0.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for i in range(SHARD_SAMPLES):
                for field, data in members.items():
                    info = tarfile.TarInfo(f"{i:09}.{field}")
                    info.size = len(data)
                    tar.addfile(info, io.BytesIO(data))
        for i in range(1, count // SHARD_SAMPLES):
            os.link(folder / "0.tar", folder / f"{i}.tar")


def make_dataset(kind, folder, count):
    from fastloader import datasets, transforms

    to_tensor = transforms.PILToTensor()
    if kind == "ImageList":
        paths = (f"{folder}/a.jpg" for _ in range(count))
        return datasets.ImageList(paths, np.arange(count), transform=to_tensor)
    if kind == "CSV":
        return datasets.ImageList.from_csv(f"{folder}/list.csv", transform=to_tensor)
    if kind == "Arrays":
        return datasets.Arrays(f"{folder}/rows.npy", np.arange(count))
    return datasets.WebDataset(f"{folder}/*.tar", transform=to_tensor)


def status_bytes(name):
    return int(re.search(f"{name}:(.*)kB", Path("/proc/self/status").read_text())[1]) << 10


def start_up(kind, folder, count):
    """Processor seconds of each step, and the peak of memory above that after the imports."""
    from fastloader import DataLoader

    seconds, before = {}, status_bytes("VmRSS")

    def timed(step, function):
        began = time.process_time()
        result = function()
        seconds[step] = time.process_time() - began
        return result

    def first_batch(options):
        loader = DataLoader(dataset, BATCH_SIZE, True, num_workers=WORKERS, native=True, **options)
        next(iter(loader))
        return loader

    dataset = timed("dataset", lambda: make_dataset(kind, folder, count))
    assert len(dataset) == count
    for name, options in ORDERS.items():
        with timed(f"first batch, {name}", functools.partial(first_batch, options)) as loader:
            timed(f"state, {name}", loader.state_dict)
    return {"seconds": seconds, "peak_bytes": status_bytes("VmHWM") - before}


@pytest.mark.parametrize("kind", ["ImageList", "CSV", "tar shards", "Arrays"])
def test_scale(kind, tmp_path, pytestconfig, report):
    # Reading ten million rows, and looking for each one's file, takes over a minute.
    least = 10**4 if pytestconfig.option.quick else 10**5 if kind == "CSV" else 10**6
    counts = least, 10 * least
    figures = {}
    for count in counts:
        (folder := tmp_path / str(count)).mkdir()
        write_inputs(kind, folder, count)
        figures[count] = run_apart(start_up, kind=kind, folder=str(folder), count=count)
        for file in folder.iterdir():
            file.unlink()
    few, many = figures.values()
    rows = [
        (step, *(f"{f['seconds'][step]:.3f} s" for f in (few, many))) for step in few["seconds"]
    ]
    rows.append(("peak memory", *(f"{f['peak_bytes'] / MB:.0f} MB" for f in (few, many))))
    report.add_table(f"start-up, {kind}", [f"{count:,}" for count in counts], rows, figures)

    def total(run, order):
        return sum(s for step, s in run["seconds"].items() if step.endswith(("dataset", order)))

    slowest = max(total(many, order) / total(few, order) for order in ORDERS)
    what = f"{kind}, 10× the samples:"
    report.add_target(f"{what} start-up time", slowest, at_most=MOST_TIME, unit="×")
    growth = many["peak_bytes"] / few["peak_bytes"]
    report.add_target(f"{what} peak memory", growth, at_most=MOST_MEMORY, unit="×")
