"""Finds the public classes, functions and methods for which help() would say too little."""

import enum
import functools
import importlib
import inspect
import re

from public_api import is_ours

_UNNAMED = ("self", "args", "kwargs")  # The last two go on to a framework's own method.


def _gaps(label, text, function):
    if not text:
        yield f"{label} has no docstring"
    elif function is not None:
        names = [name for name in inspect.signature(function).parameters if name not in _UNNAMED]
        if missing := [name for name in names if not re.search(rf"\b{name}\b", text)]:
            yield f"{label} does not name {', '.join(missing)}"


def gaps_of_function(label, function):
    return list(_gaps(label, inspect.getdoc(function), function))


def gaps_of_class(label, kind, is_made_by_users=True):
    """The class needs its own docstring. A method may inherit one, as it does in help()."""
    text, maker = vars(kind).get("__doc__") or "", None
    if text.startswith(f"{kind.__name__}("):  # A dataclass or a named tuple made this up.
        text = ""
    if is_made_by_users and is_ours(kind.__init__) and not issubclass(kind, enum.Enum):
        maker = kind.__init__
    gaps = list(_gaps(label, text and text + (getattr(maker, "__doc__", None) or ""), maker))
    ours = {name for base in kind.__mro__ if is_ours(base) for name in vars(base)}
    for name in sorted(name for name in ours if not name.startswith("_")):
        member = inspect.getattr_static(kind, name)
        if isinstance(member, property | functools.cached_property):
            gaps += _gaps(f"{label}.{name}", inspect.getdoc(member), None)
        elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            gaps += gaps_of_function(f"{label}.{name}", getattr(kind, name))
    return gaps


def gaps_of_module(name):
    module = importlib.import_module(name)
    gaps = list(_gaps(name, module.__doc__, None))
    for label in getattr(module, "__all__", ()):
        value = getattr(module, label)
        if inspect.isclass(value):
            gaps += gaps_of_class(label, value)
        elif inspect.isfunction(value):
            gaps += gaps_of_function(label, value)
    return gaps
