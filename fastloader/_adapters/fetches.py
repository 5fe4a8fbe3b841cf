"""Runs fetches in the user's own process, with the hooks on only while each one lasts."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from .. import _core
from .._base import deferring
from .._base.deferring import Fetch, state
from .._batch.collation import BatchMemory
from . import hooks

# Putting the hooks on and off takes as long as a batch of tiny samples does. Until a dataset has
# made use of one, they are tried only this often.
_TRIAL_SECONDS = 0.02


class Fetches:
    """Serves one epoch, on any number of threads."""

    def __init__(self, store: _core.Store | None, memory: BatchMemory) -> None:
        self._store, self._memory = store, memory
        self._of_thread = threading.local()
        self._next_trial = 0.0

    def run(self, make: Callable[[Any], Any], argument: Any) -> Any:
        """Returns `make(argument)`, in which nothing is deferred any longer."""
        try:
            fetch: Fetch = self._of_thread.fetch
        except AttributeError:
            fetch = self._of_thread.fetch = Fetch(self._store, self._memory.allocate)
        if not fetch.is_used:
            if (now := time.monotonic()) < self._next_trial:
                return _deferring(fetch, make, argument)
            self._next_trial = now + _TRIAL_SECONDS
        hooks.acquire()
        try:
            return _deferring(fetch, make, argument)
        finally:
            hooks.release()
            self._memory.end_batch()
            if fetch.is_used:
                self._next_trial = 0.0


def _deferring(fetch: Fetch, make: Callable[[Any], Any], argument: Any) -> Any:
    outer = state.fetch
    try:
        state.fetch = fetch
        deferring.under_way.add(fetch)
        batch = make(argument)
        if fetch.tracked:
            deferring.settle(fetch)
        return batch
    finally:
        state.fetch = outer
        deferring.under_way.discard(fetch)


def run_unhooked(make: Callable[[Any], Any], argument: Any) -> Any:
    """Does the same for `native=False`, whose loader may be inside another loader's dataset."""
    if state.fetch is None:
        return make(argument)
    with deferring.suspended():
        return make(argument)
