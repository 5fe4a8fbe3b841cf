"""What iter(loader) returns, on every route."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

from ._store import flush_stores


class Closable(Protocol):
    def close(self) -> None: ...


class Route(Closable, Protocol):
    def __next__(self) -> Any: ...


Kept = TypeVar("Kept", bound=Closable)


class Resources:
    """An iterator's running parts. They refer to neither it nor the loader, so that dropping
    those ends them."""

    def __init__(self) -> None:
        self.route: Route | None = None
        self.process = os.getpid()
        self._workers: dict[object, Any] = {}

    @property
    def is_fresh(self) -> bool:
        return not self._workers

    def workers(self, kind: object, start: Callable[[], Kept]) -> Kept:
        """The same from epoch to epoch, until `close`."""
        if kind not in self._workers:
            self._workers[kind] = start()
        kept: Kept = self._workers[kind]
        return kept

    def end_epoch(self) -> None:
        route, self.route = self.route, None
        if route is not None and self.process == os.getpid():
            route.close()

    def close(self) -> None:
        self.end_epoch()
        while self._workers:
            _, workers = self._workers.popitem()
            if self.process == os.getpid():
                workers.close()


def _close(reference: weakref.ref[Resources]) -> None:
    if (resources := reference()) is not None:
        resources.close()


class BatchIterator(Iterator[Any]):
    def __init__(self, counts: Counter[str], persistent: bool) -> None:
        self.resources = Resources()
        self._counts = counts
        self._persistent = persistent
        self._lock = threading.RLock()
        self._finish: Callable[[Any], Any] = lambda batch: batch
        self._length: Callable[[], int] = lambda: 0
        # For the interpreter's exit. Weak, since the user's callbacks may lead back to the loader.
        weakref.finalize(self, _close, weakref.ref(self.resources))

    def __del__(self) -> None:
        self.resources.close()

    def begin(self, route: Route, finish: Callable[[Any], Any], length: Callable[[], int]) -> None:
        self.resources.route, self._finish, self._length = route, finish, length

    def __len__(self) -> int:
        return self._length()

    def __bool__(self) -> bool:
        return True

    def __next__(self) -> Any:
        if self.resources.process != os.getpid():
            raise RuntimeError(
                "this iterator's workers stayed behind when the process forked; "
                "call iter() on the loader again"
            )
        start = time.perf_counter_ns()
        with self._lock:
            route = self.resources.route
            if route is None:
                raise StopIteration
            try:
                batch = next(route)
            except StopIteration:
                if route is self.resources.route:
                    self._end()
                raise
            self._counts["batches"] += 1
            self._counts["ns/wait"] += time.perf_counter_ns() - start
        return self._finish(batch)

    def _end(self) -> None:
        if self._persistent:
            self.resources.end_epoch()
        else:
            self.resources.close()
        flush_stores()

    def __getstate__(self) -> None:
        raise TypeError("a loader's iterator cannot be pickled")
