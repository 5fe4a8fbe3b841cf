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

# It is given a batch's keys, or whatever else stands for the batch, and returns the batch.
FetchFunction = Callable[[Any], Any]
# Putting the hooks on and off takes as long as a batch of tiny samples does. Until a dataset has
# made use of one, they are tried only this often.
_TRIAL_SECONDS = 0.02


class Fetches:
    """Serves one epoch, on any number of threads."""

    def __init__(self, store: _core.Store | None, memory: BatchMemory) -> None:
        self._store, self._memory = store, memory
        self._of_thread = threading.local()
        self._next_trial = 0.0

    def run(self, make: FetchFunction, argument: Any) -> Any:
        """Returns `make(argument)`, in which nothing is deferred any longer."""
        try:
            fetch: Fetch = self._of_thread.fetch
        except AttributeError:
            fetch = self._of_thread.fetch = Fetch(self._store, self._memory.allocate)
        if has_hooks := fetch.is_used or time.monotonic() >= self._next_trial:
            self._next_trial = 0.0 if fetch.is_used else time.monotonic() + _TRIAL_SECONDS
        outer = state.fetch
        try:
            if has_hooks:
                hooks.acquire(fetch)
            state.fetch = fetch
            batch = make(argument)
            if fetch.tracked:
                deferring.settle(fetch)
            self._leave(fetch, outer, has_hooks)  # In a `finally`, Ctrl-C could cut this short.
        except BaseException:
            deferring.forget(fetch)  # The traceback keeps the samples alive, but nobody wants them.
            self._leave(fetch, outer, has_hooks)
            raise
        return batch

    def _leave(self, fetch: Fetch, outer: Fetch | None, has_hooks: bool) -> None:
        state.fetch = outer
        if has_hooks:
            hooks.release(fetch)
            self._memory.end_batch()


def run_unhooked(make: FetchFunction, argument: Any) -> Any:
    """Does the same for `native=False`, whose loader may be inside another loader's dataset."""
    if state.fetch is None:
        return make(argument)
    with deferring.suspended():
        return make(argument)
