"""What iter(loader) returns, on every route."""

from __future__ import annotations

import contextlib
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
        # A new route may wait for a stream, and close() must reach it. It is kept apart from
        # `route`, since it may be the next epoch's.
        self.filling: Closable | None = None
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
        parts = self.route, self.filling, self.source
        self.route = self.filling = self.source = None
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
        # The batch on its way to the consumer, as the route gave it and then as it was finished.
        self._in_hand: list[Any] = []
        self._is_taking = False  # It stays set if Ctrl-C comes inside the route.
        # For the interpreter's exit. Weak, since the user's callbacks may lead back to the loader.
        weakref.finalize(self, _close, weakref.ref(self._resources))

    def __del__(self) -> None:
        self._resources.close()

    def _begin(self, route: Route, epoch: Handover) -> None:
        self._resources.route, self._epoch, self._in_hand = route, epoch, []
        self._is_taking = False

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
        mark = None
        # The batch is counted last, and Ctrl-C from then until the return takes that back.
        try:
            with self._lock:
                batch, progress = self._meter.time(self._next_batch), self._epoch.progress
                in_hand, mark = self._in_hand, progress.mark()
                self._in_hand = []
                progress.advance(mark)
                return batch
        except BaseException:
            if mark is not None:
                self._in_hand = in_hand
                progress.go_back(mark)
            raise

    def _next_batch(self) -> Any:
        epoch, progress, in_hand = self._epoch, self._epoch.progress, self._in_hand
        if not in_hand:
            self._take()
        if epoch.at_first_batch is not None and progress.position.batches == progress.skipped:
            epoch.at_first_batch()
        if progress.position.batches + 1 == epoch.last and self._resources.route is not None:
            self._end()
        if len(in_hand) == 1:
            try:
                in_hand.append(epoch.finish(in_hand[0]))
            except Exception:
                in_hand.clear()
                progress.advance()
                raise
        return in_hand[1]

    def _take(self) -> None:
        route, progress = self._resources.route, self._epoch.progress
        if route is None:
            progress.has_ended |= progress.position.batches == self._epoch.last
            raise StopIteration
        follows_interrupt, self._is_taking = self._is_taking, True
        try:
            # This runs in C, so Ctrl-C cannot come between the route's return and the list.
            self._in_hand.extend(map(next, (route,)))
        except Exception as error:
            self._is_taking = False
            if progress.used_up_a_batch(error):
                progress.advance()
            raise
        self._is_taking = False
        if self._in_hand:
            return
        if route is self._resources.route:
            # A generator that was interrupted looks like one that has ended.
            progress.was_interrupted |= follows_interrupt and not self._has_given_all()
            progress.has_ended = progress.broken_by is None and not progress.was_interrupted
            self._end()
            if progress.was_interrupted:
                raise RuntimeError(
                    "Ctrl-C interrupted the sampler or the stream, so this epoch cannot go on; "
                    "state_dict() resumes it"
                )
        raise StopIteration

    def _has_given_all(self) -> bool:
        with contextlib.suppress(TypeError):
            return self._epoch.progress.position.batches == len(self)
        return False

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
