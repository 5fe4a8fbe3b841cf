"""What the subcommands print, and how they end."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

FAILED = 1
MISUSED = 2
INTERRUPTED = 130


class CommandError(Exception):
    """Ends the command with one line and an exit status."""

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # How Python holds a name's byte that is not text.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character if character.isprintable() else ascii(character)[1:-1]


def say(line: str, stream: TextIO | None = None) -> None:
    """Prints one line, whatever the file names in it hold."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    text = "".join(map(_escape, line))
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def complain(message: str) -> None:
    say(f"fastloader: {message}", sys.stderr)


def format_size(size: float) -> str:
    if size < 1024:
        return f"{size} B"
    for unit in ("KiB", "MiB", "GiB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f} {unit}"
    return f"{size / 1024:.1f} TiB"


@contextmanager
def _plain_progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    next_time = 0.0

    def show(done: int) -> None:
        nonlocal next_time
        if time.monotonic() >= next_time:
            next_time = time.monotonic() + 0.1
            print(f"\r{label} {done}/{total}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the count done so far. Only a terminal shows anything."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    try:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress
    except ImportError:
        with _plain_progress(label, total) as show:
            yield show
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
