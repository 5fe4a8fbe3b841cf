"""Chooses num_workers and prefetch_factor where they are "auto", from how long the loop waits."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from ._load import computing_ns, cores_used, elapsed_ns, ratio
from ._machine import memory_share
from ._options import Auto
from ._setting import Setting

MOST_BATCHES = 64  # in the making, unless the starting values ask for more
_MOST_THREADS = 48  # that run Python, unless there are more cores
_FIRST_THREADS = 4
_MEMORY_SHARE = 1 / 8  # for batches in the making

_MIN_WINDOW_NS = 90_000_000
_STARVED = 0.02  # of the time
_FULLY_BUSY = 0.85  # of the workers' time
_HEADROOM = 1.5  # workers for each busy one, when the loop is the slower side
_WORTH_MORE_THREADS, _WORTH_FEWER_THREADS = 1.1, 0.98  # times the speed before
_MOST_PATIENCE = 256  # windows


class _Window(NamedTuple):
    """The time since the last decision."""

    rate: float  # of batches
    starved: float  # the share of the time that the loop waited for the workers
    busy: float  # workers, on average
    cores: float  # that Python threads used


class _Trial(NamedTuple):
    """How things were before the count of threads was changed."""

    workers: int
    rate: float


class Tuner:
    """Outlives epochs. `workers` and `prefetch_factor` are the values for now, tuned or not."""

    def __init__(self, setting: Setting, counts: Counter[str]) -> None:
        self._setting, self._counts = setting, counts
        # torch's processes cannot come and go, and one thread reads an iterable.
        adapts = setting.maker != "processes"
        self.tunes_workers = (
            adapts and isinstance(setting.workers, Auto) and not setting.is_iterable
        )
        self.tunes_prefetch = adapts and isinstance(setting.prefetch_factor, Auto)
        self.is_on = self.tunes_workers or self.tunes_prefetch
        self.workers, self.prefetch_factor = int(setting.workers), int(setting.prefetch_factor)
        if adapts and setting.is_iterable:
            self.workers = min(self.workers, 1)
        if self.tunes_workers and setting.maker != "engine":
            self.workers = min(self.workers, _FIRST_THREADS)
        self.most_batches = self._ceiling = max(
            MOST_BATCHES, setting.workers * setting.prefetch_factor
        )
        self._memory = memory_share() * _MEMORY_SHARE if self.is_on else 0

        self._window_start = Counter(counts)
        self._is_settling = False  # batches that were begun before a change are still arriving
        self._calm, self._calm_needed, self._has_relaxed = 0, 3, False  # in windows
        self._trial: _Trial | None = None
        self._tries_more, self._rest, self._next_rest = True, 0, 1

    def suits(self, setting: Setting) -> bool:
        def gist(of: Setting) -> tuple[object, ...]:
            numbers = of.workers, of.prefetch_factor
            return of.maker, of.is_iterable, *numbers, *map(type, numbers)

        return gist(setting) == gist(self._setting)

    @property
    def fixed_reach(self) -> int:
        """How far to read a user's sampler ahead. It might draw from a generator that the loop
        uses too, so when it is read must not depend on timing."""
        return self._ceiling if self.is_on and not self._setting.has_own_order else 0

    def adjust(self, batch_bytes: int) -> None:
        if not self.is_on:
            return
        self.most_batches = max(min(self._ceiling, int(self._memory / max(batch_bytes, 1))), 2)
        window = self._close_window()
        if window is None:
            return
        if window.starved > _STARVED:
            self._catch_up(window)
        else:
            self._relax(window)

    def _close_window(self) -> _Window | None:
        counts = self._counts - self._window_start
        is_engine = self._setting.maker == "engine"
        # Threads that each make a whole batch deliver in waves.
        waves = 1 if self._is_settling else 2
        batches = 2 if is_engine else max(waves * self.workers, 2)
        elapsed = elapsed_ns(counts)
        if counts["batches"] < batches or elapsed < _MIN_WINDOW_NS:
            return None
        self._window_start = Counter(self._counts)
        if self._is_settling:
            self._is_settling = False
            return None
        return _Window(
            rate=counts["batches"] / elapsed,
            starved=ratio(counts["ns/starved_midway"], elapsed - counts["ns/first"]),
            busy=(computing_ns(counts) if is_engine else counts["ns/busy"]) / elapsed,
            cores=cores_used(counts),
        )

    def _catch_up(self, window: _Window) -> None:
        if self._has_relaxed:  # too far, so wait longer next time
            self._calm_needed = min(2 * self._calm_needed, _MOST_PATIENCE)
        self._calm, self._has_relaxed = 0, False
        # Workers that idle while the loop waits have run out of batches to make.
        if self.tunes_prefetch and window.busy < _FULLY_BUSY * self.workers:
            self.prefetch_factor = min(2 * self.prefetch_factor, self.most_batches)
        if self.tunes_workers and self._setting.maker == "engine":
            self.workers = int(self._setting.workers)
        elif self.tunes_workers:
            self._climb(window)

    def _relax(self, window: _Window) -> None:
        self._trial = None
        needed = max(math.ceil(window.busy * _HEADROOM), 1)
        if self.tunes_workers and self._setting.maker == "engine" and needed > self.workers:
            self.workers = min(needed, int(self._setting.workers))
        self._calm += 1
        if self._calm < self._calm_needed:
            return
        before = self.workers, self.prefetch_factor
        if self.tunes_workers and needed < self.workers:
            self.workers = max(needed, self.workers // 2)
        elif self.tunes_prefetch:
            self.prefetch_factor = max(self.prefetch_factor - 1, int(self._setting.prefetch_factor))
        self._calm, self._has_relaxed = 0, before != (self.workers, self.prefetch_factor)

    def _climb(self, window: _Window) -> None:
        """Whether threads that run Python help or hinder each other shows only by trying."""
        trial, self._trial = self._trial, None
        if trial is not None:
            worth = _WORTH_MORE_THREADS if self.workers > trial.workers else _WORTH_FEWER_THREADS
            if window.rate < worth * trial.rate:
                self.workers, self._is_settling = trial.workers, True
                self._turn_round()
                return
            self._next_rest = 1
        if self._rest:
            self._rest -= 1
        elif (workers := self._next_to_try(window)) != self.workers:
            self._trial = _Trial(self.workers, window.rate)
            self.workers, self._is_settling = workers, True
        else:
            self._turn_round()

    def _turn_round(self) -> None:
        self._tries_more = not self._tries_more
        self._rest, self._next_rest = self._next_rest, min(2 * self._next_rest, _MOST_PATIENCE)

    def _next_to_try(self, window: _Window) -> int:
        cpus = self._setting.cpus
        if not self._tries_more:
            may_contend = window.cores > 0.75
            return max(self.workers // 2, 1) if may_contend else self.workers
        if window.cores > 0.9 * cpus:
            return self.workers
        factor = 4 if 0 < window.cores < 0.25 else 2
        return max(min(factor * self.workers, max(_MOST_THREADS, cpus), self.most_batches), 1)
