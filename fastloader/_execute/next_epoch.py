"""Starts the next epoch of persistent workers as the last batch of this one is handed over.

What was started early is used only if all that it was made from is still the same at iter().
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from .._base.options import Options
from .._base.recognition import qualified_name
from .._batch.values import length_of
from .._order.generator_states import Draws
from .._order.index_arrays import is_torchs, only_batches
from .._order.own_samplers import Seeded
from .._order.own_state import keeps_state
from .._order.position import Cursor, Position
from .._order.sampler_pass import is_fixed
from .._order.sharding import DISTRIBUTED_SAMPLER, find_world
from .._order.stream_order import StreamPass
from .epoch import Epoch
from .prefetch import Prefetcher
from .snapshot import Snapshot
from .starting import start_executor
from .worker_set import WorkerSet


def can_start_early(epoch: Epoch) -> bool:
    """Whether the epoch that follows this one can be foreseen, and is worth starting early."""
    config, source, plan, sampler = epoch.config, epoch.source, epoch.plan, epoch.order.sampler
    if not (config.persistent_workers and epoch.order.has_keys):
        return False
    if epoch.order.deals_itself:
        return not source.makes_samples_itself
    if config.is_batched and not only_batches(config.batch_sampler):
        return False
    if not plan.is_native:
        # The user's code may depend on anything, so under torch's rules it never runs early.
        datasets = source.dataset, *(leaf.dataset for leaf in source.leaves())
        follows_epochs = any(hasattr(d, "set_epoch") or keeps_state(d) for d in datasets)
        is_seeded = epoch.order.timeline.seeds.order is not None
        return is_seeded and is_fixed(sampler) and not follows_epochs
    # Rows in memory are ready sooner than they could be checked for changes.
    if plan.engine is None or any(pipeline.source.size for pipeline in plan.engine.pipelines):
        return False
    is_distributed = qualified_name(type(sampler)) == DISTRIBUTED_SAMPLER
    return is_fixed(sampler) or is_torchs(sampler, "RandomSampler") or is_distributed


def batch_count(epoch: Epoch) -> int | None:
    """Returns the count of batches after which the epoch's workers are free, if that is known."""
    may_lose_samples = epoch.order.deals_itself and epoch.config.on_error != "raise"
    return None if may_lose_samples or epoch.cursor.position.first else length_of(epoch.order)


def start_early(ended: Epoch, workers: WorkerSet, new_epoch: Callable[[Cursor], Epoch]) -> None:
    """Sets `workers.next_epoch`. Whatever is wrong will be raised when the epoch really begins."""
    latest, sampler = ended.cursor.position, ended.order.epoch_sampler
    position = Position(latest.epoch + 1, world_size=latest.world_size)
    position.seed = ended.order.timeline.seeds.order
    position.augmentation_seed = latest.augmentation_seed
    position.workers = ended.order.workers_between_epochs()
    if sampler is not None and not isinstance(sampler, Seeded):
        position.sampler_epoch = position.epoch
    cursor = Cursor(position, is_resumed=False)
    if sampler is None or not hasattr(sampler, "epoch"):
        with contextlib.suppress(Exception):
            _start(new_epoch(cursor), workers, latest.seed)
        return
    before = sampler.epoch
    # Ctrl-C could skip a `finally`, and a sampler left at the next epoch would end this one.
    try:
        with contextlib.suppress(Exception):
            sampler.epoch = position.epoch
            _start(new_epoch(cursor), workers, latest.seed)
        with contextlib.suppress(Exception):
            sampler.epoch = before
    except BaseException:
        sampler.epoch = before
        raise


def _start(epoch: Epoch, workers: WorkerSet, latest_seed: int | None) -> None:
    if not can_start_early(epoch):
        return
    if epoch.order.deals_itself:
        if isinstance(stream := epoch.order_pass, StreamPass) and latest_seed is not None:
            workers.next_epoch = _OpenedStream(stream)
            stream.open_ahead(latest_seed)
        return
    workers.next_epoch = early = _StartedEpoch(epoch, _basis(epoch), Draws({}, {}))
    is_drawn, epoch.keys_issued = is_torchs(epoch.order.sampler, "RandomSampler"), []
    with epoch.order.generators().undoing(early.draws) if is_drawn else contextlib.nullcontext():
        start_executor(epoch, workers)
    # Worker processes have their own copy of the dataset, which no change reaches.
    started = epoch.executor.batches_started if isinstance(epoch.executor, Prefetcher) else 0
    keys = [key for batch in epoch.keys_issued[:started] for key in batch]
    epoch.keys_issued, early.entries = None, (keys, _entries(epoch, keys))


@dataclass
class _OpenedStream:
    """Only the records are opened early. A pass checks for itself that they are the right ones."""

    stream: StreamPass

    def hand_over(self, epoch: Epoch) -> None:
        if isinstance(epoch.order_pass, StreamPass):
            epoch.order_pass.records, self.stream.records = self.stream.records, None

    def close(self) -> None:
        self.stream.close()


@dataclass
class _StartedEpoch:
    """An epoch whose executor is running, with all that it was made from.

    Attributes:
        entries: The keys that were begun and the dataset's entries for them, since a label can
            change without the dataset's attributes doing so. It is None if the start failed.
    """

    epoch: Epoch
    basis: Any
    draws: Draws
    entries: tuple[list[Any], list[Any]] | None = None

    def _still_holds(self, epoch: Epoch) -> bool:
        with contextlib.suppress(Exception):
            return (
                self.entries is not None
                and not epoch.cursor.is_resumed
                and _basis(epoch) == self.basis
                and self.draws.before.items() <= epoch.order.generators().states().items()
                and _entries(epoch, self.entries[0]) == self.entries[1]
            )
        return False

    def hand_over(self, epoch: Epoch) -> None:
        if self._still_holds(epoch):
            epoch.order.generators().restore(self.draws.after)
            epoch.order.timeline.latest = epoch.cursor = self.epoch.cursor
            epoch.errors, epoch.use_up_draws = self.epoch.errors, self.epoch.use_up_draws
            epoch.executor, self.epoch.executor = self.epoch.executor, None

    def close(self) -> None:
        self.epoch.close()


def _basis(epoch: Epoch) -> Any:
    config, position, engine = epoch.config, epoch.cursor.position, epoch.plan.engine
    options = (getattr(config, option.name) for option in fields(Options))
    return (
        (position.epoch, position.sampler_epoch, position.batches, position.first),
        (position.augmentation_seed, position.workers, engine and engine.why_hashed),
        (config.num_workers, config.prefetch_factor, config.timeout, config.in_order),
        (find_world(config), epoch.source.length, config.pin_memory),
        [(pipeline.program, pipeline.decoding) for pipeline in engine.pipelines] if engine else [],
        Snapshot(*options, config.dataset, config.collate_fn, epoch.order.key_sampler),
    )


def _entries(epoch: Epoch, keys: list[Any]) -> list[Any]:
    entries = map(epoch.source.entry, keys)
    return [(entry, _stamp(entry.get("file")), _stamp(entry.get("mask"))) for entry in entries]


def _stamp(path: Any) -> tuple[int, int, int] | None:
    """Returns what changes when the file is rewritten or replaced."""
    with contextlib.suppress(OSError):
        if isinstance(path, str):
            status = os.stat(path)
            return status.st_ino, status.st_size, status.st_ctime_ns
    return None
