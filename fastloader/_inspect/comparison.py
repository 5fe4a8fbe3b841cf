"""Compares a dataset with its native copy, from the same seeds."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.dtypes import widen
from .._base.global_generators import seeded
from .._batch.collation import as_array, map_leaves
from .verification import Verification


def _arrays(dataset: Any, index: int, seed: int) -> list[Any]:
    leaves: list[Any] = []
    with seeded(seed):
        map_leaves(lambda leaf: leaves.append(as_array(leaf)), dataset[index])
    return [
        widen(leaf) for leaf in leaves if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf"
    ]


def compare(ours: Any, original: Any, samples: int) -> Verification:
    if ours is original or not (hasattr(ours, "__len__") and hasattr(ours, "__getitem__")):
        return Verification(0, 0.0, None)
    indices = [i * len(ours) // samples for i in range(samples if len(ours) else 0)]
    largest, worst = 0.0, None
    for seed, index in enumerate(indices):
        for a, b in zip(_arrays(ours, index, seed), _arrays(original, index, seed), strict=True):
            difference = np.abs(a - b).max(initial=0) if a.shape == b.shape else np.inf
            if difference > largest:
                largest, worst = float(difference), f"sample {index}"
    return Verification(len(indices), largest, worst)
