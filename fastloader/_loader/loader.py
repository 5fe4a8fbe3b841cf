"""The loader that needs no framework."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from .._adapters.sources import source_of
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
    check_unchanged,
    counts_to_start_with,
)
from .._base.recognition import derives_from
from .._order.access import Access
from .._order.kinds import ORDERS
from .._order.own_samplers import Batched, InOrder
from .._order.sampler_order import with_own_samplers
from .base import BaseLoader
from .runtime import Runtime, attach, has_runtime, order_of, runtime_of

_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


def _is_iterable_style(dataset: Any) -> bool:
    is_torchs = derives_from(dataset, "torch.utils.data.dataset.IterableDataset")
    return is_torchs or not hasattr(dataset, "__getitem__")


def _check(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


class Loader(BaseLoader):
    """Gives batches of NumPy arrays from any dataset, with the arguments of torch's DataLoader.

    Known datasets and transforms run on C threads, and any others on Python threads.
    docs/reference.md has the details of each argument.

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
        prefetch_factor: How many batches each worker makes ahead, or "auto".
        persistent_workers: Whether the workers stay between epochs.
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
        on_error: What a bad sample leads to: "raise", "skip" or "replace".
        max_errors: How many bad samples an epoch may pass over, or None for any number.
        cache: "memory" or a folder, in which samples are kept before their first random step.
        cache_bytes: The most that the cache may hold.
        jpeg_index: Where to keep the index that lets a crop decode only its part of a JPEG:
            "auto", "memory", a folder or None.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        num_workers: Count = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        *,
        prefetch_factor: Count | None = None,
        persistent_workers: bool = False,
        in_order: bool = True,
        output: OutputKind = "numpy",
        device: Any = None,
        layout: Layout | None = None,
        seed: int | None = None,
        distributed: Distributed = False,
        rank: int | None = None,
        world_size: int | None = None,
        batch_transform: Callable[..., Any] | None = None,
        native: Native = "auto",
        on_error: OnError = "raise",
        max_errors: int | None = 100,
        cache: Cache = None,
        cache_bytes: int | None = None,
        jpeg_index: JpegIndex = "auto",
    ) -> None:
        arguments = dict(locals())
        source = source_of(dataset, _is_iterable_style(dataset))
        options = Options.among(arguments, is_iterable=source.access is Access.ITERATED)
        num_workers, prefetch_factor = counts_to_start_with(num_workers, prefetch_factor)
        _check(num_workers >= 0, "num_workers should be non-negative")
        _check(timeout >= 0, "timeout should be non-negative")
        _check(num_workers or prefetch_factor is None, "prefetch_factor needs num_workers > 0")
        _check((prefetch_factor or 0) >= 0, "prefetch_factor should be non-negative")
        _check(num_workers or not persistent_workers, "persistent_workers needs num_workers > 0")
        _check(sampler is None or not shuffle, "sampler is mutually exclusive with shuffle")
        _check(batch_size is not None or not drop_last, "drop_last needs a batch_size")
        _check(
            batch_sampler is None
            or (batch_size == 1 and sampler is None and not (shuffle or drop_last)),
            "batch_sampler is mutually exclusive with batch_size, shuffle, sampler, and drop_last",
        )
        runtime, order = Runtime(options), ORDERS[source.access]
        order.check(source, options, drop_last)
        if not order.has_keys:
            if not isinstance(dataset, Iterable):
                raise TypeError(f"a {source.name} can be neither indexed nor iterated")
            is_plain = options.owns_sampler and not shuffle
            _check(is_plain, "an iterable dataset takes no shuffle or sampler")
        if order.has_sampler:
            sampler, batch_sampler = with_own_samplers(
                dataset, options, runtime.timeline.seeds.order, sampler, batch_sampler
            )
        if sampler is None:
            sampler = InOrder(dataset) if order.has_sampler else itertools.repeat(None)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = Batched(sampler, batch_size, drop_last)

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.persistent_workers = persistent_workers
        self.in_order = in_order
        attach(self, runtime, arguments)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in OPTION_NAMES and has_runtime(self):
            check_unchanged(name, getattr(runtime_of(self).options, name), value)
        elif name in _FIXED:
            _check(not has_runtime(self), f"{name} cannot be changed")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return order_of(self).expected_batches()
