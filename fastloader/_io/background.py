"""Runs a generator on a thread, ahead of its consumer."""

import contextlib
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Generic, TypeVar

from .._base.threads import STOP_SECONDS, join_by

T = TypeVar("T")

_CHECK_SECONDS = 0.1


class BackgroundReader(Generic[T]):
    """Starts a thread that queues the items of a generator.

    Args:
        pieces: Yields each item together with its cost.
        budget: The thread pauses while the queued items cost at least this much.
        interrupt: Is called from another thread to make a blocked generator return.
    """

    def __init__(
        self,
        pieces: Generator[tuple[T, int], None, None],
        budget: int,
        interrupt: Callable[[], None] | None = None,
    ) -> None:
        self._interrupt = interrupt
        self._process = os.getpid()
        self._changed = threading.Condition()  # It guards all the fields below.
        self._budget = budget
        self._ready: deque[tuple[T, int]] = deque()
        self._cost = 0
        self._error: BaseException | None = None
        self._has_ended = self._is_stopped = False
        self._thread = threading.Thread(
            target=self._run, args=(pieces,), name="fastloader-stream", daemon=True
        )
        self._thread.start()

    def _run(self, pieces: Generator[tuple[T, int], None, None]) -> None:
        try:
            with contextlib.closing(pieces):
                for piece in pieces:
                    with self._changed:
                        self._ready.append(piece)
                        self._cost += piece[1]
                        self._changed.notify()
                        while self._cost >= self._budget and not self._is_stopped:
                            self._changed.wait()
                        if self._is_stopped:
                            return
        except BaseException as error:
            self._error = error
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify()

    def set_budget(self, budget: int) -> None:
        with self._changed:
            self._budget = budget
            self._changed.notify()

    def _wait(self, timeout: float, closed: threading.Event | None) -> None:
        deadline = time.monotonic() + (timeout or math.inf)
        while not (self._ready or self._has_ended):
            if closed is not None and closed.is_set():
                raise RuntimeError("the stream was closed")
            if (left := deadline - time.monotonic()) <= 0:
                raise RuntimeError(f"the stream timed out after {timeout} seconds")
            self._changed.wait(min(left, _CHECK_SECONDS))

    def items(self, timeout: float, closed: threading.Event | None = None) -> Iterator[T]:
        """Yields the items in order, and then raises the generator's error if it had one.

        A wait ends in RuntimeError after `timeout` seconds, unless that is 0, or once `closed` is
        set.
        """
        while True:
            with self._changed:
                if not self._ready:
                    self._wait(timeout, closed)
                if not self._ready:
                    break
                item, cost = self._ready.popleft()
                self._cost -= cost
                # Waking the thread for every item would cost more than making the item.
                if self._cost <= self._budget * 3 // 4:
                    self._changed.notify()
            yield item
        if self._error is not None:
            raise self._error

    def _stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify()
        if self._interrupt is not None:
            self._interrupt()


def stop_all(readers: Iterable[BackgroundReader[Any]]) -> None:
    """Stops the readers and waits briefly for them. One that is blocked ends when it wakes.

    A forked child leaves its parent's readers alone.
    """
    if sys.is_finalizing():  # The threads are frozen by now, perhaps with their lock held.
        return
    ours = [reader for reader in readers if reader._process == os.getpid()]
    for reader in ours:
        reader._stop()
    join_by(time.monotonic() + STOP_SECONDS, [reader._thread for reader in ours])
