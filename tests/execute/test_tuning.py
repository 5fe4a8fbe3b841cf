"""num_workers="auto" and prefetch_factor="auto"."""

import itertools
import random
import threading
import time
from collections import Counter

import numpy as np
import pytest

from fastloader import Loader
from fastloader._base.options import Auto
from fastloader._execute.measuring import setting as _setting
from fastloader._execute.measuring.setting import Setting
from fastloader._execute.measuring.tuning import Tuner
from fastloader.datasets import ImageFolder, ImageList
from fastloader.transforms import RandomResizedCrop

AUTO = {"num_workers": "auto", "prefetch_factor": "auto"}
MS = 1_000_000


class Simulation:
    """A tuner on 16 cores, which is told of a made-up pipeline instead of measuring one."""

    def __init__(self, executor, batch_bytes=1000, **setting):
        self.executor, self.counts, self.batch_bytes = executor, Counter(), batch_bytes
        setting = {"workers": Auto(16), "prefetch_factor": Auto(2), "cpus": 16} | setting
        self.tuner = Tuner(Setting(executor, **setting), self.counts)

    def run(self, *, step_ms, cpu_ms, sleep_ms=0, cores=16, overlaps=True, windows=300):
        """The costs are those of a batch. Returns the usual count of workers towards the end."""
        history = []
        for _ in range(windows):
            workers = self.tuner.workers
            # Threads that find no free core also slow the others down.
            crowding = 1 + 0.03 * max(workers * cpu_ms / (cpu_ms + sleep_ms) - cores, 0)
            reads_ahead = self.executor == "engine" and overlaps
            at_once = workers * (self.tuner.prefetch_factor if reads_ahead else 1)
            supply = max((cpu_ms + sleep_ms) / at_once, cpu_ms * crowding / cores)
            period, waited = max(supply, step_ms), max(supply - step_ms, 0)
            a_batch = {
                "ns/loop": step_ms,
                "ns/wait": waited,
                "ns/starved_midway": waited,
                "ns/decode": cpu_ms,
                "ns/busy": supply * workers,
                "watched/ns": period,
                "watched/cpu_ns": cpu_ms,
            }
            self.counts.update({name: round(ms * MS * 1000) for name, ms in a_batch.items()})
            self.counts["batches"] += 1000
            self.tuner.adjust(self.batch_bytes)
            history.append(self.tuner.workers)
        return Counter(history[windows // 2 :]).most_common(1)[0][0]


def test_the_engine_gives_cores_back_and_takes_them_again():
    simulation = Simulation("engine")
    assert simulation.run(step_ms=1, cpu_ms=100) == 16
    assert simulation.tuner.prefetch_factor == 2
    assert simulation.run(step_ms=50, cpu_ms=100) == 3
    assert simulation.run(step_ms=1, cpu_ms=100, windows=1) == 16


def test_idle_workers_deepen_the_queue_within_the_memory_limit():
    simulation = Simulation("engine", memory=80_000)
    simulation.run(step_ms=1, cpu_ms=10, sleep_ms=1000)
    assert simulation.tuner.prefetch_factor == simulation.tuner.most_batches == 10
    simulation.run(step_ms=500, cpu_ms=10)
    assert simulation.tuner.prefetch_factor == 2


def test_the_queue_stays_short_while_other_threads_fill_the_cores(monkeypatch):
    monkeypatch.setattr(time, "process_time_ns", lambda: 0)
    simulation = Simulation("engine")
    monkeypatch.setattr(time, "process_time_ns", lambda: 16 * simulation.counts["watched/ns"])
    simulation.run(step_ms=1, cpu_ms=10, sleep_ms=1000)
    assert simulation.tuner.prefetch_factor == 2


def test_the_queue_shrinks_again_when_storage_becomes_quick():
    simulation = Simulation("engine")
    simulation.run(step_ms=1, cpu_ms=10, sleep_ms=1000)
    assert simulation.tuner.prefetch_factor == 64
    simulation.run(step_ms=1, cpu_ms=100)
    assert simulation.tuner.prefetch_factor == 2


def test_a_deeper_queue_that_does_not_help_is_given_up():
    simulation = Simulation("engine")
    simulation.run(step_ms=1, cpu_ms=10, sleep_ms=1000, overlaps=False)
    assert simulation.tuner.prefetch_factor == 2


@pytest.mark.parametrize(
    ("pipeline", "workers"),
    [
        ({"cpu_ms": 100}, 16),
        ({"cpu_ms": 100, "cores": 1}, 1),  # the interpreter's lock
        ({"cpu_ms": 10, "sleep_ms": 70, "cores": 1}, 8),
        ({"cpu_ms": 1, "sleep_ms": 500}, 48),
    ],
)
def test_python_threads_find_their_best_count(pipeline, workers):
    assert Simulation("threads").run(step_ms=1, **pipeline) == workers


@pytest.mark.parametrize(
    "setting", [{"executor": "processes"}, {"executor": "engine", "workers": 16}]
)
def test_processes_and_given_numbers_stay(setting):
    assert Simulation(**setting).run(step_ms=500, cpu_ms=10) == 16


class Sleepy:
    def __init__(self, size):
        self.size, self.threads = size, set()

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.threads.add(threading.current_thread())
        time.sleep(0.01)
        return index


def test_threads_are_added_for_slow_storage_and_kept_for_the_next_epoch():
    dataset, started = Sleepy(100_000), []
    loader = Loader(dataset, 2, **AUTO, worker_init_fn=started.append)
    for number, batch in enumerate(loader):
        assert batch.tolist() == [2 * number, 2 * number + 1]
        if len(dataset.threads) > 8:
            break
    learnt = loader.stats().workers
    assert learnt > 8 and len(set(started)) == len(started)
    for thread in dataset.threads:
        thread.join(30)
        assert not thread.is_alive()
    dataset.threads.clear()
    list(itertools.islice(loader, learnt))
    assert len(dataset.threads) > 4


@pytest.mark.parametrize("native", [True, False])
def test_a_slow_loop_gets_cores_back_and_the_same_batches(folder, native):
    paths = sorted(folder.glob("*/*")) * 100
    dataset = ImageList(paths, transform=RandomResizedCrop(16))
    options = {"shuffle": True, "seed": 0, "native": native}
    loader, batches = Loader(dataset, 4, num_workers=Auto(4), **options), []
    for batch in loader:
        batches.append(batch)
        time.sleep(0.02)
        if loader.stats().workers == 1:
            break
    assert loader.stats().workers == 1
    assert all(map(np.array_equal, batches, Loader(dataset, 4, **options)))


def test_when_a_sampler_is_read_does_not_depend_on_timing():
    def draws(step_seconds):
        generator = random.Random(0)
        sampler = (generator.randrange(1000) for _ in range(100))
        result = []
        for batch in Loader(Sleepy(1000), sampler=sampler, **AUTO):
            result.append((batch[0], generator.random()))
            time.sleep(step_seconds)
        return result

    assert draws(0) == draws(0.006)


def test_an_iterable_keeps_to_one_thread():
    threads = set()

    class Numbers:
        def __iter__(self):
            for number in range(40):
                threads.add(threading.current_thread())
                time.sleep(0.01)
                yield number

    assert [batch[0] for batch in Loader(Numbers(), **AUTO)] == list(range(40))
    assert len(threads) == 1


def test_too_many_workers_get_one_warning(folder, monkeypatch, recwarn):
    monkeypatch.setattr(_setting, "usable_cpus", lambda: 2)
    dataset = ImageFolder(folder, RandomResizedCrop(16))
    list(Loader(dataset, 4, num_workers=4))
    list(Loader(Sleepy(200), 4, num_workers=16))  # These wait, so they need no cores.
    assert not recwarn
    crowded = Loader(dataset, 4, num_workers=5)
    for _ in itertools.chain(crowded, crowded):
        pass
    (warning,) = recwarn
    assert "num_workers=5" in str(warning.message) and warning.filename == __file__


def test_too_many_prefetched_bytes_get_one_warning(monkeypatch, recwarn):
    monkeypatch.setattr(_setting, "memory_share", lambda: 40 << 20)
    rows = [np.zeros(4 << 20, np.uint8)] * 16
    list(Loader(rows, num_workers=2, prefetch_factor=4))
    assert not recwarn
    list(Loader(rows, num_workers=2, prefetch_factor=6))
    (warning,) = recwarn
    assert "48.0 MiB" in str(warning.message) and "40.0 MiB" in str(warning.message)
