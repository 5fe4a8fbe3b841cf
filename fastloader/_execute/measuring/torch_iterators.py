"""What can be measured of torch's own iterators, from the outside."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from .meter import Meter, Survey


def _survey(iterator: Any) -> Survey:
    try:
        # A task's entry gains a second item when its batch has arrived before its turn.
        entries = list(iterator._task_info.values())
        ready = iterator._data_queue.qsize() + sum(len(entry) == 2 for entry in entries)
        return Survey(ready, len(entries), [worker.pid for worker in iterator._workers])
    except (AttributeError, NotImplementedError, OSError):  # A subclass may have its own iterator.
        return Survey()


def measured_next(iterator: Iterator[Any], meter: Meter) -> Any:
    if meter.setting.workers == 0:
        return next(iterator)
    if meter.is_probing:
        meter.survey = _survey(iterator)
    start = time.perf_counter_ns()
    batch = next(iterator)
    meter.counts["ns/starved"] += time.perf_counter_ns() - start
    return batch
