"""Says whether image calls on this thread are deferred, and keeps account of those that are."""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from . import stack
from .dtypes import Array

if TYPE_CHECKING:
    from .._core import Store

Result = TypeVar("Result")
AllocateBytes = Callable[[int], Array]
Realise = Callable[[list[Any]], object]


@dataclass
class Report:
    """Counts what the hooks did. Only explain(), verify() and tests ask for one.

    Attributes:
        in_c: The calls that were deferred or done in C.
        forced: The calls that needed pixels early, each with the file and line that made it.
        declined: The calls that a hook passed on to the library, each with the reason.
        ns: The thread's processor time while the report was made.
        ns_in_c: The part of it that was spent on pixels in C.
    """

    in_c: Counter[str] = field(default_factory=Counter)
    forced: Counter[tuple[str, str]] = field(default_factory=Counter)
    declined: Counter[tuple[str, str]] = field(default_factory=Counter)
    ns: int = 0
    ns_in_c: int = 0


def private_memory(size: int) -> Array:
    return np.empty(size, np.uint8)


class Fetch:
    """Holds what the hooks need while one thread, or one worker process, makes batches.

    Attributes:
        store: The loader's JPEG index.
        allocate: Returns that many bytes of the memory in which batches are delivered.
        tracked: The deferred objects of the current batch, by id.
        is_used: Whether any call has run in C.
        new_transforms: How many different transform objects have been called.
    """

    def __init__(
        self,
        store: Store | None = None,
        allocate: AllocateBytes = private_memory,
        report: Report | None = None,
    ) -> None:
        self.store, self.allocate, self.report = store, allocate, report
        self.tracked: dict[int, tuple[Callable[[], Any], Realise]] = {}
        self.is_used = False
        self.new_transforms = 0


class _State(threading.local):
    """A worker process sets the class's attribute, which all of its threads then see."""

    fetch: Fetch | None = None


state = _State()


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """Lets this thread call the libraries as they are."""
    outer, state.fetch = state.fetch, None
    try:
        yield
    finally:
        state.fetch = outer


def track(deferred: Any, realise: Realise) -> None:
    """Has `realise` called with a list of all such objects that outlive the current fetch."""
    if (fetch := state.fetch) is not None:
        fetch.tracked[id(deferred)] = weakref.ref(deferred), realise


def hold(thing: object) -> None:
    """Keeps an object alive until the current fetch ends, however it ends."""
    if (fetch := state.fetch) is not None:
        fetch.tracked[id(thing)] = (lambda: thing), list.clear


def settle(fetch: Fetch) -> None:
    """Computes the tracked objects that are still alive, and forgets them all."""
    while fetch.tracked:
        for realise, survivors in _take_survivors(fetch).items():
            realise(survivors)


def forget(fetch: Fetch) -> None:
    """Leaves the tracked objects deferred. Each is still computed if it is ever used."""
    fetch.tracked.clear()


def _take_survivors(fetch: Fetch) -> dict[Realise, list[Any]]:
    """The weak references end with this call, since torch cannot swap a tensor that has one."""
    tracked, fetch.tracked = fetch.tracked, {}
    survivors: dict[Realise, list[Any]] = {}
    for reference, realise in list(tracked.values()):
        if (deferred := reference()) is not None:
            survivors.setdefault(realise, []).append(deferred)
    return survivors


def ran_in_c(call: str) -> None:
    if (fetch := state.fetch) is not None:
        fetch.is_used = True
        if fetch.report is not None:
            fetch.report.in_c[call] += 1


def forced(call: str) -> None:
    """Notes that a call with no native step needed a deferred object's pixels."""
    if (fetch := state.fetch) is not None and fetch.report is not None:
        fetch.report.forced[call, _callers_line()] += 1


def declined(call: str, reason: str) -> None:
    if (fetch := state.fetch) is not None and fetch.report is not None:
        fetch.report.declined[call, reason] += 1


def in_c(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls a function of the extension, and counts its time if a report is being made."""
    if (fetch := state.fetch) is None or fetch.report is None:
        return function(*arguments)
    start = time.thread_time_ns()
    try:
        return function(*arguments)
    finally:
        fetch.report.ns_in_c += time.thread_time_ns() - start


def _callers_line() -> str:
    """Returns the innermost line of the user's, or else the nearest of a library that they use."""
    nearest = ""
    for frame in stack.frames():
        if stack.module_of(frame).startswith(("fastloader._execute", "fastloader._inspect")):
            break  # The frames beyond asked for the sample, and have no part in making it.
        if stack.is_users(frame):
            return stack.line_of(frame)
        if not (nearest or stack.is_in_between(frame)):
            nearest = stack.line_of(frame)
    return nearest
