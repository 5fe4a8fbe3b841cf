"""The order of a loader's samples: it yields tickets, and owns the saved position."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Protocol

from .._base.config import Config
from .._base.errors import ErrorLog, warn_user
from .._base.frameworks import loaded
from .._base.launchers import process_group, process_world
from .._base.options import Options
from .generator_states import Generators, libraries_in
from .index_arrays import only_batches
from .own_samplers import Seeded
from .own_state import keeps_state, state_of
from .position import LIBRARIES, Cursor, Position, between_epochs, in_next_epoch, new_workers
from .sampler_pass import source_of_order
from .sharding import find_world, nested_samplers
from .share import Share
from .tickets import Keys, Tickets
from .timeline import Timeline


class Samples(Protocol):
    """What an order needs of a Source, which is in a higher layer."""

    @property
    def dataset(self) -> Any: ...
    @property
    def samples(self) -> Any: ...
    @property
    def length(self) -> int | None: ...
    @property
    def epoch_told(self) -> tuple[int, int]: ...
    def records(self, share: Share) -> Generator[Any, None, None]: ...


class Pass(Protocol):
    """One epoch's way through an order."""

    def begin(self, keys: Keys) -> Callable[[int], Iterator[Tickets]]:
        """Calls iter() on any sampler. The result makes the tickets, given the epoch's seed."""

    def close(self) -> None: ...


def _has_draws(workers: dict[str, Any]) -> bool:
    """Whether the user's code or the transforms have moved generators, or may have."""
    return bool(workers["generators"] or workers.get("main"))


class Order(abc.ABC):
    """A view of the loader's timeline under one Config. Each kind of access has a subclass.

    Attributes:
        sampler: The sampler that decides the order, which may give whole batches.
        key_sampler: The sampler that gives a batch's keys.
        epoch_sampler: The sampler on which a script would call set_epoch, if any.
    """

    has_sampler: ClassVar[bool] = False  # Its keys come from the loader's sampler.
    has_keys: ClassVar[bool] = True  # Workers can make any sample from its key.
    deals_itself: ClassVar[bool] = False  # It shuffles and shards without a sampler.

    def __init__(self, config: Config, source: Samples, timeline: Timeline) -> None:
        self.config, self.timeline = config, timeline
        self._source, self._seeds = source, timeline.seeds
        batches = config.batch_sampler
        self.sampler = source_of_order(config.sampler, batches)
        self.key_sampler = config.sampler if batches is None else batches
        candidates = batches, getattr(batches, "sampler", None), config.sampler
        self.epoch_sampler = next((each for each in candidates if hasattr(each, "set_epoch")), None)
        timeline.follow_dataset(*source.epoch_told)

    @classmethod
    def check(cls, source: Samples, options: Options, drop_last: bool) -> None:
        """Raises if a new loader's arguments do not go with this kind of order."""
        if drop_last and options.distributed == "exact":
            raise ValueError('distributed="exact" gives every sample, which drop_last would not')

    @abc.abstractmethod
    def new_pass(self, cursor: Cursor, errors: ErrorLog) -> Pass: ...

    def __len__(self) -> int:
        """Returns the epoch's count of batches as torch's iterators know it."""
        return len(self.key_sampler)

    def expected_batches(self) -> int:
        """Returns the count for len(loader), which may rest on the dataset's word."""
        return len(self)

    @property
    def items_per_batch(self) -> int:
        """How many of the sampler's items make a batch."""
        batches = self.config.batch_sampler
        return batches.batch_size if only_batches(batches) else 1

    def generators(self) -> Generators:
        return Generators([*nested_samplers(self.sampler), self.config.loader()])

    def own_rank(self) -> int:
        """Returns whose place a state holds, also where the dataset or the sampler shards."""
        return (find_world(self.config) if self.config.distributed else process_world()).rank

    def sharding_rank(self) -> int:
        """Returns what tells apart the ranks among which a foreign sampler shares the positions."""
        config, rank = self.config, getattr(self.epoch_sampler, "rank", 0)
        rank = rank if isinstance(rank, int) else 0
        if not config.is_torch:
            return rank
        # Accelerate's sampler has this attribute, whose value tensor-parallel ranks share.
        if isinstance(shared := getattr(config.batch_sampler, "process_index", None), int):
            return shared
        if config.distributed:
            return find_world(config).rank
        group = None if config.owns_sampler else process_group()
        return rank or (group.rank if group else 0)

    # Epochs.

    def next_epoch(self) -> int:
        return self.timeline.next_epoch(self.epoch_sampler)

    def set_epoch(self, epoch: int) -> None:
        self.timeline.set_epoch(epoch, self.epoch_sampler)

    def begin(self, in_processes: bool = False) -> Cursor:
        """Starts the next epoch, or the rest of a loaded one.

        torch's own iterators have workers even where the native route would draw from the hash.
        """
        carried_over, workers = self._persistent_dataset_states(), self.workers_between_epochs()
        cursor = self.timeline.begin(self.epoch_sampler)
        position, ranks = cursor.position, find_world(self.config).size
        if not cursor.is_resumed:
            position.dataset, position.workers = carried_over, workers
        position.generators = dict(position.generators)
        if saved := position.generators.get("saved"):
            self.generators().load(saved)
        # The script may have drawn since it loaded the state, as it does to make its model.
        if (main := position.generators.pop("main", None)) and position.workers:
            self.generators().load_global(main, position.workers.get("main", ()))
        is_wanted = self.config.draws_as_torch or in_processes
        position.workers = self._starting_workers(cursor) if is_wanted else None
        if cursor.is_resumed and position.batches and position.world_size != ranks:
            self._share_out_the_rest(position, ranks)
        position.world_size, cursor.skipped = ranks, position.batches
        if self._seeds.order is not None:
            position.seed = self._seeds.order
        if not (cursor.is_resumed and position.batches):
            position.augmentation_seed = self._seeds.augmentation()
        return cursor

    def _starting_workers(self, cursor: Cursor) -> dict[str, Any] | None:
        """Until one of them has drawn, the loader's own count of workers can take over."""
        workers = cursor.position.workers
        if workers is None or _has_draws(workers):
            return workers
        is_same = cursor.is_resumed and workers["count"] == self.config.num_workers
        return workers if is_same else workers | self.new_workers(cursor.position.batches)

    def epoch_seed(self, position: Position, has_new_workers: bool) -> int:
        """Returns the epoch's seed. Unless there is one already, it is drawn when torch would."""
        seeds = self._seeds
        if position.seed is None and (has_new_workers or seeds.drawn is None):
            torch = loaded("torch")
            draw = torch.empty((), dtype=torch.int64, device="cpu")
            position.seed = int(draw.random_(generator=self.config.generator))
            position.workers = position.workers and self.new_workers(position.batches)
        seeds.drawn = position.seed = seeds.drawn if position.seed is None else position.seed
        return position.seed or 0

    def new_workers(self, first: int = 0) -> dict[str, Any]:
        return new_workers(self.config.num_workers, self.config.persistent_workers, first)

    def workers_between_epochs(self) -> dict[str, Any] | None:
        """Returns the `workers` of the next epoch's position."""
        config, latest = self.config, self.timeline.latest
        if latest and config.persistent_workers and (last := latest.last("workers")):
            return in_next_epoch(last)
        return self.new_workers() if config.draws_as_torch else None

    def share_generators(self, position: Position) -> None:
        """Says that the user's code draws from the loop's generators, so states must hold them."""
        if self._seeds.order is None:
            position.workers = new_workers(0, False) | {"main": list(LIBRARIES)}

    def _persistent_dataset_states(self) -> dict[str, Any] | None:
        """Returns the states with which persistent workers' datasets go into the next epoch."""
        config, latest = self.config, self.timeline.latest
        if not (config.persistent_workers and config.dataset_copies and latest):
            return None
        last = latest.last("dataset")
        return last and between_epochs(last)

    def _items_taken(self, position: Position) -> int:
        """Counts the items of a sharded order that all ranks together have received."""
        return position.first + position.batches * self.items_per_batch * position.world_size

    def _share_out_the_rest(self, position: Position, ranks: int) -> None:
        """Lets a new count of ranks share what the former ones had left of the epoch."""
        position.first, position.batches = self._items_taken(position), 0

    def _set_seed(self, seed: int) -> None:
        self._seeds.order = seed
        if self.config.owns_sampler and isinstance(self.sampler, Seeded):
            self.sampler.seed = seed

    def agree_across_processes(self) -> None:
        """Makes an unseeded order the same in every process, as `distributed` does."""
        config, seed = self.config, self._seeds.order
        if config.distributed:
            return
        if (seed is None and self.deals_itself and config.shuffle) or any(
            getattr(sampler, "generator", False) is None
            for sampler in nested_samplers(self.sampler)
        ):
            raise ValueError(
                "tf.distribute's workers must all shuffle alike, but this order comes from torch's "
                "global generator. Give the loader a seed, or its sampler a seeded generator"
            )
        if seed and config.seed is None and self.timeline.loaded is None:
            self._seeds.keep_augmentation(seed)
            self._set_seed(0)

    # Saved positions.

    def position_to_save(self, without_latest_batch: bool) -> Position:
        running = self.timeline.running(self.epoch_sampler)
        if running is None:
            position = self._next_start()
        else:
            position = replace(running.position)
            if without_latest_batch:
                position.go_to(running.before_latest)
            self._add_own_states(position, is_running=True)
        if self._seeds.order is None and self.timeline.loaded is None:
            main = self.generators().save_global(self._libraries_in_use())
            position.generators = position.generators | {"main": main}
        is_ranks_own = position.sampler or position.dataset or position.augmentation_seed
        is_ranks_own = is_ranks_own or position.workers or "main" in position.generators
        position.seeded_batches = self._seeds.reach_users_code or None
        position.rank = self.own_rank() if is_ranks_own else None
        return position

    def _libraries_in_use(self) -> list[str]:
        """Names the loop's global generators that decide batches. torch's seeds each epoch."""
        used = {"torch"}
        if (latest := self.timeline.latest) is not None:
            used |= libraries_in(latest.position.generators)
            used.update((latest.position.workers or {}).get("main", ()))
        return sorted(used)

    def _next_start(self) -> Position:
        position, seeds = self.timeline.next_start(self.epoch_sampler), self._seeds
        if not position.batches:
            position.augmentation_seed = seeds.augmentation()
        if self.timeline.loaded is None:
            self._add_own_states(position, is_running=False)
            kept = seeds.drawn if self.config.persistent_workers else None
            position.seed = kept if seeds.order is None else seeds.order
            position.workers = self.workers_between_epochs()
            position.world_size = find_world(self.config).size
            position.dataset = position.dataset or self._persistent_dataset_states()
        return position

    def _add_own_states(self, position: Position, is_running: bool) -> None:
        """Adds the states of generators, the sampler and the dataset that no batch has brought."""
        position.generators = position.generators | {"saved": self.generators().save_own()}
        dataset = self._source.samples
        is_at_hand = not self.config.dataset_copies and (self.has_keys or not is_running)
        try:
            if keeps_state(self.sampler) and not is_running:
                position.sampler = state_of(self.sampler)
            if keeps_state(dataset) and is_at_hand:
                position.dataset = {"count": 1, "last": -1, "workers": {"0": state_of(dataset)}}
        except Exception as error:
            # Frameworks ask for the state of a loader that a script never means to resume.
            warn_user(f"the dataset's or sampler's state_dict() failed: {error!r}")

    def load(self, position: Position) -> None:
        """Has the next epoch go on from a saved position."""
        if position.rank not in (None, self.own_rank()):
            self._drop_other_ranks_place(position)
        # This is not left to iter(), so that a script can still seed them for the epoch.
        self.generators().load(position.generators.get("main", {}))
        self._seeds.keep_augmentation(position.augmentation_seed)
        self._seeds.keeps_hash = position.workers is None
        self._seeds.reach_users_code = bool(
            position.seeded_batches and self._seeds.order is not None
        )
        if self._seeds.order is not None and position.seed is not None:
            self._set_seed(position.seed)
        self.timeline.load(position, self.epoch_sampler)

    def _drop_other_ranks_place(self, position: Position) -> None:
        """Leaves the count of batches, which this rank then passes over in its own samples."""
        if position.augmentation_seed is not None:
            position.augmentation_seed = self._seeds.augmentation()
        if not self.has_keys:
            position.dataset = None
        position.generators.pop("main", None)
        if position.workers and position.workers["generators"]:
            warn_user(
                f"the state holds the random generators of rank {position.rank}, so this rank's "
                "transforms draw afresh. Load each rank's own state, or pass an integer seed"
            )
        if position.workers:
            position.workers = self.new_workers(position.batches) | {"seed": None}
        # A sampler without set_epoch learns of a later epoch only through its state.
        if position.sampler and (position.epoch == 0 or self.epoch_sampler is not None):
            position.sampler, position.generators = None, {}

    def is_at_end(self, position: Position) -> bool:
        """Whether the consumer had received every batch of the position's epoch."""
        with contextlib.suppress(TypeError, NotImplementedError):
            return 0 < position.batches == self.expected_batches()
        return False
