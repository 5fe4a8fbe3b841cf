"""What iter(loader) returns, on every route."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

from .._common.store import flush_stores
from .._measuring.meter import Meter
from .._resuming.position import Progress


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
        self.source: Closable | None = None  # of the route's tickets
        self.ahead: Closable | None = None  # what has been begun of the next epoch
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
        parts, self.route, self.source = (self.route, self.source), None, None
        self._close(*parts)

    def _close(self, *parts: Closable | None) -> None:
        for part in parts:
            if part is not None and self.process == os.getpid():
                part.close()

    def close(self) -> None:
        self.end_epoch()
        ahead, self.ahead = self.ahead, None
        self._close(ahead)
        while self._workers:
            self._close(self._workers.popitem()[1])


def _close(reference: weakref.ref[Resources]) -> None:
    if (resources := reference()) is not None:
        resources.close()


class Handover(NamedTuple):
    """What an iterator needs for one epoch, beside its route."""

    finish: Callable[[Any], Any]
    length: Callable[[], int]
    progress: Progress
    at_first_batch: Callable[[], None] | None
    # Begins the next epoch. Called after batch number `last`, or else at the end.
    look_ahead: Callable[[Resources], None] | None = None
    last: int | None = None


class BatchIterator(Iterator[Any]):
    def __init__(self, meter: Meter, persistent: bool) -> None:
        self._resources = Resources()
        self._meter = meter
        self._persistent = persistent
        self._lock = threading.RLock()
        self._epoch: Handover
        self._in_hand: list[Any] = []  # a batch that Ctrl-C has kept from the consumer
        # For the interpreter's exit. Weak, since the user's callbacks may lead back to the loader.
        weakref.finalize(self, _close, weakref.ref(self._resources))

    def __del__(self) -> None:
        self._resources.close()

    def _begin(self, route: Route, epoch: Handover) -> None:
        self._resources.route, self._epoch, self._in_hand = route, epoch, []

    def __len__(self) -> int:
        return self._epoch.length()

    def __bool__(self) -> bool:
        return True

    def __next__(self) -> Any:
        if self._resources.process != os.getpid():
            raise RuntimeError(
                "this iterator's workers stayed behind when the process forked; "
                "call iter() on the loader again"
            )
        with self._lock:
            return self._meter.time(self._next_batch)

    def _next_batch(self) -> Any:
        epoch, progress = self._epoch, self._epoch.progress
        if not self._in_hand:
            self._in_hand.append(self._take())
        if epoch.at_first_batch is not None and progress.position.batches == progress.skipped:
            epoch.at_first_batch()
        if progress.position.batches + 1 == epoch.last and self._resources.route is not None:
            self._end()
        try:
            batch = epoch.finish(self._in_hand[0])
        except Exception:
            self._let_go()
            raise
        self._let_go()
        return batch

    def _let_go(self) -> None:
        self._in_hand.clear()
        self._epoch.progress.advance()

    def _take(self) -> Any:
        route, progress = self._resources.route, self._epoch.progress
        if route is None:
            progress.has_ended |= progress.position.batches == self._epoch.last
            raise StopIteration
        try:
            return next(route)
        except StopIteration:
            if route is not self._resources.route:
                raise
            progress.has_ended = progress.broken_by is None and not progress.was_interrupted
            self._end()
            if progress.was_interrupted:
                raise RuntimeError(
                    "Ctrl-C interrupted the sampler or the stream, so this epoch cannot go on; "
                    "state_dict() resumes it"
                ) from None
            raise
        except Exception as error:
            if progress.used_up_a_batch(error):
                progress.advance()
            raise

    def _end(self) -> None:
        if self._persistent:
            self._resources.end_epoch()
        else:
            self._resources.close()
        if self._epoch.look_ahead is not None:
            self._epoch.look_ahead(self._resources)
        flush_stores()

    def __getstate__(self) -> None:
        raise TypeError("a loader's iterator cannot be pickled")
