"""Keeps a DataLoader's epoch and state right under Lightning, which is never imported here."""

from __future__ import annotations

import contextlib
import datetime
import pickle
from collections import deque
from collections.abc import Mapping
from typing import Any

from .._adapters.torch.distributed import default_store
from .._base.errors import warn_user
from .._base.launchers import process_group
from .._base.stack import callers, module_of
from .._loader.callbacks import FRAMEWORKS, Framework
from .._loader.runtime import order_of, runtime_of

_LOOPS = ("lightning.pytorch.loops", "pytorch_lightning.loops")
_EPOCH_STARTERS = {("fit_loop", "setup_data"), ("training_epoch_loop", "on_run_start")}
_SAVERS = {("fit_loop", "on_save_checkpoint")}
_PATIENCE = datetime.timedelta(seconds=10)


class _Lightning(Framework):
    seeders = frozenset(
        (f"{package}.utilities.seed", "pl_worker_init_function")
        for package in ("lightning.fabric", "lightning_fabric")
    )

    def before_epoch(self, loader: Any) -> None:
        """Lightning tells the epoch only to a sampler, and at first only after iter().

        From the end of an epoch it resumes without loading our state, so that run would repeat
        epoch 0.
        """
        if (loop := _fit_loop(_EPOCH_STARTERS)) is None:
            return
        epoch, loaded = loop.epoch_progress.current.processed, runtime_of(loader).timeline.loaded
        if (state := _unloaded_state(loop, loader, epoch)) is not None:
            _load(loader, state)
        elif loaded is not None:
            # limit_train_batches ends an epoch before the loader does.
            is_cut_short = bool(loaded.batches and loop.epoch_loop.batch_progress.is_last_batch)
            epoch = loaded.epoch + is_cut_short
        if epoch != order_of(loader).next_epoch():
            loader.set_epoch(epoch)

    def state_to_save(self, loader: Any) -> dict[str, Any] | None:
        if (loop := _fit_loop(_SAVERS)) is None:
            return None
        loaders = enumerate(loop._combined_loader.flattened)
        number = next((number for number, other in loaders if other is loader), None)
        # Lightning reads one batch ahead of a loader that has no length.
        holds_a_batch = bool(getattr(loop._data_fetcher, "batches", None))
        state = runtime_of(loader).state(loader, without_latest_batch=holds_a_batch)
        return _with_other_ranks(state, f"{loop.trainer.global_step}/{number}")

    def loads_state(self, loader: Any, state: Mapping[str, Any]) -> bool:
        is_calling = module_of(next(callers())).startswith(("lightning.", "pytorch_lightning."))
        if is_calling:
            _load(loader, state)
        return is_calling


FRAMEWORKS.append(_Lightning())


def _fit_loop(functions: set[tuple[str, str]]) -> Any:
    """Returns the loop if one of these, each a module and a function, is calling the loader."""
    for frame in callers():
        package, _, module = module_of(frame).rpartition(".")
        if package in _LOOPS and module != "fetchers":
            is_caller = (module, frame.f_code.co_name) in functions
            return frame.f_locals["self"].trainer.fit_loop if is_caller else None
    return None


def _unloaded_state(loop: Any, loader: Any, epoch: int) -> Any:
    """Returns the loader's state from a checkpoint that Lightning has not loaded it from.

    Lightning skips the states in a checkpoint from the end of an epoch. Only one that holds a
    rank's own place matters then.
    """
    states = getattr(loop, "_combined_loader_states_to_load", None)
    # Lightning 2.5.0 starts the resumed epoch twice, and drops the batch that it had read ahead.
    latest = runtime_of(loader).timeline.latest
    has_gone_on = latest is not None and latest.position.epoch != epoch
    if not states or has_gone_on or loop.trainer.reload_dataloaders_every_n_epochs:
        return None
    stateful = (other for other in loop._combined_loader.flattened if hasattr(other, "state_dict"))
    for other, state in zip(stateful, states, strict=False):
        if other is loader and "rank" in state and state.get("epoch") in (epoch - 1, epoch):
            return state
    return None


def _load(loader: Any, state: Mapping[str, Any]) -> None:
    runtime = runtime_of(loader)
    # Lightning does this unasked, and a script that ran with torch's loader must go on running.
    try:
        # Lightning saves the first rank's state, whether or not the state says so.
        runtime.load_state(loader, {"rank": 0, **state} if state else state)
    except ValueError as error:
        warn_user(f"the loader starts afresh, since {error}")
    # Lightning never asks past an epoch's last batch, and goes on with the next epoch.
    order, loaded = order_of(loader), runtime.timeline.loaded
    if loaded is not None and order.is_at_end(loaded):
        if loader.generator is not None and order.has_keys:
            deque(loader, maxlen=0)  # This moves the generator on, and makes no batch.
        loader.set_epoch(loaded.epoch + 1)
        keeps_dataset = loader.persistent_workers or not order.config.dataset_copies
        runtime.timeline.carry_over(loaded, keeps_dataset)


def _with_other_ranks(state: dict[str, Any], checkpoint: str) -> dict[str, Any]:
    """Lightning saves only the first rank's state, so that one gets what differs in the others.

    The others leave theirs in the group's store and go on. A collective call would hang if only
    one rank saved, as after an exception; here a state that does not come is left out.
    """
    world = process_group()
    if world is None or world.size == 1:
        return state
    store, prefix = default_store(), f"fastloader/state/{checkpoint}"
    if world.rank:
        store.set(f"{prefix}/{world.rank}", pickle.dumps(state))
        return state
    keys = [f"{prefix}/{rank}" for rank in range(1, world.size)]
    with contextlib.suppress(RuntimeError):
        store.wait(keys, _PATIENCE)
    others = {}
    for rank, key in enumerate(keys, 1):
        if store.check([key]):
            other = pickle.loads(store.get(key))
            store.delete_key(key)
            others[str(other.get("rank", rank))] = {
                name: value
                for name, value in other.items()
                if pickle.dumps(value) != pickle.dumps(state.get(name))
            }
    return state | {"ranks": others}
