"""The drop-in DataLoader."""

from __future__ import annotations

import abc
import inspect
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

import torch
from torch.utils.data import DistributedSampler, IterableDataset
from torch.utils.data.dataloader import DataLoader as TorchDataLoader

from .._base.arguments import check_choice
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
from .._order.own_samplers import InOrder, Shuffled
from .._order.sharding import Sharded, find_world, nested_samplers
from ..datasets._streaming.base import Streamed
from .frameworks import follow_lightnings_epoch, lightning_checkpoint, warning_of_accelerate
from .ordered_loader import check_order, fixed_seed
from .rank_states import with_other_ranks
from .routes import TorchRoutes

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


class DataLoader(TorchRoutes[_Sample], metaclass=_StandsForTorch):
    """torch's DataLoader, with C threads for the datasets and transforms that it knows.

    Anything else runs as it does under torch; `explain()` says which it is, and why.
    docs/reference.md describes the keyword options that follow `in_order`.
    """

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
        self._order_seed, self._was_told_to_shuffle = fixed_seed(options), bool(shuffle)
        is_stream, owns_sampler = isinstance(dataset, Streamed), sampler is batch_sampler is None
        is_iterable = isinstance(dataset, IterableDataset) and not is_stream
        check_order(dataset, options, is_iterable, owns_sampler, drop_last)
        if self._order_seed is not None and generator is not None:
            raise ValueError("generator is mutually exclusive with seed and with distributed")
        if is_stream:
            shuffle = None
        elif self._order_seed is not None and shuffle and owns_sampler and not is_iterable:
            sampler, shuffle = Shuffled(dataset, self._order_seed), None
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
        self._chosen_worker_mode = worker_mode
        self._is_plain_iterable = is_iterable
        self._adopt_options(options, arguments, owns_sampler)

    def __setattr__(self, name: str, value: Any) -> None:
        # Code that was written for torch may keep values of its own under these names. A subclass,
        # or a script that never named our class, surely does.
        if name in (*OPTION_NAMES, "worker_mode") and name in vars(self):
            is_installed = vars(torch.utils.data)["DataLoader"] is DataLoader
            if type(self) is DataLoader and not is_installed:
                check_unchanged(name, vars(self)[name], value)
        super().__setattr__(name, value)

    def __len__(self) -> int:
        stream = self._stream_order if "_added_options" in vars(self) else None
        return TorchDataLoader.__len__(self) if stream is None else len(stream)

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, counting only the batches that it has handed over."""
        if (checkpoint := lightning_checkpoint(self)) is None:
            return super().state_dict()
        return with_other_ranks(self._state_to_save(checkpoint.holds_a_batch), checkpoint.name)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iter() goes on from the state. An empty one restores nothing."""
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith(("lightning.", "pytorch_lightning.")):
            self._load_for_lightning(state)
        else:
            super().load_state_dict(state)

    def _load_for_lightning(self, state: Mapping[str, Any]) -> None:
        # Lightning does this unasked, and a script that ran with torch's loader must go on running.
        try:
            # Lightning saves the first rank's state, whether or not the state says so.
            super().load_state_dict({"rank": 0, **state} if state else state)
        except ValueError as error:
            warnings.warn(f"the loader starts afresh, since {error}", stacklevel=3)
        # Lightning never asks past an epoch's last batch, and goes on with the next epoch.
        if (loaded := self._epoch_timeline.loaded) is not None and self._has_received_all():
            if self.generator is not None and not self._is_plain_iterable:
                deque(self, maxlen=0)  # moves the generator on, and makes no batch
            self.set_epoch(loaded.epoch + 1)
            keeps_dataset = self.persistent_workers or not self._dataset_copies
            self._epoch_timeline.carry_over(loaded, keeps_dataset)

    def __iter__(self) -> Any:
        # Some libraries' subclasses set torch's attributes themselves and skip __init__.
        if "_added_options" not in vars(self):
            return TorchDataLoader.__iter__(self)
        follow_lightnings_epoch(self)
        return super().__iter__()
