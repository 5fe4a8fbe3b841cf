"""Searches a dataset's attributes for its normalisation and the names of its classes."""

import functools
import itertools
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._base.dtypes import Array
from ..._batch.collation import as_array

_MOST_OBJECTS = 10_000
_MOST_ITEMS = 100  # The search reads no more of one container, which may list a million samples.
_OPAQUE = (str, bytes, int, float, type(None), type, types.ModuleType, np.ndarray)


class Normalization(NamedTuple):
    """Holds the mean and the standard deviation of each channel."""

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
    """Yields the objects that attributes, containers and closures lead to, nearest first."""
    waiting, seen = deque(roots), set[int]()
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        if not isinstance(value, _OPAQUE) and id(value) not in seen:
            seen.add(id(value))
            yield value
            waiting.extend(_parts(value))


def normalizations(objects: Iterable[Any]) -> list[Normalization]:
    """Returns the mean and std of each Normalize or Hugging Face image processor among these."""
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
