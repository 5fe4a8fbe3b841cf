"""Adds the options that several subcommands share, and parses options' values."""

import argparse
import math
import os
from collections.abc import Callable
from typing import Any

from ..datasets._records.formats import FORMATS
from .output import UsageError
from .scripts.arguments import Script

AddParser = Callable[..., argparse.ArgumentParser]

_SOURCES = (
    "a folder (of class folders, images or shards, or from save_to_disk), a list or CSV of images, "
    "a shard pattern or URL, a .npy file, or files in one of these formats: "
)
_FIELDS = (
    "A local file is recognised by its content, and one at a URL by its extension. The fields are "
    "found from the first 16 records. The image is the one field that holds image files or uint8 "
    "pixels and is not named like a mask. The label is the one field named like label, class, cls, "
    "target or y. A list's column may be given as a number, from 0. With '--label none', a folder "
    "gives every image below it."
)
_SCRIPTS = (
    "SOURCE may also be 'train.py ARGS', which is run up to its first loader's first batch; the "
    "command's own options then go before it. What the script prints goes to stderr. If it starts "
    "several ranks, the first to reach a batch is used. 'FILE.py:FUNCTION' names a function "
    "without arguments that returns a dataset or a loader, or a tuple or dict of them, of which "
    "the first is used. Its file is imported, and arguments for sys.argv go after '--'."
)


def whole_number(least: int = 0, most: int = (1 << 63) - 1) -> Callable[[str], int]:
    """Returns an argparse type for the integers from `least` to `most`."""

    def parse(text: str) -> int:
        try:
            number = int(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number") from None
        if not least <= number <= most:
            bound = f"at least {least}" if number < least else f"at most {most}"
            raise argparse.ArgumentTypeError(f"it must be {bound}, not {number}")
        return number

    return parse


def amount(text: str) -> float:
    """Parses a finite number that is not negative."""
    try:
        if 0 <= (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up, such as 0.5")


def file_to_write(*extensions: str) -> Callable[[str], str]:
    """Returns an argparse type for an output file, which fails before the work if it must fail."""

    def parse(text: str) -> str:
        path = os.path.expanduser(text)
        folder = os.path.dirname(path) or os.curdir
        if os.path.isdir(path):
            raise argparse.ArgumentTypeError(f"{text} is a folder")
        if not path.lower().endswith(extensions):
            raise argparse.ArgumentTypeError(f"{text!r} must end in {' or '.join(extensions)}")
        if not os.path.isdir(folder):
            raise argparse.ArgumentTypeError(f"there is no folder {folder}")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise argparse.ArgumentTypeError(f"the folder {folder} cannot be written")
        return path

    return parse


def add_command(add: AddParser, name: str, summary: str, more: str) -> argparse.ArgumentParser:
    """Adds a subcommand that reads a SOURCE. Its own help has `more` after the `summary`."""
    parser = add(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}. {more}")
    formats = ", ".join(format.__name__ for format in FORMATS)
    parser.add_argument("source", nargs="+", metavar="SOURCE", help=_SOURCES + formats)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    group = parser.add_argument_group("where SOURCE leaves it open", _FIELDS)
    group.add_argument("--image", metavar="FIELD", help="the field or column of the images")
    group.add_argument(
        "--label",
        metavar="FIELD",
        help="the field or column of the labels, a second .npy file, or 'none'",
    )
    group.add_argument("--root", metavar="FOLDER", help="where a list's paths start")
    return parser


def add_notes(parser: argparse.ArgumentParser, notes: dict[str, str]) -> None:
    """Adds paragraphs to a subcommand's help, each under its title."""
    for title, text in notes.items():
        parser.add_argument_group(title, text)


def add_scripts(parser: argparse.ArgumentParser) -> None:
    """Tells that a subcommand takes Python code as SOURCE too."""
    group = parser.add_argument_group("your own script", _SCRIPTS)
    group.add_argument("-m", dest="is_module", action="store_true", help="SOURCE names a module")


def script_of(arguments: argparse.Namespace) -> Script | None:
    """Returns the Python code that SOURCE names, if it does."""
    script: Script | None = arguments.source_script
    if script is None and arguments.is_module:
        raise UsageError("-m must come before the name of the module")
    if script is not None and len(arguments.source) > 1:
        raise UsageError(f"arguments for {script.title} go after --")
    return script


def add_count(
    parser: Any, option: str, help: str, default: int | None = None, **bounds: int
) -> None:
    """Adds an option that takes a whole number, from 0 up unless `bounds` say otherwise."""
    help = help if default is None else f"{help} (default: {default})".lstrip()
    parser.add_argument(
        option, type=whole_number(**bounds), default=default, metavar="N", help=help
    )


def add_workers(parser: argparse.ArgumentParser) -> None:
    text = "threads that read and decode (default: two a core)"
    add_count(parser, "--workers", text, least=1, most=1024)
