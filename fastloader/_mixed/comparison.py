"""Compares a dataset with its native copy, from the same seeds."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._batches.collation import as_array, map_leaves
from .._common.dtypes import widen
from .._common.frameworks import loaded
from .._planning.verification import Verification


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    torch = loaded("torch")
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch is not None:
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


def _arrays(dataset: Any, index: int, seed: int) -> list[Any]:
    leaves: list[Any] = []
    with _seeded(seed):
        map_leaves(lambda leaf: leaves.append(as_array(leaf)), dataset[index])
    return [
        widen(leaf) for leaf in leaves if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf"
    ]


def compare(ours: Any, original: Any, samples: int) -> Verification:
    indices = [i * len(ours) // samples for i in range(samples if len(ours) else 0)]
    largest, worst = 0.0, None
    for seed, index in enumerate(indices):
        for a, b in zip(_arrays(ours, index, seed), _arrays(original, index, seed), strict=True):
            difference = np.abs(a - b).max(initial=0) if a.shape == b.shape else np.inf
            if difference > largest:
                largest, worst = float(difference), f"sample {index}"
    return Verification(len(indices), largest, worst)
