"""The native route: the engine makes the batches, and Python only nests their arrays."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._annotations import detection_target
from ._collation import as_array, map_leaves
from ._cuda.pool import PinnedPool
from ._delivery import channels_first
from ._native_batch import Allocate, Epoch, Memory, NativeBatch
from ._options import Layout
from ._order import Tickets
from ._outputs import Output, Role
from ._prefetch import Prefetcher, Schedule
from ._table import as_indices

MIN_POOL_BYTES = 16 << 20


def pooled_memory(pool: _core.Pool | PinnedPool) -> Allocate:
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
        self._packs = [epoch.packs] * len(epoch.outputs)
        self._batch_size = 1
        self._batch_bytes = 0

    def _depth(self) -> int:
        """Threads share batches, so more workers need more batches only if those are small."""
        schedule = self._schedule
        enough = schedule.prefetch_factor + 1 + schedule.workers // self._batch_size
        return min(schedule.lookahead, enough)

    def _start(self, tickets: Tickets) -> _Job:
        self._batch_size = max(len(tickets.keys), self._batch_size)
        return _Job(NativeBatch(self._epoch, tickets, self._shapes, self._packs))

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

    def _keep_memory_for(self, arrays: Any) -> None:
        """Room for the batches in flight and two of the consumer's, with blocks' rounding."""
        sizes: list[int] = []
        map_leaves(lambda array: sizes.append(array.nbytes), arrays)
        if sum(sizes) > self._batch_bytes:
            self._batch_bytes = sum(sizes)
            rounded = math.ceil(self._batch_bytes * 1.125)
            self._epoch.pool.keep(rounded * (self._depth() + 2) + MIN_POOL_BYTES)

    def _output(self, batch: NativeBatch, index: int) -> Any:
        """Stacked; or with a mask or boxes, a list if the sizes differ."""
        output, result = self._epoch.outputs[index], self._epoch.plan.result
        if self._packs[index] and batch.failed_to_pack(index):
            self._packs[index] = False
        stacked = batch.stacked(index)
        if stacked is None and not (result.has_mask or result.has_boxes):
            raise batch.size_mismatch(index)
        if stacked is None:
            arrays, self._shapes[index] = list(map(output.dtype.mark, batch.arrays(index))), None
        else:
            arrays, self._shapes[index] = [stacked[0]], stacked[1]
        if output.role is Role.IMAGE and self._layout == "channels_last":
            arrays = list(map(channels_first, arrays))
        return arrays if stacked is None else arrays[0]

    def _labels(self, batch: NativeBatch) -> Any:
        targets = batch.kept_rows().targets
        if isinstance(targets, np.ndarray):
            return targets
        if all(type(target) is int for target in targets):
            return np.array(targets, np.int64)
        # As a column of samples, which is how a collate function would have met them.
        return self._collate(tuple(targets))

    def _detection_targets(self, batch: NativeBatch) -> list[dict[str, Any]]:
        last = len(self._epoch.outputs) - 1
        boxes, origins = batch.arrays(last - 1), batch.arrays(last)
        masks = batch.arrays(1) if self._epoch.plan.result.has_mask else [None] * len(boxes)
        return [
            detection_target(corners, None if labels is None else labels[kept], mask)
            for corners, kept, labels, mask in zip(
                boxes, origins, batch.kept_rows().targets, masks, strict=True
            )
        ]

    def _collect(self, job: _Job) -> Any:
        if job.error is not None:
            error, job.error = job.error, None
            raise error
        batch, plan = job.batch, self._epoch.plan
        self._counts.update(batch.counts())
        views = [self._output(batch, index) for index in range(len(plan.result.images))]
        parts: list[Any] = [views if plan.result.views else views[0]]
        if plan.result.has_boxes:
            parts.append(self._detection_targets(batch))
        elif plan.result.has_mask:
            parts.append(self._output(batch, 1))
        self._keep_memory_for(parts)
        if plan.table is not None and self._epoch.other_columns is not None:
            return plan.table.nest(parts + self._epoch.other_columns(as_indices(batch.kept_keys())))
        if plan.has_targets:
            parts.append(self._labels(batch))
        if batch.mixing is not None and self._shapes[0] is not None:
            parts[1] = batch.mixing.mixed_labels(
                np.asarray(as_array(parts[1])), *self._shapes[0][1:]
            )
        return parts if len(parts) > 1 else parts[0]
