"""What it costs to draw torch's random numbers, which must be drawn in order."""

import itertools
import statistics
import time

import pytest

from benchmarks import turn
from benchmarks.apart import run_apart
from benchmarks.recipes import BATCH_SIZE, RECIPES, WORKERS

BATCHES_A_TURN = 8


def costs(job, rounds):
    """Two loaders take many short turns, since they differ by less than a machine's drift."""
    from fastloader import DataLoader
    from fastloader._loader.runtime import runtime_of

    dataset = RECIPES[job["recipe"]].dataset(job["folder"])
    turn.warm_page_cache(job["warm_index"])

    def epoch(keys, **options):
        options |= {"num_workers": WORKERS, "jpeg_index": job["warm_index"], "native": True}
        loader = DataLoader(dataset, BATCH_SIZE, sampler=keys, **options)
        began = time.process_time(), time.perf_counter()
        for _ in loader:
            pass
        processor, clock = time.process_time() - began[0], time.perf_counter() - began[1]
        return processor / len(keys), clock, runtime_of(loader).meter.counts

    rows = []
    everything = itertools.cycle(range(len(dataset)))
    for number in range(rounds):
        keys = list(itertools.islice(everything, BATCHES_A_TURN * BATCH_SIZE))
        epoch(keys, seed=number)  # This warms the page cache.
        turns = {seed: epoch(keys, seed=seed) for seed in [number, None][:: (-1) ** number]}
        (hashed, hashed_clock, _), (ordered, clock, counts) = turns[number], turns[None]
        in_order = counts["ns/in_order"] / 1e9 / len(keys)
        assert in_order > 0
        rows.append((hashed_clock / clock, hashed / ordered, hashed, ordered, in_order))
    return list(map(statistics.median, zip(*rows, strict=True)))


@pytest.mark.parametrize("recipe", ["train", "rand_augment"])
def test_draws(corpus, effort, report, recipe):
    """test_speed.py compares two workers with one, and its DataLoader draws in this way."""
    speed, thrift, *seconds = run_apart(costs, job=corpus.job(recipe), rounds=8 * effort.rounds)
    _, ordered, in_order = seconds
    header = ["the hash", "torch's draws", "of that, in order"]
    row = ("processor µs a sample", *(f"{1e6 * each:.1f}" for each in seconds))
    report.add_table(f"draws: {recipe}", header, [row], dict(zip(header, seconds, strict=True)))
    for name, ratio in ("second", speed), ("processor second", thrift):
        target = f"{recipe}: samples a {name}, torch's draws / the hash"
        report.add_target(target, ratio, at_least=0.97, unit="×")
    share = 100 * in_order / ordered
    report.add_target(f"{recipe}: a sample's time spent in order", share, at_most=1, unit="%")
