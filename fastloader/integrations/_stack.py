"""Looks at who is calling, for frameworks that offer no other way to tell."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def callers() -> Iterator[FrameType]:
    """Yields the frames of the stack, from the one that called into fastloader outwards."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and module_of(frame).startswith("fastloader."):
        frame = frame.f_back
    while frame is not None:
        yield frame
        frame = frame.f_back
