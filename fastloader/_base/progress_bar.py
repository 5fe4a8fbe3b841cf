"""A progress bar on a terminal: rich's if it is installed, else a counter."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .text import printable

Show = Callable[[int], None]


def progress(label: str, total: int | None) -> AbstractContextManager[Show]:
    """Yields a function that takes the count done so far. Only a terminal shows anything."""
    if not _is_terminal():
        return nullcontext(lambda done: None)
    try:
        return _rich_bar(printable(label), total)
    except ImportError:
        return _counter(printable(label), total)


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no stderr, or it is closed.
        return False


@contextmanager
def _counter(label: str, total: int | None) -> Iterator[Show]:
    next_time = 0.0
    of_total = "" if total is None else f"/{total}"

    def show(done: int) -> None:
        nonlocal next_time
        if time.monotonic() >= next_time:
            next_time = time.monotonic() + 0.1
            print(f"\r{label} {done}{of_total}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _rich_bar(label: str, total: int | None) -> AbstractContextManager[Show]:
    from rich import progress as bars
    from rich.console import Console

    # It has no thread and leaves the streams alone, since the program around it may fork.
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(label, total=total)
    next_time = 0.0

    def show(done: int) -> None:
        nonlocal next_time
        if time.monotonic() >= next_time or done == total:
            next_time = time.monotonic() + 0.1
            bar.update(task, completed=done, refresh=True)

    @contextmanager
    def shown() -> Iterator[Show]:
        with bar:
            yield show

    return shown()
