"""The loader that needs no framework."""

from __future__ import annotations

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable
from typing import Any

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
from .._batch.collation import as_array, collate, map_leaves
from .._execute.iterator import Resources, Route
from .._order.epoch_tickets import keys_for
from .._order.own_samplers import Batched, InOrder, Shuffled
from .._order.sharding import Sharded
from .._plan.plan import Plan
from ..datasets._streaming.base import Streamed
from .inspectable_loader import InspectableLoader
from .lap import Lap
from .ordered_loader import check_order, fixed_seed

_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


def _is_iterable_style(dataset: Any) -> bool:
    is_torchs = derives_from(dataset, "torch.utils.data.dataset.IterableDataset")
    return is_torchs or not hasattr(dataset, "__getitem__")


def _check(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


class Loader(InspectableLoader):
    """Batches of NumPy arrays from any dataset, with the arguments of torch's DataLoader.

    Known datasets and transforms run on C threads, and any others on Python threads.
    docs/reference.md describes the keyword options.
    """

    _home_output = "numpy"
    _stock_collate = None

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
        options = Options.among(arguments := dict(locals()))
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
        self._order_seed = fixed_seed(options)
        if self._order_seed is None:
            self._order_seed = int.from_bytes(os.urandom(8), "little") >> 11  # exact in JSON
        is_stream, owns_sampler = isinstance(dataset, Streamed), sampler is batch_sampler is None
        self._is_plain_iterable = not is_stream and _is_iterable_style(dataset)
        self._was_told_to_shuffle = bool(shuffle)
        check_order(dataset, options, self._is_plain_iterable, owns_sampler, drop_last)
        if self._is_plain_iterable:
            if not isinstance(dataset, Iterable):
                raise TypeError(f"a {type(dataset).__name__} can be neither indexed nor iterated")
            _check(owns_sampler and not shuffle, "an iterable dataset takes no shuffle or sampler")
        if self._is_plain_iterable or is_stream:
            sampler = itertools.repeat(None)
        else:
            if sampler is None:
                sampler = Shuffled(dataset, self._order_seed) if shuffle else InOrder(dataset)
            if options.distributed and batch_sampler is None:
                sampler = Sharded(sampler, options)
            elif options.distributed:
                batch_sampler = Sharded(batch_sampler, options)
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
        self._adopt_options(options, arguments, owns_sampler)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in OPTION_NAMES and "_added_options" in vars(self):
            check_unchanged(name, getattr(self._added_options, name), value)
        elif name in _FIXED:
            _check("_added_options" not in vars(self), f"{name} cannot be changed")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        if self._stream_order is not None:
            return len(self._stream_order)
        if not self._is_plain_iterable:
            return len(self._key_sampler)
        batches = len(self.dataset) / (self.batch_size or 1)
        return math.floor(batches) if self.drop_last else math.ceil(batches)

    def _native_route(self, resources: Resources, plan: Plan, lap: Lap) -> Route:
        tickets = self._begin_order(resources, lap, keys_for(plan))(self._order_seed or 0)
        return self._start_native(resources, plan, lap, tickets, collate)

    def _python_route(self, resources: Resources, lap: Lap) -> Route:
        stock = self._collate_for_dataset(
            functools.partial(collate, stack=self._batch_memory().stack)
        )
        if self.batch_sampler is None:
            stock = functools.partial(map_leaves, as_array)
        tickets = self._begin_order(resources, lap, "list")(self._order_seed or 0)
        return self._thread_route(resources, lap, tickets, self.collate_fn or stock)
