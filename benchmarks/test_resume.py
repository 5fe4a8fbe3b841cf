"""What resuming deep inside an epoch costs."""

import itertools
import statistics
import time

from benchmarks.apart import run_apart
from benchmarks.recipes import BATCH_SIZE, WORKERS

SAMPLES, RESUMED_AT = 1_281_167, 1_000_000
ORDERS = {"seed=0": {"seed": 0}, "seed=None": {}, "distributed=True": {"distributed": True}}


def make_loader(files, options):
    from fastloader import DataLoader, datasets
    from fastloader import transforms as T

    transform = T.Compose([T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor()])
    paths = itertools.islice(itertools.cycle(files), SAMPLES)
    dataset = datasets.ImageList(paths, range(SAMPLES), transform=transform)
    return DataLoader(dataset, BATCH_SIZE, True, num_workers=WORKERS, jpeg_index=None, **options)


def deep_state(files, options):
    loader = make_loader(files, options)
    next(iter(loader))
    # In place of making the batches between.
    return loader.state_dict() | {"batches": -(-RESUMED_AT // BATCH_SIZE)}


def seconds_to_a_batch(files, options, state):
    loader = make_loader(files, options)
    began = time.perf_counter()
    loader.load_state_dict(state)
    next(iter(loader))
    seconds = time.perf_counter() - began
    assert loader.state_dict()["batches"] == state.get("batches", 0) + 1
    return seconds


def test_resuming(originals, effort, report):
    files, figures = list(map(str, originals)), {}
    for name, options in ORDERS.items():
        given = {"files": files, "options": options}
        states = {}, run_apart(deep_state, **given)
        rounds = [
            [run_apart(seconds_to_a_batch, state=state, **given) for state in states]
            for _ in range(effort.rounds)
        ]
        figures[name] = list(map(statistics.median, zip(*rounds, strict=True)))
    rows = [(name, *(f"{s:.2f}" for s in seconds)) for name, seconds in figures.items()]
    report.add_table("seconds to a first batch", ("fresh", "resumed"), rows, figures)
    slowest = max(resumed - fresh for fresh, resumed in figures.values())
    what = f"resuming at sample {RESUMED_AT:,} - a fresh start"
    report.add_target(what, slowest, at_most=1, unit=" s")
