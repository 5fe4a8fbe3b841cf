"""Finds the known transforms that a dataset holds, and copies it with native ones instead."""

from __future__ import annotations

import contextlib
import functools
import itertools
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from typing import Any

from .._adapters.hugging_face.images import HUGGING_FACE_DATASET, transform_function
from .._base.recognition import LibraryPatched, Unsupported, is_ours, known_class, qualified_name
from ..transforms._lowering import registered_classes
from ..transforms._substitute import NativeTransform

# A dataset may hold millions of things, but keeps its transforms among the first.
_MAX_ITEMS = 100
_MAX_OBJECTS = 20_000
_MAX_DEPTH = 12
_LEAVES = (str, bytes, int, float, type(None), types.ModuleType)
_CONTAINERS: tuple[tuple[type, Any], ...] = (
    (dict, dict.values),
    (list, list.__iter__),
    (tuple, tuple.__iter__),
)
_FRAMEWORKS = ("builtins", "torch", "torchvision", "numpy", "PIL", "fastloader", "typing", "abc")


def is_known_transform(value: object) -> bool:
    try:
        name = known_class(value, registered_classes()) if callable(value) else ""
    except LibraryPatched:
        return not qualified_name(type(value)).startswith("torch.")  # explain() then says why
    except Unsupported:
        return False
    return bool(name) and not name.startswith("torch.")  # a Sequential is most often a model


def _parts(value: Any) -> list[Any]:
    """What a copy of the value could hold differently. None of the value's own code runs."""
    kind = type(value)
    if issubclass(kind, functools.partial):
        return [value.func, value.args, value.keywords]
    if kind is types.MethodType:
        return [value.__self__]
    if kind is types.FunctionType:
        return [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
    parts: list[Any] = []
    for container, items in _CONTAINERS:
        if issubclass(kind, container):
            parts += itertools.islice(items(value), _MAX_ITEMS)
    with contextlib.suppress(Exception):  # it has no attributes, or the cell is empty
        if kind is types.CellType:
            parts.append(value.cell_contents)
        elif not issubclass(kind, type):
            parts += object.__getattribute__(value, "__dict__").values()
    return parts


def _surroundings(value: Any) -> Iterable[Any]:
    """What its code can reach besides: class attributes and global names."""
    kind = type(value)
    if kind is types.MethodType:
        return (value.__func__,)
    if kind is types.FunctionType:
        codes = (
            value.__code__,
            *(c for c in value.__code__.co_consts if isinstance(c, types.CodeType)),
        )
        return [value.__globals__.get(name) for code in codes for name in code.co_names]
    classes = (value if issubclass(kind, type) else kind).__mro__
    own = (cls for cls in classes if str(cls.__module__).partition(".")[0] not in _FRAMEWORKS)
    return [
        item.__func__ if type(item) in (staticmethod, classmethod) else item
        for cls in own
        for item in vars(cls).values()
    ]


class Search:
    """With `everywhere`, also through classes and globals, which no copy can change."""

    def __init__(self, root: Any, everywhere: bool) -> None:
        self.transforms: list[Any] = []
        self._root = root
        self._seen: dict[int, Any] = {id(root): root}
        self._holders: dict[int, list[int]] = {}
        # Breadth first, and a dataset's own parts before what is around them.
        near: deque[tuple[Any, int]] = deque([(root, 0)])
        far: deque[tuple[Any, int]] = deque()
        while (near or far) and len(self._seen) < _MAX_OBJECTS:
            is_near = bool(near)
            value, depth = (near or far).popleft()
            if is_known_transform(value):
                self.transforms.append(value)
            elif depth < _MAX_DEPTH:
                self._follow(value, _parts(value), near if is_near else far, depth + 1)
                if everywhere:
                    self._follow(value, _surroundings(value), far, depth + 3)
                elif qualified_name(type(value)) == HUGGING_FACE_DATASET:
                    # Its copy gives lazy images, which a global transform of ours makes use of.
                    ours = filter(is_ours, _surroundings(transform_function(value)))
                    self._follow(value, filter(is_known_transform, ours), far, depth)

    def _follow(self, holder: Any, parts: Iterable[Any], queue: deque[Any], depth: int) -> None:
        for part in parts:
            if not issubclass(type(part), _LEAVES):
                self._holders.setdefault(id(part), []).append(id(holder))
                if id(part) not in self._seen:
                    self._seen[id(part)] = part
                    queue.append((part, depth))

    def substituted(
        self, may_copy: Callable[[type], bool], adapt: Callable[[Any], None]
    ) -> tuple[Any, list[Any]]:
        """A copy of the root, which shares all with it but the objects that lead to a transform.

        Also returns the transforms that it replaced. `adapt` may change each copied object.
        """
        leading, unvisited = set(), [id(transform) for transform in self.transforms]
        while unvisited:
            for holder in self._holders.get(unvisited.pop(), ()):
                if holder not in leading:
                    leading.add(holder)
                    unvisited.append(holder)
        copies = {id(transform): NativeTransform(transform) for transform in self.transforms}
        copier = _Copier(leading, copies, may_copy, adapt)
        root = copier.copy(self._root)
        replaced = [transform for transform in self.transforms if id(transform) in copier.reached]
        return root, replaced


class _Copier:
    def __init__(
        self,
        wanted: set[int],
        copies: dict[int, Any],
        may_copy: Callable[[type], bool],
        adapt: Callable[[Any], None],
    ) -> None:
        self.reached: set[int] = set()
        self._may_copy = may_copy
        self._wanted = wanted
        self._copies = copies
        self._adapt = adapt
        self._functions = 0  # how many of the user's lead to the value that is being copied

    def copy(self, value: Any) -> Any:
        if id(value) in self._copies:
            self.reached.add(id(value))
        elif id(value) in self._wanted:
            is_function = type(value) in (types.FunctionType, functools.partial)
            self._functions += is_function
            self._copies[id(value)] = self._rebuild(value)
            self._functions -= is_function
        return self._copies.get(id(value), value)

    def _shell(self, value: Any, shell: Any) -> Any:
        """Known before it is filled, since its parts may lead back to it."""
        self._copies[id(value)] = shell
        return shell

    def _rebuild(self, value: Any) -> Any:
        kind, copy = type(value), self.copy
        if self._functions and kind in (list, dict, OrderedDict) and not self._may_copy(kind):
            return value  # the function may write to it
        if kind is list:
            self._shell(value, []).extend(map(copy, value))
        elif kind in (dict, OrderedDict):
            self._shell(value, kind()).update({key: copy(item) for key, item in value.items()})
        elif kind is types.CellType:
            cell = self._shell(value, types.CellType())
            cell.cell_contents = copy(value.cell_contents)
        elif kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
            return getattr(kind, "_make", tuple)(map(copy, value))
        elif kind is functools.partial:
            return functools.partial(copy(value.func), *copy(value.args), **copy(value.keywords))
        elif kind is types.MethodType:
            return types.MethodType(value.__func__, copy(value.__self__))
        elif kind is types.FunctionType:
            cells = value.__closure__ and tuple(map(copy, value.__closure__))
            function = kind(
                value.__code__, value.__globals__, value.__name__, copy(value.__defaults__), cells
            )
            function.__kwdefaults__, function.__dict__ = copy(value.__kwdefaults__), vars(value)
            return function
        elif _is_plain(kind) and self._may_copy(kind):
            shell = self._shell(value, object.__new__(kind))
            vars(shell).update({name: copy(item) for name, item in vars(value).items()})
            self._adapt(shell)
        return self._copies.get(id(value), value)


def _is_plain(kind: type) -> bool:
    """All of its state is in its __dict__, and dropping a copy closes nothing."""
    has_slots = any(vars(cls).get("__slots__") for cls in kind.__mro__)
    create: object = kind.__new__
    closes = hasattr(kind, "__del__") and qualified_name(kind) != HUGGING_FACE_DATASET
    return create is object.__new__ and not has_slots and not closes
