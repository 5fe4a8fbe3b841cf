"""The drop-in DataLoader."""

from __future__ import annotations

import contextlib
import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch
from torch.utils.data import IterableDataset, default_collate
from torch.utils.data.dataloader import DataLoader as TorchDataLoader

from .. import _core
from .._base_loader import BaseLoader
from .._frameworks import from_tensor
from .._iterator import Resources, Route
from .._native_batch import Memory
from .._options import JpegIndex, Layout, Native, OnError, Options, OutputKind
from .._order import Shuffled
from .._outputs import Output, Role
from .._plan import Explanation, Plan
from .._recognition import Unsupported
from .._verification import Verification
from .processes import GuardedProcesses, StockProcesses

_Sample = TypeVar("_Sample", covariant=True)
_TAKES_IN_ORDER = "in_order" in inspect.signature(TorchDataLoader.__init__).parameters


def _pinned_memory(output: Output, shape: tuple[int, ...]) -> Memory:
    """From torch's allocator, the only one that knows when a queued copy has read a buffer."""
    name = output.dtype.label if output.role is Role.IMAGE else "int64"
    tensor = torch.empty(shape, dtype=getattr(torch, name), device="cpu", pin_memory=True)
    return Memory(from_tensor(tensor), tensor)


@contextlib.contextmanager
def _own_randomness(key: int) -> Iterator[None]:
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(key)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)


class DataLoader(BaseLoader, TorchDataLoader[_Sample]):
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
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        output: OutputKind = "torch",
        layout: Layout | None = None,
        seed: int | None = None,
        batch_transform: Callable[..., Any] | None = None,
        native: Native = "auto",
        on_error: OnError = "raise",
        max_errors: int | None = 100,
        jpeg_index: JpegIndex = "auto",
    ) -> None:
        options = Options(
            output, layout, seed, batch_transform, native, on_error, max_errors, jpeg_index
        )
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
        self._base_seed = 0
        self._set_up(options, owns_sampler)

    def _explain_python(self, reason: str) -> Explanation:
        return Explanation("python", [reason])

    def _verify_python(self, samples: int) -> Verification:
        return Verification(0, 0.0, None)

    def _check_native(self) -> None:
        super()._check_native()
        if self.worker_init_fn is not None and self.num_workers > 0:
            raise Unsupported("a worker_init_fn needs worker processes")

    def _rank(self) -> int:
        distributed = torch.distributed
        if not self._owns_sampler and distributed.is_available() and distributed.is_initialized():
            return super()._rank() or distributed.get_rank()
        return super()._rank()

    def _can_pin(self) -> bool:
        if self.pin_memory and not torch.cuda.is_available():
            warnings.warn(
                "'pin_memory' argument is set as true but no accelerator is found, "
                "then device pinned memory won't be used.",
                stacklevel=4,
            )
        return self.pin_memory and torch.cuda.is_available()

    def _native_route(self, resources: Resources, plan: Plan, epoch: int) -> Route:
        self._schedule()
        # The sampler and the generator are used exactly as torch uses them, so that the order of
        # this epoch and of all later ones is torch's.
        batches = iter(self.batch_sampler)
        if self._options.seed is not None:
            self._base_seed = self._options.seed
        elif resources.is_fresh:
            draw = torch.empty((), dtype=torch.int64, device="cpu").random_(
                generator=self.generator
            )
            self._base_seed = int(draw)
        if self.num_workers > 0 and resources.is_fresh:
            batches = iter(self.batch_sampler)
        return self._start_native(
            resources,
            plan,
            self._tickets(batches, self._base_seed, epoch, plan),
            default_collate,
            _pinned_memory if self._can_pin() else None,
            _own_randomness if self.num_workers > 0 else contextlib.nullcontext,
        )

    def _python_route(self, resources: Resources, epoch: int) -> Route:
        # A shallow copy takes the changes, so that the user's loader keeps its own attributes.
        stand_in, seed = copy.copy(self), self._options.seed
        if seed is not None:
            stand_in.generator = torch.Generator().manual_seed(_core.key(seed, epoch, self._rank()))
        if self.collate_fn is default_collate:
            stand_in.collate_fn = self._default_collate(default_collate)
        if self._options.on_error == "raise":
            return resources.workers(StockProcesses, StockProcesses).start(stand_in)
        tickets = self._tickets(self._key_batches(), seed or 0, epoch)
        processes = resources.workers(GuardedProcesses, GuardedProcesses)
        return processes.start_guarded(
            stand_in, tickets, self._options.on_error, self._running.errors
        )
