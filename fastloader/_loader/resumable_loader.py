"""The part of both loaders that saves where they stand, and checks and loads a saved state."""

from __future__ import annotations

import abc
import contextlib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._batch.values import length_of
from .._inspect.description import describe, describe_dataset, first_difference, samples_digest
from .._order.epoch_tickets import is_fixed
from .._order.own_samplers import Shuffled
from .._order.own_state import keeps_state, state_of
from .._order.position import FIRST_STREAM_ORDER, STREAM_ORDER, Position, load, save
from .._order.sharding import Sharded, find_world
from ..datasets._streaming.base import Streamed
from .ordered_loader import OrderedLoader
from .rank_states import state_for_rank


class ResumableLoader(OrderedLoader, abc.ABC):
    @abc.abstractmethod
    def _stop_persistent_workers(self) -> None: ...

    @abc.abstractmethod
    def _follow_local_ranks(self) -> None: ...

    def _describe_setup(self, in_full: bool) -> dict[str, Any]:
        source = self._order_source
        whole = source._whole if isinstance(source, Sharded) else source
        order = "shuffled" if self._was_told_to_shuffle or type(whole) is Shuffled else "in order"
        if not (self._owns_sampler or is_fixed(whole)):
            order = describe(whole, in_full)
        settings = {
            "order": order,
            "batch_size": getattr(self.batch_sampler, "batch_size", None),
            "drop_last": getattr(self.batch_sampler, "drop_last", None),
            "seed": self._added_options.seed,
            "distributed": self._added_options.distributed,
            "batch_transform": self._added_options.batch_transform,
        }
        described = {name: describe(value, in_full) for name, value in settings.items()}
        return {"dataset": describe_dataset(self._dataset_source, in_full), **described}

    def _state_setup(self) -> dict[str, Any]:
        """What must be the same for a state to mean the same."""
        setup = self._describe_setup(False) | {"samples": None}
        # A subclass of Subset, say, may number its samples in a way of its own.
        with contextlib.suppress(Exception):
            setup["samples"] = samples_digest(self._dataset_source)
        return setup

    def _position_to_save(self, without_latest_batch: bool) -> Position:
        timeline, sampler = self._epoch_timeline, self._epoch_sampler
        running = timeline.running(sampler)
        position = replace(running.position) if running else timeline.next_start(sampler)
        if running is None and not position.batches:
            position.augmentation_seed = self._augmentation_seed.current()
        if running is not None and without_latest_batch:
            position.batches, position.sampler, position.dataset = running.before_latest
        if running is None and timeline.loaded is not None:
            return position
        position.generators = position.generators | {"saved": self._order_generators().save_own()}
        with _unless_it_fails():
            if keeps_state(self._order_source) and running is None:
                position.sampler = state_of(self._order_source)
            is_here = self._dataset_copies == 0 and not isinstance(self.dataset, Streamed)
            if keeps_state(self.dataset) and is_here and not (running and self._is_plain_iterable):
                position.dataset = {
                    "count": 1,
                    "last": -1,
                    "workers": {"0": state_of(self.dataset)},
                }
        if running is None:
            kept = self._drawn_seed if self.persistent_workers else None
            position.seed = kept if self._order_seed is None else self._order_seed
            position.world_size = find_world(self._added_options).size
            position.dataset = position.dataset or self._workers_states()
        return position

    def _check_loaded_state(self, position: Position, setup: dict[str, Any]) -> None:
        now = self._state_setup()
        difference = first_difference(setup, {k: v for k, v in now.items() if k != "samples"})
        if difference is None and setup.get("samples") != now["samples"]:
            difference = "the dataset's files, labels or rows are not the same"
        copies = max(self._dataset_copies, 1)
        if difference is None and position.dataset and position.dataset["count"] != copies:
            difference = (
                f"each of {position.dataset['count']} workers had its own copy of the dataset, "
                f"and now {copies} have"
            )
        if difference is None and self._is_plain_iterable and position.batches:
            difference = first_difference(setup.get("copies"), copies, "the count of workers")
        if difference is not None:
            raise ValueError(f"the state is from another loader: {difference}")

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, counting only the batches that it has handed over."""
        return self._state_to_save(without_latest_batch=False)

    def _state_to_save(self, without_latest_batch: bool) -> dict[str, Any]:
        self._follow_stream()
        position = self._position_to_save(without_latest_batch)
        running = self._epoch_timeline.running(self._epoch_sampler)
        is_ranks_own = position.sampler or position.dataset or position.augmentation_seed
        position.rank = self._own_rank() if is_ranks_own else None
        if isinstance(self.dataset, Streamed):
            position.stream_order = position.stream_order or STREAM_ORDER
        if position.batches and self.num_workers and not getattr(self, "in_order", True):
            warnings.warn(
                "with in_order=False, resuming in mid-epoch may repeat or miss some batches",
                stacklevel=3,
            )
        setup = (running and running.setup) or self._state_setup()
        if running:
            running.setup = setup
        if self._is_plain_iterable:
            setup = setup | {"copies": max(self._dataset_copies, 1)}
        return save(position, setup)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iter() goes on from the state. An empty one restores nothing."""
        if isinstance(state, Mapping) and not state:
            return
        self._follow_local_ranks()
        rank = self._own_rank()
        position, setup = load(state_for_rank(state, rank))
        self._check_loaded_state(position, setup)
        if isinstance(self.dataset, Streamed):
            position.stream_order = position.stream_order or FIRST_STREAM_ORDER
        if position.rank not in (None, rank):
            self._drop_other_ranks_place(position)
        self._augmentation_seed.keep(position.augmentation_seed)
        self._stop_persistent_workers()
        self._follow_stream()
        if self._order_seed is not None and position.seed is not None:
            self._set_order_seed(position.seed)
        self._epoch_timeline.load(position, self._epoch_sampler)

    def _drop_other_ranks_place(self, position: Position) -> None:
        """Leaves the count of batches, which this rank then passes over in its own samples."""
        if position.augmentation_seed is not None:
            position.augmentation_seed = self._augmentation_seed.current()
        if self._is_plain_iterable:
            position.dataset = None
        # A sampler without set_epoch learns of a later epoch only through its state.
        if position.sampler and (position.epoch == 0 or self._epoch_sampler is not None):
            position.sampler = None
            position.generators = {}

    def _has_received_all(self) -> bool:
        """Of the epoch that a loaded state is in."""
        loaded = self._epoch_timeline.loaded
        if loaded is None or not loaded.batches:
            return False
        if isinstance(self._order_source, Sharded):
            rest = len(self._order_source._whole) - self._items_taken(loaded)
            return rest <= ((self._items_a_batch - 1) * loaded.world_size if self.drop_last else 0)
        return loaded.batches == length_of(self._key_sampler if self._is_indexed else self)


@contextlib.contextmanager
def _unless_it_fails() -> Iterator[None]:
    """Frameworks ask for the state of a loader that a script never means to resume."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"the dataset's or sampler's state_dict() failed: {error!r}", stacklevel=6)
