"""Chooses num_workers and prefetch_factor where they are "auto", from how long the loop waits."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from typing import NamedTuple

from ..._base.options import Auto
from .load import computing_ns, cores_used, elapsed_ns, ratio
from .setting import Setting

_MOST_BATCHES = 64  # in the making, unless the starting values ask for more
_MOST_THREADS = 48  # that run Python, unless there are more cores
_FIRST_THREADS = 4
_MEMORY_SHARE = 1 / 8  # for batches in the making

_MIN_WINDOW_NS = 90_000_000
_STARVED = 0.02  # of the time
_FULLY_BUSY = 0.95  # of the workers' time, or of the cores'
_HEADROOM = 1.5  # workers for each busy one, when the loop is the slower side
_MOST_PATIENCE = 256  # windows


class _Window(NamedTuple):
    """The time since the last decision."""

    rate: float  # of batches
    starved: float  # the share of the time that the loop waited for the workers
    busy: float  # workers, on average
    cores: float  # that Python threads used
    has_room: bool  # whether workers idled while a core did


class _Move(NamedTuple):
    workers: int
    prefetch_factor: int
    worth: float  # the change stays if the speed is then this many times what it was


class Tuner:
    """Outlives epochs. `workers` and `prefetch_factor` are the values for now, tuned or not."""

    def __init__(self, setting: Setting, counts: Counter[str]) -> None:
        self._setting, self._counts = setting, counts
        # torch's processes cannot come and go, and one thread reads an iterable.
        adapts = setting.executor != "processes"
        self.tunes_workers = (
            adapts and isinstance(setting.workers, Auto) and not setting.is_iterable
        )
        self.tunes_prefetch = adapts and isinstance(setting.prefetch_factor, Auto)
        self.is_on = self.tunes_workers or self.tunes_prefetch
        self.workers, self.prefetch_factor = int(setting.workers), int(setting.prefetch_factor)
        if adapts and setting.is_iterable:
            self.workers = min(self.workers, 1)
        self._tunes_python_threads = self.tunes_workers and setting.executor != "engine"
        if self._tunes_python_threads:
            self.workers = min(self.workers, _FIRST_THREADS)
        self._ceiling = max(_MOST_BATCHES, setting.workers * setting.prefetch_factor)
        self.most_batches = self._ceiling  # within the memory limit, once a batch's size is known

        self._window_start, self._process_ns = Counter(counts), time.process_time_ns()
        self._is_settling = False  # batches that were begun before a change are still arriving
        self._calm, self._calm_needed, self._has_relaxed = 0, 3, False  # in windows
        self._way_back: _Move | None = None  # from a move on trial; its worth is the rate to beat
        self._moves = deque(
            [Tuner._deeper, Tuner._more_threads, Tuner._shallower, Tuner._fewer_threads]
        )
        self._rest, self._next_rest = 0, 1  # windows without a trial

    def suits(self, setting: Setting) -> bool:
        def gist(of: Setting) -> tuple[object, ...]:
            numbers = of.workers, of.prefetch_factor
            return of.executor, of.is_iterable, *numbers, *map(type, numbers)

        return gist(setting) == gist(self._setting)

    @property
    def fixed_reach(self) -> int:
        """How far to read a user's sampler ahead. It might draw from a generator that the loop
        uses too, so when it is read must not depend on timing."""
        return self._ceiling if self.is_on and not self._setting.has_own_order else 0

    def adjust(self, batch_bytes: int) -> None:
        if not self.is_on:
            return
        fitting = int(self._setting.memory * _MEMORY_SHARE / max(batch_bytes, 1))
        self.most_batches = max(min(self._ceiling, fitting), 2)
        window = self._close_window()
        if window is None:
            return
        if window.starved > _STARVED:
            self._catch_up(window)
        else:
            self._relax(window)

    def _close_window(self) -> _Window | None:
        counts = self._counts - self._window_start
        is_engine = self._setting.executor == "engine"
        # Batches that are made side by side arrive in waves.
        waves = 1 if self._is_settling else 2
        batches = max(waves * (self.prefetch_factor if is_engine else self.workers), 2)
        elapsed = elapsed_ns(counts)
        if counts["batches"] < batches or elapsed < _MIN_WINDOW_NS:
            return None
        self._window_start = Counter(self._counts)
        before, self._process_ns = self._process_ns, time.process_time_ns()
        if self._is_settling:
            self._is_settling = False
            return None
        busy = (computing_ns(counts) if is_engine else counts["ns/busy"]) / elapsed
        # With readers too, since workers that make way for those are not short of work.
        all_cores = (self._process_ns - before) / elapsed
        return _Window(
            rate=counts["batches"] / elapsed,
            starved=ratio(counts["ns/starved_midway"], elapsed - counts["ns/first"]),
            busy=busy,
            cores=cores_used(counts),
            has_room=max(busy / self.workers, all_cores / self._setting.cpus) <= _FULLY_BUSY,
        )

    def _catch_up(self, window: _Window) -> None:
        if self._has_relaxed:  # too far, so wait longer next time
            self._calm_needed = min(2 * self._calm_needed, _MOST_PATIENCE)
        self._calm, self._has_relaxed = 0, False
        all_workers = int(self._setting.workers)
        if self._setting.executor == "engine" and self.workers < all_workers:
            self.workers = all_workers
        else:
            self._climb(window)

    def _relax(self, window: _Window) -> None:
        self._way_back = None
        needed = max(math.ceil(window.busy * _HEADROOM), 1)
        if self.tunes_workers and self._setting.executor == "engine" and needed > self.workers:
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
        """Whether more threads or batches help or hinder shows only by trying."""
        way_back, self._way_back = self._way_back, None
        if way_back is not None and window.rate < way_back.worth:
            self._make(way_back)
            self._moves.rotate(-1)
            self._rest, self._next_rest = self._next_rest, min(2 * self._next_rest, _MOST_PATIENCE)
            return
        if way_back is not None:
            self._next_rest = 1
        if self._rest:
            self._rest -= 1
            return
        for _ in range(len(self._moves)):
            move = self._moves[0](self, window)
            if move is not None and move[:2] != (self.workers, self.prefetch_factor):
                self._way_back = _Move(self.workers, self.prefetch_factor, move.worth * window.rate)
                self._make(move)
                return
            self._moves.rotate(-1)

    def _make(self, move: _Move) -> None:
        self.workers, self.prefetch_factor = move.workers, move.prefetch_factor
        self._is_settling = True

    def _deeper(self, window: _Window) -> _Move | None:
        """Workers that idle while the loop waits have run out of batches to make."""
        if not self.tunes_prefetch or not window.has_room:
            return None
        return _Move(self.workers, min(2 * self.prefetch_factor, self.most_batches), 1.05)

    def _shallower(self, window: _Window) -> _Move | None:
        """Without this, every deepening that luck had favoured would hold its memory for ever."""
        if not self.tunes_prefetch or window.has_room:
            return None
        factor = max(self.prefetch_factor // 2, int(self._setting.prefetch_factor))
        return _Move(self.workers, factor, 0.98)

    def _more_threads(self, window: _Window) -> _Move | None:
        cpus = self._setting.cpus
        if not self._tunes_python_threads or window.cores > 0.9 * cpus:
            return None
        factor = 4 if 0 < window.cores < 0.25 else 2
        workers = min(factor * self.workers, max(_MOST_THREADS, cpus), self.most_batches)
        return _Move(workers, self.prefetch_factor, 1.1)

    def _fewer_threads(self, window: _Window) -> _Move | None:
        """Threads that hardly compute do not fight over the interpreter's lock."""
        if not self._tunes_python_threads or window.cores < 0.75:
            return None
        return _Move(max(self.workers // 2, 1), self.prefetch_factor, 0.98)
