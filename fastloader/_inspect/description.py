"""A loader's data, transforms and sampling as plain values, the same in every process."""

import contextlib
import enum
import functools
import inspect
import itertools
import json
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.frameworks import loaded
from .._batch.values import digest, plain
from .._order.access import Access
from ..datasets._source import Source

_LIBRARIES = ("fastloader", "torchvision", "timm", "torch")
# These differ from rank to rank, or from epoch to epoch.
_NO_SETTING = re.compile(
    r"(.*_)?rank(_.*)?|(process|shard|replica)_(index|id)|device|generator|epoch|data_source|dataset"
)
_SECRET = re.compile(
    r"(.*[_-])?(secret|password|credentials?|authorization|headers|storage_options"
    r"|(api|access|secret)[_-]?key(_id)?)|((auth|access|api|hf|session)_)?token",
    re.IGNORECASE,
)
_ABSENT = object()
_DEEPEST = 12
_LONGEST_LIST = 256
_SAMPLES_IN_A_DIGEST = 256


@functools.lru_cache(maxsize=512)
def _parameters(cls: type) -> tuple[str, ...]:
    try:
        names = inspect.signature(cls).parameters
    except (TypeError, ValueError):
        return ()
    return tuple(n for n in names if not (_NO_SETTING.fullmatch(n) or _SECRET.fullmatch(n)))


def describe(value: Any, in_full: bool = False, within: tuple[int, ...] = ()) -> Any:
    """Returns any value as plain data.

    An object becomes its class and those of its arguments that it keeps under their own names. Only
    `in_full` adds what may change between a run and its resumption: the source of a function, and
    the seed and strings, most likely paths, of the user's own objects.
    """
    if len(within) > _DEEPEST or id(value) in within:
        return "..."
    inner = functools.partial(describe, in_full=in_full, within=(*within, id(value)))
    if isinstance(value, enum.Enum):
        return str(value.name).lower()
    if isinstance(value, range) and len(value) > _LONGEST_LIST:
        return repr(value)
    if isinstance(value, list | tuple) and len(value) > _LONGEST_LIST:
        are_numbers = all(isinstance(item, int | float) for item in value)
        return plain(np.array(value)) if are_numbers else f"{len(value)} items"
    if isinstance(value, list | tuple | range):
        return list(map(inner, value))
    if isinstance(value, Mapping):
        items = itertools.islice(value.items(), _LONGEST_LIST)
        return {
            str(inner(key)): inner(item) for key, item in items if not _SECRET.fullmatch(str(key))
        }
    if isinstance(value, functools.partial):
        return {"class": "partial", "of": inner([value.func, value.args, value.keywords])}
    if inspect.isroutine(value) or inspect.isclass(value):
        name = getattr(value, "__name__", "function")
        return f"{name} {_source_digest(value)}".strip() if in_full else name
    if type(value).__name__.lower().endswith("dtype") and not callable(value):
        return str(value).removeprefix("torch.")
    if (name := plain(value)) != type(value).__name__ or isinstance(value, str):
        return name
    settings = {key: inner(item) for key, item in _arguments(value, in_full).items()}
    if in_full and (source := _source_digest(type(value))):
        settings["source"] = source
    return {"class": f"v2.{name}" if ".v2." in type(value).__module__ else name, **settings}


def _arguments(value: Any, in_full: bool) -> dict[str, Any]:
    kind: type = type(value)
    found = {name: _attribute(value, name) for name in _parameters(kind)}
    if not _is_a_librarys(kind) and in_full:
        found |= {name: _attribute(value, f"_{name}") for name in found if found[name] is _ABSENT}
    elif not _is_a_librarys(kind):
        found = {
            k: a for k, a in found.items() if k != "seed" and not isinstance(a, str | os.PathLike)
        }
    if (torch := loaded("torch")) and isinstance(value, torch.nn.Sequential | torch.nn.ModuleList):
        found["modules"] = list(value)
    return {name: argument for name, argument in found.items() if argument is not _ABSENT}


def _is_a_librarys(definition: Any) -> bool:
    return (getattr(definition, "__module__", None) or "").partition(".")[0] in _LIBRARIES


def _source_digest(definition: Any) -> str:
    """Returns a digest of the source of the user's own function or class, or "" for any other."""
    with contextlib.suppress(OSError, TypeError, SyntaxError):
        if not _is_a_librarys(definition) and "site-packages" not in inspect.getfile(definition):
            return digest("".join(inspect.getsource(definition).split()).encode())[:8]
    return ""


def _attribute(value: Any, name: str) -> Any:
    try:
        return getattr(value, name, _ABSENT)
    except Exception:
        return _ABSENT


def describe_dataset(source: Source, in_full: bool = False) -> dict[str, Any]:
    return source.identity(describe, in_full)


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict | list):
        return list(map(_without_folders, value.values() if isinstance(value, dict) else value))
    return value.rpartition("/")[2] if isinstance(value, str) else value


def samples_digest(source: Source, keeps_folders: bool = False) -> str:
    """Returns a digest of the files and of a few samples from all over the dataset.

    Unless it `keeps_folders`, the digest stays the same when the data is moved.
    """
    count = (source.length or 0) if source.access is Access.INDEXED else 0
    taken = min(count, _SAMPLES_IN_A_DIGEST)
    entries = [source.entry(i * count // taken) for i in range(taken)]
    found = [entries, list(map(list, source.files()))]
    return digest(json.dumps(found if keeps_folders else _without_folders(found)).encode())


def _shown(value: Any) -> str:
    if isinstance(value, dict) and "class" in value:
        return str(value["class"])
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return repr(value)


def first_difference(then: Any, now: Any, path: str = "") -> str | None:
    """Describes the first difference between two descriptions, if they have one.

    An argument that only one side has does not count, since libraries add some from time to time.
    """
    if isinstance(then, dict) and isinstance(now, dict) and then.get("class") == now.get("class"):
        pairs = [(then[k], now[k], f"{path}.{k}".lstrip(".")) for k in now if k in then]
    elif isinstance(then, list) and isinstance(now, list) and _are_alike(then, now):
        pairs = [(a, b, f"{path}[{i}]") for i, (a, b) in enumerate(zip(then, now, strict=True))]
    else:
        return None if then == now else f"{path} was {_shown(then)} and is now {_shown(now)}"
    return next(filter(None, (first_difference(*pair) for pair in pairs)), None)


def _are_alike(then: list[Any], now: list[Any]) -> bool:
    return len(then) == len(now) and any(isinstance(item, dict | list) for item in now)
