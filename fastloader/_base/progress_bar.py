"""Shows a progress bar on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .text import printable


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no stderr, or it is closed.
        return False


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the count done so far. Only a terminal shows anything."""
    if not _is_terminal():
        yield lambda done: None
        return
    from rich import console, progress  # This import is slow, and most programs never need it.

    # The bar has no thread and leaves the streams alone, since the program around it may fork.
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(printable(label), total=total)
    next_time = 0.0

    def show(done: int) -> None:
        nonlocal next_time
        if time.monotonic() >= next_time or done == total:
            next_time = time.monotonic() + 0.1
            bar.update(task, completed=done, refresh=True)

    with bar:
        yield show
