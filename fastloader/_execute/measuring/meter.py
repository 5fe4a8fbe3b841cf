"""Measures a loader while it runs, for stats() and for tuning.

Every batch is timed. What costs more is looked at only on a probe, about ten times a second.
"""

from __future__ import annotations

import heapq
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ... import _core
from ..._adapters.torch.profiler import profiled
from ..._base.system import system
from .batch_sizes import bytes_in, stacked_samples
from .resource_warnings import warn_of_resources
from .setting import Setting
from .tuning import Tuner

_PROBE_NS = 100_000_000
_PROBE_NS_A_TASK = 3_000_000
_SLOWEST_KEPT = 5


class Survey(NamedTuple):
    """What an executor holds at the moment that it is asked for a batch.

    Attributes:
        ready: The batches that are ready.
        started: The batches that have been started, with those that are ready.
        tasks: The system's ids of the workers that run Python.
    """

    ready: int = 0
    started: int = 0
    tasks: Sequence[int] = ()
    readers: int = 0
    read_bytes: int = 0


class Slowest:
    """The samples that took longest."""

    def __init__(self) -> None:
        self.ns_by_name: dict[str, int] = {}
        self.threshold_ns = 0  # A sample must take longer to be of interest.

    def offer(self, timed: Iterable[tuple[int, int]], name: Callable[[int], str]) -> None:
        """Takes the times and slots of a batch's samples."""
        for ns, slot in heapq.nlargest(_SLOWEST_KEPT, timed):
            if ns <= self.threshold_ns:
                return
            kept = dict(self.ns_by_name)  # stats() may be reading it on another thread.
            label = name(slot)
            kept[label] = max(ns, kept.get(label, 0))
            ranked = sorted(kept.items(), key=lambda entry: -entry[1])[:_SLOWEST_KEPT]
            self.ns_by_name = dict(ranked)
            self.threshold_ns = ranked[-1][1] if len(ranked) == _SLOWEST_KEPT else 0


def _own_times() -> tuple[int, int]:
    """Returns how long this thread has run, and waited for a core."""
    times = _core.task_times(threading.get_native_id())
    return time.thread_time_ns(), times[1] if times else 0


class Meter:
    """A loader's counts, which the executors add to. The meter itself counts these:

    ns/loop      between the batches of an epoch, in the user's code
    ns/wait      in next(); ns/first of that for each epoch's first batch, ns/startup for the very
                 first
    probed/...   summed over the probes
    watched/...  of the workers that run Python, from probe to probe
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.setting = Setting()
        self.tuner = Tuner(self.setting, self.counts)
        self.slowest = Slowest()
        self.survey = Survey()  # An executor renews it while `is_probing` is set.
        self.is_probing = False
        self.settled_checks: set[str] = set()  # These need not be made, or warned of, again.
        self.batch_bytes = 0
        self.prefetched = 0  # It is the most batches that were seen in the making.
        self._delivered_at = 0  # It is 0 until the epoch's first batch.
        self._epoch_samples = 0
        self._next_probe = 0
        self._task_times: dict[int, tuple[int, int]] = {}
        self._tasks_seen_at = 0

    def begin_epoch(self, setting: Setting) -> None:
        if not self.tuner.suits(setting):
            self.tuner = Tuner(setting, self.counts)
        self.setting, self._delivered_at, self._epoch_samples = setting, 0, 0
        self._task_times = {}

    def time(self, next_batch: Callable[[], Any]) -> Any:
        """Calls `next_batch` for the loop, and returns its batch."""
        next_batch = profiled(next_batch)
        counts, start = self.counts, time.perf_counter_ns()
        delivered_at, self._delivered_at = self._delivered_at, 0
        if delivered_at:
            counts["ns/loop"] += start - delivered_at
        batches = counts["batches"]
        # The first few are probed more often, so that a short run has figures too.
        if start >= self._next_probe or batches & (batches - 1) == 0:
            batch = self._probe(next_batch)
        else:
            batch = next_batch()
        self._delivered_at = end = time.perf_counter_ns()
        counts["batches"] += 1
        counts["ns/wait"] += end - start
        if not delivered_at:
            counts["ns/first"] += end - start
            counts["ns/startup"] += 0 if batches else end - start
        if not self.setting.is_native:
            self._count_samples(batch)
        return batch

    def _count_samples(self, batch: Any) -> None:
        setting = self.setting
        samples = setting.batch_size or stacked_samples(batch)
        if setting.epoch_size and self._epoch_samples < setting.epoch_size:
            samples = min(samples, setting.epoch_size - self._epoch_samples)
        self._epoch_samples += samples
        self.counts["samples"] += samples

    def _probe(self, next_batch: Callable[[], Any]) -> Any:
        counts = self.counts
        starved, before, start = counts["ns/starved"], _own_times(), time.perf_counter_ns()
        self.survey, self.is_probing = Survey(), True
        try:
            batch = next_batch()
        finally:
            self.is_probing = False
        now, after, survey = time.perf_counter_ns(), _own_times(), self.survey
        if counts["batches"]:
            counts["probed/own_ns"] += now - start - (counts["ns/starved"] - starved)
            counts["probed/own_cpu_ns"] += after[0] - before[0]
            counts["probed/own_queued_ns"] += after[1] - before[1]
            counts["probed/ready"] += survey.ready
            counts["probed/batches"] += 1
        self._watch(survey.tasks, now)
        self._next_probe = now + _PROBE_NS + _PROBE_NS_A_TASK * len(survey.tasks)
        self.batch_bytes = bytes_in(batch)
        self.prefetched = max(self.prefetched, survey.started)
        self.tuner.adjust(self.batch_bytes)
        warn_of_resources(
            self.setting, counts, survey.started, self.batch_bytes, self.settled_checks
        )
        return batch

    def _watch(self, tasks: Sequence[int], now: int) -> None:
        before = self._task_times
        self._task_times = system.worker_times(tasks)
        known = before.keys() & self._task_times.keys()
        for task in known:
            ran, queued = (b - a for a, b in zip(before[task], self._task_times[task], strict=True))
            self.counts["watched/cpu_ns"] += ran
            self.counts["watched/runnable_ns"] += ran + queued
        if known:
            self.counts["watched/ns"] += now - self._tasks_seen_at
        self._tasks_seen_at = now
