"""What `cache` gains from the second epoch on, in memory and on disk."""

import dataclasses
import statistics
import tempfile

import pytest

from benchmarks import turn
from benchmarks.apart import run_apart
from benchmarks.contenders import Job
from benchmarks.race import Effort
from benchmarks.recipes import MAIN_RECIPES, RECIPES, STOCK, WARM

IN_MEMORY = 'fastloader, cache="memory"'
ON_DISK = "fastloader, cache in a folder"
# Decoded, these are over a gigabyte: far more than any processor's cache holds.
FILES = 2560
BUDGET = 16 << 30


def make_loaders(job, files):
    from torch.utils import data

    from fastloader import DataLoader

    dataset = data.Subset(RECIPES[job.recipe].dataset(job.folder), range(files))
    ours = {**job.loader_options(), "jpeg_index": job.warm_index, "seed": 0}
    return {
        STOCK: data.DataLoader(dataset, **job.loader_options()),
        WARM: DataLoader(dataset, **ours, native=True),
        IN_MEMORY: DataLoader(dataset, **ours, cache="memory", cache_bytes=BUDGET),
        ON_DISK: DataLoader(dataset, **ours, cache=tempfile.mkdtemp(), cache_bytes=BUDGET),
    }


def fill_and_compare(loaders):
    """Two epochs, of which the second comes from the caches."""
    for _ in range(2):
        for (expected, _), *cached in zip(
            *map(loaders.get, (WARM, IN_MEMORY, ON_DISK)), strict=True
        ):
            assert all(images.equal(expected) for images, _ in cached)


def take_turns(job, effort):
    """In one process, so that each cache is filled once. A loader idles outside its turn."""
    job, effort = Job(**job), Effort(**effort)
    loaders = make_loaders(job, min(FILES, effort.files // 4))
    streams = {name: turn.endless(loader) for name, loader in loaders.items()}
    next(streams[STOCK])  # forks its workers while the process is small
    fill_and_compare(loaders)
    misses = {name: loaders[name].stats().cache_misses for name in (IN_MEMORY, ON_DISK)}
    speeds = {name: [] for name in loaders}
    for number in range(effort.rounds):
        for name in reversed(loaders) if number % 2 else loaders:
            turn.consume(streams[name], effort.warm_up, None, turn.WARM_UP_IMAGES)
            images, seconds = turn.consume(streams[name], effort.seconds, None)
            speeds[name].append(images / seconds)
    for name, before in misses.items():
        assert loaders[name].stats().cache_misses == before, f"{name} did not hold every image"
    return speeds


@pytest.mark.parametrize("recipe", MAIN_RECIPES)
def test_cache(recipe, corpus, effort, report):
    turn.warm_page_cache(corpus.folder, corpus.warm_index)
    speeds = run_apart(take_turns, job=corpus.job(recipe), effort=dataclasses.asdict(effort))

    medians = {name: statistics.median(turns) for name, turns in speeds.items()}
    rows = [
        (
            name,
            f"{medians[name]:,.0f}",
            f"{min(turns):,.0f}–{max(turns):,.0f}",
            f"{medians[name] / medians[STOCK]:.2f}×",
        )
        for name, turns in speeds.items()
    ]
    report.add_table(f"{recipe}, cached", ("images/s", "range", "ratio"), rows, speeds)
    if recipe == "train":
        for rival, times in (STOCK, 18), (WARM, 1.2):
            ratio = medians[IN_MEMORY] / medians[rival]
            report.add_target(f"train: {IN_MEMORY} / {rival}", ratio, at_least=times, unit="×")
