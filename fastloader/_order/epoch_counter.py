"""The number of the next epoch."""

from __future__ import annotations

from typing import Any

from .own_samplers import Seeded


class EpochCounter:
    """The epoch goes up at each iter(), unless set_epoch was called on the loader or a sampler."""

    def __init__(self) -> None:
        self._next = 0
        self._seen: int | None = None  # the sampler's epoch, when we last looked

    def set(self, epoch: int, sampler: Any) -> None:
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        self.go_on_from(epoch, sampler)

    def go_on_from(self, epoch: int, sampler: Any) -> None:
        self._next, self._seen = epoch, getattr(sampler, "epoch", None)
        if isinstance(sampler, Seeded):
            sampler._epoch_was_set = False

    def was_told(self, sampler: Any) -> bool:
        told = getattr(sampler, "epoch", None)
        was_set = getattr(sampler, "_epoch_was_set", False)
        return isinstance(told, int) and (was_set or told != self._seen)

    def peek(self, sampler: Any) -> int:
        return int(sampler.epoch) if self.was_told(sampler) else self._next

    def begin(self, sampler: Any) -> int:
        epoch = self.peek(sampler)
        if isinstance(sampler, Seeded):
            sampler.epoch = epoch
        self.go_on_from(epoch + 1, sampler)
        return epoch
