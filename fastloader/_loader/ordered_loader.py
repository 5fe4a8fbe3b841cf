"""The part of both loaders that orders the samples: epochs and ranks."""

from __future__ import annotations

import operator
from typing import Any

from .._adapters.sources import source_of
from .._base.launchers import process_world
from .._base.options import Options
from .._order.augmentation_seed import AugmentationSeed
from .._order.epoch_tickets import EpochOrder, source_of_order
from .._order.generator_states import Generators
from .._order.index_arrays import only_batches
from .._order.own_samplers import Seeded
from .._order.position import Position, Progress, between_epochs
from .._order.sharding import find_world, nested_samplers
from .._order.stream_order import StreamOrder
from .._order.timeline import Timeline
from ..datasets._source import Source
from ..datasets._streaming.base import Streamed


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
    """After install() these classes are the bases of loaders that were written for torch. So
    their private names avoid the short ones, such as `_seed`, which those are likely to use."""

    dataset: Any
    sampler: Any
    batch_sampler: Any
    batch_size: int | None
    drop_last: bool
    num_workers: int
    persistent_workers: bool

    _added_options: Options
    _epoch_timeline: Timeline
    _order_seed: int | None  # None where each epoch draws one from torch
    _augmentation_seed: AugmentationSeed
    _drawn_seed: int | None = None
    _owns_sampler: bool
    _is_plain_iterable: bool  # a stream is not, since its records serve as keys
    _was_told_to_shuffle: bool

    @property
    def _uses_processes(self) -> bool:
        return False

    @property
    def _dataset_copies(self) -> int:
        """How many workers each have their own; 0 if the dataset runs in this process."""
        return self.num_workers if self._uses_processes else 0

    @property
    def _dataset_source(self) -> Source:
        return source_of(self.dataset, self._is_plain_iterable)

    @property
    def _keyed_dataset(self) -> Any:
        """What gives the sample for a key."""
        return self.dataset._by_record() if isinstance(self.dataset, Streamed) else self.dataset

    @property
    def _stream_order(self) -> StreamOrder | None:
        if not isinstance(self.dataset, Streamed):
            return None
        batches = self.batch_size, self.drop_last
        return StreamOrder(self.dataset, self._was_told_to_shuffle, *batches, self._added_options)

    @property
    def _is_indexed(self) -> bool:
        return not (self._is_plain_iterable or isinstance(self.dataset, Streamed))

    @property
    def _order_source(self) -> Any:
        return source_of_order(self.sampler, self.batch_sampler)

    @property
    def _key_sampler(self) -> Any:
        """What gives a batch's keys. It has the epoch's length, whatever a subclass says."""
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    @property
    def _epoch_sampler(self) -> Any:
        """What a script would call set_epoch on, if anything."""
        candidates = self.batch_sampler, getattr(self.batch_sampler, "sampler", None), self.sampler
        return next((sampler for sampler in candidates if hasattr(sampler, "set_epoch")), None)

    def _sharding_rank(self) -> int:
        """Tells apart the ranks among which a foreign sampler shares out the positions."""
        rank = getattr(self._epoch_sampler, "rank", 0)
        return rank if isinstance(rank, int) else 0

    def _own_rank(self) -> int:
        """Tells whose place a state holds, also where the dataset or the sampler shards."""
        options = self._added_options
        return (find_world(options) if options.distributed else process_world()).rank

    def _agree_on_order(self) -> None:
        """Makes an unseeded order the same in every process, as `distributed` does."""
        if self._added_options.distributed:
            return
        samplers = nested_samplers(self._order_source)
        is_drawn = self._order_seed is None and self._stream_order is not None
        if (is_drawn and self._was_told_to_shuffle) or any(
            getattr(sampler, "generator", False) is None for sampler in samplers
        ):
            raise ValueError(
                "tf.distribute's workers must all shuffle alike, but this order comes from torch's "
                "global generator. Give the loader a seed, or its sampler a seeded generator"
            )
        is_unseeded = self._added_options.seed is None and self._epoch_timeline.loaded is None
        if is_unseeded and self._order_seed:
            self._augmentation_seed.keep(self._order_seed)
            self._set_order_seed(0)

    def _set_order_seed(self, seed: int) -> None:
        self._order_seed = seed
        if self._owns_sampler and isinstance(self._order_source, Seeded):
            self._order_source.seed = seed

    def _order_generators(self) -> Generators:
        return Generators([*nested_samplers(self._order_source), self])

    def _begin_progress(self) -> Progress:
        self._follow_stream()
        carried_over = self._workers_states()
        progress = self._epoch_timeline.begin(self._epoch_sampler)
        position = progress.position
        if not progress.is_resumed:
            position.dataset = carried_over
        if saved := position.generators.get("saved"):
            self._order_generators().load_own(saved)
        position.world_size = self._take_over(position, progress.is_resumed)
        progress.skipped = position.batches
        if self._order_seed is not None:
            position.seed = self._order_seed
        if not (progress.is_resumed and position.batches):
            position.augmentation_seed = self._augmentation_seed.current()
        return progress

    def _workers_states(self) -> dict[str, Any] | None:
        """With which persistent workers' copies of the dataset go into the next epoch."""
        latest = self._epoch_timeline.latest
        if not (self.persistent_workers and self._dataset_copies and latest):
            return None
        return latest.position.dataset and between_epochs(latest.position.dataset)

    def _take_over(self, position: Position, is_resumed: bool) -> int:
        """The count of ranks. If that has changed, they share what the former ones had left."""
        ranks = find_world(self._added_options).size
        if is_resumed and position.batches and position.world_size != ranks:
            if self._stream_order is not None:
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

    def _make_epoch_order(self, progress: Progress) -> EpochOrder:
        spares: Any = ()
        if self._added_options.on_error != "raise":
            spares = range(len(self.dataset)) if self._owns_sampler else None
        is_replayed = self._is_plain_iterable and progress.position.dataset is None
        return EpochOrder(
            self.sampler,
            self.batch_sampler,
            progress,
            0 if is_replayed else progress.skipped,
            self._order_generators(),
            self._sharding_rank(),
            spares,
        )

    def _follow_stream(self) -> None:
        if isinstance(self.dataset, Streamed):
            self._epoch_timeline.follow_stream(*self.dataset._epoch_told)

    # For the integrations.

    def _skip_into_epoch(self, batches: int) -> None:
        """The next iter() begins so many batches into its epoch."""
        self._epoch_timeline.batches_to_skip = batches

    def _peek_epoch(self) -> int:
        self._follow_stream()
        return self._epoch_timeline.next_epoch(self._epoch_sampler)

    # The public methods.

    def set_epoch(self, epoch: int) -> None:
        """Sets the number of the next epoch, here and on the sampler."""
        self._follow_stream()
        self._epoch_timeline.set_epoch(operator.index(epoch), self._epoch_sampler)
