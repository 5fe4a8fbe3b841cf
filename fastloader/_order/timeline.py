"""Where a loader stands among its epochs: which comes next, and how far the latest has got."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .own_samplers import Seeded
from .position import Cursor, Position, between_epochs
from .seeds import Seeds


class Timeline:
    """The part of an order that outlives its epochs.

    The epoch's number goes up at each iter(), unless set_epoch was called on the loader, a sampler
    or a stream. Each method takes the sampler, if any, on which a script would call set_epoch.

    Attributes:
        latest: The cursor of the latest epoch that has begun.
        loaded: A loaded state's position, from which the next iter() goes on.
        batches_to_skip: How far into its epoch the next iter() begins, if a framework has said so.
    """

    def __init__(self, seeds: Seeds) -> None:
        self.seeds = seeds
        self.latest: Cursor | None = None
        self.loaded: Position | None = None
        self.batches_to_skip: int | None = None
        self._next_epoch = 0
        self._sampler_epoch_seen: int | None = None
        self._stream_calls_seen = 0
        self._changes = 0

    def _go_on_from(self, epoch: int, sampler: Any) -> None:
        self._next_epoch, self._sampler_epoch_seen = epoch, getattr(sampler, "epoch", None)
        if isinstance(sampler, Seeded):
            sampler._epoch_was_set = False

    def _was_told(self, sampler: Any) -> bool:
        """Whether the sampler's epoch has been set since we last looked."""
        told = getattr(sampler, "epoch", None)
        was_set = getattr(sampler, "_epoch_was_set", False)
        return isinstance(told, int) and (was_set or told != self._sampler_epoch_seen)

    def _was_moved(self, sampler: Any) -> bool:
        """Lightning sets the epoch after iter(), and some samplers count up as they begin."""
        if self.latest is None or not self._was_told(sampler):
            return False
        return sampler.epoch not in (self.latest.position.epoch, self.latest.sampler_counted_to)

    def next_epoch(self, sampler: Any) -> int:
        return int(sampler.epoch) if self._was_told(sampler) else self._next_epoch

    def set_epoch(self, epoch: int, sampler: Any) -> None:
        self._changes += 1
        if self.loaded is not None and self.loaded.epoch != epoch:
            self.loaded = self.loaded.at_start_of(epoch)
        if self.latest is not None:
            self.latest.has_ended = True
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        self._go_on_from(epoch, sampler)

    def follow_dataset(self, calls: int, epoch: int) -> None:
        """Takes how often a script has called set_epoch on the dataset, and with what."""
        if calls != self._stream_calls_seen:
            self._stream_calls_seen = calls
            self.set_epoch(epoch, None)

    def load(self, position: Position, sampler: Any) -> None:
        self._changes += 1
        self.loaded, self.latest = position, None
        if position.sampler_epoch is not None and hasattr(sampler, "set_epoch"):
            sampler.set_epoch(position.sampler_epoch)
        self._go_on_from(position.epoch, sampler)

    def carry_over(self, ended: Position, with_dataset: bool) -> None:
        """Starts the loaded epoch with the sampler and the dataset as an earlier one left them."""
        if self.loaded is None:
            return
        if ended.sampler:
            self.loaded.sampler = {"own": ended.sampler["own"], "is_running": False}
        if ended.dataset and with_dataset:
            self.loaded.dataset = between_epochs(ended.dataset)

    def next_start(self, sampler: Any) -> Position:
        """Returns where an iter() would begin now."""
        epoch, told = self.next_epoch(sampler), getattr(sampler, "epoch", None)
        start = self.loaded or Position(epoch)
        if start.epoch != epoch:
            start = start.at_start_of(epoch)
        is_foreign = type(told) is int and not isinstance(sampler, Seeded)
        start = replace(start, sampler_epoch=told if is_foreign else None)
        if self.batches_to_skip is not None and self.batches_to_skip != start.batches:
            start = replace(start, batches=self.batches_to_skip, sampler=None, dataset=None)
        return start

    def running(self, sampler: Any) -> Cursor | None:
        """Returns the cursor of the epoch that the consumer is in, even if it has left the loop."""
        latest = self.latest
        return None if latest is None or latest.has_ended or self._was_moved(sampler) else latest

    def begin(self, sampler: Any) -> Cursor:
        cursor = Cursor(self.next_start(sampler), is_resumed=self.loaded is not None)
        self._changes += 1
        if isinstance(sampler, Seeded):
            sampler.epoch = cursor.position.epoch
        self._go_on_from(cursor.position.epoch + 1, sampler)
        self.latest, self.loaded, self.batches_to_skip = cursor, None, None
        return cursor

    def bookmark(self, sampler: Any) -> Callable[[], bool]:
        """Returns a function that undoes the next `begin`, and says whether it did.

        The function does nothing once anything else has happened to the timeline.
        """
        saved = dict(vars(self))
        told = {n: getattr(sampler, n) for n in ("epoch", "_epoch_was_set") if hasattr(sampler, n)}

        def undo() -> bool:
            if self._changes != saved["_changes"] + 1 or self._was_moved(sampler):
                return False
            vars(self).update(saved, _changes=self._changes + 1)
            for name, value in told.items():
                setattr(sampler, name, value)
            return True

        return undo
