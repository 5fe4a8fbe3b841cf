"""Python threads that each take the next batch to make."""

from __future__ import annotations

import concurrent.futures as futures
import contextlib
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._base.errors import BadSample
from .._base.patches import look_again
from .._base.threads import STOP_SECONDS, join_by
from .._order.tickets import Tickets


@dataclass(eq=False)
class Job:
    """One batch for a thread to make.

    Attributes:
        reserved: What the consumer's thread has set aside for the batch.
        ns: The time that making it took.
        sample_ns: Each sample's time and slot.
    """

    tickets: Tickets
    result: futures.Future[Any] = field(default_factory=futures.Future)
    bad: list[BadSample] = field(default_factory=list)
    abandoned: bool = False
    reserved: Any = None
    ns: int = 0
    sample_ns: list[tuple[int, int]] = field(default_factory=list)


Make = Callable[[Job], Any]


def _run(make: Make, job: Job, caught: type[BaseException]) -> None:
    start = time.perf_counter_ns()
    try:
        batch = make(job)
        job.ns = time.perf_counter_ns() - start
        job.result.set_result(batch)
    except caught as error:
        job.result.set_exception(error)


class Threads:
    """A pool of daemons. The threads of concurrent.futures would hold up Python's exit."""

    def __init__(self, count: int, initialise: Callable[[int], None] | None) -> None:
        self._queue: queue.SimpleQueue[tuple[Make, Job] | None] = queue.SimpleQueue()
        self._initialise = initialise
        self._threads: list[threading.Thread] = []
        # These are queues because, unlike locks, they are safe for the garbage collector to use.
        self._alarms: list[queue.SimpleQueue[None]] = []
        self._limit = count
        self._is_closed = False
        try:
            for _ in range(count):
                self._add_thread()
        except BaseException:
            self.close()
            raise

    def _add_thread(self) -> None:
        alarm: queue.SimpleQueue[None] = queue.SimpleQueue()
        thread = threading.Thread(
            target=self._work,
            args=(len(self._threads), alarm),
            name="fastloader-python",
            daemon=True,
        )
        thread.start()
        self._alarms.append(alarm)
        self._threads.append(thread)

    def limit(self, count: int) -> None:
        """Adds threads, as far as the system allows, or lets those beyond `count` sleep."""
        self._limit = count
        with contextlib.suppress(RuntimeError):
            while len(self._threads) < count and not self._is_closed:
                self._add_thread()
        for alarm in self._alarms[:count]:
            alarm.put(None)
        if self._is_closed:  # Another thread may have closed it just now.
            self._dismiss()

    def tasks(self) -> list[int]:
        return [thread.native_id for thread in self._threads if thread.native_id]

    def _next_task(self, number: int, alarm: queue.SimpleQueue[None]) -> tuple[Make, Job] | None:
        while number >= self._limit and not self._is_closed:
            alarm.get()
        return self._queue.get()

    def _work(self, number: int, alarm: queue.SimpleQueue[None]) -> None:
        failure: BaseException | None = None
        try:
            if self._initialise is not None:
                self._initialise(number)
                look_again()
        except BaseException as error:
            failure = error
        while task := self._next_task(number, alarm):
            if failure is None:
                _run(*task, BaseException)
            else:
                task[1].result.set_exception(failure)
            del task

    def submit(self, make: Make, job: Job) -> None:
        if self._threads:
            self._queue.put((make, job))
        else:
            _run(make, job, Exception)

    def _dismiss(self) -> None:
        for alarm in self._alarms:
            self._queue.put(None)
            alarm.put(None)

    def close(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        self._is_closed = True
        self._dismiss()
        join_by(deadline, self._threads)
