"""The next epoch, begun as the last batch of this one is handed over.

It is used only if all that it was made from is still the same at iter().
"""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._base.errors import ErrorLog
from .._base.recognition import qualified_name
from .._batch.values import length_of
from .._execute.iterator import Resources, Route
from .._execute.prefetch import Prefetcher
from .._order.epoch_tickets import is_fixed
from .._order.generator_states import Draws
from .._order.index_arrays import is_torchs, only_batches
from .._order.own_samplers import Seeded
from .._order.own_state import keeps_state
from .._order.position import Position, Progress
from .._order.sharding import DISTRIBUTED_SAMPLER, find_world
from .._plan.plan import NativePlan, Plan
from ..datasets._records import RecordDataset
from .lap import Lap
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .base_loader import BaseLoader


@dataclass
class _HeadStart:
    lap: Lap
    route: Route
    basis: Any
    keys: list[Any]  # of the samples that were begun
    entries: list[Any]  # a label or a row can change without its dataset's attributes doing so
    draws: Draws

    def close(self) -> None:
        self.route.close()


def _basis(loader: BaseLoader, plan: Plan | str, lap: Lap) -> Any:
    position, schedule = lap.progress.position, loader._route_schedule()
    pipelines = plan.pipelines if isinstance(plan, NativePlan) else ()
    return (
        (position.epoch, position.sampler_epoch, position.batches, position.first),
        position.augmentation_seed,
        (schedule.workers, schedule.prefetch_factor, schedule.timeout, schedule.in_order),
        (find_world(lap.options), length_of(loader.dataset), loader.pin_memory),
        [(pipeline.program, pipeline.decoding) for pipeline in pipelines],
        Snapshot(
            *vars(lap.options).values(), loader.dataset, loader.collate_fn, loader._key_sampler
        ),
    )


def _is_foreseeable(loader: BaseLoader, plan: Plan | str) -> bool:
    source = loader._order_source
    if loader._is_plain_iterable or not (
        loader.batch_sampler is None or only_batches(loader.batch_sampler)
    ):
        return False
    if isinstance(plan, str):
        # The user's code may depend on anything, so under torch's rules it never runs early.
        datasets = loader.dataset, *(leaf.dataset for leaf in loader._dataset_source.leaves())
        follows_epochs = any(hasattr(d, "set_epoch") or keeps_state(d) for d in datasets)
        return loader._order_seed is not None and is_fixed(source) and not follows_epochs
    # Rows in memory are ready sooner than they could be checked for changes.
    if not isinstance(plan, NativePlan) or any(p.source.size for p in plan.pipelines):
        return False
    is_torchs_own = is_torchs(source, "RandomSampler")
    return is_fixed(source) or is_torchs_own or qualified_name(type(source)) == DISTRIBUTED_SAMPLER


def look_ahead_of(
    loader: BaseLoader, plan: Plan | str, lap: Lap
) -> tuple[Callable[[Resources], None] | None, int | None]:
    """What begins the epoch after this one, and after which batch."""
    if not loader.persistent_workers:
        return None, None
    reference = weakref.ref(loader)
    if loader._stream_order is not None:
        is_ours = isinstance(loader._keyed_dataset, RecordDataset)
        last = (
            length_of(loader._stream_order) if loader._added_options.on_error == "raise" else None
        )
        return (functools.partial(_open_stream, reference, lap), last) if is_ours else (None, None)
    if not _is_foreseeable(loader, plan):
        return None, None
    last = None if lap.progress.position.first else length_of(loader._key_sampler)
    return functools.partial(_begin, reference, lap), last


def _open_stream(reference: weakref.ref[BaseLoader], now: Lap, resources: Resources) -> None:
    loader, position = reference(), now.progress.position
    if loader is not None and loader._stream_order is not None and position.seed is not None:
        share = loader._stream_order.share(
            position.seed, position.epoch + 1, 0, loader._route_schedule()
        )
        resources.ahead = records = loader._stream_order.records(share)
        records.open_ahead()


def _next_lap(loader: BaseLoader, now: Lap) -> Lap:
    latest, sampler = now.progress.position, loader._epoch_sampler
    position = Position(latest.epoch + 1, seed=loader._order_seed, world_size=latest.world_size)
    position.augmentation_seed = latest.augmentation_seed
    if sampler is not None and not isinstance(sampler, Seeded):
        position.sampler_epoch = position.epoch
    errors = ErrorLog(now.options.max_errors, loader._running_parts.counts)
    return Lap(now.options, Progress(position, is_resumed=False), errors, keys=[])


def _begin(reference: weakref.ref[BaseLoader], now: Lap, resources: Resources) -> None:
    if (loader := reference()) is None:
        return
    lap, sampler = _next_lap(loader, now), loader._epoch_sampler
    if not hasattr(sampler, "epoch"):
        _start_early(loader, lap, resources)
        return
    before = sampler.epoch
    # Ctrl-C could skip a `finally`, and a sampler left at the next epoch would end this one.
    try:
        with contextlib.suppress(Exception):
            sampler.epoch = lap.progress.position.epoch
            _start_early(loader, lap, resources)
            sampler.epoch = before
    except BaseException:
        sampler.epoch = before
        raise


def _start_early(loader: BaseLoader, lap: Lap, resources: Resources) -> None:
    # Whatever is wrong will be raised when the epoch really begins.
    with contextlib.suppress(Exception):
        if not _is_foreseeable(loader, plan := loader._plan_route()):
            return
        basis = _basis(loader, plan, lap)
        draws, is_drawn = Draws({}, {}), is_torchs(loader._order_source, "RandomSampler")
        with loader._order_generators().undoing(draws) if is_drawn else contextlib.nullcontext():
            resources.ahead = route = loader._start_route(resources, plan, lap)
        # Worker processes have their own copy of the dataset, which no change reaches.
        begun = (lap.keys or [])[: len(route._jobs) if isinstance(route, Prefetcher) else 0]
        keys, lap.keys = [key for batch in begun for key in batch], None
        resources.ahead = _HeadStart(lap, route, basis, keys, _entries(loader, keys), draws)


def _entries(loader: BaseLoader, keys: list[Any]) -> list[Any]:
    entries = map(loader._dataset_source.entry, keys)
    return [(entry, _stamp(entry.get("file")), _stamp(entry.get("mask"))) for entry in entries]


def _stamp(path: Any) -> tuple[int, int, int] | None:
    """Changes when the file is rewritten or replaced."""
    with contextlib.suppress(OSError):
        if isinstance(path, str):
            status = os.stat(path)
            return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def take_head_start(
    loader: BaseLoader, resources: Resources, plan: Plan | str, lap: Lap
) -> Route | None:
    """The route that was begun ahead, if it is still right; `lap` then takes over its parts."""
    if loader._stream_order is not None or (ahead := resources.ahead) is None:
        return None
    resources.ahead = None
    if not (isinstance(ahead, _HeadStart) and _still_holds(ahead, loader, plan, lap)):
        ahead.close()
        return None
    loader._order_generators().restore(ahead.draws.after)
    lap.progress, lap.errors = ahead.lap.progress, ahead.lap.errors
    return ahead.route


def _still_holds(ahead: _HeadStart, loader: BaseLoader, plan: Plan | str, lap: Lap) -> bool:
    with contextlib.suppress(Exception):
        return (
            not lap.progress.is_resumed
            and _basis(loader, plan, lap) == ahead.basis
            and ahead.draws.before.items() <= loader._order_generators().states().items()
            and _entries(loader, ahead.keys) == ahead.entries
        )
    return False
