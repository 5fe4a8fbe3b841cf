"""The one object behind a loader. `Runtime.iterate` is where an epoch begins."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from .. import _core
from .._adapters.sources import source_of
from .._adapters.torch.subclasses import overrides_iterators
from .._base.config import Config
from .._base.errors import ErrorLog, warn_user
from .._base.launchers import local_ranks
from .._base.machine import usable_cpus
from .._base.options import OPTION_NAMES, Auto, Options
from .._batch.cuda.driver import NoGpu, cuda
from .._batch.placement import Placement, in_pinned_memory, on_gpu
from .._execute import next_epoch
from .._execute.epoch import Epoch
from .._execute.iterator import BatchIterator
from .._execute.measuring.meter import Meter
from .._execute.measuring.setting import setting_of
from .._execute.sample_cache import SampleCache
from .._execute.starting import start_executor
from .._execute.upload import Uploader
from .._execute.worker_set import WorkerSet
from .._inspect.mistakes import comparing_with_other_ranks, warn_of_mistakes
from .._io.store import flush_stores
from .._order.kinds import ORDERS
from .._order.order import Order
from .._order.position import Cursor
from .._order.seeds import Seeds
from .._order.timeline import Timeline
from .._plan.plan import Plan
from .._plan.planner import make_plan
from ..datasets._source import Source
from . import states
from .callbacks import EPOCH_WRAPPERS, only_seeds

# After install(), loaders that were written for torch derive from ours. None uses this name.
ATTRIBUTE = "_fastloader"
_TORCHS_ARGUMENTS = (
    *("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "num_workers"),
    *("persistent_workers", "timeout", "pin_memory", "collate_fn", "worker_init_fn"),
)


def has_runtime(loader: object) -> bool:
    """Some libraries' subclasses set torch's attributes themselves and skip our __init__."""
    return ATTRIBUTE in vars(loader)


def runtime_of(loader: object) -> Runtime:
    runtime: Runtime = getattr(loader, ATTRIBUTE)
    return runtime


def order_of(loader: object) -> Order:
    return runtime_of(loader).view(loader)[1]


def plan_of(loader: object) -> Plan:
    runtime = runtime_of(loader)
    source, order = runtime.view(loader)
    return runtime.plan(order.config, source)


def attach(loader: object, runtime: Runtime, arguments: Mapping[str, Any]) -> None:
    """Completes a loader that has torch's attributes."""
    # Lightning rebuilds a loader from these. A subclass written for torch may use the names.
    for name in (*OPTION_NAMES, "worker_mode"):
        if name in arguments and not hasattr(type(loader), name):
            vars(loader).setdefault(name, arguments[name])
    vars(loader)[ATTRIBUTE] = runtime
    if runtime.options.native is True or runtime.options.cache is not None:
        source, order = runtime.view(loader)
        runtime.plan(order.config, source)


class Runtime:
    """All that outlives a loader's epochs.

    It does not refer to the loader, so that dropping the loader ends the workers. A pickled copy
    keeps only the options and the timeline.

    Attributes:
        errors: The bad samples of the latest epoch.
    """

    def __init__(self, options: Options, timeline: Timeline | None = None) -> None:
        self.options = options
        self.timeline = timeline or Timeline(Seeds(options))
        self.pool, self.cache, self.meter = _core.Pool(), SampleCache(), Meter()
        self.errors = ErrorLog(None, self.meter.counts)
        self._worker_sets: weakref.WeakSet[WorkerSet] = weakref.WeakSet()
        self._persistent: tuple[BatchIterator, WorkerSet] | None = None
        self._placement = Placement()
        self._cannot_pin = False
        self._local_ranks = 0  # The cores and the memory were last shared out among this many.

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, (self.options, self.timeline)

    def view(self, loader: Any, **changes: Any) -> tuple[Source, Order]:
        """Returns the loader's Source and its Order, which holds its Config as it is now.

        `changes` are options that differ from the loader's for one epoch.
        """
        options = self.options
        source = source_of(loader.dataset, options.is_iterable)
        values = vars(options) | {name: getattr(loader, name) for name in _TORCHS_ARGUMENTS}
        values |= {"has_default_collate": loader.collate_fn is None, "in_processes": False}
        values["seeds_users_code"] = self.timeline.seeds.reach_users_code
        if options.is_torch:
            values |= _torchs_facts(loader, options, source)
            values["why_hashed"] = self._why_hashed(loader, source, values["init_only_seeds"])
        config = Config(
            **values | changes,
            prefetch_factor=loader.prefetch_factor or 0,
            in_order=getattr(loader, "in_order", True),
            generator=getattr(loader, "generator", None),
            loader=weakref.ref(loader),
        )
        return source, ORDERS[source.access](config, source, self.timeline)

    def _why_hashed(self, loader: Any, source: Source, init_only_seeds: bool) -> str:
        """Returns why the native route need not draw torch's random numbers, or else nothing."""
        if self.timeline.seeds.order is not None:
            return "seed or distributed is given"
        if isinstance(loader.num_workers, Auto) or isinstance(loader.prefetch_factor, Auto):
            return 'a count is "auto"'
        if self.timeline.seeds.keeps_hash:
            return "the loader was resumed from a state that used it"
        if not ORDERS[source.access].has_sampler:
            return "the dataset is a stream"
        if loader.num_workers > 1 and not getattr(loader, "in_order", True):
            return "in_order=False leaves torch's to timing"
        has_own_init = loader.num_workers and loader.worker_init_fn and not init_only_seeds
        if has_own_init and self.options.worker_mode == "thread":
            return "worker_init_fn runs for threads"
        return ""

    def plan(self, config: Config, source: Source) -> Plan:
        plan = make_plan(config, source)
        self.cache.attach(plan, config)
        return plan

    def iterate(self, loader: Any, **changes: Any) -> BatchIterator:
        """Begins the loader's next epoch."""
        begin: Callable[[], BatchIterator] = functools.partial(self._begin, loader, changes)
        for wrapper in EPOCH_WRAPPERS:
            begin = functools.partial(wrapper, loader, begin)
        return begin()

    def _begin(self, loader: Any, changes: dict[str, Any]) -> BatchIterator:
        self._follow_local_ranks(loader)
        source, order = self.view(loader, **changes)
        return self._iterate(source, order, changes)

    def iterate_anew(self, loader: Any) -> BatchIterator:
        """Begins the next epoch on new workers. Persistent ones stay with their iterator."""
        self._persistent = None
        return self.iterate(loader)

    def _iterate(self, source: Source, order: Order, changes: dict[str, Any]) -> BatchIterator:
        config, settled = order.config, self.meter.settled_checks
        plan = self.plan(config, source)
        placement = self._place(config, plan)
        warn_of_mistakes(source, order, plan, settled)
        compare_with_other_ranks = comparing_with_other_ranks(source, order, settled)
        iterator, workers = self._workers_for(config)
        if plan.is_native and workers.is_empty and _initialise_threads(config):
            # The function may have patched what C would do.
            source, order = self.view(config.loader(), **changes)
            plan = self.plan(order.config, source)

        self.meter.begin_epoch(setting_of(order, plan.executor))
        cursor = order.begin(in_processes=plan.executor == "processes")
        epoch = Epoch(source, order, plan, cursor, placement, self.pool, self.meter)
        workers.begin_epoch(epoch)
        epoch.at_first_batch = compare_with_other_ranks
        if epoch.executor is None:
            start_executor(epoch, workers)
        if placement.destination is not None and epoch.executor is not None:
            epoch.executor = Uploader(epoch.executor, epoch, placement.destination)
        if next_epoch.can_start_early(epoch):
            epoch.batch_count = next_epoch.batch_count(epoch)
            epoch.start_next_early = functools.partial(_start_next_early, changes)
        self.errors, epoch.is_started = epoch.errors, True
        return iterator

    def _place(self, config: Config, plan: Plan) -> Placement:
        placement = on_gpu(config) if config.on_gpu else Placement()
        if config.pin_memory and not (config.on_gpu or self._cannot_pin or plan.torch_pins):
            try:
                placement = in_pinned_memory(config.output)
            except NoGpu as reason:
                self._cannot_pin = True
                warn_user(f"pin_memory=True has no effect, since {reason}")
        self._placement = placement
        return placement

    def _workers_for(self, config: Config) -> tuple[BatchIterator, WorkerSet]:
        if self._persistent is not None and self._persistent[1].is_in_this_process:
            epoch = self._persistent[1].epoch
            if epoch is not None and epoch.use_up_draws is not None:
                epoch.use_up_draws()
            self._persistent[1].end_epoch()
            return self._persistent
        workers = WorkerSet()
        self._worker_sets.add(workers)
        started = BatchIterator(workers, _iterate), workers
        self._persistent = started if config.persistent_workers else None
        return started

    def _follow_local_ranks(self, loader: Any) -> None:
        """Lightning has the loader made before it starts the ranks that share the machine."""
        count = local_ranks()
        if count == self._local_ranks or self._persistent is not None:
            return
        if isinstance(loader.num_workers, Auto):
            loader.num_workers = Auto(usable_cpus())
        if count > 1:
            self.cache.release()  # It opens again with this rank's budget.
        self._local_ranks = count

    def bookmark(self, loader: Any) -> Callable[[], None]:
        """Returns a function that undoes the next iter(), unless a later epoch has started."""
        undo = self.timeline.bookmark(self.view(loader)[1].epoch_sampler)

        def undo_and_stop() -> None:
            if undo() and self._persistent is not None:
                self._persistent[1].end_epoch()

        return undo_and_stop

    def state(self, loader: Any, without_latest_batch: bool = False) -> dict[str, Any]:
        return states.save_state(*self.view(loader), without_latest_batch)

    def load_state(self, loader: Any, state: Mapping[str, Any]) -> None:
        if isinstance(state, Mapping) and not state:
            return
        self._follow_local_ranks(loader)
        source, order = self.view(loader)
        position = states.checked_position(source, order, state)
        persistent, self._persistent = self._persistent, None
        if persistent is not None:
            persistent[1].close()
        order.load(position)

    def close(self) -> None:
        for workers in list(self._worker_sets):
            workers.close()
        self._persistent = None
        self.pool.keep(0)
        self.cache.release()
        if self._placement.uses_driver:
            cuda().trim()
        flush_stores()


def _iterate(loader: Any) -> BatchIterator:
    return runtime_of(loader).iterate(loader)


def _torchs_facts(loader: Any, options: Options, source: Source) -> dict[str, bool]:
    from .._adapters.torch import iterators  # It imports torch, which is optional.

    # A Stream's samples are made already, so processes would only copy them.
    prefers_threads = options.worker_mode == "auto" and source.makes_samples_itself
    return {
        "has_default_collate": iterators.is_default_collate(loader.collate_fn),
        "has_own_iterators": overrides_iterators(loader),
        "in_processes": options.worker_mode != "thread" and not prefers_threads,
        "init_only_seeds": only_seeds(loader.worker_init_fn),
    }


def _initialise_threads(config: Config) -> bool:
    """Runs worker_init_fn for C's threads, which share the dataset, and returns whether it ran."""
    if config.worker_init_fn is None or config.in_processes:
        return False
    for number in range(config.num_workers):
        config.worker_init_fn(number)
    return config.num_workers > 0


def _start_next_early(changes: dict[str, Any], ended: Epoch, workers: WorkerSet) -> None:
    if (loader := ended.config.loader()) is None:
        return
    runtime = runtime_of(loader)

    def new_epoch(cursor: Cursor) -> Epoch:
        source, order = runtime.view(loader, **changes)
        plan = runtime.plan(order.config, source)
        return Epoch(source, order, plan, cursor, ended.placement, ended.pool, ended.meter)

    next_epoch.start_early(ended, workers, new_epoch)


def one_batch(config: Config, samples: list[Any], collate: Callable[[Any], Any]) -> Any:
    """Returns the samples as one batch, with the output and the batch_transform of `config`."""
    off: dict[str, Any] = {
        **dict.fromkeys(("is_torch", "is_iterable", "in_processes", "has_default_collate"), False),
        **dict.fromkeys(("native", "distributed", "persistent_workers", "pin_memory"), False),
        **dict.fromkeys(("num_workers", "prefetch_factor", "timeout", "seed"), 0),
    }
    plain = replace(
        config,
        **off,
        seeds_users_code=False,  # The caller has seeded the global generators.
        dataset=samples,
        sampler=(),
        batch_sampler=[range(len(samples))],
        collate_fn=collate,
        on_error="raise",
        why_hashed=Config.why_hashed,
        cache=None,
    )
    runtime, source = Runtime(plain), source_of(samples)
    return next(
        runtime._iterate(source, ORDERS[source.access](plain, source, runtime.timeline), {})
    )
