"""Looks at who is calling: to name the user's line, or to tell which framework is at work."""

from __future__ import annotations

import functools
import itertools
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from types import FrameType

from .patches import library_of

# A call passes through these on its way to us, wherever they are installed.
_IN_BETWEEN = ("fastloader", "PIL", "numpy", "torch")


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def frames() -> Iterator[FrameType]:
    """Returns the frames of the stack, from the innermost outwards."""
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


def callers() -> Iterator[FrameType]:
    """Yields the frames from the one that called into fastloader outwards."""
    yield from itertools.dropwhile(lambda f: module_of(f).startswith("fastloader."), frames())


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    return *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<frozen"


def is_installed(file: str) -> bool:
    """Whether a source file is Python's or an installed library's, and so not the user's."""
    return file.startswith(_installed_folders()) or "-packages" in file


def is_in_between(frame: FrameType) -> bool:
    return library_of(module_of(frame)) in _IN_BETWEEN


def is_users(frame: FrameType) -> bool:
    return not (is_in_between(frame) or is_installed(frame.f_code.co_filename))


def line_of(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
