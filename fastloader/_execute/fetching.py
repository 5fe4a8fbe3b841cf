"""Fetches a batch's samples in Python, with the hooks on and under an `on_error` policy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._adapters.fetches import Fetches, FetchFunction, run_unhooked
from .._base.errors import BadSample, no_replacement
from .._base.options import OnError
from .._batch.collation import BatchMemory
from .._io.store import jpeg_index_store
from .._order.tickets import Tickets
from .epoch import Epoch

# It is given a function that makes a batch, and that function's argument.
RunFetch = Callable[[FetchFunction, Any], Any]


def fetch_runner(epoch: Epoch, memory: BatchMemory) -> RunFetch:
    """Returns what runs each of the epoch's fetches in this process."""
    if not epoch.plan.defers:
        return run_unhooked
    return Fetches(jpeg_index_store(epoch.config.jpeg_index), memory).run


def fetch_batch(dataset: Any, keys: list[Any]) -> Any:
    if getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(keys)
    return [dataset[key] for key in keys]


def fetch_sample(dataset: Any, key: Any, is_batched: bool) -> Any:
    """Fetches one sample as torch would, which uses `__getitems__` only if it makes batches."""
    return fetch_batch(dataset, [key])[0] if is_batched else dataset[key]


def fetch_each(
    fetch_one: Callable[[int, Any], Any], tickets: Tickets, on_error: OnError, bad: list[BadSample]
) -> list[Any]:
    """Passes over bad samples, by the rules of the native route, and appends them to `bad`."""
    samples: list[Any] = []
    for slot, key in enumerate(tickets.keys):
        try:
            samples.append(fetch_one(slot, key))
        except Exception as error:
            if on_error == "raise":
                raise
            bad.append(BadSample(key, getattr(error, "_sample_name", None), error))
            if on_error == "replace" or (not samples and slot == len(tickets.keys) - 1):
                samples.append(_replacement(fetch_one, tickets, slot, error))
    return samples


def _replacement(
    fetch_one: Callable[[int, Any], Any], tickets: Tickets, slot: int, error: Exception
) -> Any:
    for key in tickets.replacements(slot):
        try:
            return fetch_one(slot, key)
        except Exception as another:
            error = another
    raise no_replacement(error)
