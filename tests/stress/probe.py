"""Drives probe.c, which only build/*/probed_core.so contains."""

import contextlib
import ctypes
import enum
import functools

from fastloader import _core


class Kind(enum.IntEnum):
    MEMORY = 0
    OBJECT = 1  # one of Python's, made by the binding
    THREAD = 2
    INPUT = 3
    OUTPUT = 4


@functools.cache
def _library():
    return ctypes.PyDLL(_core.__file__)


@contextlib.contextmanager
def failing(kind, first, last):
    """Gives a function that tells how many such calls there have been."""
    _library().probe_fail(kind, ctypes.c_long(first), ctypes.c_long(last))
    try:
        yield _library().probe_calls
    finally:
        _library().probe_fail(len(Kind), ctypes.c_long(0), ctypes.c_long(0))


@contextlib.contextmanager
def slow_reads(microseconds):
    _library().probe_slow_reads(ctypes.c_long(microseconds))
    try:
        yield
    finally:
        _library().probe_slow_reads(ctypes.c_long(0))


def blocks():
    """How many allocations and mappings the extension holds."""
    return _library().probe_blocks()


def is_present():
    return hasattr(_library(), "probe_blocks")
