"""The executor whose C threads make the batches. Python only nests their arrays."""

from __future__ import annotations

import concurrent.futures as futures
import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.frameworks import loaded
from .._batch.annotations import detection_target
from .._batch.collation import as_array, map_leaves
from .._batch.delivery import channels_first
from .._batch.memory import pooled_memory
from .._batch.outputs import Role
from .._order.tickets import Tickets
from .._plan.native import finishing_obstacle
from ..datasets._native.feeds import Arrangement
from ..datasets._native.row_table import as_indices
from . import collating
from .engine_batch import BatchContext, EngineBatch
from .engine_draws import ImaginedWorkers
from .engine_workers import EngineWorkers
from .epoch import Epoch
from .gathering import Gatherer, allocated_arrays, pooled_arrays
from .measuring.meter import Survey
from .prefetch import Prefetcher
from .thread_pool import Job, Threads
from .worker_set import WorkerSet

MIN_POOL_BYTES = 16 << 20
# The longest wait for the engine while a look-up, which cannot interrupt that, is under way.
_GLANCE_SECONDS = 0.002
_MAX_READERS = 8


@contextlib.contextmanager
def _torch_seeded(key: int) -> Iterator[None]:
    """Keeps the draws of what torch would run in a worker away from the consumer's generator."""
    generator = loaded("torch").default_generator
    state = generator.get_state()
    generator.manual_seed(key)
    try:
        yield
    finally:
        generator.set_state(state)


def start_engine(epoch: Epoch, workers: WorkerSet) -> None:
    config, plan, allocate = epoch.config, epoch.plan.engine, epoch.placement.allocate
    assert plan is not None
    tickets = epoch.tickets("list", workers.is_empty)
    layout, other_columns = config.layout, None
    interleaved = (config.implies_nhwc or None) if layout is None else layout != "NCHW"
    if plan.table is not None:
        empty = allocated_arrays(allocate) if allocate else pooled_arrays(epoch.pool)
        other_columns = Gatherer(plan.table, empty, collating.for_labels(config), 1)
    has_torchs_workers = config.is_torch and config.num_workers > 0
    context = BatchContext(
        plan=plan,
        outputs=plan.result.outputs(interleaved),
        workers=workers.get(EngineWorkers, lambda: EngineWorkers(config.num_workers)),
        pool=epoch.pool,
        allocate=allocate or pooled_memory(epoch.pool),
        packs=epoch.placement.can_finish and finishing_obstacle(plan) is None,
        on_error=config.on_error,
        errors=epoch.errors,
        other_columns=other_columns,
        own_randomness=_torch_seeded if has_torchs_workers else contextlib.nullcontext,
    )
    epoch.executor = executor = EngineExecutor(tickets, epoch, context)
    epoch.use_up_draws = executor.use_up_draws
    executor.fill()


@dataclass(eq=False)
class _Job:
    batch: EngineBatch
    tickets: Tickets
    look_up: futures.Future[None] | None = None  # It is kept until its end has been seen.
    error: BaseException | None = None


class EngineExecutor(Prefetcher[_Job]):
    """Submits an EngineBatch for each batch's tickets, and arranges what comes back."""

    def __init__(self, tickets: Iterator[Tickets], epoch: Epoch, context: BatchContext) -> None:
        super().__init__(tickets, epoch.config, epoch.meter)
        self._context = context
        self._collate = collating.for_labels(epoch.config)
        # Where the program fixes no size, images are most likely as large as the last batch's.
        self._shapes = [output.shape for output in context.outputs]
        self._packs = [context.packs] * len(context.outputs)
        self._batch_size = 1
        self._batch_bytes = 0
        self._readers: Threads | None = None
        self._imagined = ImaginedWorkers(epoch) if context.plan.draws_in_order else None
        self._discards = False

    def _depth(self) -> int:
        """Threads share batches, so more threads need more batches only if those are small."""
        workers, factor = self._config.num_workers, self._prefetch_factor_now
        threads = workers + self._context.workers.readers
        return min(workers * factor, factor + 1 + threads // self._batch_size)

    def _survey(self) -> Survey:
        batches = [job.batch for job in self._jobs.copy() if isinstance(job, _Job)]
        return self._context.workers.survey([each.batch for each in batches if each.is_submitted])

    def _limit_workers(self, count: int) -> None:
        self._context.workers.engine.limit(count)

    def _start(self, tickets: Tickets) -> _Job:
        self._batch_size = max(len(tickets.keys), self._batch_size)
        imagined = self._imagined
        draws = imagined.deal(tickets) if imagined else None
        try:
            batch = EngineBatch(self._context, tickets, self._shapes, self._packs, draws)
            self._look_up(job := _Job(batch, tickets))
        except Exception:
            if imagined and draws:
                imagined.take_back(draws)
            raise
        return job

    def _look_up(self, job: _Job) -> None:
        """Looks up and submits the batch. A thread does it if that may block and workers are on."""
        batch = job.batch
        if self._closed or not (self._context.plan.may_block and self._config.num_workers):
            batch.look_up()
            batch.submit()
            return
        submits = not self._context.plan.transforms_targets

        def read(_: Job) -> None:
            start = time.perf_counter_ns()
            batch.look_up()
            batch.look_up_ns += time.perf_counter_ns() - start
            if submits:
                batch.submit()

        if (readers := self._readers) is None:
            readers = self._readers = Threads(min(self._config.num_workers, _MAX_READERS), None)
            if self._closed:  # Another thread has just closed it, and could not see these.
                readers.close()
        readers.submit(read, task := Job(job.tickets))
        job.look_up = task.result

    def _follow_look_ups(self) -> list[futures.Future[None]]:
        """Carries on with the batches whose look-up has ended, and returns the other look-ups."""
        running = []
        for job in self._jobs.copy():
            if not isinstance(job, _Job) or job.look_up is None:
                continue
            if not job.look_up.done():
                running.append(job.look_up)
                continue
            job.error = job.look_up.exception()
            try:
                if job.error is None and self._context.plan.transforms_targets:
                    job.batch.submit()
            except Exception as error:
                job.error = error
            job.look_up = None
        return running

    def _wait(self, jobs: Sequence[_Job], seconds: float) -> _Job | None:
        look_ups = self._follow_look_ups() if self._readers else []
        if self._imagined is not None:
            jobs = jobs[:1]  # A single worker keeps the order even with in_order=False.
        if failed := next((job for job in jobs if job.error is not None), None):
            return failed
        submitted = [job for job in jobs if job.look_up is None and job.batch.is_submitted]
        if not submitted:
            futures.wait(look_ups, seconds, futures.FIRST_COMPLETED)
            return None
        if look_ups and (self._context.plan.transforms_targets or len(submitted) < len(jobs)):
            seconds = min(seconds, _GLANCE_SECONDS)
        index = self._context.workers.wait([job.batch.batch for job in submitted], seconds)
        if index is None:
            return None
        job = submitted[index]
        try:
            if job.batch.settle():
                return job
            if job.batch.to_replace:
                self._look_up(job)
        except Exception as error:
            job.error = error
            return job
        return None

    def _cancel(self, job: _Job) -> None:
        job.batch.cancel()

    def use_up_draws(self) -> None:
        """Makes the batches that are under way, as persistent workers of torch's would.

        Their next epoch goes on from the generators that those batches leave.
        """
        if self._imagined is None:
            return
        self._tickets, self._discards = iter(()), True
        undealt = min(len(self._unstarted), self._imagined.batches_owed())
        for _ in range(len(self._jobs) + undealt):
            with contextlib.suppress(Exception):
                next(self)

    def close(self) -> None:
        super().close()
        readers, self._readers = self._readers, None
        if readers is not None:
            readers.close()

    def _keep_memory_for(self, arrays: Any) -> None:
        """Has the pool keep enough for the batches in flight and for two of the consumer's."""
        sizes: list[int] = []
        map_leaves(lambda array: sizes.append(array.nbytes), arrays)
        if sum(sizes) > self._batch_bytes:
            self._batch_bytes = sum(sizes)
            rounded = math.ceil(self._batch_bytes * 1.125)
            self._context.pool.keep(rounded * (self._depth() + 2) + MIN_POOL_BYTES)

    def _output(self, batch: EngineBatch, index: int) -> Any:
        """Returns one stacked array, or a list if annotated samples differ in size."""
        output, result = self._context.outputs[index], self._context.plan.result
        if self._packs[index] and batch.failed_to_pack(index):
            self._packs[index] = False
        stacked = batch.stacked(index)
        if stacked is None and not (result.has_mask or result.has_boxes):
            raise batch.size_mismatch(index)
        if stacked is None:
            arrays, self._shapes[index] = list(map(output.dtype.mark, batch.arrays(index))), None
        else:
            arrays, self._shapes[index] = [stacked[0]], stacked[1]
        if output.role is Role.IMAGE and self._config.layout == "channels_last":
            arrays = list(map(channels_first, arrays))
        return arrays if stacked is None else arrays[0]

    def _collated(self, column: Sequence[Any]) -> Any:
        if all(type(value) is int for value in column):
            return np.array(column, np.int64)
        return self._collate(column)

    def _labels(self, batch: EngineBatch) -> Any:
        targets = batch.kept_rows().targets
        # A collate function would have met them in a tuple.
        return targets if isinstance(targets, np.ndarray) else self._collated(tuple(targets))

    def _arranged(self, batch: EngineBatch, images: Any, arrangement: Arrangement) -> Any:
        nest, others = arrangement.nest, zip(*batch.kept_rows().targets, strict=True)
        columns = [self._collated(nest.column(values)) for values in others]
        columns.insert(arrangement.image, images)
        return nest.batch(columns)

    def _detection_targets(self, batch: EngineBatch) -> list[dict[str, Any]]:
        last = len(self._context.outputs) - 1
        boxes, origins = batch.arrays(last - 1), batch.arrays(last)
        masks = batch.arrays(1) if self._context.plan.result.has_mask else [None] * len(boxes)
        return [
            detection_target(corners, None if labels is None else labels[kept], mask)
            for corners, kept, labels, mask in zip(
                boxes, origins, batch.kept_rows().targets, masks, strict=True
            )
        ]

    def _collect(self, job: _Job) -> Any:
        if self._imagined is not None and job.batch.draws is not None:
            self._imagined.receive(
                job.batch.draws, self._context.workers.engine, job.batch.is_submitted
            )
        if self._discards:
            return None
        if job.error is not None:
            error, job.error = job.error, None
            raise error
        batch, plan = job.batch, self._context.plan
        self._meter.counts.update(batch.counts())
        batch.report_slowest(self._meter.slowest)
        views = [self._output(batch, index) for index in range(len(plan.result.images))]
        parts: list[Any] = [views if plan.result.views else views[0]]
        if plan.result.has_boxes:
            parts.append(self._detection_targets(batch))
        elif plan.result.has_mask:
            parts.append(self._output(batch, 1))
        self._keep_memory_for(parts)
        if plan.table is not None and self._context.other_columns is not None:
            return plan.table.nest.batch(
                parts + self._context.other_columns(as_indices(batch.kept_keys()))
            )
        if plan.arrangement is not None:
            return self._arranged(batch, parts[0], plan.arrangement)
        if plan.has_targets:
            parts.append(self._labels(batch))
        if batch.mixing is not None and self._shapes[0] is not None:
            parts[1] = batch.mixing.mixed_labels(
                np.asarray(as_array(parts[1])), *self._shapes[0][1:]
            )
        return parts if len(parts) > 1 else parts[0]
