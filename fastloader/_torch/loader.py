"""The drop-in DataLoader."""

from __future__ import annotations

import abc
import contextlib
import copy
import inspect
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import torch
from torch.utils.data import DistributedSampler, IterableDataset, default_collate
from torch.utils.data.dataloader import DataLoader as TorchDataLoader

from .. import _core
from .._epoch_order import keys_for, unchanged
from .._head_start import Lap
from .._iterator import Resources, Route
from .._options import (
    Cache,
    Count,
    Distributed,
    JpegIndex,
    Layout,
    Native,
    OnError,
    Options,
    OutputKind,
    check_choice,
    counts_to_start_with,
)
from .._order import InOrder, Seeded, Shuffled, Tickets
from .._ordered_loader import check_order, fixed_seed
from .._plan import Plan
from .._python_loader import PythonLoader
from .._recognition import Unsupported
from .._sharding import Sharded, find_world, nested_samplers, process_group
from .._streaming import Streamed
from ..datasets._records import RecordDataset
from .frameworks import follow_lightnings_epoch, only_seeds, warning_of_accelerate
from .processes import Processes, track
from .stacking import collate_into

_Sample = TypeVar("_Sample", covariant=True)
_TAKES_IN_ORDER = "in_order" in inspect.signature(TorchDataLoader.__init__).parameters


@contextlib.contextmanager
def _own_randomness(key: int) -> Iterator[None]:
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(key)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)


class _DistributedSampler(Sharded, DistributedSampler[int]):
    """Lightning shards any loader whose sampler is not one of torch's class."""

    @property
    def rank(self) -> int:  # type: ignore[override]
        return find_world(self._options).rank

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return find_world(self._options).size


def _sharded(sampler: Any, options: Options) -> Any:
    """A framework that rebuilds the loader hands back the sampler that it had, perhaps wrapped."""
    is_ours = any(isinstance(inner, Sharded) for inner in nested_samplers(sampler))
    return sampler if is_ours else _DistributedSampler(sampler, options)


class _StandsForTorch(abc.ABCMeta):
    def __instancecheck__(cls, instance: object) -> bool:
        """After install() this class has the name of torch's, whose loaders must still count."""
        is_installed = cls is vars(torch.utils.data)["DataLoader"]
        return super().__instancecheck__(instance) or (
            is_installed and isinstance(instance, TorchDataLoader)
        )

    def __subclasscheck__(cls, subclass: type) -> bool:
        is_installed = cls is vars(torch.utils.data)["DataLoader"]
        return super().__subclasscheck__(subclass) or (
            is_installed and issubclass(subclass, TorchDataLoader)
        )


class DataLoader(PythonLoader, TorchDataLoader[_Sample], metaclass=_StandsForTorch):
    """torch's DataLoader, with C threads for the datasets and transforms that it knows.

    Anything else runs as it does under torch; `explain()` says which it is, and why.
    docs/reference.md describes the keyword options that follow `in_order`.
    """

    _home_output = "torch"
    _stock_collate = staticmethod(default_collate)
    multiprocessing_context = warning_of_accelerate(
        vars(TorchDataLoader)["multiprocessing_context"]
    )

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: Count = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: Count | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        output: OutputKind = "torch",
        device: Any = None,
        layout: Layout | None = None,
        seed: int | None = None,
        distributed: Distributed = False,
        rank: int | None = None,
        world_size: int | None = None,
        batch_transform: Callable[..., Any] | None = None,
        native: Native = "auto",
        worker_mode: Literal["auto", "thread", "process"] = "auto",
        on_error: OnError = "raise",
        max_errors: int | None = 100,
        cache: Cache = None,
        cache_bytes: int | None = None,
        jpeg_index: JpegIndex = "auto",
    ) -> None:
        options = Options.among(arguments := dict(locals()))
        num_workers, prefetch_factor = counts_to_start_with(num_workers, prefetch_factor)
        check_choice("worker_mode", worker_mode, "auto", "thread", "process")
        if worker_mode == "thread" and multiprocessing_context is not None:
            raise ValueError('multiprocessing_context does not apply to worker_mode="thread"')
        if worker_mode == "process" and num_workers == 0:
            raise ValueError('worker_mode="process" needs num_workers > 0')
        self._seed, self._shuffles = fixed_seed(options), bool(shuffle)
        is_stream, owns_sampler = isinstance(dataset, Streamed), sampler is batch_sampler is None
        is_iterable = isinstance(dataset, IterableDataset) and not is_stream
        check_order(dataset, options, is_iterable, owns_sampler, drop_last)
        if self._seed is not None and generator is not None:
            raise ValueError("generator is mutually exclusive with seed and with distributed")
        if is_stream:
            shuffle = None
        elif self._seed is not None and shuffle and owns_sampler and not is_iterable:
            sampler, shuffle = Shuffled(dataset, self._seed), None
        if options.distributed and batch_sampler is not None:
            batch_sampler = _sharded(batch_sampler, options)
        elif options.distributed and not is_stream:
            sampler = _sharded(InOrder(dataset) if sampler is None else sampler, options)
        newer: dict[str, Any] = {"in_order": in_order} if _TAKES_IN_ORDER or not in_order else {}
        TorchDataLoader.__init__(
            self,
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            **newer,
        )
        self._worker_mode = worker_mode
        self._is_iterable = is_iterable
        self._set_up(options, arguments, owns_sampler)

    @property
    def _uses_processes(self) -> bool:
        """A Stream's samples are made already, so processes would only copy them."""
        if self._worker_mode == "auto" and self._stream is not None:
            return isinstance(self._keyed_dataset, RecordDataset)
        return self._worker_mode != "thread"

    def __len__(self) -> int:
        stream = self._stream if "_options" in vars(self) else None
        return TorchDataLoader.__len__(self) if stream is None else len(stream)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iter() goes on from the state. An empty one restores nothing."""
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if not caller.startswith(("lightning.", "pytorch_lightning.")):
            super().load_state_dict(state)
            return
        # Lightning does this unasked, and a script that ran with torch's loader must go on running.
        try:
            super().load_state_dict(state)
        except ValueError as error:
            warnings.warn(f"the loader starts afresh, since {error}", stacklevel=2)
        # Lightning never asks past an epoch's last batch, and goes on with the next epoch.
        if (loaded := self._timeline.loaded) is not None and self._has_received_all():
            if self.generator is not None and not self._is_iterable:
                deque(self, maxlen=0)  # moves the generator on, and makes no batch
            self.set_epoch(loaded.epoch + 1)

    def __iter__(self) -> Any:
        # Some libraries' subclasses set torch's attributes themselves and skip __init__.
        if "_options" not in vars(self):
            return TorchDataLoader.__iter__(self)
        follow_lightnings_epoch(self)
        return super().__iter__()

    def _check_native(self) -> None:
        super()._check_native()
        needs_processes = self.worker_init_fn is not None and not only_seeds(self.worker_init_fn)
        if needs_processes and self.num_workers > 0 and self._uses_processes:
            raise Unsupported('a worker_init_fn needs worker processes, or worker_mode="thread"')
        if type(self)._get_iterator is not TorchDataLoader._get_iterator:
            raise Unsupported(f"{type(self).__name__} makes its own iterators")

    def _rank(self) -> int:
        if isinstance(rank := getattr(self.batch_sampler, "process_index", None), int):
            return rank  # Accelerate's, which tensor-parallel ranks share
        if self._options.distributed:
            return find_world(self._options).rank
        if not self._owns_sampler and (world := process_group()):
            return super()._rank() or world.rank
        return super()._rank()

    def _pins_in_torch(self, is_native: bool) -> bool:
        options = self._options
        is_torchs_batch = self._uses_processes and not is_native and options.layout is None
        return is_torchs_batch and options.output == "torch" and not options.on_gpu

    def _epoch_seed(self, resources: Resources, lap: Lap) -> int:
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
        self._schedule()
        tickets = self._begin_order(resources, lap, keys_for(plan))
        seed = self._epoch_seed(resources, lap)
        if self.num_workers > 0 and resources.is_fresh and not isinstance(self._source, Seeded):
            tickets = self._begin_order(resources, lap, keys_for(plan))
        return tickets(seed)

    def _native_route(self, resources: Resources, plan: Plan, lap: Lap) -> Route:
        self._initialise_threads(resources)
        return self._start_native(
            resources,
            plan,
            lap,
            self._tickets_like_torch(resources, lap, plan),
            default_collate,
            _own_randomness if self.num_workers > 0 else contextlib.nullcontext,
        )

    def _python_route(self, resources: Resources, lap: Lap) -> Route:
        if self._uses_processes:
            return self._torch_route(resources, lap)
        combine = self.collate_fn
        if combine is default_collate:
            combine = self._default_collate(collate_into(self._batch_memory()))
        return self._thread_route(resources, lap, self._tickets_like_torch(resources, lap), combine)

    def _stand_in(self, lap: Lap) -> DataLoader[Any]:
        """A shallow copy takes the changes, so that the user's loader keeps its own attributes."""
        stand_in, progress = copy.copy(self), lap.progress
        if (seed := progress.position.seed) is not None:
            # An iterable is read again from its start, so its workers need the seeds that they had.
            skipped = [progress.skipped] if progress.skipped and not self._is_iterable else []
            key = _core.key(seed, progress.position.epoch, self._rank(), *skipped)
            stand_in.generator = torch.Generator().manual_seed(key)
        stand_in.pin_memory = self.pin_memory and self._pins_in_torch(is_native=False)
        if self.collate_fn is default_collate:
            stand_in.collate_fn = self._default_collate(default_collate)
        dataset = self._keyed_dataset if self.num_workers else self._dataset_in_this_process()
        vars(stand_in)["dataset"] = dataset
        return stand_in

    def _torch_route(self, resources: Resources, lap: Lap) -> Route:
        stand_in, options, progress = self._stand_in(lap), self._options, lap.progress
        seed = self._epoch_seed(resources, lap) if self._stream is not None else self._seed or 0
        is_mixed = self.num_workers > 0 and self._mixed_plan().is_mixed
        processes = resources.workers(Processes, lambda: Processes(self._running.meter))
        if is_mixed:
            processes.accelerate(stand_in, options.jpeg_index)
        tracker = self._tracker(stand_in.dataset, stand_in.collate_fn, lap)
        if tracker is not None:
            track(stand_in, tracker, self._is_iterable)
        has_own_iterator = type(self)._get_iterator is not TorchDataLoader._get_iterator
        unwrap: Callable[[Any], Any] = unchanged
        if options.on_error != "raise":
            tickets = self._begin_order(resources, lap, "list")(seed)
            unwrap = processes.guard(stand_in, tickets, options.on_error, lap.errors)
        elif self._stream is not None:
            tickets = self._begin_order(resources, lap, "list")(seed)
            processes.follow(stand_in, lambda: tickets, self._stream)
        elif not self._is_iterable and (
            progress.skipped or processes.follows or not has_own_iterator
        ):
            order = self._order(progress)
            processes.follow(stand_in, lambda: order.begin("given")(seed), self._index_sampler)
        seeding = contextlib.ExitStack()
        if self._is_iterable and self._seed is None:
            seeding.enter_context(
                self._generators().repeatable(progress.position.generators, "iter")
            )
        with seeding:
            route = processes.start(stand_in, options.jpeg_index, unwrap)
        if progress.position.seed is None and not self._is_iterable:
            progress.position.seed = self._drawn_seed = processes.base_seed
        return self._resumed(route, lap, tracker is not None)
