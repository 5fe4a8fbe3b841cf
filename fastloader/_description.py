"""A loader's data, transforms and sampling as plain values, the same in every process."""

from __future__ import annotations

import enum
import functools
import inspect
import json
import os
from collections.abc import Mapping
from typing import Any

from ._listing import Listing, digest, leaves_of, length_of, parts_of, plain
from ._streaming import Streamed
from .datasets._records import RecordDataset

TRANSFORMS = ("transform", "target_transform", "transforms")
_DECODING = ("mode", "exif", "draft")
_LIBRARIES = ("fastloader", "torchvision", "timm", "torch")
# These differ from rank to rank, or from epoch to epoch.
_NO_SETTINGS = ("rank", "device", "generator", "epoch", "seed", "data_source", "dataset")
_DEEPEST = 12
_LONGEST_LIST = 256
_SAMPLES_IN_A_DIGEST = 256


@functools.lru_cache(maxsize=512)
def _parameters(cls: type) -> tuple[str, ...]:
    try:
        return tuple(name for name in inspect.signature(cls).parameters if name not in _NO_SETTINGS)
    except (TypeError, ValueError):
        return ()


def describe(value: Any, depth: int = 0) -> Any:
    """An object is its class and those of its arguments that it keeps under their own names."""
    if depth > _DEEPEST:
        return "..."
    if isinstance(value, enum.Enum):
        return value.name.lower()
    if isinstance(value, list | tuple) and len(value) <= _LONGEST_LIST:
        return [describe(item, depth + 1) for item in value]
    if isinstance(value, Mapping) and len(value) <= _LONGEST_LIST:
        return {str(describe(k, depth + 1)): describe(v, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple | Mapping):
        return f"{len(value)} items"
    if isinstance(value, functools.partial):
        return {"class": "partial", "of": describe([value.func, value.args, value.keywords], depth)}
    if inspect.isroutine(value) or inspect.isclass(value):
        return getattr(value, "__name__", "function")
    if type(value).__name__.lower().endswith("dtype") and not callable(value):
        return str(value).removeprefix("torch.")
    if (name := plain(value)) != type(value).__name__ or isinstance(value, str):
        return name
    module = type(value).__module__
    is_known = module.partition(".")[0] in _LIBRARIES
    arguments = {
        key: describe(argument, depth + 1)
        for key in _parameters(type(value))
        if (argument := _attribute(value, key)) is not _NO_SETTINGS
        # A string in the user's own object is most likely a path, and data may move.
        and (is_known or not isinstance(argument, str | os.PathLike))
    }
    return {"class": f"v2.{name}" if ".transforms.v2" in module else name, **arguments}


def _attribute(value: Any, name: str) -> Any:
    try:
        return getattr(value, name, _NO_SETTINGS)
    except Exception:
        return _NO_SETTINGS


def describe_dataset(dataset: Any) -> dict[str, Any]:
    found: dict[str, Any] = {"class": type(dataset).__name__, "length": length_of(dataset)}
    if parts := parts_of(dataset):
        return found | {"parts": list(map(describe_dataset, parts))}
    if isinstance(dataset, Streamed):
        found["shuffle_buffer"] = getattr(dataset, "shuffle_buffer", None)
        if not isinstance(samples := dataset._by_record(), RecordDataset):
            return found | {"steps": repr(dataset)}
        dataset = samples
    attributes = getattr(dataset, "__dict__", {})
    for name in TRANSFORMS:
        # torchvision's datasets hold the other two again, inside `transforms`.
        if name in attributes and type(attributes[name]).__name__ != "StandardTransform":
            found[name] = describe(attributes[name])
    if type(dataset).__module__.startswith("fastloader."):
        found |= {name: attributes[name] for name in _DECODING if name in attributes}
        if "_fields" in attributes:
            found["fields"] = list(attributes["_fields"].names)
    return found


def files_of(dataset: Any) -> list[tuple[str, int | None]]:
    """The name and size of each shard or table."""
    holders = (leaf for leaf in leaves_of(dataset) if inspect.ismethod(_attribute(leaf, "_files")))
    return [file for holder in holders for file in holder._files()]


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict | list):
        return list(map(_without_folders, value.values() if isinstance(value, dict) else value))
    return value.rpartition("/")[2] if isinstance(value, str) else value


def samples_digest(dataset: Any, is_indexed: bool) -> str:
    """Quick for any size, since it takes samples from all over. It outlasts a move of the data."""
    count = (length_of(dataset) or 0) if is_indexed else 0
    taken, listing = min(count, _SAMPLES_IN_A_DIGEST), Listing(dataset)
    entries = [listing[i * count // taken] for i in range(taken)]
    files = list(map(list, files_of(dataset)))
    return digest(json.dumps(_without_folders([entries, files])).encode())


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
