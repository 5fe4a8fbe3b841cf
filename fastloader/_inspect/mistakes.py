"""Warnings of mistakes that nothing else would show. Each comes once, and only when certain."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .._adapters.sources import source_of
from .._base.errors import warn_user
from .._base.launchers import World, default_store, process_group
from .._base.recognition import Unsupported, known_class
from .._batch.values import digest, plain
from .._order.epoch_tickets import is_fixed
from .._order.index_arrays import is_torchs
from .._order.sharding import DISTRIBUTED_SAMPLER
from ..datasets._image_dataset import ImageDataset
from ..transforms._lowering import registered_classes
from .description import describe_dataset, samples_digest

if TYPE_CHECKING:
    from .._loader.ordered_loader import OrderedLoader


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


def _means_of_bytes(step: Any) -> int:
    """How many means a Normalize has, if they are those of values from 0 to 255."""
    means = plain(step.mean)
    means = means if isinstance(means, list) else [means]
    return len(means) * all(isinstance(mean, int | float) and 2 < mean <= 255 for mean in means)


def _gives_bytes(dataset: Any) -> bool:
    if isinstance(dataset, ImageDataset):
        return not dataset.mode.startswith(("I", "F"))
    loader = getattr(dataset, "loader", None) or type(dataset)
    return all(
        str(maker.__module__).startswith("torchvision.") for maker in (type(dataset), loader)
    )


def _normalize_after_scaling(transform: Any, gets_bytes: bool) -> tuple[str, Any] | None:
    """ToTensor and ToDtype leave floats as they are, so what reaches them must be known."""
    scaler, previous, least_means = "", "", 1
    for name, step in _steps(transform):
        if name == "Normalize" and scaler and _means_of_bytes(step) >= least_means:
            return scaler, step
        if name == "ToTensor":
            # A known step gives it a PIL image, and one with three channels is always of bytes.
            least_means = 1 if gets_bytes else 3
            scaler, gets_bytes = name if gets_bytes or previous else "", False
        elif name == "ToDtype" and "float" in str(step.dtype):
            scaler, gets_bytes = name if gets_bytes and step.scale else "", False
        elif name in ("", "Normalize", "ToDtype") or hasattr(step, "transforms"):
            scaler, gets_bytes = "", False
        previous = name
    return None


def _wrong_normalize(dataset: Any) -> str | None:
    for leaf in (each.dataset for each in source_of(dataset).leaves()):
        transform = getattr(leaf, "__dict__", {}).get("transform")
        if found := _normalize_after_scaling(transform, _gives_bytes(leaf)):
            return (
                f"Normalize has the mean {plain(found[1].mean)}, for values from 0 to 255, but "
                f"{found[0]} before it gives values from 0 to 1. Divide the mean and the standard "
                "deviation by 255"
            )
    return None


def _stuck_sampler(loader: OrderedLoader) -> str | None:
    sampler, latest = loader._order_source, loader._epoch_timeline.latest
    if not _known_name(sampler, [DISTRIBUTED_SAMPLER]) or not sampler.shuffle or latest is None:
        return None
    # An epoch that was left early may have been only a look at the data.
    is_over = latest.position.batches == len(loader._key_sampler)
    if not is_over or latest.is_resumed or latest.position.sampler_epoch != sampler.epoch:
        return None
    return (
        f"the DistributedSampler is still at epoch {sampler.epoch}, so this epoch repeats the "
        "order of the last. Call sampler.set_epoch(epoch) before each, or drop the sampler and "
        "pass distributed=True"
    )


def _unsharded_data(loader: OrderedLoader) -> str | None:
    """A digest of the data, if this rank is to read all of it. Each may hold only its own part."""
    dataset, source, is_stream = (
        loader.dataset,
        loader._order_source,
        loader._stream_order is not None,
    )
    if loader._added_options.distributed or loader._is_plain_iterable:
        return None
    is_shuffle = is_torchs(source, "RandomSampler") and not source.replacement
    if not (is_stream or ((is_fixed(source) or is_shuffle) and len(source) >= len(dataset))):
        return None
    data = source_of(dataset)
    if not (data.files() or (not is_stream and data.has_entries)):
        return None
    whole = describe_dataset(data), samples_digest(data, keeps_folders=True)
    return digest(json.dumps(whole).encode())


def _shared_data(data: str, name: str, world: World) -> str | None:
    """The ranks compare through their store, so that none waits for another."""
    store = default_store()
    key = f"fastloader/unsharded/{data}"
    if store.add(f"{key}/{world.rank}", 1) != 1 or store.add(key, 1) != 2:
        return None
    return (
        f"rank {world.rank} and another of the {world.size} ranks both read all of the same "
        f'{name}. To share its samples out, pass distributed=True, or distributed="exact" for '
        "evaluation"
    )


def _check(name: str, find: Callable[[], str | None], settled: set[str]) -> None:
    """`settled` holds the checks that need not be made again."""
    message = None
    # The user's objects may hold anything, and what cannot be read is not certain.
    with contextlib.suppress(Exception):
        message = None if name in settled else find()
    if message or name == "ranks":
        settled.add(name)
    if message:
        warn_user(message)


def warn_of_mistakes(loader: OrderedLoader, settled: set[str]) -> None:
    """Before an epoch."""
    _check("normalize", lambda: _wrong_normalize(loader._keyed_dataset), settled)
    _check("sampler", lambda: _stuck_sampler(loader), settled)


def comparing_with_other_ranks(
    loader: OrderedLoader, settled: set[str]
) -> Callable[[], None] | None:
    """For the first batch: where one rank loads for all, the others still call iter()."""
    if "ranks" in settled or (world := process_group()) is None or world.size == 1:
        return None
    with contextlib.suppress(Exception):
        if data := _unsharded_data(loader):
            find = functools.partial(_shared_data, data, type(loader.dataset).__name__, world)
            return functools.partial(_check, "ranks", find, settled)
    settled.add("ranks")
    return None
