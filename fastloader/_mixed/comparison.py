"""Compares a dataset with its native copy, from the same seeds."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._batches.collation import as_array, map_leaves
from .._common.dtypes import widen
from .._common.global_generators import seeded
from .._planning.verification import Verification


def _arrays(dataset: Any, index: int, seed: int) -> list[Any]:
    leaves: list[Any] = []
    with seeded(seed):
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
