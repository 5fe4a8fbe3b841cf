"""Contenders take turns over several rounds, and each figure is the median of its turns."""

import functools
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import turn
from benchmarks.apart import run_apart
from benchmarks.contenders import CONTENDERS
from benchmarks.recipes import BATCH_SIZE, FIRST_VISIT, FULL_INDEX, MAIN_RECIPES, STD

MEDIANS = ("images_a_second", "cpu_seconds_an_image", "peak_bytes", "first_batch_seconds")
# A first visit ends this far from the epoch's end, so that no file is seen twice.
FIRST_VISIT_MARGIN = 10 * BATCH_SIZE
UNKNOWN_ERROR = {"max_error": None, "mean_error": None}


@dataclass(frozen=True)
class Effort:
    rounds: int
    warm_up: float
    seconds: float
    files: int
    compared: int  # images whose pixels are compared


FULL = Effort(rounds=3, warm_up=1.0, seconds=1.5, files=12800, compared=300)
QUICK = Effort(rounds=1, warm_up=0.2, seconds=0.3, files=1920, compared=64)


@functools.cache
def version_in(python, module):
    return run_apart(turn.version_of, python=python, module=module) if python.exists() else None


def version(name):
    """None for a contender that is not installed."""
    return version_in(CONTENDERS[name].python, CONTENDERS[name].module)


def race(names, recipe, corpus, effort):
    """Figures by contender, None for a missing one. Pixels are compared with the first one's."""
    names = [name for name in CONTENDERS if name in names]
    turns = {name: [] for name in names if version(name)}
    with tempfile.TemporaryDirectory() as scratch:
        compared = [name for name in turns if CONTENDERS[name].has_eval]
        files = {name: Path(scratch, f"{place}.npy") for place, name in enumerate(compared)}
        for number in range(effort.rounds):
            # Back and forth, so that a drift in the machine's speed favours nobody.
            for name in reversed(turns) if number % 2 else turns:
                pixels_file = files.get(name) if number == 0 and recipe in MAIN_RECIPES else None
                turns[name].append(one_turn(name, recipe, corpus, effort, pixels_file))
        if recipe in MAIN_RECIPES:
            reference = np.load(files[names[0]])
            errors = dict.fromkeys(turns, UNKNOWN_ERROR)
            errors |= {name: pixel_error(np.load(file), reference) for name, file in files.items()}
        else:
            errors = {name: verified_error(turns[name]) for name in turns}
    return {
        name: summary(name, turns[name]) | errors[name] if name in turns else None for name in names
    }


def one_turn(name, recipe, corpus, effort, pixels_file):
    compared = min(effort.compared, corpus.originals)
    sees_files_once = name in (FIRST_VISIT, FULL_INDEX)
    return run_apart(
        turn.take_turn,
        python=CONTENDERS[name].python,
        variables=CONTENDERS[name].variables,
        contender=name,
        job=corpus.job(recipe),
        warm_up=effort.warm_up,
        seconds=effort.seconds,
        at_most=corpus.files - FIRST_VISIT_MARGIN if sees_files_once else None,
        pixels=pixels_file and {"file": str(pixels_file), "images": compared},
    )


def summary(name, turns):
    medians = {key: statistics.median(turn[key] for turn in turns) for key in MEDIANS}
    stats = {key: sum(turn["stats"][key] for turn in turns) for key in turns[0]["stats"]}
    return {**medians, "stats": stats, "version": version(name), "turns": turns}


def pixel_error(pixels, reference):
    """In levels out of 255."""
    levels = np.abs(pixels - reference) * (255 * np.float32(STD)).reshape(3, 1, 1)
    return {"max_error": float(levels.max()), "mean_error": float(levels.mean(dtype=np.float64))}


def verified_error(turns):
    """From verify(), which gives no mean. An upper bound in levels, since it names no channel."""
    largest = max(turn["verified_difference"] for turn in turns)
    return {"max_error": largest * 255 * max(STD), "mean_error": None}
