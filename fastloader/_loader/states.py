"""A loader's saved state: its position, with a description of what that position is in."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from .._base.errors import warn_user
from .._inspect.description import describe, describe_dataset, first_difference, samples_digest
from .._order.order import Order
from .._order.own_samplers import Shuffled
from .._order.position import Position, load, save
from .._order.sampler_pass import is_fixed
from .._order.sharding import Sharded
from ..datasets._source import Source


def describe_setup(source: Source, order: Order, in_full: bool) -> dict[str, Any]:
    """Returns the dataset and the sampling as plain values. A manifest asks for them `in_full`."""
    config, sampler = order.config, order.sampler
    whole = sampler._whole if isinstance(sampler, Sharded) else sampler
    sampling = "shuffled" if config.shuffle or type(whole) is Shuffled else "in order"
    if not (config.owns_sampler or is_fixed(whole)):
        sampling = describe(whole, in_full)
    settings = {
        "order": sampling,
        "batch_size": getattr(config.batch_sampler, "batch_size", None),
        "drop_last": getattr(config.batch_sampler, "drop_last", None),
        "seed": config.seed,
        "distributed": config.distributed,
        "batch_transform": config.batch_transform,
    }
    described = {name: describe(value, in_full) for name, value in settings.items()}
    return {"dataset": describe_dataset(source, in_full), **described}


def _setup(source: Source, order: Order) -> dict[str, Any]:
    """Returns what must be the same for a state to mean the same."""
    setup = describe_setup(source, order, False) | {"samples": None}
    # A subclass of Subset, say, may number its samples in a way of its own.
    with contextlib.suppress(Exception):
        setup["samples"] = samples_digest(source)
    return setup


def save_state(source: Source, order: Order, without_latest_batch: bool) -> dict[str, Any]:
    config, position = order.config, order.position_to_save(without_latest_batch)
    if position.batches and config.num_workers and not config.in_order:
        warn_user("with in_order=False, resuming in mid-epoch may repeat or miss some batches")
    running = order.timeline.running(order.epoch_sampler)
    setup = (running and running.setup) or _setup(source, order)
    if running:
        running.setup = setup
    if not order.has_keys:
        setup = setup | {"copies": max(config.dataset_copies, 1)}
    return save(position, setup)


def checked_position(source: Source, order: Order, state: Mapping[str, Any]) -> Position:
    """Returns the state's position, or raises if the state is from another loader."""
    position, setup = load(state, order.own_rank())
    now, copies = _setup(source, order), max(order.config.dataset_copies, 1)
    samples = now.pop("samples")
    difference = first_difference(setup, now)
    if difference is None and setup.get("samples") != samples:
        difference = "the dataset's files, labels or rows are not the same"
    if difference is None and position.dataset and position.dataset["count"] != copies:
        difference = (
            f"each of {position.dataset['count']} workers had its own copy of the dataset, "
            f"and now {copies} have"
        )
    if difference is None and not order.has_keys and position.batches:
        difference = first_difference(setup.get("copies"), copies, "the count of workers")
    if difference is not None:
        raise ValueError(f"the state is from another loader: {difference}")
    return position
