"""Warnings of mistakes that nothing else would show. Each comes once, and only when certain."""

from __future__ import annotations

import contextlib
import json
import numbers
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._description import describe_dataset, files_of, samples_digest
from ._epoch_order import is_fixed
from ._frameworks import loaded
from ._index_order import is_torchs
from ._listing import Listing, digest, leaves_of, plain
from ._recognition import Unsupported, known_class
from ._sharding import process_group
from .datasets._image_dataset import ImageDataset
from .transforms._lowering import registered_classes

if TYPE_CHECKING:
    from ._ordered_loader import OrderedLoader

_DISTRIBUTED_SAMPLER = ("torch.utils.data.distributed.DistributedSampler",)
_announced: set[str] = set()  # the data of which this rank has told the others


def _known_name(value: Any, names: Any) -> str:
    try:
        return known_class(value, names).rpartition(".")[2]
    except Unsupported:
        return ""


def _steps(transform: Any) -> Iterator[tuple[str, Any]]:
    """With their names, which are empty for those that we do not know."""
    name = _known_name(transform, registered_classes())
    if name in ("Compose", "Sequential"):
        for step in transform.transforms if name == "Compose" else transform:
            yield from _steps(step)
    else:
        yield "" if name == "Lambda" else name, transform


def _is_of_bytes(statistic: Any) -> bool:
    values = plain(statistic)
    values = values if isinstance(values, list) else [values]
    return bool(values) and all(isinstance(v, numbers.Real) and v > 2 for v in values)


def _normalize_after_scaling(transform: Any, gets_bytes: bool) -> tuple[str, Any] | None:
    """ToTensor and ToDtype leave floats as they are, so what reaches them must be known."""
    scaler = previous = ""
    for name, step in _steps(transform):
        if name == "Normalize" and scaler and _is_of_bytes(step.mean):
            return scaler, step
        if name == "ToTensor":
            scaler, gets_bytes = name if gets_bytes or previous else "", False
        elif name == "ToDtype" and "float" in str(step.dtype):
            scaler, gets_bytes = name if gets_bytes and step.scale else "", False
        elif name in ("", "Normalize", "ToDtype") or hasattr(step, "transforms"):
            scaler, gets_bytes = "", False
        previous = name
    return None


def _wrong_normalize(dataset: Any) -> str | None:
    for leaf in leaves_of(dataset):
        gets_bytes = isinstance(leaf, ImageDataset) or type(leaf).__module__.startswith(
            "torchvision."
        )
        transform = getattr(leaf, "__dict__", {}).get("transform")
        if found := _normalize_after_scaling(transform, gets_bytes):
            return (
                f"Normalize has the mean {plain(found[1].mean)}, for values from 0 to 255, but "
                f"{found[0]} before it gives values from 0 to 1. Divide the mean and the standard "
                "deviation by 255"
            )
    return None


def _stuck_sampler(loader: OrderedLoader) -> str | None:
    sampler, latest = loader._source, loader._timeline.latest
    if not _known_name(sampler, _DISTRIBUTED_SAMPLER) or not sampler.shuffle or latest is None:
        return None
    # An epoch that was left early may have been only a look at the data.
    is_over = latest.has_ended or latest.position.batches == len(loader)  # type: ignore[arg-type]
    if not is_over or latest.is_resumed or latest.position.sampler_epoch != sampler.epoch:
        return None
    return (
        f"the DistributedSampler is still at epoch {sampler.epoch}, so this epoch repeats the "
        "order of the last. Call sampler.set_epoch(epoch) before each, or drop the sampler and "
        "pass distributed=True"
    )


def _shared_data(loader: OrderedLoader) -> str | None:
    """Ranks may each hold a part of the data, so they compare. None of them waits for another."""
    world, dataset, is_stream = process_group(), loader.dataset, loader._stream is not None
    if world is None or world.size == 1 or loader._options.distributed or loader._is_iterable:
        return None
    takes_all = is_stream or is_fixed(loader._source) or is_torchs(loader._source, "RandomSampler")
    if not takes_all or getattr(loader._source, "replacement", False):
        return None
    if not (files_of(dataset) or (not is_stream and Listing(dataset).has_columns)):
        return None
    whole = describe_dataset(dataset), samples_digest(dataset, not is_stream, keeps_folders=True)
    if (key := digest(json.dumps(whole).encode())) in _announced:
        return None
    _announced.add(key)
    store = loaded("torch.distributed").distributed_c10d._get_default_store()
    if store.add(f"fastloader/unsharded/{key}", 1) != 2:
        return None
    return (
        f"rank {world.rank} and another of the {world.size} ranks both read all of the same "
        f"{type(dataset).__name__}. To share its samples out, pass distributed=True, or "
        'distributed="exact" for evaluation'
    )


def _outside_level() -> int:
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastloader."):
        level, frame = level + 1, frame.f_back
    return level


def warn_of_mistakes(loader: OrderedLoader, settled: set[str]) -> None:
    """Before an epoch. `settled` holds the checks that need not be made again."""
    checks = {
        "normalize": lambda: _wrong_normalize(loader._keyed_dataset),
        "sampler": lambda: _stuck_sampler(loader),
        "ranks": lambda: _shared_data(loader),
    }
    for name in [name for name in checks if name not in settled]:
        message = None
        # The user's objects may hold anything, and what cannot be read is not certain.
        with contextlib.suppress(Exception):
            message = checks[name]()
        if message or (name == "ranks" and process_group()):
            settled.add(name)
        if message:
            warnings.warn(message, stacklevel=_outside_level())
