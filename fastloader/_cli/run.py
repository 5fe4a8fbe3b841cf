"""Implements `fastloader run`, which runs a script with our DataLoader in place of torch's."""

import argparse
import importlib.machinery
import importlib.util
import os
import runpy
import sys
import types

from .._adapters.importing import after_import
from .._loader.install import install
from .commentary import Commentary
from .options import AddParser
from .output import UsageError


def add_parser(add: AddParser) -> None:
    summary = "run a training script with fastloader's DataLoader in place of torch's"
    parser = add("run", help=summary, description=summary)
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
    parser.add_argument("--quiet", action="store_true", help="print no lines about the loaders")
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    parser.set_defaults(run=_check, then=_run)


def _check(arguments: argparse.Namespace) -> int:
    """Sets the search path as `python` would, and makes sure that there is something to run."""
    script = arguments.script
    if arguments.is_module:
        sys.path[0] = os.getcwd()
        if not importlib.util.find_spec(script.partition(".")[0]):
            raise UsageError(f"there is no module {script}")
    elif os.path.isfile(script):
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    else:
        raise UsageError(f"{script}: no such file")
    return 0


def _run(arguments: argparse.Namespace) -> None:
    sys.argv[:] = [arguments.script, *arguments.arguments]
    after_import("torch", install)  # A script may set torch's variables before it imports torch.
    if not arguments.quiet:
        Commentary()
    if arguments.is_module:
        runpy.run_module(arguments.script, run_name="__main__", alter_sys=True)
    else:
        _run_script(os.path.abspath(arguments.script))


def _run_script(path: str) -> None:
    """Runs a file. Unlike runpy's, its __main__ outlives the last line, for threads and atexit."""
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__file__=path, __loader__=loader, __cached__=None)
    exec(loader.source_to_code(loader.get_data(path), path), vars(main))
