"""What Loader and DataLoader share: planning an epoch, starting it, and ending its workers."""

from __future__ import annotations

import abc
import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

from .. import _core
from .._batches.annotations import collate_annotated
from .._batches.finishing import Finisher
from .._batches.placement import Placement, in_pinned_memory, on_gpu
from .._common.errors import BadSample, ErrorLog, warn_user
from .._common.launchers import local_ranks
from .._common.machine import usable_cpus
from .._common.patches import look_again
from .._common.recognition import Unsupported
from .._common.store import flush_stores
from .._cuda.driver import NoGpu, cuda
from .._measuring.meter import Meter
from .._measuring.setting import setting_of
from .._options import OPTION_NAMES, Auto, Options
from .._ordering.epoch_order import Keys
from .._ordering.tickets import Tickets
from .._planning.caching import SampleCache
from .._planning.feeds import is_annotated
from .._planning.plan import Plan, RowPlan, finishing_obstacle, plan_native
from .._resuming.augmentation_seed import AugmentationSeed
from .._resuming.position import FIRST_STREAM_ORDER
from .._resuming.timeline import Timeline
from .._routes.gathering import Gatherer, allocated_arrays, pooled_arrays
from .._routes.iterator import BatchIterator, Handover, Resources, Route
from .._routes.native_batch import Epoch
from .._routes.native_route import NativeRoute, pooled_memory
from .._routes.prefetch import Schedule
from .._routes.row_route import RowMaker, start_rows
from .._routes.workers import Workers
from ..collate import _padding_of
from .head_start import look_ahead_of, take_head_start
from .lap import Lap
from .mistakes import comparing_with_other_ranks, warn_of_mistakes
from .resumable_loader import ResumableLoader

Self = TypeVar("Self", bound="BaseLoader")


class RunningState:
    """What a loader has while it runs. A pickled or copied loader starts without it."""

    def __init__(self) -> None:
        self.pool = _core.Pool()
        self.cache = SampleCache()
        self.meter = Meter()
        self.counts = self.meter.counts
        self.errors = ErrorLog(None, self.counts)
        self.iterators: weakref.WeakSet[BatchIterator] = weakref.WeakSet()
        self.persistent: BatchIterator | None = None
        self.placement = Placement()  # of the latest epoch
        self.cannot_pin = False
        self.local_ranks = 0  # as counted when the cores and the memory were last shared out
        self.settled_checks: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return RunningState, ()


class BaseLoader(ResumableLoader):
    prefetch_factor: int | None
    pin_memory: bool
    timeout: float
    collate_fn: Any

    _home_output: str  # the type of array that the class's Python route makes
    _stock_collate: Any  # collate_fn when none was given

    def _adopt_options(
        self, options: Options, arguments: Mapping[str, Any], owns_sampler: bool
    ) -> None:
        # Lightning rebuilds a loader from these. A subclass written for torch may use the names.
        for name in (*OPTION_NAMES, "worker_mode"):
            if name in arguments and not hasattr(type(self), name):
                vars(self).setdefault(name, arguments[name])
        self._added_options = options
        self._owns_sampler = owns_sampler
        self._epoch_timeline = Timeline()
        self._augmentation_seed = AugmentationSeed(
            follows_torch=bool(options.distributed) and options.seed is None
        )
        self._running_parts = RunningState()
        if self._stream_order is not None:
            self._stream_order.check()
        if options.native is True or options.cache is not None:
            self._plan_route()

    # What the two classes do in their own ways.

    @abc.abstractmethod
    def _native_route(self, resources: Resources, plan: Plan, lap: Lap) -> Route: ...

    @abc.abstractmethod
    def _python_route(self, resources: Resources, lap: Lap) -> Route: ...

    @abc.abstractmethod
    def _initialise_threads(self, resources: Resources) -> bool: ...

    def _pins_in_torch(self, is_native: bool) -> bool:
        """Whether `pin_memory` is left to torch's own iterator."""
        return False

    # Planning.

    def _check_native(self) -> None:
        """Raises Unsupported if the loader's own arguments rule the native route out."""
        if self.batch_sampler is None:
            raise Unsupported("batch_size=None hands samples over one by one")
        if self.collate_fn is not type(self)._stock_collate and not _padding_of(self.collate_fn):
            raise Unsupported("a collate_fn needs its samples one by one; try batch_transform")

    def _plan_route(self) -> Plan | str:
        """A plan for the native route, or the reason why there is none."""
        look_again()
        plan = self._plan_without_cache()
        self._running_parts.cache.attach(plan, self._added_options)
        return plan

    def _plan_without_cache(self) -> Plan | str:
        if self._added_options.native is False:
            return "native=False"
        try:
            plan = plan_native(
                self._keyed_dataset,
                self._added_options,
                self._home_output == "torch",
                _padding_of(self.collate_fn),
            )
            self._check_native()
        except Unsupported as reason:
            if self._added_options.native is True:
                raise ValueError(f"native=True, but {reason}") from None
            return str(reason)
        return plan

    def _epoch_placement(self, options: Options, is_native: bool) -> Placement:
        running = self._running_parts
        if options.on_gpu:
            return on_gpu(options)
        if self.pin_memory and not (running.cannot_pin or self._pins_in_torch(is_native)):
            try:
                return in_pinned_memory(options.output)
            except NoGpu as reason:
                running.cannot_pin = True
                warn_user(f"pin_memory=True has no effect, since {reason}")
        return Placement()

    def _route_schedule(self) -> Schedule:
        workers, prefetch_factor = self.num_workers, self.prefetch_factor or 0
        if workers == 0 and self.timeout:
            raise AssertionError("timeout needs num_workers > 0")
        if workers > 0 and prefetch_factor <= 0:
            raise AssertionError("prefetch_factor must be greater than 0")
        in_order = getattr(self, "in_order", True)
        return Schedule(workers, prefetch_factor, self.timeout, in_order, self._running_parts.meter)

    def _collate_for_dataset(self, collate: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return (
            functools.partial(collate_annotated, collate) if is_annotated(self.dataset) else collate
        )

    # Starting an epoch.

    def _begin_order(
        self, resources: Resources, lap: Lap, keys: Keys
    ) -> Callable[[int], Iterator[Tickets]]:
        """Calls iter() on the sampler. The result makes the tickets, given the seed."""
        stream, progress = self._stream_order, lap.progress
        if stream is None:
            lap.order = lap.order or self._make_epoch_order(progress)
            tickets = lap.order.begin(keys)
            return lambda seed: lap.watching(tickets(seed))
        schedule, epoch = self._route_schedule(), progress.position.epoch

        def stream_tickets(seed: int) -> Iterator[Tickets]:
            rotates = progress.position.stream_order != FIRST_STREAM_ORDER
            share = stream.share(seed, epoch, progress.skipped, schedule, rotates)
            resources.source = records = stream.records(share, resources.ahead)
            resources.ahead, progress.padding_starts = None, records.share.padding_starts
            return lap.watching(stream.tickets(records, progress.skipped, lap.errors))

        return stream_tickets

    def _start_native(
        self,
        resources: Resources,
        plan: Plan,
        lap: Lap,
        tickets: Iterator[Tickets],
        collate: Callable[[Any], Any],
        own_randomness: Callable[[int], Any] = contextlib.nullcontext,
    ) -> Route:
        running, layout, schedule = self._running_parts, lap.options.layout, self._route_schedule()
        allocate = running.placement.allocate
        if isinstance(plan, RowPlan):
            maker = RowMaker(self.dataset, plan.table, lap.options, collate, running.pool, allocate)
            batch_size = getattr(self.batch_sampler, "batch_size", None)
            return start_rows(
                resources, tickets, schedule, maker, batch_size, lap.errors, running.counts
            )
        empty = allocated_arrays(allocate) if allocate else pooled_arrays(running.pool)
        interleaved = (lap.options.implies_nhwc or None) if layout is None else layout != "NCHW"
        epoch = Epoch(
            plan=plan,
            outputs=plan.result.outputs(interleaved),
            workers=resources.workers(Workers, lambda: Workers(schedule.workers)),
            pool=running.pool,
            allocate=allocate or pooled_memory(running.pool),
            packs=running.placement.can_finish and finishing_obstacle(plan) is None,
            on_error=self._added_options.on_error,
            errors=lap.errors,
            other_columns=Gatherer(plan.table, empty, collate, 1) if plan.table else None,
            own_randomness=own_randomness,
        )
        route = NativeRoute(tickets, schedule, epoch, layout, collate, running.counts)
        resources.filling = route
        route.fill()
        resources.filling = None
        return route

    def _start_route(self, resources: Resources, plan: Plan | str, lap: Lap) -> Route:
        if isinstance(plan, str):
            return self._python_route(resources, lap)
        return self._native_route(resources, plan, lap)

    def _iterator_to_use(self) -> BatchIterator:
        running = self._running_parts
        iterator = running.persistent
        if iterator is None or iterator._resources.process != os.getpid():
            iterator = BatchIterator(running.meter, self.persistent_workers)
            running.iterators.add(iterator)
            running.persistent = iterator if self.persistent_workers else None
        iterator._resources.end_epoch()
        return iterator

    def _follow_local_ranks(self) -> None:
        """Lightning has the loader made before it starts the ranks that share the machine."""
        running, count = self._running_parts, local_ranks()
        if count == running.local_ranks or running.persistent is not None:
            return
        if isinstance(self.num_workers, Auto):
            self.num_workers = Auto(usable_cpus())
        if count > 1:
            running.cache.release()  # It opens again with this rank's budget.
        running.local_ranks = count

    def _iterate_with(self, options: Options) -> BatchIterator:
        """Of the options, only the output and the layout may differ from the loader's."""
        self._follow_local_ranks()
        running, plan = self._running_parts, self._plan_route()
        native = None if isinstance(plan, str) else plan
        running.placement = self._epoch_placement(options, native is not None)
        warn_of_mistakes(self, running.settled_checks)
        compare = comparing_with_other_ranks(self, running.settled_checks)
        iterator = self._iterator_to_use()
        if native is not None and self._initialise_threads(iterator._resources):
            plan = self._plan_route()  # the function may have patched what C would do
            native = None if isinstance(plan, str) else plan
            running.placement = self._epoch_placement(options, native is not None)
        running.meter.begin_epoch(setting_of(self, native is not None, isinstance(plan, RowPlan)))
        lap = Lap(options, self._begin_progress(), ErrorLog(options.max_errors, running.counts))
        route = take_head_start(self, iterator._resources, plan, lap)
        route = route or self._start_route(iterator._resources, plan, lap)
        running.errors, self._epoch_timeline.latest = lap.errors, lap.progress
        is_stacked, makes_tensors = self.batch_sampler is not None, self._home_output == "torch"
        finish = Finisher(
            options, native, running.placement, running.pool, is_stacked, makes_tensors
        )
        length = functools.partial(
            len, self._key_sampler if self._stream_order is None else self._stream_order
        )
        iterator._begin(
            finish.uploading(route, self._route_schedule(), running.counts),
            Handover(finish, length, lap.progress, compare, *look_ahead_of(self, plan, lap)),
        )
        return iterator

    def __iter__(self) -> Any:
        return self._iterate_with(self._added_options)

    def _bookmark(self) -> Callable[[], None]:
        """What takes back the next iter(), unless the loader has been used further by then."""
        self._follow_stream()
        running, go_back = self._running_parts, self._epoch_timeline.bookmark(self._epoch_sampler)

        def take_back() -> None:
            if go_back() and running.persistent is not None:
                running.persistent._resources.end_epoch()

        return take_back

    def _stop_persistent_workers(self) -> None:
        iterator, self._running_parts.persistent = self._running_parts.persistent, None
        if iterator is not None:
            iterator._resources.close()

    # The public methods.

    @property
    def errors(self) -> list[BadSample]:
        """The samples that `on_error` passed over in the latest epoch: `index`, `path`, `error`."""
        if "errors" in vars(self):
            return cast(list[BadSample], vars(self)["errors"])
        return list(self._running_parts.errors.entries)

    @errors.setter
    def errors(self, value: Any) -> None:
        """After install(), a subclass that was written for torch may have its own."""
        vars(self)["errors"] = value

    def to_tf_dataset(self) -> Any:
        """A `tf.data.Dataset` of the batches. Each pass over it is the next epoch."""
        from .._tf_data.dataset import dataset_of

        return dataset_of(self)

    def close(self) -> None:
        """Ends the workers and frees spare memory. Batches stay valid, and the loader usable."""
        running = self._running_parts
        for iterator in list(running.iterators):
            iterator._resources.close()
        running.persistent = None
        running.pool.keep(0)
        running.cache.release()
        if running.placement.uses_driver:
            cuda().trim()
        flush_stores()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
