"""Lets Accelerate decide who gets which samples, and has our loader make them."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import accelerate
from accelerate.data_loader import DataLoaderDispatcher, DataLoaderShard
from torch.utils.data import BatchSampler

from .._base.versions import check_release
from .._loader.data_loader import DataLoader
from .._loader.runtime import Runtime, attach, has_runtime, order_of, runtime_of
from .._order.sharding import World, find_world
from ._metrics import gather_without_padding, padding_in_batch
from ._prepared import Dispatcher, Prepared, Shard

check_release("accelerate", DataLoaderShard, "_update_state_dict")

Sampling = dict[str, Any]  # It holds the attributes that say which samples make a batch.
_SAMPLING = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last")


def _sampling_of(loader: Any) -> Sampling:
    return {name: getattr(loader, name) for name in _SAMPLING}


def _stand_in_sampling(loader: DataLoader[Any]) -> Sampling:
    """Returns what to show Accelerate of a loader whose own order it must not touch."""
    batches = BatchSampler((), loader.batch_size or 1, loader.drop_last)
    return _sampling_of(loader) | {"dataset": (), "sampler": (), "batch_sampler": batches}


def _twin(loader: DataLoader[Any], sampling: Sampling, **options: Any) -> DataLoader[Any]:
    """Returns a changed copy. A subclass's constructor may take any arguments, so is not used."""
    twin, own = copy.copy(loader), runtime_of(loader).options
    vars(twin).update(sampling, **options)
    owns_sampler = own.owns_sampler and not sampling
    attach(twin, Runtime(replace(own, **options, owns_sampler=owns_sampler)), {})
    return twin


def _is_ours(loader: object) -> bool:
    """After install() isinstance also counts torch's loaders, and subclasses that skip __init__."""
    return DataLoader in type(loader).__mro__ and has_runtime(loader)


class Accelerator(accelerate.Accelerator):  # type: ignore[misc]
    """Accelerate's Accelerator, under which a fastloader.DataLoader stays one.

    It takes the arguments of Accelerate's.
    """

    def prepare_data_loader(self, data_loader: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns the loader as this process must iterate it. `prepare` calls this.

        Args:
            data_loader: Our DataLoader, which stays inside the result, or any other loader.
            *args: Are passed on to Accelerate.
            **kwargs: Are passed on to Accelerate.
        """
        if not _is_ours(data_loader):
            return super().prepare_data_loader(data_loader, *args, **kwargs)
        check_release("accelerate", self, "_dataloaders")
        wrap = functools.partial(self._stock_wrapper, args, kwargs)
        stock, loader = self._share_out(data_loader, wrap)
        if not isinstance(stock, DataLoaderShard | DataLoaderDispatcher):
            raise ValueError(f"fastloader does not support {self.distributed_type}")
        check_release("accelerate", stock, "base_dataloader", "_drop_last")
        kind = Shard if isinstance(stock, DataLoaderShard) else Dispatcher
        prepared = kind(stock, loader, self.use_stateful_dataloader)
        prepared._is_accelerate_prepared = True
        self._dataloaders.append(prepared)
        return prepared

    def skip_first_batches(self, dataloader: Any, num_batches: int = 0) -> Any:
        """Returns a loader that starts its epoch later. Ours does not make the skipped batches.

        Args:
            dataloader: A prepared loader.
            num_batches: How many batches to skip.
        """
        if isinstance(dataloader, Prepared):
            return dataloader._skipping(num_batches)
        return super().skip_first_batches(dataloader, num_batches)

    def gather_for_metrics(self, input_data: Any, use_gather_object: bool = False) -> Any:
        """Gathers every process's results, without the samples that only even out the ranks.

        Args:
            input_data: This process's results for the current batch.
            use_gather_object: Whether to gather them as a list of objects, and not as tensors.
        """
        prepared = self.gradient_state.active_dataloader
        is_ours = isinstance(prepared, Shard) and self.num_processes > 1
        if not (is_ours and runtime_of(prepared.base_dataloader).options.distributed):
            return super().gather_for_metrics(input_data, use_gather_object)
        padding = padding_in_batch(prepared.base_dataloader, prepared.end_of_dataloader)
        return gather_without_padding(input_data, padding, use_gather_object)

    def _share_out(self, loader: DataLoader[Any], wrap: Callable[..., Any]) -> tuple[Any, Any]:
        """Returns Accelerate's wrapper for this process, and the loader to put inside it."""
        is_stream = order_of(loader).deals_itself
        dispatch = self.dispatch_batches if self.num_processes > 1 else False
        if runtime_of(loader).options.distributed or (
            is_stream and self.num_processes > 1 and dispatch is False
        ):
            return self._leave_sharding_to(loader, wrap)
        if is_stream:
            return wrap(_stand_in_sampling(loader), dispatch is not False), loader
        stock = wrap(_sampling_of(loader), dispatch)
        is_sharded = self.num_processes > 1 and isinstance(stock, DataLoaderShard)
        return stock, _twin(loader, _sampling_of(stock)) if is_sharded else loader

    def _leave_sharding_to(self, loader: Any, wrap: Callable[..., Any]) -> tuple[Any, Any]:
        if self.split_batches or self.dispatch_batches:
            raise ValueError(
                "a loader that shards itself (distributed=, or a stream that is not dispatched) "
                "goes with neither split_batches nor dispatch_batches"
            )
        stock = wrap(_stand_in_sampling(loader), False)
        # Our padding is not where Accelerate would cut it off, so it must cut nothing.
        stock._drop_last = True
        # Processes that share a model's tensors count as one.
        share = stock.batch_sampler
        rank, size = getattr(share, "process_index", 0), getattr(share, "num_processes", 1)
        options = runtime_of(loader).options
        if options.rank is not None or find_world(options) == World(rank, size):
            return stock, loader
        if not order_of(loader).deals_itself:
            raise ValueError(
                "the loader's ranks are not Accelerate's; leave distributed= out, or give the "
                f"loader rank={rank} and world_size={size} in this process"
            )
        distributed = options.distributed or True
        return stock, _twin(loader, {}, distributed=distributed, rank=rank, world_size=size)

    def _stock_wrapper(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        sampling: Sampling,
        dispatch: bool | None,
    ) -> Any:
        """Returns what Accelerate makes of a loader with this sampling, and needs no torchdata."""
        stand_in = SimpleNamespace(**sampling, prefetch_factor=None)
        config: Any = vars(self)["dataloader_config"]
        changed = replace(config, dispatch_batches=dispatch, use_stateful_dataloader=False)
        self.dataloader_config = changed
        try:
            wrapper = super().prepare_data_loader(stand_in, *args, **kwargs)
        finally:
            self.dataloader_config = config
        self._dataloaders.pop()
        return wrapper
