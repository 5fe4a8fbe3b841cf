"""A loader's data, transforms and sampling as plain values, the same in every process."""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._listing import Listing, digest, leaves_of, length_of, parts_of, plain
from ._streaming import Streamed
from .datasets._records import RecordDataset

_TRANSFORMS = ("transform", "target_transform", "transforms")
_DECODING = ("mode", "exif", "draft")
_LIBRARIES = ("fastloader", "torchvision", "timm", "torch")
# These differ from rank to rank, or from epoch to epoch.
_NO_SETTINGS = ("rank", "process_index", "device", "generator", "epoch", "data_source", "dataset")
_ABSENT = object()
_DEEPEST = 12
_LONGEST_LIST = 256
_SAMPLES_IN_A_DIGEST = 256


@functools.lru_cache(maxsize=512)
def _parameters(cls: type) -> tuple[str, ...]:
    try:
        return tuple(name for name in inspect.signature(cls).parameters if name not in _NO_SETTINGS)
    except (TypeError, ValueError):
        return ()


def describe(value: Any, in_full: bool = False, depth: int = 0) -> Any:
    """An object is its class and those of its arguments that it keeps under their own names.

    Only `in_full` has what may change between a run and its resumption: the source of a function,
    and the seed and strings, most likely paths, of the user's own objects.
    """
    if depth > _DEEPEST:
        return "..."
    inner = functools.partial(describe, in_full=in_full, depth=depth + 1)
    if isinstance(value, enum.Enum):
        return value.name.lower()
    if isinstance(value, list | tuple | range) and len(value) > _LONGEST_LIST:
        are_numbers = all(isinstance(item, int | float) for item in value)
        return plain(np.array(value)) if are_numbers else f"{len(value)} items"
    if isinstance(value, list | tuple | range):
        return list(map(inner, value))
    if isinstance(value, Mapping):
        items = itertools.islice(value.items(), _LONGEST_LIST)
        return {str(inner(key)): inner(item) for key, item in items}
    if isinstance(value, functools.partial):
        return {"class": "partial", "of": inner([value.func, value.args, value.keywords])}
    if inspect.isroutine(value) or inspect.isclass(value):
        name = getattr(value, "__name__", "function")
        return f"{name} {_source_digest(value)}".strip() if in_full else name
    if type(value).__name__.lower().endswith("dtype") and not callable(value):
        return str(value).removeprefix("torch.")
    if (name := plain(value)) != type(value).__name__ or isinstance(value, str):
        return name
    arguments = {key: _attribute(value, key) for key in _parameters(type(value))}
    if not (in_full or _is_a_librarys(type(value))):
        arguments = {k: a for k, a in arguments.items() if not isinstance(a, str | os.PathLike)}
        arguments.pop("seed", None)
    settings = {key: inner(item) for key, item in arguments.items() if item is not _ABSENT}
    if in_full and (source := _source_digest(type(value))):
        settings["source"] = source
    return {"class": f"v2.{name}" if ".v2." in type(value).__module__ else name, **settings}


def _is_a_librarys(definition: Any) -> bool:
    return (getattr(definition, "__module__", None) or "").partition(".")[0] in _LIBRARIES


def _source_digest(definition: Any) -> str:
    """Of the user's own function or class, if its source can be found."""
    try:
        if not _is_a_librarys(definition) and "site-packages" not in inspect.getfile(definition):
            return digest("".join(inspect.getsource(definition).split()).encode())[:8]
    except (OSError, TypeError, SyntaxError):
        pass
    return ""


def _attribute(value: Any, name: str) -> Any:
    try:
        return getattr(value, name, _ABSENT)
    except Exception:
        return _ABSENT


def describe_dataset(dataset: Any, in_full: bool = False) -> dict[str, Any]:
    found: dict[str, Any] = {"class": type(dataset).__name__, "length": length_of(dataset)}
    if parts := parts_of(dataset):
        if in_full and hasattr(dataset, "indices"):
            found["indices"] = describe(dataset.indices)
        return found | {"parts": [describe_dataset(part, in_full) for part in parts]}
    if isinstance(dataset, Streamed):
        found["shuffle_buffer"] = getattr(dataset, "shuffle_buffer", None)
        if not isinstance(samples := dataset._by_record(), RecordDataset):
            return found | {"steps": repr(dataset)}
        dataset = samples
    attributes = getattr(dataset, "__dict__", {})
    for name in _TRANSFORMS:
        # torchvision's datasets hold the other two again, inside `transforms`.
        if name in attributes and type(attributes[name]).__name__ != "StandardTransform":
            found[name] = describe(attributes[name], in_full)
    if type(dataset).__module__.startswith("fastloader."):
        found |= {name: attributes[name] for name in _DECODING if name in attributes}
        if "_fields" in attributes:
            found["fields"] = list(attributes["_fields"].names)
    return found


def files_of(dataset: Any) -> list[tuple[str, int | None]]:
    """The name and size of each shard or table."""
    files: list[tuple[str, int | None]] = []
    for leaf in leaves_of(dataset):
        if isinstance(leaf, RecordDataset | Streamed):
            files += leaf._files()
    return files


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict | list):
        return list(map(_without_folders, value.values() if isinstance(value, dict) else value))
    return value.rpartition("/")[2] if isinstance(value, str) else value


def samples_digest(dataset: Any, is_indexed: bool, keeps_folders: bool = False) -> str:
    """Quick for any size, since it takes samples from all over. It outlasts a move of the data."""
    count = (length_of(dataset) or 0) if is_indexed else 0
    taken, listing = min(count, _SAMPLES_IN_A_DIGEST), Listing(dataset)
    entries = [listing[i * count // taken] for i in range(taken)]
    found = [entries, list(map(list, files_of(dataset)))]
    return digest(json.dumps(found if keeps_folders else _without_folders(found)).encode())


def _shown(value: Any) -> str:
    if isinstance(value, dict) and "class" in value:
        return str(value["class"])
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return repr(value)


def first_difference(then: Any, now: Any, path: str = "") -> str | None:
    """An argument that only one side has is none, since libraries add some from time to time."""
    if isinstance(then, dict) and isinstance(now, dict) and then.get("class") == now.get("class"):
        pairs = [(then[k], now[k], f"{path}.{k}".lstrip(".")) for k in now if k in then]
    elif isinstance(then, list) and isinstance(now, list) and _are_alike(then, now):
        pairs = [(a, b, f"{path}[{i}]") for i, (a, b) in enumerate(zip(then, now, strict=True))]
    else:
        return None if then == now else f"{path} was {_shown(then)} and is now {_shown(now)}"
    return next(filter(None, (first_difference(*pair) for pair in pairs)), None)


def _are_alike(then: list[Any], now: list[Any]) -> bool:
    return len(then) == len(now) and any(isinstance(item, dict | list) for item in now)
