"""Chooses what verify() compares, and compares a dataset's samples with and without the hooks."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _core
from .._adapters.hooks import hooked
from .._base.dtypes import Array
from .._base.reseeding import seeded
from .._batch.collation import as_array, map_leaves
from .._io.store import jpeg_index_store
from .._order.order import Order
from .._order.share import Share
from .._plan.plan import Plan
from ..datasets._source import Source
from .rehearsal import rehearse
from .verification import Verification, difference, summarize, verify, verify_rows

_SECONDS = 600


def verify_plan(source: Source, order: Order, plan: Plan, samples: int) -> Verification:
    """Compares up to `samples` samples, as the plan makes them, with the reference."""
    config = order.config
    if not plan.is_native:
        is_comparable = plan.defers and not source.is_one_shot
        return _compare(source, order, samples) if is_comparable else summarize([])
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


def _arrays(sample: Any) -> list[Array]:
    leaves: list[Any] = []
    map_leaves(lambda leaf: leaves.append(as_array(leaf)), sample)
    return [leaf for leaf in leaves if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf"]


def _named_samples(source: Source, order: Order, count: int) -> Iterator[tuple[str, Any]]:
    if not order.has_keys:
        for number, sample in enumerate(itertools.islice(source.samples, count)):
            yield f"sample {number}", sample
        return
    for number, key in enumerate(_some_keys(source, order, count)):
        try:
            yield f"sample {number if order.deals_itself else key}", source.samples[key]
        except Exception:
            if order.config.on_error == "raise":
                raise


def _take(source: Source, order: Order, count: int, with_hooks: bool) -> list[Any]:
    """Returns the samples' names and arrays, or nothing if the hooks did none of the work."""
    store = jpeg_index_store(order.config.jpeg_index)
    with seeded(0), hooked(store) if with_hooks else contextlib.nullcontext() as report:
        samples = [(name, _arrays(sample)) for name, sample in _named_samples(source, order, count)]
    return samples if report is None or report.in_c else []


def _difference(ours: list[Array], expected: list[Array]) -> float:
    if [array.shape for array in ours] != [array.shape for array in expected]:
        return np.inf
    return max(map(difference, ours, expected), default=0.0)


def _compare(source: Source, order: Order, count: int) -> Verification:
    """Both sides start from copies of this process, and so from the same state of the dataset."""
    take = functools.partial(_take, source, order, count)
    if not (ours := rehearse(source, order.config, functools.partial(take, True), _SECONDS)):
        return summarize([])
    expected = rehearse(source, order.config, functools.partial(take, False), _SECONDS)
    missing: tuple[str, list[Array]] = "a missing sample", []
    pairs = itertools.zip_longest(ours, expected, fillvalue=missing)
    return summarize((name, _difference(a, b)) for (name, a), (_, b) in pairs)
