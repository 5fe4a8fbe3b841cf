"""What it costs to draw torch's random numbers, which must be drawn in order."""

import itertools
import statistics
import time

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
        began = time.process_time()
        for _ in loader:
            pass
        return (time.process_time() - began) / len(keys), runtime_of(loader).meter.counts

    ratios, hashed, ordered, in_order = [], [], [], []
    everything = itertools.cycle(range(len(dataset)))
    for number in range(rounds):
        keys = list(itertools.islice(everything, BATCHES_A_TURN * BATCH_SIZE))
        epoch(keys, seed=number)  # This warms the page cache.
        turns = {seed: epoch(keys, seed=seed) for seed in [number, None][:: (-1) ** number]}
        (with_hash, _), (seconds, counts) = turns[number], turns[None]
        assert counts["ns/in_order"] > 0
        ratios.append(seconds / with_hash)
        hashed.append(with_hash)
        ordered.append(seconds)
        in_order.append(counts["ns/in_order"] / 1e9 / len(keys))
    return list(map(statistics.median, (ratios, hashed, ordered, in_order)))


def test_draws(corpus, effort, report):
    ratio, *seconds = run_apart(costs, job=corpus.job("train"), rounds=8 * effort.rounds)
    _, ordered, in_order = seconds
    header = ["the hash", "torch's draws", "of that, in order"]
    row = ("train", *(f"{1e6 * each:.1f}" for each in seconds))
    figures = dict(zip(header, seconds, strict=True))
    report.add_table("processor µs a sample", header, [row], figures)
    report.add_target("train: torch's draws / the hash", ratio, at_most=1.03, unit="×")
    share = 100 * in_order / ordered
    report.add_target("train: a sample's time that is spent in order", share, at_most=1, unit="%")
