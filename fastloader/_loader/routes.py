"""How DataLoader starts an epoch on each route, drawing from torch's generator as torch does."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch.utils.data import default_collate
from torch.utils.data.dataloader import DataLoader as TorchDataLoader

from .. import _core
from .._adapters.torch.stacking import collate_into, collate_labels
from .._base.launchers import process_group
from .._base.patches import collating_patch
from .._base.recognition import Unsupported
from .._execute.dataset_state import Tracker
from .._execute.iterator import Resources, Route
from .._execute.processes import Processes, track
from .._execute.repeats import WatchedForRepeats
from .._order.epoch_tickets import keys_for, unchanged
from .._order.own_samplers import Seeded
from .._order.sharding import find_world
from .._order.tickets import Tickets
from .._plan.plan import Plan
from ..datasets._records import RecordDataset
from .frameworks import only_seeds
from .inspectable_loader import InspectableLoader
from .lap import Lap

_Sample = TypeVar("_Sample", covariant=True)


@contextlib.contextmanager
def _own_randomness(key: int) -> Iterator[None]:
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(key)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)


class TorchRoutes(InspectableLoader, TorchDataLoader[_Sample]):
    _home_output = "torch"
    _stock_collate = staticmethod(default_collate)
    _chosen_worker_mode: str

    @property
    def _uses_processes(self) -> bool:
        """A Stream's samples are made already, so processes would only copy them."""
        if self._chosen_worker_mode == "auto" and self._stream_order is not None:
            return isinstance(self._keyed_dataset, RecordDataset)
        return self._chosen_worker_mode != "thread"

    @property
    def _makes_own_iterators(self) -> bool:
        return any(
            getattr(type(self), name) is not getattr(TorchDataLoader, name)
            for name in ("_get_iterator", "_index_sampler")
        )

    def _check_native(self) -> None:
        super()._check_native()
        needs_processes = self.worker_init_fn is not None and not only_seeds(self.worker_init_fn)
        if needs_processes and self.num_workers > 0 and self._uses_processes:
            raise Unsupported('a worker_init_fn needs worker processes, or worker_mode="thread"')
        if self._makes_own_iterators:
            raise Unsupported(f"{type(self).__name__} makes its own iterators")
        if patch := collating_patch():
            raise Unsupported(patch)

    def _sharding_rank(self) -> int:
        if isinstance(rank := getattr(self.batch_sampler, "process_index", None), int):
            return rank  # Accelerate's, which tensor-parallel ranks share
        if self._added_options.distributed:
            return find_world(self._added_options).rank
        if not self._owns_sampler and (world := process_group()):
            return super()._sharding_rank() or world.rank
        return super()._sharding_rank()

    def _pins_in_torch(self, is_native: bool) -> bool:
        options = self._added_options
        is_torchs_batch = self._uses_processes and not is_native and options.layout is None
        return is_torchs_batch and options.output == "torch" and not options.on_gpu

    def _settle_epoch_seed(self, resources: Resources, lap: Lap) -> int:
        """Draws one when torch would, unless there is one already."""
        position = lap.progress.position
        if position.seed is None and (resources.is_fresh or self._drawn_seed is None):
            draw = torch.empty((), dtype=torch.int64, device="cpu")
            position.seed = int(draw.random_(generator=self.generator))
        self._drawn_seed = position.seed = (
            self._drawn_seed if position.seed is None else position.seed
        )
        return position.seed or 0

    def _tickets_like_torch(
        self, resources: Resources, lap: Lap, plan: Plan | None = None
    ) -> Iterator[Tickets]:
        """Uses the sampler and the generator exactly as torch's iterators do, so that the order of
        this epoch and of all later ones is torch's."""
        self._route_schedule()
        tickets = self._begin_order(resources, lap, keys_for(plan))
        seed = self._settle_epoch_seed(resources, lap)
        if (
            self.num_workers > 0
            and resources.is_fresh
            and not isinstance(self._order_source, Seeded)
        ):
            tickets = self._begin_order(resources, lap, keys_for(plan))
        return tickets(seed)

    def _native_route(self, resources: Resources, plan: Plan, lap: Lap) -> Route:
        return self._start_native(
            resources,
            plan,
            lap,
            self._tickets_like_torch(resources, lap, plan),
            collate_labels,
            _own_randomness if self.num_workers > 0 else contextlib.nullcontext,
        )

    def _python_route(self, resources: Resources, lap: Lap) -> Route:
        if self._uses_processes:
            return self._torch_route(resources, lap)
        combine = self.collate_fn
        if combine is default_collate:
            combine = self._collate_for_dataset(collate_into(self._batch_memory()))
        return self._thread_route(resources, lap, self._tickets_like_torch(resources, lap), combine)

    def _dataset_tracker(
        self, dataset: Any, collate: Callable[[Any], Any], lap: Lap
    ) -> Tracker | None:
        """A subclass's iterator would see the notes on the batches."""
        return (
            None if self._makes_own_iterators else super()._dataset_tracker(dataset, collate, lap)
        )

    def _stand_in(self, lap: Lap) -> TorchDataLoader[Any]:
        """A shallow copy takes the changes, so that the user's loader keeps its own attributes."""
        stand_in, progress = copy.copy(self), lap.progress
        if (seed := progress.position.seed) is not None:
            # An iterable is read again from its start, so its workers need the seeds that they had.
            skipped = [progress.skipped] if progress.skipped and not self._is_plain_iterable else []
            key = _core.key(seed, progress.position.epoch, self._sharding_rank(), *skipped)
            if progress.position.augmentation_seed is not None:
                key = _core.key(key, progress.position.augmentation_seed)
            stand_in.generator = torch.Generator().manual_seed(key)
        stand_in.pin_memory = self.pin_memory and self._pins_in_torch(is_native=False)
        if self.collate_fn is default_collate:
            stand_in.collate_fn = self._collate_for_dataset(default_collate)
        dataset = self._keyed_dataset if self.num_workers else self._dataset_in_this_process()
        vars(stand_in)["dataset"] = dataset
        return stand_in

    def _give_order(
        self,
        processes: Processes,
        stand_in: TorchDataLoader[Any],
        resources: Resources,
        lap: Lap,
        seed: int,
    ) -> Callable[[Any], Any]:
        """Has torch's iterator follow our order. Returns what takes a batch out of its result."""
        if self._added_options.on_error != "raise":
            tickets = self._begin_order(resources, lap, "list")(seed)
            return processes.guard(stand_in, tickets, self._added_options.on_error, lap.errors)
        if self._stream_order is not None:
            tickets = self._begin_order(resources, lap, "list")(seed)
            processes.follow(stand_in, lambda: tickets, self._stream_order)
        elif self._is_indexed and (
            lap.progress.skipped or processes.follows or not self._makes_own_iterators
        ):
            order = self._make_epoch_order(lap.progress)
            processes.follow(
                stand_in, lambda: lap.watching(order.begin("given")(seed)), self._key_sampler
            )
        return unchanged

    def _torch_route(self, resources: Resources, lap: Lap) -> Route:
        stand_in, position = self._stand_in(lap), lap.progress.position
        seed = (
            self._settle_epoch_seed(resources, lap)
            if self._stream_order is not None
            else self._order_seed or 0
        )
        processes = resources.workers(Processes, lambda: Processes(self._running_parts.meter))
        if self.num_workers > 0 and self._mixed_plan().is_mixed:
            processes.accelerate(stand_in, self._added_options.jpeg_index)
        tracker = self._dataset_tracker(stand_in.dataset, stand_in.collate_fn, lap)
        if tracker is not None:
            track(stand_in, tracker, self._is_plain_iterable)
        unwrap = self._give_order(processes, stand_in, resources, lap, seed)
        with contextlib.ExitStack() as seeding:
            if self._is_plain_iterable and self._order_seed is None:
                seeding.enter_context(
                    self._order_generators().repeatable(position.generators, "iter")
                )
            route = processes.start(stand_in, self._added_options.jpeg_index, unwrap)
        if position.seed is None and not self._is_plain_iterable:
            position.seed = self._drawn_seed = processes.base_seed
        resumed = self._resuming_route(route, lap, tracker is not None)
        if self._is_plain_iterable and self.num_workers > 1:
            name, settled = type(self.dataset).__name__, self._running_parts.settled_checks
            return WatchedForRepeats(resumed, self.num_workers, name, settled)
        return resumed
