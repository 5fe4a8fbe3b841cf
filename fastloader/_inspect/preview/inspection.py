"""What a dataset's attributes say about its samples."""

from __future__ import annotations

import functools
import itertools
import types
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._base.dtypes import Array
from ..._batch.collation import as_array
from ...datasets._source import Source

_MOST_OBJECTS = 10_000
_MOST_ITEMS = 100  # of one container, which may list a million samples
_OPAQUE = (str, bytes, int, float, type(None), type, types.ModuleType, np.ndarray)


class Normalization(NamedTuple):
    mean: Array
    std: Array


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return itertools.islice(value.values(), _MOST_ITEMS)
    if isinstance(value, list | tuple):
        return value[:_MOST_ITEMS]
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, types.MethodType):
        return value.__self__, value.__func__
    if isinstance(value, types.FunctionType):
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        return [*used, *(value.__closure__ or ())]
    if isinstance(value, types.CellType):
        return [] if value == types.CellType() else [value.cell_contents]
    return list(getattr(value, "__dict__", {}).values())


def reachable(*roots: Any) -> Iterator[Any]:
    """The objects that attributes, containers and closures lead to, nearest first."""
    waiting, seen = deque(roots), set[int]()
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        if not isinstance(value, _OPAQUE) and id(value) not in seen:
            seen.add(id(value))
            yield value
            waiting.extend(_parts(value))


def normalizations(objects: Iterable[Any]) -> list[Normalization]:
    """Of any library's Normalize, and of Hugging Face's image processors."""
    found = []
    for value, prefix in itertools.product(objects, ("", "image_")):
        held = getattr(value, "__dict__", {})
        pair = held.get(f"{prefix}mean"), held.get(f"{prefix}std")
        if pair[0] is None or pair[1] is None:
            continue
        try:
            found.append(Normalization(*(np.ravel(as_array(part)).astype("f4") for part in pair)))
        except (TypeError, ValueError):
            continue
    return found


def _wrapped(dataset: Any) -> list[Source]:
    """Returns the datasets inside a user's own wrapper, if it keeps them as torch's wrappers do."""
    parts = getattr(dataset, "datasets", None)
    if not (isinstance(parts, list) and parts):
        parts = [getattr(dataset, "dataset", None)]
    return [Source.of(part) for part in parts if part is not None and part is not dataset]


def class_names(source: Source) -> Mapping[int, str]:
    """Returns the name of each class, or none if a target_transform may have renumbered them."""
    dataset = source.dataset
    if getattr(dataset, "target_transform", None) is not None:
        return {}
    if isinstance(numbers := getattr(dataset, "class_to_idx", None), Mapping):
        return {number: str(name) for name, number in numbers.items()}
    if isinstance(classes := getattr(dataset, "classes", None), list | tuple):
        return dict(enumerate(map(str, classes)))
    if isinstance(features := getattr(dataset, "features", None), Mapping):
        named = [feature.names for feature in features.values() if hasattr(feature, "names")]
        return dict(enumerate(named[0])) if len(named) == 1 else {}
    inner = list(map(class_names, source.parts or _wrapped(dataset)))
    return inner[0] if inner and all(names == inner[0] for names in inner) else {}
