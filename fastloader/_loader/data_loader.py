"""The drop-in DataLoader."""

from __future__ import annotations

import abc
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import torch
from torch.utils.data import DistributedSampler, IterableDataset
from torch.utils.data.dataloader import DataLoader as TorchDataLoader

from .._adapters.sources import source_of
from .._adapters.torch.subclasses import TorchLoaderNames
from .._base.options import (
    OPTION_NAMES,
    Cache,
    Count,
    Distributed,
    JpegIndex,
    Layout,
    Native,
    OnError,
    Options,
    OutputKind,
    WorkerMode,
    check_unchanged,
    counts_to_start_with,
)
from .._order.access import Access
from .._order.kinds import ORDERS
from .._order.sampler_order import with_own_samplers
from .._order.sharding import Sharded, find_world, nested_samplers
from .base import BaseLoader
from .callbacks import FRAMEWORKS
from .runtime import Runtime, attach, has_runtime, order_of, runtime_of

_Sample = TypeVar("_Sample", covariant=True)
_TAKES_IN_ORDER = "in_order" in inspect.signature(TorchDataLoader.__init__).parameters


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


def _read_context(loader: Any) -> Any:
    """Reading this is all that a loader sees of a framework that replaces it with a copy."""
    for framework in FRAMEWORKS:
        framework.before_copy(loader)
    return vars(TorchDataLoader)["multiprocessing_context"].fget(loader)


class DataLoader(BaseLoader, TorchLoaderNames, TorchDataLoader[_Sample], metaclass=_StandsForTorch):
    """torch's DataLoader, with C threads for the datasets and transforms that it knows.

    Anything else runs as it does under torch; `explain()` says which it is, and why. The arguments
    up to `in_order` are torch's. docs/reference.md has the details of each.

    Args:
        dataset: Any object that can be indexed or iterated.
        batch_size: The samples in a batch. None hands them over one by one.
        shuffle: Whether each epoch has a new order.
        sampler: Gives the keys of an epoch.
        batch_sampler: Gives the keys of each batch.
        num_workers: How many workers make batches, or "auto".
        collate_fn: Makes a batch of a list of samples.
        pin_memory: Whether batches are put in page-locked memory.
        drop_last: Whether to leave out a last batch that is not full.
        timeout: The seconds to wait for a batch, or 0 for no limit.
        worker_init_fn: Is called with each worker's number as it starts.
        multiprocessing_context: How worker processes are started.
        generator: The torch generator from which the order and the workers' seeds are drawn.
        prefetch_factor: How many batches each worker makes ahead, or "auto".
        persistent_workers: Whether the workers stay between epochs.
        pin_memory_device: Is passed on to torch.
        in_order: Whether batches come in the sampler's order, or as soon as they are ready.
        output: The kind of array: "torch", "numpy", "tensorflow", "jax" or "dlpack".
        device: A CUDA device, such as "cuda:0", to which each batch is uploaded ahead of its turn.
        layout: The order of an image's axes: "NCHW", "NHWC" or "channels_last".
        seed: An integer from which the order and the random transforms follow.
        distributed: True gives each rank an equal share. "exact" gives every sample once.
        rank: This process's rank, if the launcher's is not the right one.
        world_size: The count of ranks, which goes with `rank`.
        batch_transform: Is called with each batch, or with its parts if it is a list or a tuple.
        native: True raises if C cannot make the batches. False runs only the dataset's own code.
        worker_mode: Whether the dataset's own code runs in a "process" or on a "thread".
        on_error: What a bad sample leads to: "raise", "skip" or "replace".
        max_errors: How many bad samples an epoch may pass over, or None for any number.
        cache: "memory" or a folder, in which samples are kept before their first random step.
        cache_bytes: The most that the cache may hold.
        jpeg_index: Where to keep the index that lets a crop decode only its part of a JPEG:
            "auto", "memory", a folder or None.
    """

    multiprocessing_context = vars(TorchDataLoader)["multiprocessing_context"].getter(_read_context)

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
        worker_mode: WorkerMode = "auto",
        on_error: OnError = "raise",
        max_errors: int | None = 100,
        cache: Cache = None,
        cache_bytes: int | None = None,
        jpeg_index: JpegIndex = "auto",
    ) -> None:
        arguments = dict(locals())
        source = source_of(dataset, isinstance(dataset, IterableDataset))
        is_iterable = source.access is Access.ITERATED
        options = Options.among(
            arguments, is_torch=True, worker_mode=worker_mode, is_iterable=is_iterable
        )
        num_workers, prefetch_factor = counts_to_start_with(num_workers, prefetch_factor)
        if worker_mode == "thread" and multiprocessing_context is not None:
            raise ValueError('multiprocessing_context does not apply to worker_mode="thread"')
        if worker_mode == "process" and num_workers == 0:
            raise ValueError('worker_mode="process" needs num_workers > 0')
        runtime, order = Runtime(options), ORDERS[source.access]
        order.check(source, options, drop_last)
        if (order_seed := runtime.timeline.seeds.order) is not None and generator is not None:
            raise ValueError("generator is mutually exclusive with seed and with distributed")
        if order.has_sampler:
            sampler, batch_sampler = with_own_samplers(
                dataset, options, order_seed, sampler, batch_sampler, _sharded
            )
        if order.deals_itself or (options.owns_sampler and sampler is not None):
            shuffle = None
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
        attach(self, runtime, arguments)

    def __setattr__(self, name: str, value: Any) -> None:
        # Code that was written for torch may keep values of its own under these names. A subclass,
        # or a script that never named our class, surely does.
        if name in (*OPTION_NAMES, "worker_mode") and name in vars(self):
            is_installed = vars(torch.utils.data)["DataLoader"] is DataLoader
            if type(self) is DataLoader and not is_installed:
                check_unchanged(name, vars(self)[name], value)
        super().__setattr__(name, value)

    def __len__(self) -> int:
        if has_runtime(self) and ORDERS[source_of(self.dataset).access].deals_itself:
            return len(order_of(self))
        return TorchDataLoader.__len__(self)

    def __iter__(self) -> Any:
        if not has_runtime(self):
            return TorchDataLoader.__iter__(self)
        for framework in FRAMEWORKS:
            framework.before_epoch(self)
        return super().__iter__()

    def _fastloader_iterator(self) -> Any:
        return runtime_of(self).iterate_anew(self) if has_runtime(self) else None

    def state_dict(self) -> dict[str, Any]:
        """Returns where the loader stands, counting only the batches that it has handed over."""
        states = (framework.state_to_save(self) for framework in FRAMEWORKS)
        return next(filter(None, states), None) or super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next iter() go on from a saved state.

        Args:
            state: What state_dict() gave for the same dataset and sampling. An empty one
                restores nothing.
        """
        for framework in FRAMEWORKS:
            if framework.loads_state(self, state):
                return
        super().load_state_dict(state)
