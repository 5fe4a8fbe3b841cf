"""Where a loader stands among its epochs: which comes next, and how far the latest has got."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .epoch_counter import EpochCounter
from .own_samplers import Seeded
from .position import Position, Progress, between_epochs


class Timeline:
    """Each method takes the sampler, if any, on which a script would call set_epoch."""

    def __init__(self) -> None:
        self.latest: Progress | None = None
        self.loaded: Position | None = None  # for the next iter()
        self.batches_to_skip: int | None = None  # likewise, of whichever epoch that begins
        self._epochs = EpochCounter()
        self._changes = 0
        self._times_told = 0  # a stream its epoch, when we last looked

    def set_epoch(self, epoch: int, sampler: Any) -> None:
        self._changes += 1
        if self.loaded is not None and self.loaded.epoch != epoch:
            self.loaded = self._moved_on(self.loaded, epoch)
        if self.latest is not None:
            self.latest.has_ended = True
        self._epochs.set(epoch, sampler)

    def carry_over(self, ended: Position, with_dataset: bool) -> None:
        """Starts the loaded epoch with the sampler and the dataset as an earlier one left them."""
        if self.loaded is None:
            return
        if ended.sampler:
            self.loaded.sampler = {"own": ended.sampler["own"], "is_running": False}
        if ended.dataset and with_dataset:
            self.loaded.dataset = between_epochs(ended.dataset)

    def follow_stream(self, times_told: int, epoch: int) -> None:
        """A script may call set_epoch on a stream, as it does under torch."""
        if times_told != self._times_told:
            self._times_told = times_told
            self.set_epoch(epoch, None)

    def load(self, position: Position, sampler: Any) -> None:
        self._changes += 1
        self.loaded, self.latest = position, None
        if position.sampler_epoch is not None and hasattr(sampler, "set_epoch"):
            sampler.set_epoch(position.sampler_epoch)
        self._epochs.go_on_from(position.epoch, sampler)

    def next_epoch(self, sampler: Any) -> int:
        return self._epochs.peek(sampler)

    @staticmethod
    def _moved_on(position: Position, epoch: int) -> Position:
        own = {moment: s for moment, s in position.generators.items() if moment == "saved"}
        return Position(epoch, seed=position.seed, world_size=position.world_size, generators=own)

    def next_start(self, sampler: Any) -> Position:
        """Where an iter() would begin now."""
        epoch, told = self.next_epoch(sampler), getattr(sampler, "epoch", None)
        start = self.loaded or Position(epoch)
        if start.epoch != epoch:
            start = self._moved_on(start, epoch)
        is_foreign = type(told) is int and not isinstance(sampler, Seeded)
        start = replace(start, sampler_epoch=told if is_foreign else None)
        if self.batches_to_skip is not None and self.batches_to_skip != start.batches:
            start = replace(start, batches=self.batches_to_skip, sampler=None, dataset=None)
        return start

    def running(self, sampler: Any) -> Progress | None:
        """The epoch that the consumer is in, even if it has left the loop."""
        latest = self.latest
        if latest is None or latest.has_ended or self._was_moved(sampler):
            return None
        return latest

    def _was_moved(self, sampler: Any) -> bool:
        """Lightning sets the epoch after iter(), and some samplers count up as they begin."""
        if self.latest is None or not self._epochs.was_told(sampler):
            return False
        return sampler.epoch not in (self.latest.position.epoch, self.latest.counted_to)

    def begin(self, sampler: Any) -> Progress:
        progress = Progress(self.next_start(sampler), is_resumed=self.loaded is not None)
        self._changes += 1
        self._epochs.begin(sampler)
        self.latest, self.loaded, self.batches_to_skip = progress, None, None
        return progress

    def bookmark(self, sampler: Any) -> Callable[[], bool]:
        """What takes back the next `begin`, unless more has happened by then. It says if it did."""
        saved: dict[str, Any] = vars(self) | {"_epochs": copy.copy(self._epochs)}
        told = {n: getattr(sampler, n) for n in ("epoch", "_epoch_was_set") if hasattr(sampler, n)}

        def go_back() -> bool:
            if self._changes != saved["_changes"] + 1 or self._was_moved(sampler):
                return False
            vars(self).update(saved, _changes=self._changes + 1)
            for name, value in told.items():
                setattr(sampler, name, value)
            return True

        return go_back
