"""Puts a function of ours around each fetch that one of torch's iterators or workers makes."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import _DatasetKind, get_worker_info

from ...transforms._generators import Generator
from . import twisters

# It is given what torch's sampler gave, and returns the batch.
Fetch = Callable[[Any], Any]
Wrap = Callable[[Fetch], Fetch]


def _wrapped(fetcher: Any, wrap: Wrap) -> Any:
    # The function keeps the fetcher alive, since the fetcher's own `fetch` may refer to it weakly.
    return SimpleNamespace(fetch=wrap(fetcher.fetch), fetcher=fetcher)


def wrap_own_fetches(iterator: Any, wrap: Wrap) -> None:
    """Serves an iterator without workers."""
    iterator._dataset_fetcher = _wrapped(iterator._dataset_fetcher, wrap)


def wrap_workers_fetches(loader: Any, prepare: Callable[[int], None], wrap: Wrap) -> None:
    """Changes the loader so that each worker calls `prepare` last as it starts, and then `wrap` for
    each epoch. Both must belong to one object, so that a spawned worker has one copy of that."""
    setup = _Setup(loader.worker_init_fn, loader.collate_fn, prepare, wrap)
    vars(loader).update(worker_init_fn=setup, collate_fn=setup)


class _Setup:
    """Is the worker_init_fn. It also stands for the collate_fn, which marks the loader's fetchers,
    since the dataset may have a loader of its own."""

    def __init__(
        self, initialise: Any, collate: Any, prepare: Callable[[int], None], wrap: Wrap
    ) -> None:
        self._initialise, self._collate = initialise, collate
        self._prepare, self._wrap = prepare, wrap

    def __call__(self, number: int) -> None:
        if self._initialise is not None:
            self._initialise(number)
        self._prepare(number)
        create: Any = _DatasetKind.create_fetcher

        def create_fetcher(kind: Any, dataset: Any, batches: Any, collate: Any, *rest: Any) -> Any:
            if collate is not self:
                return create(kind, dataset, batches, collate, *rest)
            return _wrapped(create(kind, dataset, batches, self._collate, *rest), self._wrap)

        _DatasetKind.create_fetcher = create_fetcher  # type: ignore[method-assign]


def seed_worker(base_seed: int, then: Callable[[int], None] | None, number: int) -> None:
    """A worker_init_fn that leaves the worker as if torch had drawn this seed for its workers."""
    object.__setattr__(get_worker_info(), "seed", base_seed + number)
    torch.manual_seed(base_seed + number)
    states = twisters.worker_states(base_seed, number, None)
    twisters.write_global(states, (Generator.PYTHON, Generator.NUMPY))
    if then is not None:
        then(number)


def workers_error(number: int) -> Callable[[], None]:
    """Returns what raises the current exception in the consumer, in the words of torch's loader."""
    error = ExceptionWrapper(where=f"in DataLoader worker process {number}")  # type: ignore[no-untyped-call]
    return error.reraise
