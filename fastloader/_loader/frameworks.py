"""What DataLoader must know of the frameworks that take a loader apart. It imports none of them."""

from __future__ import annotations

import functools
import sys
import warnings
from types import FrameType
from typing import Any, NamedTuple

from torch.utils.data.dataloader import DataLoader as TorchDataLoader

_SEEDERS = {
    ("lightning.fabric.utilities.seed", "pl_worker_init_function"),
    ("lightning_fabric.utilities.seed", "pl_worker_init_function"),
    ("transformers.trainer_utils", "seed_worker"),
}
_REBUILDERS = ("prepare_data_loader", "skip_first_batches")
_EPOCH_STARTERS = {("fit_loop", "setup_data"), ("training_epoch_loop", "on_run_start")}
_SAVERS = {("fit_loop", "on_save_checkpoint")}
_LIGHTNING_LOOPS = ("lightning.pytorch.loops", "pytorch_lightning.loops")
_HOW_TO_KEEP = (
    "To keep it, use the methods of fastloader.integrations.accelerate.Accelerator, or "
    "fastloader.integrations.transformers.Trainer."
)
_has_warned = False


def only_seeds(worker_init_fn: Any) -> bool:
    """Whether it is a framework's own, and seeds generators that the native route never uses."""
    is_partial = isinstance(worker_init_fn, functools.partial)
    function = worker_init_fn.func if is_partial else worker_init_fn
    return (getattr(function, "__module__", ""), getattr(function, "__name__", "")) in _SEEDERS


def _lightning_fit_loop(callers: set[tuple[str, str]]) -> Any:
    """Returns the loop if one of these, each a module and a function, is calling the loader."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package, _, module = str(frame.f_globals.get("__name__")).rpartition(".")
        if package in _LIGHTNING_LOOPS and module != "fetchers":
            is_caller = (module, frame.f_code.co_name) in callers
            return frame.f_locals["self"].trainer.fit_loop if is_caller else None
        frame = frame.f_back
    return None


def _unloaded_state(loop: Any, loader: Any, epoch: int) -> Any:
    """Returns the loader's state in a checkpoint from the end of an epoch, which Lightning does
    not load, if the state holds a rank's own place."""
    states = getattr(loop, "_combined_loader_states_to_load", None)
    # Lightning 2.5.0 starts the resumed epoch twice, and drops the batch that it had read ahead.
    latest = loader._epoch_timeline.latest
    has_gone_on = latest is not None and latest.position.epoch != epoch
    if not states or has_gone_on or loop.trainer.reload_dataloaders_every_n_epochs:
        return None
    stateful = (other for other in loop._combined_loader.flattened if hasattr(other, "state_dict"))
    for other, state in zip(stateful, states, strict=False):
        if other is loader and "rank" in state and state.get("epoch") in (epoch - 1, epoch):
            return state
    return None


def follow_lightnings_epoch(loader: Any) -> None:
    """Lightning tells the epoch only to a sampler, and at first only after iter(). From the end of
    an epoch it resumes without loading our state, so that run would repeat epoch 0."""
    if (loop := _lightning_fit_loop(_EPOCH_STARTERS)) is None:
        return
    epoch, loaded = loop.epoch_progress.current.processed, loader._epoch_timeline.loaded
    if (state := _unloaded_state(loop, loader, epoch)) is not None:
        loader._load_for_lightning(state)
    elif loaded is not None:
        # limit_train_batches ends an epoch before the loader does.
        is_cut_short = bool(loaded.batches and loop.epoch_loop.batch_progress.is_last_batch)
        epoch = loaded.epoch + is_cut_short
    if epoch != loader._peek_epoch():
        loader.set_epoch(epoch)


class LightningCheckpoint(NamedTuple):
    name: str  # It is the same on every rank, and differs between a trainer's loaders.
    holds_a_batch: bool  # Lightning reads one batch ahead of a loader that has no length.


def lightning_checkpoint(loader: Any) -> LightningCheckpoint | None:
    """Returns the checkpoint for which Lightning is asking for the loader's state, if any."""
    if (loop := _lightning_fit_loop(_SAVERS)) is None:
        return None
    loaders = enumerate(loop._combined_loader.flattened)
    number = next((number for number, other in loaders if other is loader), None)
    holds_a_batch = bool(getattr(loop._data_fetcher, "batches", None))
    return LightningCheckpoint(f"{loop.trainer.global_step}/{number}", holds_a_batch)


def _rebuilder(frame: FrameType | None) -> FrameType | None:
    while frame is not None and frame.f_globals.get("__name__") == "accelerate.data_loader":
        if frame.f_code.co_name in _REBUILDERS:
            return frame
        frame = frame.f_back
    return None


def _loses_nothing(loader: Any, rebuilder: FrameType) -> bool:
    """After install() Accelerate's new loader is ours too, but has only torch's options."""
    rebuilt_as = rebuilder.f_globals["DataLoader"]
    if rebuilt_as is TorchDataLoader or rebuilder.f_locals.get("use_stateful_dataloader"):
        return False
    return bool(vars(loader).get("_added_options") in (None, rebuilt_as(())._added_options))


def _needed_options(loader: Any, rebuilder: FrameType) -> list[str]:
    """Those without which Accelerate's new loader would give other batches."""
    if (options := vars(loader).get("_added_options")) is None:
        return []
    shards_again = loader._is_indexed and rebuilder.f_locals.get("num_processes", 1) > 1
    needed = {
        "batch_transform": options.batch_transform is not None,
        "layout": options.layout == "NHWC",
        "output": options.output != "torch",
        "shuffle": loader._stream_order is not None and loader._was_told_to_shuffle,
        "distributed": options.distributed and shards_again,
    }
    return [name for name, is_needed in needed.items() if is_needed]


def _warn_if_discarded(loader: Any, reader: FrameType) -> None:
    global _has_warned
    if (rebuilder := _rebuilder(reader)) is None:
        return
    replacing = (
        f"Accelerate's {rebuilder.f_code.co_name}() is replacing a fastloader.DataLoader with a "
        "loader of its own"
    )
    if needed := _needed_options(loader, rebuilder):
        raise ValueError(f"{replacing}, which would not follow {needed[0]}=. {_HOW_TO_KEEP}")
    if _has_warned or _loses_nothing(loader, rebuilder):
        return
    _has_warned = True
    level, caller = 3, reader
    while caller.f_back and caller.f_globals.get("__name__", "").startswith("accelerate."):
        level, caller = level + 1, caller.f_back
    warnings.warn(
        f"{replacing}, which loses fastloader's speed or its options. {_HOW_TO_KEEP}",
        stacklevel=level,
    )


def warning_of_accelerate(stock: Any) -> Any:
    """One of torch's properties, which warns when Accelerate copies it to another loader.

    That copy is all that a loader gets to see of being replaced.
    """

    def read(loader: Any) -> Any:
        _warn_if_discarded(loader, sys._getframe(1))
        return stock.fget(loader)

    return stock.getter(read)
