"""Warnings of mistakes that nothing else would show. Each comes once, and only when certain."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

from .._adapters.torch.distributed import default_store
from .._base.errors import warn_user
from .._base.launchers import World, process_group
from .._base.recognition import Unsupported, known_class
from .._batch.values import digest, plain
from .._order.index_arrays import is_torchs
from .._order.order import Order
from .._order.sampler_pass import is_fixed
from .._order.sharding import DISTRIBUTED_SAMPLER
from .._plan.plan import Plan
from ..datasets._source import Source
from ..transforms._lowering import registered_classes
from .description import describe_dataset, samples_digest


def _known_name(value: Any, names: Any) -> str:
    try:
        return known_class(value, names).rpartition(".")[2]
    except Unsupported:
        return ""


def _steps(transform: Any) -> Iterator[tuple[str, Any]]:
    """Yields the steps with their names, which are empty for those that we do not know."""
    name = _known_name(transform, registered_classes())
    if name in ("Compose", "Sequential"):
        for step in transform.transforms if name == "Compose" else transform:
            yield from _steps(step)
    else:
        yield "" if name == "Lambda" else name, transform


def _means_of_bytes(step: Any) -> int:
    """Returns how many means a Normalize has, if they are those of values from 0 to 255."""
    means = plain(step.mean)
    means = means if isinstance(means, list) else [means]
    return len(means) * all(isinstance(mean, int | float) and 2 < mean <= 255 for mean in means)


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


def _wrong_normalize(source: Source) -> str | None:
    for leaf in source.leaves():
        if found := _normalize_after_scaling(leaf.transform, leaf.has_uint8_images):
            return (
                f"Normalize has the mean {plain(found[1].mean)}, for values from 0 to 255, but "
                f"{found[0]} before it gives values from 0 to 1. Divide the mean and the standard "
                "deviation by 255"
            )
    return None


def _stuck_sampler(order: Order) -> str | None:
    sampler, latest = order.sampler, order.timeline.latest
    if not _known_name(sampler, [DISTRIBUTED_SAMPLER]) or not sampler.shuffle or latest is None:
        return None
    # An epoch that was left early may have been only a look at the data.
    is_over = latest.position.batches == len(order)
    if not is_over or latest.is_resumed or latest.position.sampler_epoch != sampler.epoch:
        return None
    return (
        f"the DistributedSampler is still at epoch {sampler.epoch}, so this epoch repeats the "
        "order of the last. Call sampler.set_epoch(epoch) before each, or drop the sampler and "
        "pass distributed=True"
    )


def _unsharded_data(source: Source, order: Order) -> str | None:
    """Returns a digest of the data if this rank reads all of it. Ranks may hold different data."""
    if order.config.distributed or not order.has_keys:
        return None
    if order.has_sampler:
        sampler = order.sampler
        is_shuffle = is_torchs(sampler, "RandomSampler") and not sampler.replacement
        if not ((is_fixed(sampler) or is_shuffle) and len(sampler) >= len(source.dataset)):
            return None
    if not (source.files() or (order.has_sampler and source.has_entries)):
        return None
    whole = describe_dataset(source), samples_digest(source, keeps_folders=True)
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


def _other_draws(order: Order, plan: Plan) -> str | None:
    if not (order.config.draws_as_torch and plan.engine and plan.engine.why_hashed):
        return None
    return (
        f"{plan.engine.why_hashed}, and native=True or cache insists on the native route, so the "
        "transforms draw other random numbers than under torch. Pass an integer seed to accept that"
    )


def warn_of_mistakes(source: Source, order: Order, plan: Plan, settled: set[str]) -> None:
    """Makes the checks that are due before an epoch."""
    _check("draws", lambda: _other_draws(order, plan), settled)
    _check("normalize", lambda: _wrong_normalize(source.keyed), settled)
    _check("sampler", lambda: _stuck_sampler(order), settled)


def comparing_with_other_ranks(
    source: Source, order: Order, settled: set[str]
) -> Callable[[], None] | None:
    """Returns a check for the first batch. At iter() it would count ranks that load nothing."""
    if "ranks" in settled or (world := process_group()) is None or world.size == 1:
        return None
    with contextlib.suppress(Exception):
        if data := _unsharded_data(source, order):
            find = functools.partial(_shared_data, data, source.name, world)
            return functools.partial(_check, "ranks", find, settled)
    settled.add("ranks")
    return None
