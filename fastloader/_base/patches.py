"""Finds the changes that a program has made to library code whose work C would do instead.

A patch may be older than this module, so each value is judged by where it was defined. The
answers are kept until `look_again`.
"""

from __future__ import annotations

import functools
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from .frameworks import loaded

_LIBRARIES = {
    *("PIL", "torch", "torchvision", "timm", "datasets", "numpy", "typing_extensions"),
    *("fastloader", *sys.stdlib_module_names),
} - {"unittest"}
# No transform calls these methods, and notebooks replace them.
_FOR_DISPLAY = ("show", "save", "_repr", "__repr__", "toq")


def library_of(module: object) -> str:
    return str(module).partition(".")[0]


def is_foreign(value: Any) -> bool:
    """Whether it is code that none of the libraries defines."""
    kind = type(value)
    if issubclass(kind, property):
        return is_foreign(value.fget)
    if kind in (staticmethod, classmethod) or kind is MethodType:
        return is_foreign(value.__func__)
    if kind is FunctionType:
        # functools.wraps copies a function's __module__, but not its globals.
        return library_of(value.__globals__.get("__name__")) not in _LIBRARIES
    if issubclass(kind, functools.partial | functools.partialmethod):
        return True
    if kind.__name__ == "_lru_cache_wrapper":
        return is_foreign(value.__wrapped__)
    owner = value if issubclass(kind, type) else kind
    return callable(value) and library_of(owner.__module__) not in _LIBRARIES


@functools.cache
def _source_names(module: str) -> tuple[set[str], set[str]]:
    """Returns all names in a module's source, and those of its top-level functions and classes."""
    read = getattr(getattr(loaded(module), "__loader__", None), "get_code", None)
    codes = [code] if read and (code := read(module)) else []
    defined = {c.co_name for top in codes for c in top.co_consts if isinstance(c, CodeType)}
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return {name for code in codes for name in code.co_names}, defined


def _is_swapped(module: str, name: str, value: Any) -> bool:
    """Whether another of a library's functions has taken the place of the one with this name."""
    if type(value) is not FunctionType or value.__name__ == name:
        return False
    return any(name in _source_names(home)[1] for home in (module, str(value.__module__)))


class Patch(NamedTuple):
    description: str
    is_in_place: Callable[[], bool]


def patch_at(namespace: Mapping[Any, Any], key: Any, description: str) -> Patch:
    value = namespace[key]
    return Patch(description, lambda: namespace.get(key) is value)


def _patch_of_class(cls: type, names: Iterable[str]) -> Patch | None:
    """Finds a replaced method among `names`. One that the library never had replaces nothing."""
    module, attributes = cls.__module__, vars(cls)
    for name in names:
        if is_foreign(attributes.get(name)) and not name.startswith(_FOR_DISPLAY):
            overrides = any(name in vars(base) for base in cls.__mro__[1:])
            if overrides or name in _source_names(module)[0]:
                title = f"{module}.{cls.__name__}.{name}"
                return patch_at(attributes, name, f"{title} has been patched")
    return None


def _patch_of_module(module: str, paths: list[str]) -> Patch | None:
    namespace = vars(sys.modules[module])
    # A transform's class is judged along with the transform, and only if it is used.
    skips_classes = library_of(module) in ("torchvision", "timm")
    for path in paths or list(namespace):
        name, _, method = path.partition(".")
        value = namespace.get(name)
        if not callable(value) or ((is_class := issubclass(type(value), type)) and skips_classes):
            continue
        is_replaced = is_foreign(value) and (paths or name in _source_names(module)[0])
        if is_replaced or _is_swapped(module, name, value):
            return patch_at(namespace, name, f"{module}.{name} has been patched")
        if is_class and value.__module__ == module:
            cls: Any = value
            if patch := _patch_of_class(cls, [method] if method else vars(cls).copy()):
                return patch
    return None


def _searched_values(module: str, paths: list[str]) -> list[Any]:
    namespace = vars(sys.modules[module])
    values = [namespace.get(path.partition(".")[0]) for path in paths] or list(namespace.values())
    for cls in [value for value in values if issubclass(type(value), type)]:
        values += vars(cls).values() if cls.__module__ == module else ()
    return values


_unpatched: dict[tuple[str, ...], list[Any]] = {}


def _patch_of_place(module: str, paths: list[str]) -> Patch | None:
    """Each epoch asks, so a search is repeated only if one of the values has been exchanged."""
    key, values = (module, *paths), _searched_values(module, paths)
    known = _unpatched.get(key, ())
    if len(known) == len(values) and all(map(operator.is_, known, values)):
        return None
    if (patch := _patch_of_module(module, paths)) is None:
        _unpatched[key] = values
    return patch


def _modules(name: str) -> Iterator[str]:
    if (module := loaded(package := name.removesuffix("*"))) is not None:
        yield package
        for child, value in list(vars(module).items()) if name != package else ():
            if type(value) is ModuleType and value.__name__ == f"{package}.{child}":
                yield from _modules(f"{package}.{child}*")


_answers: dict[object, Patch | None] = {}


def last_look() -> object:
    """Returns an object that stays the same until `look_again`."""
    return _answers


def look_again() -> None:
    """Forgets the answers. An epoch begins with this, and a worker after its worker_init_fn."""
    global _answers
    _answers = {}  # A search that is under way on another thread fills the old dict.


os.register_at_fork(after_in_child=look_again)


class Watch:
    """The library code that one kind of native work stands in for. The adapters fill it in.

    Calling it returns a description of the first patch to that code, or "" if there is none.

    Attributes:
        places: Each is a module's name, optionally followed by a colon and some of its
            attributes. A name that ends in "*" includes the module's submodules.
        finders: Functions that search for other kinds of patch, such as a replaced plugin.
        checks: Functions that describe a patch so quickly that their answers are not cached.
    """

    def __init__(self, *places: str) -> None:
        self.places = list(places)
        self.finders: list[Callable[[], Patch | None]] = []
        self.checks: list[Callable[[], str]] = []

    def _find(self) -> Patch | None:
        for find in self.finders:
            if patch := find():
                return patch
        for place in self.places:
            pattern, _, paths = place.partition(":")
            for module in _modules(pattern):
                if patch := _patch_of_place(module, paths.split()):
                    return patch
        return None

    def __call__(self) -> str:
        for check in self.checks:
            if description := check():
                return description
        answers = _answers
        if self not in answers or ((patch := answers[self]) and not patch.is_in_place()):
            patch = answers[self] = self._find()
        return patch.description if patch else ""


# These watch the way from a file to an image, the work of transforms, and torch's collation.
reading_patch = Watch()
transforming_patch = Watch("random:random uniform randint gauss choice choices shuffle")
collating_patch = Watch()
