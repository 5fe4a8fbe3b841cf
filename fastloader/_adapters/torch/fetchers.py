"""Puts our code into torch's fetchers, and into the start of its worker processes.

A worker has one worker_init_fn, a `_Setup`. `run_first` and `add_layer` extend that of a loader.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Protocol

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import _DatasetKind, get_worker_info

from ...transforms._generators import Generator
from ..fetches import FetchFunction
from . import twisters

_Step = Callable[[int], None]  # It is given the worker's number.


class Layer(Protocol):
    """Goes around each fetch of a worker process, which has its own copy."""

    def prepare(self, worker: int) -> None:
        """Is called once, after the user's worker_init_fn."""

    def wrap(self, fetch: FetchFunction) -> FetchFunction:
        """Is called at the start of each epoch."""


@dataclass(frozen=True, eq=False)
class _Setup:
    """Runs our first steps and the user's worker_init_fn, and then puts the layers in place."""

    steps: tuple[_Step, ...]
    layers: tuple[Layer, ...] = ()

    def __call__(self, worker: int) -> None:
        for step in self.steps:
            step(worker)
        for layer in self.layers:
            layer.prepare(worker)
        if self.layers:
            _DatasetKind.create_fetcher = _Fetchers(self.layers).create  # type: ignore[method-assign]


class _Fetchers:
    """Makes the fetchers of a worker's loop. Those of a loader inside the dataset get no layers."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._create: Any = _DatasetKind.create_fetcher
        self._thread, self._is_in_dataset = threading.get_ident(), False

    def create(self, *arguments: Any, **options: Any) -> Any:
        if self._is_in_dataset or threading.get_ident() != self._thread:
            return self._create(*arguments, **options)
        fetcher = self._in_dataset(self._create, *arguments, **options)
        # A strong reference would be a cycle, and keep an iterable's files open after its epoch.
        method: Any = weakref.WeakMethod(fetcher.fetch)

        def fetch(task: Any) -> Any:
            return method()(task)

        layered: FetchFunction = fetch
        for layer in self._layers:
            layered = layer.wrap(layered)
        fetcher.fetch = functools.partial(self._in_dataset, layered)
        return fetcher

    def _in_dataset(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._is_in_dataset = True
        try:
            return function(*arguments, **options)
        finally:
            self._is_in_dataset = False


def _setup_of(loader: Any) -> _Setup:
    given = loader.worker_init_fn
    return given if isinstance(given, _Setup) else _Setup(() if given is None else (given,))


def run_first(loader: Any, step: _Step) -> None:
    """Changes the loader so that each worker calls `step` before all that it has been given."""
    setup = _setup_of(loader)
    loader.worker_init_fn = replace(setup, steps=(step, *setup.steps))


def add_layer(loader: Any, layer: Layer) -> None:
    """Changes the loader so that its workers fetch through `layer`, outside any earlier ones."""
    setup = _setup_of(loader)
    loader.worker_init_fn = replace(setup, layers=(*setup.layers, layer))


def wrap_own_fetches(iterator: Any, wrap: Callable[[FetchFunction], FetchFunction]) -> None:
    """Does what a layer does, for an iterator without workers."""
    iterator._dataset_fetcher = SimpleNamespace(fetch=wrap(iterator._dataset_fetcher.fetch))


def stand_in_for_dataset(loader: Any, stand_in: Any) -> None:
    """Changes the loader's dataset. In a worker, get_worker_info() still gives the former one."""
    run_first(loader, functools.partial(_show_dataset, loader.dataset))
    vars(loader)["dataset"] = stand_in


def _show_dataset(dataset: Any, worker: int) -> None:
    object.__setattr__(get_worker_info(), "dataset", dataset)


def seed_worker(base_seed: int, worker: int) -> None:
    """Leaves the worker as if torch had drawn this seed for its workers."""
    object.__setattr__(get_worker_info(), "seed", base_seed + worker)
    torch.manual_seed(base_seed + worker)
    states = twisters.worker_states(base_seed, worker, None)
    twisters.write_global(states, (Generator.PYTHON, Generator.NUMPY))


def workers_error(number: int) -> Callable[[], None]:
    """Returns what raises the current exception in the consumer, in the words of torch's loader."""
    error = ExceptionWrapper(where=f"in DataLoader worker process {number}")  # type: ignore[no-untyped-call]
    return error.reraise
