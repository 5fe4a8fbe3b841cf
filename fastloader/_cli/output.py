"""Prints the subcommands' results and errors, and writes their files."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, TextIO

from rich.cells import cell_len

from .._base.text import printable

FAILED = 1
INTERRUPTED = 130


class CommandError(Exception):
    """Ends the command with one line and an exit status."""

    status = FAILED


class UsageError(CommandError):
    """Says that the arguments, or the files that they name, cannot be used."""

    status = 2


def say(line: str, stream: TextIO | None = None) -> None:
    """Prints one line, and escapes whatever the terminal could not show."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    text = printable(line)
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def complain(message: str) -> None:
    """Prints one line on the standard error."""
    say(f"fastloader: {message}", sys.stderr)


def describe(error: BaseException) -> str:
    """Returns any error's message as one line."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}"
    text = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
    return " ".join(line.strip() for line in text.split("\n")) or type(error).__name__


@contextlib.contextmanager
def ending_with(kind: type[CommandError], about: str = "") -> Iterator[None]:
    """Turns any error of the block into one of that `kind`, whose line starts with `about`.

    It is for work on the user's data or code, where a traceback would not help.
    """
    try:
        yield
    except (CommandError, BrokenPipeError):
        raise
    except Exception as error:
        raise kind(f"{about}{describe(error)}") from None


@contextlib.contextmanager
def reading_json(about: str) -> Iterator[None]:
    """Turns what the block raises for JSON of another shape than it expects into a UsageError."""
    try:
        yield
    except (CommandError, OSError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{about}: {cause}") from None


def counted(count: int, noun: str, plural: str = "") -> str:
    """Returns a phrase such as "1 sample" or "2,000 samples"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def say_table(rows: Sequence[Sequence[str]], alignment: str) -> None:
    """Prints rows in aligned columns. `alignment` has a "<" or a ">" for each column."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = ""
        for cell, width, side in zip(row, widths, alignment, strict=True):
            padding = " " * (width - cell_len(cell))
            line += f"  {cell}{padding}" if side == "<" else f"  {padding}{cell}"
        say(line.rstrip())


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextlib.contextmanager
def whole_file(path: str) -> Iterator[BinaryIO]:
    """Opens a file for writing, which gets its name only once all of it is on the disk."""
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


def save_json(path: str, value: Any) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(value, indent=2, default=vars).encode() + b"\n")
