"""The drop-in DataLoader."""

from __future__ import annotations

import abc
import contextlib
import copy
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeVar

import torch
from torch.utils.data import IterableDataset, default_collate
from torch.utils.data.dataloader import DataLoader as TorchDataLoader

from .. import _core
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
from .._order import Batched, Shuffled, Tickets
from .._plan import Plan
from .._python_loader import PythonLoader
from .._recognition import Unsupported
from .processes import Processes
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
        is_iterable = isinstance(dataset, IterableDataset)
        owns_sampler = sampler is None and batch_sampler is None
        if is_iterable and on_error != "raise":
            raise ValueError("on_error needs a dataset that can be indexed")
        if seed is not None:
            if generator is not None:
                raise ValueError("seed is mutually exclusive with generator")
            if shuffle and owns_sampler and not is_iterable:
                sampler, shuffle = Shuffled(dataset, seed), None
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
        if type(sampler) is Shuffled and batch_size is not None:
            # torch's own would read the epoch's order only at the first next().
            vars(self)["batch_sampler"] = Batched(sampler, batch_size, drop_last)
        self._base_seed = 0
        self._worker_mode = worker_mode
        self._is_iterable = is_iterable
        self._set_up(options, arguments, owns_sampler)

    @property
    def _uses_processes(self) -> bool:
        return self._worker_mode != "thread"

    def __iter__(self) -> Any:
        # Some libraries' subclasses set torch's attributes themselves and skip __init__.
        is_set_up = "_options" in vars(self)
        return super().__iter__() if is_set_up else TorchDataLoader.__iter__(self)

    def _check_native(self) -> None:
        super()._check_native()
        if self.worker_init_fn is not None and self.num_workers > 0 and self._uses_processes:
            raise Unsupported('a worker_init_fn needs worker processes, or worker_mode="thread"')
        if type(self)._get_iterator is not TorchDataLoader._get_iterator:
            raise Unsupported(f"{type(self).__name__} makes its own iterators")

    def _rank(self) -> int:
        distributed = torch.distributed
        if not self._owns_sampler and distributed.is_available() and distributed.is_initialized():
            return super()._rank() or distributed.get_rank()
        return super()._rank()

    def _pins_in_torch(self, is_native: bool) -> bool:
        options = self._options
        is_torchs_batch = self._uses_processes and not is_native and options.layout is None
        return is_torchs_batch and options.output == "torch" and not options.on_gpu

    def _tickets_like_torch(
        self, resources: Resources, epoch: int, plan: Plan | None = None
    ) -> Iterator[Tickets]:
        """Uses the sampler and the generator exactly as torch's iterators do, so that the order of
        this epoch and of all later ones is torch's."""
        self._schedule()
        batches = self._key_batches()
        if self._options.seed is not None:
            self._base_seed = self._options.seed
        elif resources.is_fresh:
            draw = torch.empty((), dtype=torch.int64, device="cpu")
            self._base_seed = int(draw.random_(generator=self.generator))
        if self.num_workers > 0 and resources.is_fresh:
            batches = self._key_batches()
        return self._tickets(batches, self._base_seed, epoch, plan)

    def _native_route(self, resources: Resources, plan: Plan, epoch: int) -> Route:
        self._initialise_threads(resources)
        return self._start_native(
            resources,
            plan,
            self._tickets_like_torch(resources, epoch, plan),
            default_collate,
            _own_randomness if self.num_workers > 0 else contextlib.nullcontext,
        )

    def _python_route(self, resources: Resources, epoch: int) -> Route:
        if self._uses_processes:
            return self._torch_route(resources, epoch)
        combine = self.collate_fn
        if combine is default_collate:
            combine = self._default_collate(collate_into(self._batch_memory()))
        return self._thread_route(resources, self._tickets_like_torch(resources, epoch), combine)

    def _torch_route(self, resources: Resources, epoch: int) -> Route:
        # A shallow copy takes the changes, so that the user's loader keeps its own attributes.
        stand_in, options = copy.copy(self), self._options
        if options.seed is not None:
            key = _core.key(options.seed, epoch, self._rank())
            stand_in.generator = torch.Generator().manual_seed(key)
        stand_in.pin_memory = self.pin_memory and self._pins_in_torch(is_native=False)
        if self.collate_fn is default_collate:
            stand_in.collate_fn = self._default_collate(default_collate)
        is_mixed = self.num_workers > 0 and self._mixed_plan().is_mixed
        if self.num_workers == 0:
            vars(stand_in)["dataset"] = self._dataset_in_this_process()
        processes = resources.workers(Processes, Processes)
        if is_mixed:
            processes.accelerate(stand_in, options.jpeg_index)
        if options.on_error == "raise":
            return processes.start(stand_in, options.jpeg_index)
        tickets = self._tickets(self._key_batches(), options.seed or 0, epoch)
        unwrap = processes.guard(stand_in, tickets, options.on_error, self._running.errors)
        return processes.start(stand_in, options.jpeg_index, unwrap)
