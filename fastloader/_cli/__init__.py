"""Implements the `fastloader` command.

Each subcommand is a module with a function `add_parser`, which sets the parser's default `run`.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from . import bench, cache, check, pack, preview, run
from .output import FAILED, INTERRUPTED, CommandError, UsageError, complain, describe
from .scripts.arguments import split_arguments

SUBCOMMANDS = (bench, check, preview, pack, cache, run)


class Parser(argparse.ArgumentParser):
    """Reports a wrong argument as a CommandError, so that it takes one line."""

    def __init__(self, **settings: Any) -> None:
        # An abbreviation in a script would stop working when an option is added.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'")


def make_parser() -> Parser:
    parser = Parser(prog="fastloader", description="Tools that come with the fastloader library.")
    parser.add_argument("--version", action="version", version=f"fastloader {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in SUBCOMMANDS:
        module.add_parser(commands.add_parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command with `argv`, by default the process's arguments, and returns its status."""
    try:
        own, script = split_arguments(list(sys.argv[1:] if argv is None else argv))
        arguments = make_parser().parse_args(own, argparse.Namespace(source_script=script))
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except CommandError as error:
        complain(str(error))
        return error.status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes again as it exits, and would report the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        complain(describe(error))
        return FAILED
    # A user's script runs outside the try block, so that its errors reach the user unchanged.
    if hasattr(arguments, "then"):
        arguments.then(arguments)
    return status
