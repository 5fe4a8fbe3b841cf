"""Records what some objects hold, to see later if any of it was replaced or changed."""

from __future__ import annotations

import contextlib
import functools
import sys
from types import FunctionType, MethodType, ModuleType
from typing import Any

from .._base.frameworks import is_tensor
from .._base.patches import library_of
from .._base.recognition import is_ours
from .._base.stack import is_installed
from .._batch.values import plain

_DEEPEST = 24
_MOST_OBJECTS = 8192
_LONGEST_COLLECTION = 64
_LONGEST_ARRAY = 4096
_VALUES = (bool, int, float, complex, str, bytes, type(None))


def _is_the_users(definition: Any) -> bool:
    module = str(definition.__module__)
    if (package := library_of(module)) == "fastloader" or package in sys.stdlib_module_names:
        return False
    return not is_installed(str(getattr(sys.modules.get(module), "__file__", "")))


def _used_by(function: FunctionType) -> dict[str, Any]:
    code, known = function.__code__, function.__globals__
    used = {name: known[name] for name in code.co_names if name in known}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell is empty.
            used[name] = cell.cell_contents
    return used


def _attributes(value: Any) -> dict[str, Any]:
    """Returns everything through which a change could reach what the value does."""
    if isinstance(value, ModuleType):
        return {}
    if isinstance(value, FunctionType):
        return _used_by(value) if _is_the_users(value) else {}
    if isinstance(value, MethodType):
        return {"self": value.__self__, "function": value.__func__}
    if isinstance(value, functools.partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if isinstance(value, type):
        return {**vars(value), "__bases__": value.__bases__} if _is_the_users(value) else {}
    attributes = dict(getattr(value, "__dict__", {}))
    if is_ours(value):
        # The private ones are never set from outside, and some fill up as samples are read.
        # A sampler's epoch moves as the loader uses it.
        return {k: item for k, item in attributes.items() if k[0] != "_" and k != "epoch"}
    slots = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
    return attributes | slots | {"__class__": type(value)}


def _contents(value: Any) -> Any:
    """Returns the contents of a short array, or of a value that multiprocessing shares."""
    if is_tensor(value):
        return plain(value) if value.numel() <= _LONGEST_ARRAY else None
    with contextlib.suppress(TypeError, ValueError, BufferError), memoryview(value) as view:
        return view.tobytes() if view.nbytes <= _LONGEST_ARRAY * view.itemsize else None
    return None


class Snapshot:
    """A long list or array counts only by its identity. Too many objects raise ValueError."""

    def __init__(self, *objects: Any) -> None:
        self._held: dict[int, Any] = {}  # Holding them keeps their ids from being used again.
        self._tree = [self._of(value, 0) for value in objects]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._tree == other._tree

    def _of(self, value: Any, depth: int) -> Any:
        if isinstance(value, _VALUES):
            return value
        if id(value) in self._held:
            return id(value)
        if depth > _DEEPEST or len(self._held) > _MOST_OBJECTS:
            raise ValueError("too many objects to watch")
        self._held[id(value)] = value
        if not isinstance(value, list | tuple | set | dict):
            return id(value), _contents(value), self._of_items(_attributes(value), depth)
        if len(value) > _LONGEST_COLLECTION:
            return id(value), len(value)
        items = value.copy() if isinstance(value, dict) else dict(enumerate(value))
        return self._of_items(items, depth)

    def _of_items(self, items: dict[Any, Any], depth: int) -> Any:
        return [(str(key), self._of(item, depth + 1)) for key, item in items.items()]
