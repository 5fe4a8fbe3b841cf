"""What the subcommands print, and how they end."""

import contextlib
import json
import os
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, TextIO

from .._base.text import printable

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


def describe(error: BaseException) -> str:
    """An error of the library, or of one that it uses, as one line."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}"
    text = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
    return " ".join(line.strip() for line in text.split("\n")) or type(error).__name__


@contextlib.contextmanager
def ending_with(status: int, about: str = "") -> Iterator[None]:
    """For work on the user's data or code, where any error is news about those."""
    try:
        yield
    except (CommandError, BrokenPipeError):
        raise
    except Exception as error:
        raise CommandError(f"{about}{describe(error)}", status) from None


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _width(text: str) -> int:
    """In a terminal's cells."""
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(unicodedata.combining(letter) > 0 for letter in text)


def say_table(rows: Sequence[Sequence[str]], alignment: str) -> None:
    """`alignment` has a "<" or a ">" for each column."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = ""
        for cell, width, side in zip(row, widths, alignment, strict=True):
            padding = " " * (width - _width(cell))
            line += f"  {cell}{padding}" if side == "<" else f"  {padding}{cell}"
        say(line.rstrip())


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextlib.contextmanager
def whole_file(path: str) -> Iterator[BinaryIO]:
    """A file that has its name only once all of it is on the disk."""
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        if error.filename in (None, partial) and error.strerror:
            raise OSError(error.errno, error.strerror, path) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(partial)
