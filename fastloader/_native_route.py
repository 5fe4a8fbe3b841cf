"""The native route: the engine makes the batches, and Python only nests their arrays."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._delivery import channels_first
from ._native_batch import Allocate, Epoch, Memory, NativeBatch
from ._options import Layout
from ._order import Tickets
from ._outputs import Output, Role
from ._prefetch import Prefetcher, Schedule

_MIN_POOL_BYTES = 16 << 20


def pooled_memory(pool: _core.Pool) -> Allocate:
    def allocate(output: Output, shape: tuple[int, ...]) -> Memory:
        array = pool.empty(shape, output.storage)
        return Memory(array, output.dtype.mark(array))

    return allocate


@dataclass(eq=False)
class _Job:
    batch: NativeBatch
    error: Exception | None = None


class NativeRoute(Prefetcher[_Job]):
    def __init__(
        self,
        tickets: Iterator[Tickets],
        schedule: Schedule,
        epoch: Epoch,
        layout: Layout | None,
        collate: Callable[[Any], Any],
        counts: Counter[str],
    ) -> None:
        super().__init__(tickets, schedule)
        self._epoch = epoch
        self._layout = layout
        self._collate = collate
        self._counts = counts
        # Where the program fixes no size, images are most likely as large as the last batch's.
        self._shapes = [output.shape for output in epoch.outputs]
        self._batch_size = 1
        self._batch_bytes = 0

    def _depth(self) -> int:
        """Threads share batches, so more workers need more batches only if those are small."""
        schedule = self._schedule
        enough = schedule.prefetch_factor + 1 + schedule.workers // self._batch_size
        return min(schedule.lookahead, enough)

    def _start(self, tickets: Tickets) -> _Job:
        self._batch_size = max(len(tickets.keys), self._batch_size)
        return _Job(NativeBatch(self._epoch, tickets, self._shapes))

    def _wait(self, jobs: Sequence[_Job], seconds: float) -> _Job | None:
        index = self._epoch.workers.wait([job.batch.batch for job in jobs], seconds)
        if index is None:
            return None
        job = jobs[index]
        try:
            return job if job.batch.settle() else None
        except Exception as error:
            job.error = error
            return job

    def _cancel(self, job: _Job) -> None:
        self._epoch.workers.withdraw(job.batch.batch)

    def _keep_memory_for(self, batch_bytes: int) -> None:
        """Room for the batches in flight and two of the consumer's, with blocks' rounding."""
        if batch_bytes > self._batch_bytes:
            self._batch_bytes = batch_bytes
            self._epoch.pool.keep(
                math.ceil(batch_bytes * 1.125) * (self._depth() + 2) + _MIN_POOL_BYTES
            )

    def _output(self, batch: NativeBatch, index: int) -> Any:
        stacked, self._shapes[index] = batch.stacked(index)
        is_image = self._epoch.outputs[index].role is Role.IMAGE
        return channels_first(stacked) if is_image and self._layout == "channels_last" else stacked

    def _collect(self, job: _Job) -> Any:
        if job.error is not None:
            error, job.error = job.error, None
            raise error
        batch, plan = job.batch, self._epoch.plan
        self._counts.update(batch.counts())
        views = [self._output(batch, index) for index in range(len(plan.result.images))]
        self._keep_memory_for(sum(view.nbytes for view in views))
        images = views if plan.result.views else views[0]
        if not plan.has_targets:
            return images
        targets = batch.kept_rows().targets
        if isinstance(targets, np.ndarray):
            return [images, targets]
        if all(type(target) is int for target in targets):
            return [images, np.array(targets, np.int64)]
        # As a column of samples, which is how a collate function would have met them.
        return [images, self._collate(tuple(targets))]
