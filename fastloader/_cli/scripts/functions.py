"""Gets a loader from the function that FILE.py:FUNCTION names."""

import importlib.util
import inspect
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..._adapters.sources import source_of
from ..._base.recognition import derives_from
from ..._batch.values import length_of
from ..._loader.base import BaseLoader
from ..._loader.loader import Loader
from ..._order.access import Access
from ..output import UsageError
from .arguments import Script

_FOR_DATASETS = ("--batch-size", "--workers")


def import_function(script: Script) -> Callable[[], Any]:
    """Imports the file under its own name, by which spawned workers find its classes."""
    path = os.path.abspath(script.path)
    sys.argv[0], sys.path[0] = script.path, os.path.dirname(os.path.realpath(path))
    spec: Any = importlib.util.spec_from_file_location(os.path.basename(path)[:-3], path)
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    if sys.version_info >= (3, 14):  # Workers then start as quickly as those of the script itself.
        multiprocessing.set_forkserver_preload([spec.name])
    spec.loader.exec_module(module)
    function: Callable[[], Any] | None = getattr(module, str(script.function), None)
    if not callable(function):
        raise UsageError(f"the file has no function called {script.function}")
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        raise UsageError(f"the function must need no arguments, but is {error}") from None
    return function


def _is_loader(value: Any) -> bool:
    is_torchs = derives_from(value, "torch.utils.data.dataloader.DataLoader")
    return is_torchs or isinstance(value, BaseLoader)


def _is_dataset(value: Any) -> bool:
    if derives_from(value, "torch.utils.data.dataset.Dataset"):
        return True
    if isinstance(value, str | bytes | dict):
        return False
    is_indexed = hasattr(value, "__getitem__") and length_of(value) is not None
    return is_indexed or source_of(value).access is Access.STREAMED


def _first_split(value: Any) -> Any:
    """Functions often return the training and the validation data together."""
    splits = value.values() if isinstance(value, Mapping) else value
    first = next(iter(splits), None) if isinstance(value, Mapping | list | tuple) else None
    is_sample = isinstance(first, list | tuple) or hasattr(first, "dtype")
    is_split = _is_loader(first) or (_is_dataset(first) and not isinstance(first, Mapping))
    return first if is_split and not is_sample else value


def loader_of(returned: Any, script: Script, **settings: Any) -> Iterable[Any]:
    """Returns the function's loader, or makes one with the `settings` for its dataset."""
    value = _first_split(returned)
    if _is_loader(value) or not _is_dataset(value):
        if not isinstance(value, Iterable) or isinstance(value, str | bytes | dict):
            kind = "None" if value is None else f"a {type(value).__name__}"
            raise UsageError(f"it returned {kind}, which is neither a dataset nor a loader")
        if given := [option for option in _FOR_DATASETS if option in script.options]:
            raise UsageError(f"{given[0]} applies only to a dataset, and it returned a loader")
        return value
    is_iterable = derives_from(value, "torch.utils.data.dataset.IterableDataset")
    shuffle = source_of(value, is_iterable).access is Access.INDEXED
    if shuffle and length_of(value) == 0:
        raise UsageError("its dataset holds no samples")
    if not settings or importlib.util.find_spec("torch") is None:
        return Loader(value, shuffle=shuffle, **settings)
    import torch.utils.data

    return torch.utils.data.DataLoader(value, shuffle=shuffle, **settings)
