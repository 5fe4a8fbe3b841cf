"""What the subcommands print, and how they end."""

import sys
from typing import TextIO

from .._progress import progress as progress
from .._text import format_size as format_size
from .._text import printable

FAILED = 1
MISUSED = 2
INTERRUPTED = 130


class CommandError(Exception):
    """Ends the command with one line and an exit status."""

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


def say(line: str, stream: TextIO | None = None) -> None:
    """Prints one line, whatever the file names in it hold."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    text = printable(line)
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def complain(message: str) -> None:
    say(f"fastloader: {message}", sys.stderr)
