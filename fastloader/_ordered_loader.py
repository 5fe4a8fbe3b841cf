"""The part of both loaders that orders the samples: epochs, ranks and resuming."""

from __future__ import annotations

import contextlib
import operator
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ._dataset_state import between_epochs
from ._description import describe, describe_dataset, first_difference, samples_digest
from ._epoch_order import EpochOrder, is_fixed, source_of_order, state_of
from ._generator_states import Generators
from ._index_order import only_batches
from ._listing import length_of
from ._options import Options
from ._order import Seeded, Shuffled
from ._position import Position, Progress, keeps_state, load, save
from ._sharding import Sharded, find_world, nested_samplers
from ._stream_order import StreamOrder
from ._streaming import Streamed
from ._timeline import Timeline


def fixed_seed(options: Options) -> int | None:
    """Ranks must agree on the order without talking, so there the default is 0."""
    if options.seed is None:
        return 0 if options.distributed else None
    return operator.index(options.seed)


def check_order(
    dataset: Any, options: Options, is_iterable: bool, owns_sampler: bool, drop_last: bool
) -> None:
    if isinstance(dataset, Streamed) and not owns_sampler:
        raise ValueError("a stream takes no sampler; it takes shuffle=True and distributed=True")
    if is_iterable and options.on_error != "raise":
        raise ValueError("on_error needs a dataset that can be indexed")
    if is_iterable and options.distributed:
        raise ValueError(
            "distributed needs a dataset that can be indexed, or a stream of fastloader's; "
            "wrap an iterable in fastloader.datasets.Stream"
        )
    if drop_last and options.distributed == "exact":
        raise ValueError('distributed="exact" gives every sample, which drop_last would not')


class OrderedLoader:
    dataset: Any
    sampler: Any
    batch_sampler: Any
    batch_size: int | None
    drop_last: bool
    num_workers: int
    persistent_workers: bool

    _options: Options
    _timeline: Timeline
    _seed: int | None  # None where each epoch draws one from torch
    _drawn_seed: int | None = None
    _owns_sampler: bool
    _is_iterable: bool  # a stream is not, since its records serve as keys
    _shuffles: bool

    def _stop_persistent_workers(self) -> None:
        raise NotImplementedError

    @property
    def _uses_processes(self) -> bool:
        return False

    @property
    def _dataset_copies(self) -> int:
        """How many workers each have their own; 0 if the dataset runs in this process."""
        return self.num_workers if self._uses_processes else 0

    @property
    def _keyed_dataset(self) -> Any:
        """What gives the sample for a key."""
        return self.dataset._by_record() if isinstance(self.dataset, Streamed) else self.dataset

    @property
    def _stream(self) -> StreamOrder | None:
        if not isinstance(self.dataset, Streamed):
            return None
        batches = self.batch_size, self.drop_last
        return StreamOrder(self.dataset, self._shuffles, *batches, self._options)

    @property
    def _is_indexed(self) -> bool:
        return not (self._is_iterable or isinstance(self.dataset, Streamed))

    @property
    def _source(self) -> Any:
        return source_of_order(self.sampler, self.batch_sampler)

    @property
    def _epoch_sampler(self) -> Any:
        """What a script would call set_epoch on, if anything."""
        candidates = self.batch_sampler, getattr(self.batch_sampler, "sampler", None), self.sampler
        return next((sampler for sampler in candidates if hasattr(sampler, "set_epoch")), None)

    def _rank(self) -> int:
        """Tells apart the ranks among which a foreign sampler shares out the positions."""
        rank = getattr(self._epoch_sampler, "rank", 0)
        return rank if isinstance(rank, int) else 0

    def _generators(self) -> Generators:
        return Generators([*nested_samplers(self._source), self])

    def _begin_epoch(self) -> Progress:
        carried_over = self._workers_states()
        progress = self._timeline.begin(self._epoch_sampler)
        position = progress.position
        if not progress.is_resumed:
            position.dataset = carried_over
        if saved := position.generators.get("saved"):
            self._generators().load_own(saved)
        position.world_size = self._take_over(position, progress.is_resumed)
        progress.skipped = position.batches
        if self._seed is not None:
            position.seed = self._seed
        return progress

    def _workers_states(self) -> dict[str, Any] | None:
        """With which persistent workers' copies of the dataset go into the next epoch."""
        latest = self._timeline.latest
        if not (self.persistent_workers and self._dataset_copies and latest):
            return None
        return latest.position.dataset and between_epochs(latest.position.dataset)

    def _take_over(self, position: Position, is_resumed: bool) -> int:
        """The count of ranks. If that has changed, they share what the former ones had left."""
        ranks = find_world(self._options).size
        if is_resumed and position.batches and position.world_size != ranks:
            if self._stream is not None:
                raise ValueError(
                    f"the state is from the middle of a stream's epoch on {position.world_size} "
                    f"ranks, but there are now {ranks}. set_epoch() starts another epoch instead"
                )
            position.first = self._items_taken(position)
            position.batches = 0
        return ranks

    @property
    def _items_a_batch(self) -> int:
        return self.batch_sampler.batch_size if only_batches(self.batch_sampler) else 1

    def _items_taken(self, position: Position) -> int:
        """Of a sharded order, by all ranks together."""
        return position.first + position.batches * self._items_a_batch * position.world_size

    def _order(self, progress: Progress) -> EpochOrder:
        spares: Any = ()
        if self._options.on_error != "raise":
            spares = range(len(self.dataset)) if self._owns_sampler else None
        is_replayed = self._is_iterable and progress.position.dataset is None
        return EpochOrder(
            self.sampler,
            self.batch_sampler,
            progress,
            0 if is_replayed else progress.skipped,
            self._generators(),
            self._rank(),
            spares,
        )

    def _description(self, in_full: bool) -> dict[str, Any]:
        source = self._source
        whole = source.whole if isinstance(source, Sharded) else source
        order = "shuffled" if self._shuffles or type(whole) is Shuffled else "in order"
        if not (self._owns_sampler or is_fixed(whole)):
            order = describe(whole, in_full)
        settings = {
            "order": order,
            "batch_size": getattr(self.batch_sampler, "batch_size", None),
            "drop_last": getattr(self.batch_sampler, "drop_last", None),
            "seed": self._options.seed,
            "distributed": self._options.distributed,
            "batch_transform": self._options.batch_transform,
        }
        described = {name: describe(value, in_full) for name, value in settings.items()}
        return {"dataset": describe_dataset(self.dataset, in_full), **described}

    def _setup(self) -> dict[str, Any]:
        """What must be the same for a state to mean the same."""
        return self._description(False) | {
            "samples": samples_digest(self.dataset, self._is_indexed)
        }

    def _position(self) -> Position:
        timeline, sampler = self._timeline, self._epoch_sampler
        running = timeline.running(sampler)
        position = replace(running.position) if running else timeline.next_start(sampler)
        if running is None and timeline.loaded is not None:
            return position
        position.generators = position.generators | {"saved": self._generators().save_own()}
        with _unless_it_fails():
            if keeps_state(self._source) and running is None:
                position.sampler = state_of(self._source)
            is_here = self._dataset_copies == 0 and not isinstance(self.dataset, Streamed)
            if keeps_state(self.dataset) and is_here and not (running and self._is_iterable):
                position.dataset = {
                    "count": 1,
                    "last": -1,
                    "workers": {"0": state_of(self.dataset)},
                }
        if running is None:
            kept = self._drawn_seed if self.persistent_workers else None
            position.seed = kept if self._seed is None else self._seed
            position.world_size = find_world(self._options).size
            position.dataset = position.dataset or self._workers_states()
        return position

    def _check_state(self, position: Position, setup: dict[str, Any]) -> None:
        now = self._setup()
        difference = first_difference(setup, {k: v for k, v in now.items() if k != "samples"})
        if difference is None and setup.get("samples") != now["samples"]:
            difference = "the dataset's files, labels or rows are not the same"
        copies = max(self._dataset_copies, 1)
        if difference is None and position.dataset and position.dataset["count"] != copies:
            difference = (
                f"each of {position.dataset['count']} workers had its own copy of the dataset, "
                f"and now {copies} have"
            )
        if difference is None and self._is_iterable and position.batches:
            difference = first_difference(setup.get("copies"), copies, "the count of workers")
        if difference is not None:
            raise ValueError(f"the state is from another loader: {difference}")

    # For the integrations.

    def _skip(self, batches: int) -> None:
        """The next iter() begins so many batches into its epoch."""
        self._timeline.batches_to_skip = batches

    def _next_epoch(self) -> int:
        return self._timeline.next_epoch(self._epoch_sampler)

    # The public methods.

    def set_epoch(self, epoch: int) -> None:
        """Sets the number of the next epoch, here and on the sampler."""
        self._timeline.set_epoch(operator.index(epoch), self._epoch_sampler)

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, counting only the batches that it has handed over."""
        position, running = self._position(), self._timeline.running(self._epoch_sampler)
        if position.batches and self.num_workers and not getattr(self, "in_order", True):
            warnings.warn(
                "with in_order=False, resuming in mid-epoch may repeat or miss some batches",
                stacklevel=2,
            )
        setup = (running and running.setup) or self._setup()
        if running:
            running.setup = setup
        if self._is_iterable:
            setup = setup | {"copies": max(self._dataset_copies, 1)}
        return save(position, setup)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iter() goes on from the state. An empty one restores nothing."""
        if isinstance(state, Mapping) and not state:
            return
        position, setup = load(state)
        self._check_state(position, setup)
        self._stop_persistent_workers()
        if self._seed is not None and position.seed is not None:
            self._seed = position.seed
            if self._owns_sampler and isinstance(self._source, Seeded):
                self._source.seed = position.seed
        self._timeline.load(position, self._epoch_sampler)

    def _has_received_all(self) -> bool:
        """Of the epoch that a loaded state is in."""
        loaded = self._timeline.loaded
        if loaded is None or not loaded.batches:
            return False
        if isinstance(self._source, Sharded):
            rest = len(self._source.whole) - self._items_taken(loaded)
            return rest <= ((self._items_a_batch - 1) * loaded.world_size if self.drop_last else 0)
        return loaded.batches == length_of(self)


@contextlib.contextmanager
def _unless_it_fails() -> Iterator[None]:
    """Frameworks ask for the state of a loader that a script never means to resume."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"the dataset's or sampler's state_dict() failed: {error!r}", stacklevel=5)
