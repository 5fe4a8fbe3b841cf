"""Datasets that lie in memory, and what a long list of paths costs."""

import os
import statistics
import tempfile
import time
from functools import partial

import numpy as np
import pytest

from benchmarks import turn
from benchmarks.apart import run_apart
from benchmarks.recipes import MEAN, STD, STOCK, WORKERS

OURS, BY_HAND = "fastloader", "indexing by hand"
IMAGES, IMAGE_BATCH = 50_000, 128
ROWS, ROW_BATCH, ROW_FLOATS = 200_000, 256, 128
PATHS, PATH_LENGTH = 1_000_000, 100
MEMORY_READINGS = 8


def small_images():
    """torchvision's own CIFAR10, around generated pixels in its arrangement."""
    from torchvision import datasets, transforms

    rng, dataset = np.random.default_rng(0), object.__new__(datasets.CIFAR10)
    dataset.data = rng.integers(0, 256, (IMAGES, 3, 32, 32), np.uint8).transpose(0, 2, 3, 1)
    dataset.targets, dataset.target_transform = rng.integers(0, 10, IMAGES).tolist(), None
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    steps += [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    dataset.transform = transforms.Compose(steps)
    return dataset


def tensor_rows():
    import torch

    return torch.utils.data.TensorDataset(torch.randn(ROWS, ROW_FLOATS), torch.arange(ROWS))


CASES = {
    "32×32 arrays": (small_images, IMAGE_BATCH, {STOCK: 25}),
    "TensorDataset": (tensor_rows, ROW_BATCH, {STOCK: 10, BY_HAND: 1}),
}


class ByHand:
    def __init__(self, dataset, batch_size):
        self.tensors, self.batch_size = dataset.tensors, batch_size

    def __iter__(self):
        import torch

        for indices in torch.randperm(len(self.tensors[0])).split(self.batch_size):
            yield [tensor[indices] for tensor in self.tensors]


def samples_a_second(case, contender, warm_up, seconds):
    import torch

    from fastloader import DataLoader

    make_dataset, batch_size, _ = CASES[case]
    options = {"shuffle": True, "num_workers": WORKERS, "persistent_workers": True}
    make_loader = {
        STOCK: partial(torch.utils.data.DataLoader, **options),
        OURS: partial(DataLoader, **options, native=True),
        BY_HAND: ByHand,
    }[contender]
    loader, batches = turn.start(partial(make_loader, make_dataset(), batch_size))
    next(batches)

    def speed(seconds):
        began, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            count += sum(next(batches)[1].shape[0] for _ in range(WORKERS))
        return count / elapsed

    speed(warm_up)
    result = speed(seconds)
    assert contender != OURS or loader.verify().max_difference < 1e-5
    return result


@pytest.mark.parametrize("case", CASES)
def test_speed(case, effort, report):
    targets = CASES[case][2]
    turns = {name: [] for name in (*targets, OURS)}
    timing = {"warm_up": effort.warm_up, "seconds": effort.seconds}
    for number in range(effort.rounds):
        for name in reversed(turns) if number % 2 else turns:
            turns[name].append(run_apart(samples_a_second, case=case, contender=name, **timing))
    speeds = {name: statistics.median(figures) for name, figures in turns.items()}
    rows = [
        (name, f"{speeds[name]:,.0f}", f"{min(figures):,.0f}–{max(figures):,.0f}")
        for name, figures in turns.items()
    ]
    report.add_table(case, ["samples/s", "range"], rows, turns)
    for rival, times in targets.items():
        ratio = speeds[OURS] / speeds[rival]
        report.add_target(f"{case}: {OURS} / {rival}", ratio, at_least=times, unit="×")


def bytes_a_path(workers, share):
    """Beyond their text, at even steps through a `share` of a shuffled epoch. Everything counts:
    the dataset, its labels, the order, the threads and the batches."""
    from PIL import Image
    from torchvision import transforms

    from fastloader import DataLoader, datasets

    path = os.path.join(tempfile.mkdtemp(), "").ljust(PATH_LENGTH - 4, "x") + ".png"
    Image.new("RGB", (4, 4)).save(path)
    before = turn.memory_bytes(turn.process_tree())
    paths, labels = (path for _ in range(PATHS)), (i % 1000 for i in range(PATHS))
    dataset = datasets.ImageList(paths, labels, transform=transforms.ToTensor())
    loader = DataLoader(dataset, ROW_BATCH, shuffle=True, num_workers=workers, native=True)
    stride = int(len(loader) * share) // MEMORY_READINGS
    return [
        (turn.memory_bytes(turn.process_tree()) - before) / PATHS - len(path)
        for number, _ in zip(range(stride * MEMORY_READINGS), loader, strict=False)
        if number % stride == stride - 1
    ]


def test_a_million_paths(pytestconfig, report):
    share = 0.05 if pytestconfig.option.quick else 1
    readings = {n: run_apart(bytes_a_path, workers=n, share=share) for n in (1, 8)}
    assert min(map(min, readings.values())) > 0, "the measurement misses the paths"
    rows = [(f"num_workers={n}", *(f"{size:.1f}" for size in row)) for n, row in readings.items()]
    header = [f"{share * (i + 1) / MEMORY_READINGS:.0%}" for i in range(MEMORY_READINGS)]
    report.add_table("bytes a path beyond its text, through an epoch", header, rows, readings)
    for workers, row in readings.items():
        what = f"a million paths, num_workers={workers}"
        report.add_target(f"{what}: each, beyond its text", max(row), at_most=100, unit=" bytes")
        report.add_target(f"{what}: growth in the epoch", row[-1] - row[0], at_most=2, unit=" MB")
