"""Chooses what verify() compares, and compares a dataset with its native copy."""

import contextlib
import itertools
from typing import Any

import numpy as np

from .. import _core
from .._base.global_generators import seeded
from .._batch.collation import as_array, map_leaves
from .._io.store import jpeg_index_store
from .._order.order import Order
from .._order.share import Share
from .._plan.plan import Plan
from ..datasets._source import Source
from .verification import Verification, difference, summarize, verify, verify_rows


def verify_plan(source: Source, order: Order, plan: Plan, samples: int) -> Verification:
    """Compares up to `samples` samples, as the plan makes them, with the reference."""
    config = order.config
    if not plan.is_native:
        ours = plan.dataset_for_threads(jpeg_index_store(config.jpeg_index))
        return _compare(ours, source.samples, samples)
    keys, passes_over_bad = _some_keys(source, order, samples), config.on_error != "raise"
    if plan.rows is not None:
        return verify_rows(plan.rows.table, source.dataset, keys, passes_over_bad)
    assert plan.engine is not None
    seeded_keys = [(key, _core.key(config.seed or 0, i)) for i, key in enumerate(keys)]
    return verify(plan.engine.feed, seeded_keys, passes_over_bad)


def _some_keys(source: Source, order: Order, count: int) -> list[Any]:
    if order.deals_itself:
        with contextlib.closing(source.records(Share())) as records:
            return list(itertools.islice(records, count))
    size = len(source.dataset)
    return [i * size // count for i in range(count if size else 0)]


def _arrays(dataset: Any, index: int, seed: int) -> list[Any]:
    leaves: list[Any] = []
    with seeded(seed):
        map_leaves(lambda leaf: leaves.append(as_array(leaf)), dataset[index])
    return [leaf for leaf in leaves if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf"]


def _compare(ours: Any, original: Any, samples: int) -> Verification:
    if ours is original or not (hasattr(ours, "__len__") and hasattr(ours, "__getitem__")):
        return Verification(0, 0.0, None)
    indices = [i * len(ours) // samples for i in range(samples if len(ours) else 0)]
    differences = []
    for seed, index in enumerate(indices):
        pairs = zip(_arrays(ours, index, seed), _arrays(original, index, seed), strict=True)
        each = (difference(a, b) if a.shape == b.shape else np.inf for a, b in pairs)
        differences.append((f"sample {index}", max(each, default=0.0)))
    return summarize(differences)
