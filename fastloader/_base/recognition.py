"""Decides whether an object certainly behaves as a class that we know."""

from __future__ import annotations

import functools
import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

from .patches import is_foreign, library_of, transforming_patch

_ENTRY_POINTS = ("__call__", "__getitem__", "__getitems__", "__getattribute__")
# The adapters list the attributes in which a library keeps an object's hooks.
HOOK_ATTRIBUTES: list[str] = []


class Unsupported(Exception):
    """Says why something cannot run natively, and if possible what to change."""


class LibraryPatched(Unsupported):
    """The transform is known, but the library code that it calls has been changed."""


def qualified_name(cls: type) -> str:
    """Returns the dotted name under which a class was defined, even if it was renamed since."""
    return vars(cls).get("_defined_as") or f"{cls.__module__}.{cls.__qualname__}"


def rename(definition: Any, module: str, name: str) -> None:
    """Changes the name by which pickle and help() know one of our classes or functions."""
    definition._defined_as = qualified_name(definition)
    definition.__module__, definition.__qualname__ = module, name


@functools.lru_cache(1024)
def _without_private_modules(name: str) -> str:
    return re.sub(r"(\._\w+)+(?=\.\w+$)", "", name)


def public_name(cls: type) -> str:
    """Returns the name by which a class is imported, as in `torchvision.transforms.v2.Resize`."""
    return _without_private_modules(qualified_name(cls))


def is_ours(value: object) -> bool:
    return library_of(type(value).__module__) == "fastloader"


def derives_from(value: object, name: str) -> bool:
    """Does isinstance() by a qualified name, which needs no import."""
    return name in map(qualified_name, type(value).__mro__)


def _methods(namespace: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Yields the functions and properties in a namespace that can act on a sample."""
    for name, attribute in namespace.items():
        acts = name in _ENTRY_POINTS or not (name.startswith("__") or name == "extra_repr")
        if acts and (callable(attribute) or hasattr(attribute, "__get__")):
            yield name, attribute


def _defining_library(method: object) -> str | None:
    namespace = getattr(getattr(method, "__func__", method), "__globals__", None)
    return None if namespace is None else library_of(namespace.get("__name__", ""))


def known_class(value: object, known: Container[str], may_override: Container[str] = ()) -> str:
    """Returns the name in `known` of the class that `value` behaves as, or "" if there is none.

    Raises Unsupported if a subclass, a patch or an attribute of the object changes that class.
    """
    lineage = type(value).__mro__
    named = ((cls, name(cls)) for cls in lineage for name in (qualified_name, public_name))
    base, known_name = next((pair for pair in named if pair[1] in known), (None, ""))
    if base is None:
        return ""
    title, library = type(value).__name__, library_of(base.__module__)
    for cls in lineage[: lineage.index(base)]:
        for name, method in _methods(vars(cls)):
            is_setting = callable(value) and isinstance(method, property)  # Its value may vary.
            is_override = hasattr(base, name) and name not in may_override
            if name in _ENTRY_POINTS or is_override or is_setting:
                raise Unsupported(f"{title} overrides {name}, so it is your own code")
    # A mixin that is listed after the base still comes before torch.nn.Module.
    if any("__call__" in vars(cls) for cls in lineage if cls not in base.__mro__):
        raise Unsupported(f"{title} overrides __call__, so it is your own code")
    if library != "fastloader":
        for cls in (cls for cls in base.__mro__ if library_of(cls.__module__) == library):
            for name, method in _methods(vars(cls)):
                is_own = _defining_library(method) in (None, library, "fastloader")
                if (not is_own or is_foreign(method)) and name not in may_override:
                    raise Unsupported(f"{cls.__name__}.{name} has been patched")
    attributes = getattr(value, "__dict__", {})
    for name, _ in _methods(attributes):
        if callable(getattr(base, name, None)) and name not in may_override:
            raise Unsupported(f"this {title} has its own {name}")
    if any(map(attributes.get, HOOK_ATTRIBUTES)):
        raise Unsupported(f"this {title} has hooks")
    if library != "fastloader" and callable(value) and (patch := transforming_patch()):
        raise LibraryPatched(patch)
    return known_name
