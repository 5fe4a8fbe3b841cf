"""stats(): its figures, and each verdict on a pipeline that has that bottleneck.

test_read_ahead.py has the native route on slow storage.
"""

import itertools
import shutil
import time

import numpy as np
import pytest
import torch
from helpers import photograph

from fastloader import DataLoader, Loader, transforms
from fastloader.datasets import Arrays, ImageFolder, ImageList

CROP = transforms.RandomResizedCrop(16)
ROUTES = {
    "threads": {"num_workers": 2, "worker_mode": "thread"},
    "processes": {"num_workers": 2},
    "inline": {},
}


def compute(seconds=0.004):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


class Costly:
    def __init__(self, cost, size=48):
        self.cost, self.size = cost, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.cost()
        return np.full(3, index), index


def stats_after(loader, step_seconds=0):
    for _ in loader:
        time.sleep(step_seconds)
    return loader.stats()


def test_a_slow_model_is_the_verdict(folder):
    native = Loader(ImageFolder(folder, CROP), 4, num_workers=2)
    processes = DataLoader(Costly(int, 6), num_workers=1)
    for loader in native, processes:
        stats = stats_after(loader, 0.15)
        assert stats.verdict == "model" and stats.queue_depth > 0.5, stats
        assert stats.seconds >= 0.9 and stats.samples_per_second == stats.samples / stats.seconds


@pytest.mark.parametrize("workers", [0, 1])
def test_heavy_transforms_are_cpu_bound(folder, workers):
    heavy = [transforms.Resize((700, 700)), transforms.GaussianBlur(31, 5)]
    dataset = ImageList(sorted(folder.glob("*/*")) * 3, transform=transforms.Compose(heavy))
    stats = stats_after(Loader(dataset, 8, num_workers=workers, native=True))
    assert stats.verdict == "cpu" and stats.wait_share > 0.8, stats
    assert max(stats.stage_seconds, key=stats.stage_seconds.get) == "transform"


@pytest.mark.parametrize("route", ROUTES)
def test_a_dataset_that_sleeps_is_storage_bound(route):
    stats = stats_after(DataLoader(Costly(lambda: time.sleep(0.03), 24), 2, **ROUTES[route]))
    assert stats.verdict == "storage", stats


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.linux_layer
def test_a_dataset_that_computes_is_python_bound(route):
    options = ROUTES[route] | ({"num_workers": 1} if route == "processes" else {})
    stats = stats_after(DataLoader(Costly(compute), 4, **options))
    assert stats.verdict == "python" and "explain()" in stats.advice, stats
    assert stats.stage_seconds["python"] > 0.05


@pytest.mark.linux_layer
def test_python_on_the_native_route_is_the_verdict(folder):
    dataset = ImageFolder(folder, CROP, lambda label: compute(0.01) or label)
    stats = stats_after(Loader(dataset, 2, num_workers=2, native=True))
    assert stats.verdict == "python" and "target_transform" in stats.advice, stats


def test_restarting_workers_are_noticed():
    loader = DataLoader(Costly(int, 2), num_workers=1, worker_init_fn=lambda _: time.sleep(0.2))
    for _ in range(3):
        stats = stats_after(loader)
    assert "persistent_workers" in stats.advice


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("options", [{}, {"collate_fn": list}, {"batch_size": None}])
def test_samples_are_counted_on_every_route(route, options):
    loader = DataLoader(Costly(int, 10), **{"batch_size": 4} | options | ROUTES[route])
    assert stats_after(loader).samples == 10


def test_the_slowest_file_comes_first_and_prints_as_text(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "copy")
    huge = root / "cat" / "huge\x1b[2J\n.jpg"
    photograph(100, 100).convert("CMYK").resize((5000, 5000)).save(huge, progressive=True)
    loader = Loader(ImageFolder(root, CROP), 4, num_workers=2)
    stats_after(loader)
    stats = stats_after(loader)
    names = [name for name, _ in stats.slowest]
    assert names[0] == str(huge) and len(set(names)) == 5
    assert r"huge\x1b[2J\n.jpg" in str(stats) and "\x1b" not in str(stats)


def test_the_slowest_sample_of_a_python_dataset_is_named():
    delays = iter([0] * 7 + [0.3] + [0] * 4)
    stats = stats_after(Loader(Costly(lambda: time.sleep(next(delays)), 12), 4, num_workers=1))
    assert stats.slowest[0][0] == "sample 7" and stats.slowest[0][1] >= 0.3


def test_index_and_cache_hits(tmp_path):
    for number in range(6):
        photograph(200, 150, seed=number).save(tmp_path / f"{number}.jpg")
    dataset = ImageList(sorted(tmp_path.glob("*.jpg")), transform=CROP)
    indexed = Loader(dataset, 2, jpeg_index=tmp_path / "index")
    cached = Loader(dataset, 2, cache="memory")
    for _ in range(3):
        index, cache = stats_after(indexed), stats_after(cached)
    assert (index.index_hits, index.index_misses) == (12, 6)
    assert (cache.cache_hits, cache.cache_misses) == (12, 6)
    assert "67% hits" in str(index) and "67% hits" in str(cache)


def test_the_dict_is_flat_and_keeps_its_keys(folder):
    loader = Loader(ImageFolder(folder, CROP), 4, num_workers=2)
    before, rows = loader.stats(), stats_after(Loader(Arrays(np.zeros((9, 2))), 4))
    after = stats_after(loader)
    assert before.verdict is None and "none yet" in str(before)
    flat = after.to_dict()
    assert flat.keys() == before.to_dict().keys() == rows.to_dict().keys()
    assert {type(value) for value in flat.values()} == {int, float}
    assert flat[f"bound/{after.verdict}"] == 1
    assert flat["memory_bytes"] > flat["prefetched_bytes"] >= 3 * 4 * 3 * 16 * 16


@pytest.mark.parametrize("output", ["numpy", "torch", "dlpack"])
def test_prefetched_bytes_of_any_kind_of_array(output):
    stats = stats_after(Loader([np.zeros(100, np.float32)] * 40, 5, num_workers=1, output=output))
    assert stats.prefetched_bytes == 2 * 5 * 400


def test_the_wait_shows_in_torchs_profiler(folder):
    loader = DataLoader(ImageFolder(folder, transforms.Compose([CROP, transforms.ToTensor()])), 4)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        list(itertools.islice(loader, 3))
    names = [event.name for event in profile.events()]
    assert names.count("enumerate(DataLoader)#fastloader.__next__") == 3
