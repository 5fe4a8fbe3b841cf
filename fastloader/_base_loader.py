"""What Loader and DataLoader share: planning an epoch, and the methods that they add to torch's."""

from __future__ import annotations

import abc
import contextlib
import functools
import operator
import os
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from . import _core
from ._annotations import collate_annotated
from ._cuda.driver import NoGpu, cuda
from ._cuda.upload import UploadingRoute
from ._delivery import convert, lay_out, transform_batch
from ._errors import BadSample, ErrorLog
from ._feeds import is_annotated
from ._gathering import Gatherer, allocated_arrays, pooled_arrays
from ._index_order import index_batches
from ._iterator import BatchIterator, Resources, Route
from ._native_batch import Epoch
from ._native_route import NativeRoute, pooled_memory
from ._options import Options
from ._order import EpochCounter, Tickets, epoch_key, issue_tickets
from ._placement import Placement, in_pinned_memory, on_gpu
from ._plan import (
    Explanation,
    NativePlan,
    Plan,
    RowPlan,
    finishing_obstacle,
    native_reasons,
    plan_native,
)
from ._prefetch import Schedule
from ._recognition import Unsupported
from ._row_route import RowMaker, start_rows
from ._stats import Stats, summarise
from ._store import flush_stores
from ._verification import Verification, verify, verify_rows
from ._workers import Workers
from .collate import _padding_of

Self = TypeVar("Self", bound="BaseLoader")


class RunningState:
    """What a loader has while it runs. A pickled or copied loader starts without it."""

    def __init__(self) -> None:
        self.pool = _core.Pool()
        self.counts: Counter[str] = Counter()
        self.errors = ErrorLog(None, self.counts)
        self.iterators: weakref.WeakSet[BatchIterator] = weakref.WeakSet()
        self.persistent: BatchIterator | None = None
        self.placement = Placement()  # of the latest epoch
        self.cannot_pin = False

    def __reduce__(self) -> tuple[Any, ...]:
        return RunningState, ()


class BaseLoader(abc.ABC):
    dataset: Any
    sampler: Any
    batch_sampler: Any
    num_workers: int
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory: bool
    timeout: float
    collate_fn: Any

    _home_output: str  # the type of array that the class's Python route makes
    _stock_collate: Any  # collate_fn when none was given

    def _set_up(self, options: Options, arguments: Mapping[str, Any], owns_sampler: bool) -> None:
        # Lightning rebuilds a loader from these. A subclass written for torch may use the names.
        for name in (*vars(options), "worker_mode"):
            if name in arguments and not hasattr(type(self), name):
                vars(self).setdefault(name, arguments[name])
        self._options = options
        self._owns_sampler = owns_sampler
        self._epochs = EpochCounter()
        self._running = RunningState()
        if options.native is True:
            self._plan()

    # What the two classes do in their own ways.

    @abc.abstractmethod
    def _native_route(self, resources: Resources, plan: Plan, epoch: int) -> Route: ...

    @abc.abstractmethod
    def _python_route(self, resources: Resources, epoch: int) -> Route: ...

    @abc.abstractmethod
    def _explain_python(self, reason: str) -> Explanation: ...

    @abc.abstractmethod
    def _verify_python(self, samples: int) -> Verification: ...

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

    def _plan(self) -> Plan | str:
        """A plan for the native route, or the reason why there is none."""
        if self._options.native is False:
            return "native=False"
        try:
            plan = plan_native(
                self.dataset,
                self._options,
                self._home_output == "torch",
                _padding_of(self.collate_fn),
            )
            self._check_native()
        except Unsupported as reason:
            if self._options.native is True:
                raise ValueError(f"native=True, but {reason}") from None
            return str(reason)
        return plan

    def _placement(self, is_native: bool) -> Placement:
        running = self._running
        if self._options.on_gpu:
            return on_gpu(self._options)
        if self.pin_memory and not (running.cannot_pin or self._pins_in_torch(is_native)):
            try:
                return in_pinned_memory(self._options.output)
            except NoGpu as reason:
                running.cannot_pin = True
                warnings.warn(f"pin_memory=True has no effect, since {reason}", stacklevel=3)
        return Placement()

    @property
    def _epoch_sampler(self) -> Any:
        """The sampler, if any, on which a script would call set_epoch."""
        candidates = self.batch_sampler, getattr(self.batch_sampler, "sampler", None), self.sampler
        return next((sampler for sampler in candidates if hasattr(sampler, "set_epoch")), None)

    def _schedule(self) -> Schedule:
        workers, prefetch_factor = self.num_workers, self.prefetch_factor or 0
        if workers == 0 and self.timeout:
            raise AssertionError("timeout needs num_workers > 0")
        if workers > 0 and prefetch_factor <= 0:
            raise AssertionError("prefetch_factor must be greater than 0")
        return Schedule(workers, prefetch_factor, self.timeout, getattr(self, "in_order", True))

    def _rank(self) -> int:
        """Tells apart the ranks among which a foreign sampler shares out the positions."""
        rank = getattr(self._epoch_sampler, "rank", 0)
        return rank if isinstance(rank, int) else 0

    def _default_collate(self, collate: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return (
            functools.partial(collate_annotated, collate) if is_annotated(self.dataset) else collate
        )

    def _key_batches(self) -> Iterator[Iterable[Any]]:
        if self.batch_sampler is None:
            return ([key] for key in self.sampler)
        batches: Iterator[Iterable[Any]] = iter(self.batch_sampler)
        return batches

    def _tickets(
        self, batches: Iterator[Iterable[Any]], seed: int, epoch: int, plan: Plan | None = None
    ) -> Iterator[Tickets]:
        spares: Sequence[Any] | None = ()
        if self._options.on_error != "raise":
            spares = range(len(self.dataset)) if self._owns_sampler else None
        key = epoch_key(seed, epoch, self._rank())
        # The samplers that this knows draw nothing before their first batch, so none is lost.
        if plan is not None and (arrays := index_batches(self.batch_sampler)):
            hold: Any = np.asarray if isinstance(plan, RowPlan) else np.ndarray.tolist
            return issue_tickets(arrays, key, spares, hold)
        return issue_tickets(batches, key, spares)

    def _start_native(
        self,
        resources: Resources,
        plan: Plan,
        tickets: Iterator[Tickets],
        collate: Callable[[Any], Any],
        own_randomness: Callable[[int], Any] = contextlib.nullcontext,
    ) -> Route:
        running, layout, schedule = self._running, self._options.layout, self._schedule()
        allocate = running.placement.allocate
        if isinstance(plan, RowPlan):
            maker = RowMaker(
                self.dataset, plan.table, self._options, collate, running.pool, allocate
            )
            batch_size = getattr(self.batch_sampler, "batch_size", None)
            return start_rows(
                resources, tickets, schedule, maker, batch_size, running.errors, running.counts
            )
        empty = allocated_arrays(allocate) if allocate else pooled_arrays(running.pool)
        epoch = Epoch(
            plan=plan,
            outputs=plan.result.outputs(None if layout is None else layout != "NCHW"),
            workers=resources.workers(Workers, lambda: Workers(schedule.workers)),
            pool=running.pool,
            allocate=allocate or pooled_memory(running.pool),
            packs=running.placement.can_finish and finishing_obstacle(plan) is None,
            on_error=self._options.on_error,
            errors=running.errors,
            other_columns=Gatherer(plan.table, empty, collate, 1) if plan.table else None,
            own_randomness=own_randomness,
        )
        route = NativeRoute(tickets, schedule, epoch, layout, collate, running.counts)
        route.fill()
        return route

    def _arranger(self, plan: Plan | None) -> Callable[[Any], Any] | None:
        """Gives a batch its layout, where the engine has not."""
        layout, is_stacked = self._options.layout, self.batch_sampler is not None
        if plan is not None or layout is None:
            return None
        return lambda batch: lay_out(batch, layout, is_stacked)

    def _uploading(self, route: Route, plan: Plan | None) -> Route:
        destination, schedule = self._running.placement.destination, self._schedule()
        if destination is None:
            return route
        return UploadingRoute(
            route,
            self._arranger(plan),
            destination,
            most_in_flight=max(schedule.prefetch_factor, 2) + 1,
            has_workers=schedule.workers > 0,
            counts=self._running.counts,
        )

    def _finisher(self, plan: Plan | None) -> Callable[[Any], Any]:
        """What is left to do on the consumer's thread. It must not refer to the loader."""
        options, pool, pin = self._options, self._running.pool, self._running.placement.pin
        is_foreign = plan or options.output != "torch" or self._home_output != "torch"
        # An upload has done both already.
        arrange = None if options.on_gpu else self._arranger(plan)
        converts = is_foreign and not options.on_gpu
        is_mixed = isinstance(plan, NativePlan) and plan.mixer is not None

        def finish(batch: Any) -> Any:
            if arrange is not None:
                batch = arrange(batch)
            if pin is not None:
                batch = pin(batch)
            if converts:
                batch = convert(batch, options.output, pool)
            if options.batch_transform is None:
                return batch
            return tuple(batch) if is_mixed else transform_batch(options.batch_transform, batch)

        return finish

    def __iter__(self) -> Any:
        running, plan = self._running, self._plan()
        native = plan if isinstance(plan, Plan) else None
        running.placement = self._placement(native is not None)
        iterator = running.persistent
        if iterator is None or iterator.resources.process != os.getpid():
            iterator = BatchIterator(running.counts, self.persistent_workers)
            running.iterators.add(iterator)
            running.persistent = iterator if self.persistent_workers else None
        iterator.resources.end_epoch()
        running.errors = ErrorLog(self._options.max_errors, running.counts)
        epoch = self._epochs.begin(self._epoch_sampler)
        if isinstance(plan, Plan):
            route = self._native_route(iterator.resources, plan, epoch)
        else:
            route = self._python_route(iterator.resources, epoch)
        order = self.sampler if self.batch_sampler is None else self.batch_sampler
        iterator.begin(self._uploading(route, native), self._finisher(native), lambda: len(order))
        return iterator

    # The public methods.

    @property
    def errors(self) -> list[BadSample]:
        """The samples that `on_error` passed over in the latest epoch: `index`, `path`, `error`."""
        if "errors" in vars(self):
            return cast(list[BadSample], vars(self)["errors"])
        return list(self._running.errors.entries)

    @errors.setter
    def errors(self, value: Any) -> None:
        """After install(), a subclass that was written for torch may have its own."""
        vars(self)["errors"] = value

    def set_epoch(self, epoch: int) -> None:
        """Sets the number of the next epoch, here and on the sampler."""
        self._epochs.set(operator.index(epoch), self._epoch_sampler)

    def explain(self) -> Explanation:
        """Which route the next epoch takes (`route`), and why (`reasons`)."""
        plan = self._plan()
        if isinstance(plan, Plan):
            return Explanation("native", native_reasons(plan, self._options.on_gpu))
        return self._explain_python(plan)

    def verify(self, samples: int = 16) -> Verification:
        """Compares samples from all over the dataset with torchvision's, or else Pillow's, result
        for the same random parameters. Leaves the loader's order and randomness as they are."""
        if samples < 1:
            raise ValueError(f"samples must be positive, not {samples}")
        plan = self._plan()
        if isinstance(plan, str):
            return self._verify_python(samples)
        size, seed = len(self.dataset), self._options.seed or 0
        keys = [(i * size // samples, _core.key(seed, i)) for i in range(samples if size else 0)]
        passes_over_bad = self._options.on_error != "raise"
        if isinstance(plan, RowPlan):
            return verify_rows(plan.table, self.dataset, [i for i, _ in keys], passes_over_bad)
        return verify(plan.feed, keys, passes_over_bad)

    def stats(self) -> Stats:
        """Counts and times since the loader was made."""
        return summarise(self._running.counts)

    def close(self) -> None:
        """Ends the workers and frees spare memory. Batches stay valid, and the loader usable."""
        running = self._running
        for iterator in list(running.iterators):
            iterator.resources.close()
        running.persistent = None
        running.pool.keep(0)
        if running.placement.uses_driver:
            cuda().trim()
        flush_stores()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
