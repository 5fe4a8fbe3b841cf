"""Accelerate's wrappers of a loader, with ours inside in place of the one that it builds.

They keep Accelerate's look-ahead, which signals the last batch, and its device placement. The
epoch and the position in it are the loader's.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from accelerate.data_loader import DataLoaderDispatcher, DataLoaderShard

from .._loader.data_loader import DataLoader
from .._loader.runtime import order_of, runtime_of
from .._order.sharding import find_world, nested_samplers

State = dict[str, Any]


@dataclass
class _Progress:
    """The state after the last batch that the user has; the loader's own runs ahead of it.

    A wrapper shares it with those that skip its batches, since only it is checkpointed.
    """

    state: State | None = None


class Prepared:
    """Goes before one of Accelerate's wrappers among the bases of a class."""

    def __init__(self, stock: Any, loader: DataLoader[Any], is_checkpointed: bool) -> None:
        vars(self).update(vars(stock))
        self.base_dataloader = loader
        self.use_stateful_dataloader = is_checkpointed
        self._progress = _Progress()
        self._skipped = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    @property
    def iteration(self) -> int:
        return order_of(self.base_dataloader).next_epoch()

    @iteration.setter
    def iteration(self, epoch: int) -> None:
        """The loader counts its epochs, so the wrapper's counting has nothing to add."""

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)  # type: ignore[misc]
        # Accelerate's early releases do not reach a sampler inside their own sharding one.
        for sampler in nested_samplers(self.base_dataloader.batch_sampler):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
        self.base_dataloader.set_epoch(epoch)
        self._progress.state = None

    def __len__(self) -> int:
        length: int = super().__len__()  # type: ignore[misc]
        return max(length - self._skipped, 0)

    def state_dict(self) -> State:
        return self._progress.state or self.base_dataloader.state_dict()

    def load_state_dict(self, state: State) -> None:
        self.base_dataloader.load_state_dict(state)
        self._progress.state = None

    def _skipping(self, batches: int) -> Prepared:
        rest = copy.copy(self)
        rest._skipped += batches
        return rest


class Shard(Prepared, DataLoaderShard):  # type: ignore[misc]
    """Every process loads its own batches."""

    @property
    def total_batch_size(self) -> int:
        size: int = super().total_batch_size
        return size * find_world(runtime_of(self.base_dataloader).options).size

    def __iter__(self) -> Iterator[Any]:
        if self._skipped:
            runtime_of(self.base_dataloader).timeline.batches_to_skip = self._skipped
        yield from super().__iter__()

    def _update_state_dict(self) -> None:
        """Accelerate calls it before each look ahead, and after the last."""
        self._progress.state = self.base_dataloader.state_dict()


class Dispatcher(Prepared, DataLoaderDispatcher):  # type: ignore[misc]
    """The first process loads the batches of all. Only its loader advances, so each counts."""

    _resumed_at: Mapping[int, int] = {}  # It maps a loaded epoch to its batches received.

    def __iter__(self) -> Iterator[Any]:
        loader, epoch = self.base_dataloader, self.iteration
        start, self._resumed_at = self._skipped or self._resumed_at.get(epoch, 0), {}
        identity = loader.state_dict()
        if start:
            is_shared = self.split_batches or vars(self).get("submesh_tp")
            skipped = start * (1 if is_shared else self.state.num_processes)
            runtime_of(loader).timeline.batches_to_skip = skipped
        for received, batch in enumerate(super().__iter__(), start + 1):
            position = [epoch + 1, 0] if self.end_of_dataloader else [epoch, received]
            self._progress.state = {**identity, "dispatched": position}
            yield batch

    def _update_state_dict(self) -> None:
        """`__iter__` does it, on every process."""

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if "dispatched" in state:
            epoch, received = state["dispatched"]
            self.set_epoch(epoch)
            self._progress.state, self._resumed_at = state, {epoch: received}
