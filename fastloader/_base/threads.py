"""Waits for the results of Python threads, and for the threads to end."""

import ctypes
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

STOP_SECONDS = 0.3
_EXIT_SECONDS = 10
# These threads were still working on a sample when they were told to stop.
_stragglers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def results_in_order(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Works like `pool.map`, but submits only `ahead` items beyond the one that is awaited."""
    tasks: deque[Future[Result]] = deque()
    for item in items:
        tasks.append(pool.submit(function, item))
        if len(tasks) > ahead:
            yield tasks.popleft().result()
    while tasks:
        yield tasks.popleft().result()


def join_by(deadline: float, threads: Sequence[threading.Thread]) -> None:
    """Waits for the threads until `deadline`, a time of time.monotonic().

    It skips the current thread, since the garbage collector may close a loader on one of the
    loader's own threads.
    """
    for thread in threads:
        if thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                _stragglers.add(thread)


def _end_stragglers() -> None:
    """Raises SystemExit in each thread that is still working, and waits for it to end.

    A thread that returns from one of torch's operations while the interpreter is shutting down
    would abort the process.
    """
    threads = [thread for thread in _stragglers if thread.is_alive()]
    if "torch" not in sys.modules or not threads:
        return
    for thread in threads:
        ident = ctypes.c_ulong(thread.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
    join_by(time.monotonic() + _EXIT_SECONDS, threads)


# At exit the newest finalizer runs first, so this one follows those that close the iterators.
weakref.finalize(_stragglers, _end_stragglers)
