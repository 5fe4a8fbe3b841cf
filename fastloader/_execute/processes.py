"""The executor that runs the user's dataset in torch's own iterators and worker processes."""

from __future__ import annotations

import copy
import operator
import time
from collections.abc import Iterator
from typing import Any

import torch

from .. import _core
from .._adapters import hooks
from .._adapters.torch.collation import collate_quickly
from .._adapters.torch.fetchers import stand_in_for_dataset
from .._adapters.torch.iterators import TorchWorkers, is_default_collate, next_of, queue_state
from .._base.errors import BadSample, ErrorLog, portable
from .._base.options import OnError
from .._base.patches import collating_patch
from .._batch.collation import BatchMemory
from .._order.sampler_pass import unchanged
from .._order.tickets import Tickets
from . import collating
from .dataset_state import tracker_for
from .epoch import Epoch, Executor
from .fetching import fetch_each, fetch_runner, fetch_sample
from .measuring.meter import Survey
from .notes import Replayed
from .repeatable_fetches import RepeatableFetches
from .repeats import WatchedForRepeats
from .worker_set import WorkerSet


def start_processes(epoch: Epoch, workers: WorkerSet) -> None:
    config, order, position = epoch.config, epoch.order, epoch.cursor.position
    loader, seeds = _stand_in(epoch), order.timeline.seeds
    seed = order.epoch_seed(position, workers.is_empty) if order.deals_itself else seeds.order or 0
    processes = workers.get(TorchWorkers, TorchWorkers)
    if config.num_workers > 0 and epoch.plan.defers:
        hooks.prepare_for_workers()
        processes.adopt(loader, config.jpeg_index)
    if (tracker := tracker_for(epoch, loader.dataset)) is not None and not order.has_keys:
        stand_in_for_dataset(loader, tracker)
    fetches = RepeatableFetches(epoch, tracker, processes)
    _give_keys(epoch, processes, loader, seed, fetches)
    iterator = fetches.start(loader)
    workers.processes = processes.processes
    if position.seed is None and order.has_keys:
        position.seed = seeds.drawn = processes.base_seed
    executor = fetches.without_notes(ProcessExecutor(iterator, epoch))
    if config.on_error != "raise":
        executor = _WithoutBadSamples(executor, epoch.errors)
    if not order.has_keys:
        executor = Replayed(executor, epoch)
    if not order.has_keys and config.num_workers > 1:
        settled = epoch.meter.settled_checks
        executor = WatchedForRepeats(executor, config.num_workers, epoch.source.name, settled)
    epoch.executor = executor


def _stand_in(epoch: Epoch) -> Any:
    """Returns a shallow copy of the loader to change, so that the user's keeps its attributes."""
    config, cursor, position = epoch.config, epoch.cursor, epoch.cursor.position
    loader: Any = copy.copy(config.loader())
    if position.seed is not None:
        # Workers that cannot have their old generators must not draw the epoch's first numbers
        # again. An iterable is read again from its start, though, and needs the seeds that it had.
        skipped = [cursor.skipped] if cursor.skipped and epoch.order.has_keys else []
        key = _core.key(position.seed, position.epoch, epoch.order.sharding_rank(), *skipped)
        if position.augmentation_seed is not None:
            key = _core.key(key, position.augmentation_seed)
        loader.generator = torch.Generator().manual_seed(key)
    loader.pin_memory = config.pin_memory and epoch.plan.torch_pins
    loader.collate_fn = collating.for_samples(config, epoch.source)
    is_inline = epoch.plan.defers and not config.num_workers and not config.has_own_iterators
    if is_inline and is_default_collate(loader.collate_fn) and not collating_patch():
        loader.collate_fn = collate_quickly
    vars(loader)["dataset"] = epoch.source.samples
    return loader


def _give_keys(
    epoch: Epoch, processes: TorchWorkers, loader: Any, seed: int, fetches: RepeatableFetches
) -> None:
    """Has torch's iterator follow our order, unless a subclass has its own."""
    config, order = epoch.config, epoch.order
    if config.on_error != "raise":
        tickets = epoch.tickets_from("list", seed)
        stand_in_for_dataset(loader, _Guard(loader, config.on_error))
        vars(loader).update(batch_sampler=None, collate_fn=unchanged)
        processes.give_keys(loader, lambda: fetches.tasks(tickets, unchanged), order)
        return
    is_left_alone = config.has_own_iterators and order.has_sampler and not epoch.cursor.skipped
    if (order.has_keys or fetches.are_seeded) and (processes.takes_our_keys or not is_left_alone):
        keys_of = operator.attrgetter("keys") if config.is_batched else _only_key
        processes.give_keys(
            loader, lambda: fetches.tasks(epoch.tickets_from("given", seed), keys_of), order
        )
    elif fetches.have_notes:
        processes.give_keys(loader, lambda: fetches.tasks(order.key_sampler, unchanged), order)


def _only_key(tickets: Tickets) -> Any:
    return tickets.keys[0]


class _Guard:
    """Stands in for the dataset under `on_error`, and makes a whole batch from its tickets."""

    def __init__(self, loader: Any, on_error: OnError) -> None:
        self._dataset, self._collate = loader.dataset, loader.collate_fn
        self._is_batched = loader.batch_sampler is not None
        self._on_error = on_error

    def _fetch_one(self, _: int, key: Any) -> Any:
        return fetch_sample(self._dataset, key, self._is_batched)

    def __getitem__(self, tickets: Tickets) -> tuple[Any, list[BadSample]]:
        bad: list[BadSample] = []
        samples = fetch_each(self._fetch_one, tickets, self._on_error, bad)
        batch = self._collate(samples if self._is_batched else samples[0])
        return batch, [BadSample(s.index, s.path, portable(s.error)) for s in bad]


class _WithoutBadSamples:
    """Takes off each batch the bad samples that a _Guard has sent with it."""

    def __init__(self, executor: Executor, errors: ErrorLog) -> None:
        self._executor, self._errors = executor, errors

    def __next__(self) -> Any:
        batch, bad = next(self._executor)
        for sample in bad:
            self._errors.add(sample)
        return batch

    def close(self) -> None:
        self._executor.close()


class ProcessExecutor:
    """Takes batches from torch's iterator, and measures what can be seen from outside it."""

    def __init__(self, iterator: Iterator[Any], epoch: Epoch) -> None:
        self._iterator, self._config = iterator, epoch.config
        self._meter = epoch.meter
        self._next = next_of(iterator)
        if not self._config.num_workers:
            self._run = fetch_runner(epoch, BatchMemory(epoch.pool, 2))

    def _measured_next(self) -> Any:
        if self._meter.is_probing:
            self._meter.survey = Survey(*queue_state(self._iterator))
        start = time.perf_counter_ns()
        batch = self._next(self._iterator)
        self._meter.counts["ns/starved"] += time.perf_counter_ns() - start
        return batch

    def __next__(self) -> Any:
        has_workers = self._config.num_workers > 0
        return self._measured_next() if has_workers else self._run(self._next, self._iterator)

    def close(self) -> None:
        self._next, self._iterator = next, iter(())
