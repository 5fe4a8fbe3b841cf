"""The executor for plain rows, which need no engine: each column of a batch is one call of C."""

from __future__ import annotations

import itertools
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import BadSample
from .._batch.delivery import lay_out
from .._order.tickets import Tickets
from ..datasets._native.row_table import Table, as_row_numbers
from . import collating
from .engine import MIN_POOL_BYTES
from .epoch import Epoch
from .gathering import Gatherer, allocated_arrays, pooled_arrays, reserved_arrays
from .thread_pool import Job, Threads
from .threads import ThreadExecutor, from_map
from .worker_set import WorkerSet

# A smaller batch is gathered sooner than another thread could hand it over.
_MIN_THREADED_BYTES = 1 << 20
_USUAL_BATCH_SIZE = 64


def start_rows(epoch: Epoch, workers: WorkerSet) -> None:
    assert epoch.plan.rows is not None
    config, table = epoch.config, epoch.plan.rows.table
    tickets, maker = epoch.tickets("array", workers.is_empty), RowMaker(epoch, table)
    batch_size = getattr(config.batch_sampler, "batch_size", None)
    rows = batch_size if isinstance(batch_size, int) else _USUAL_BATCH_SIZE
    is_slow = table.is_on_disk or rows * table.row_bytes >= _MIN_THREADED_BYTES
    count = config.num_workers if is_slow and not table.may_move else 0
    # The pool is kept even if it is empty, since persistent workers draw their seed only once.
    threads = workers.get((RowMaker, count), lambda: Threads(count, None))
    executor = (
        _Threaded(tickets, epoch, maker, threads) if count else _Inline(tickets, epoch, maker)
    )
    epoch.executor = executor
    executor.fill()


class _Made(NamedTuple):
    batch: Any
    samples: int
    ns: int


class RowMaker:
    """Makes the batches of one epoch, on any thread."""

    def __init__(self, epoch: Epoch, table: Table) -> None:
        config, pool, allocate = epoch.config, epoch.pool, epoch.placement.allocate
        self.table, self.pool = table, pool
        self._layout, self._skips = config.layout, config.on_error == "skip"
        self._collate = collate = collating.for_labels(config)
        # What is rearranged afterwards has to be copied into pinned memory anyway.
        self._pinned = allocated_arrays(allocate) if allocate and self._layout is None else None
        self._gather = Gatherer(table, self._pinned or pooled_arrays(pool), collate)
        combine = collate if table.padding is None else table.padding.collate
        self._in_python = from_map(config.dataset, config.on_error, True, combine)

    def gatherer_for_a_worker(self, count: int) -> Gatherer:
        """Takes pinned memory now, since another thread could break a CUDA graph's capture."""
        if self._pinned is None:
            return self._gather
        empty = reserved_arrays(self.table, count, self._pinned, pooled_arrays(self.pool))
        return Gatherer(self.table, empty, self._collate)

    def make(self, tickets: Tickets, bad: list[BadSample], gather: Gatherer | None = None) -> _Made:
        start, keys, gather = time.perf_counter_ns(), tickets.keys, gather or self._gather
        try:
            batch = self.table.nest.batch(gather(as_row_numbers(keys))) if len(keys) else None
        except Exception:
            batch = None
        if batch is None:
            # An odd key or a bad row: the dataset's own result or error is then the right one.
            listed = keys.tolist() if isinstance(keys, np.ndarray) else keys
            batch = self._in_python(Job(tickets._replace(keys=listed), bad=bad))
        if self._layout is not None:
            batch = lay_out(batch, self._layout, is_stacked=True)
        samples = max(len(keys) - len(bad), 1) if self._skips else len(keys)
        return _Made(batch, samples, time.perf_counter_ns() - start)


class _Ledger:
    """Counts what is delivered, on the consumer's thread, and sizes the pool by it."""

    def __init__(self, maker: RowMaker, counts: Counter[str], batches_in_flight: int) -> None:
        self._pool, self._counts = maker.pool, counts
        self._row_bytes, self._is_on_disk = maker.table.row_bytes, maker.table.is_on_disk
        self._batches = batches_in_flight + 2
        self._most_samples = 0

    def deliver(self, made: _Made) -> Any:
        batch, samples, ns = made
        counts = self._counts
        counts["samples"] += samples
        counts["ns/read"] += ns
        if self._is_on_disk:
            counts["bytes_read"] += samples * self._row_bytes
        if samples > self._most_samples:
            self._most_samples = samples
            # Twice the rows' size leaves room for padding, and for the blocks' rounding.
            self._pool.keep(2 * samples * self._row_bytes * self._batches + MIN_POOL_BYTES)
        return batch


class _Inline:
    """Reads the sampler ahead as workers would, but gathers each batch when it is asked for."""

    def __init__(self, tickets: Iterator[Tickets], epoch: Epoch, maker: RowMaker) -> None:
        self._tickets, self._lookahead = tickets, epoch.config.lookahead
        self._maker, self._errors = maker, epoch.errors
        self._ledger = _Ledger(maker, epoch.meter.counts, 1)
        self._pending: deque[Tickets | Exception] = deque()

    def fill(self, extra: int = 0) -> None:
        wanted = self._lookahead + extra - len(self._pending)
        try:
            self._pending.extend(itertools.islice(self._tickets, wanted))
        except Exception as error:
            self._pending.append(error)

    def __next__(self) -> Any:
        self.fill(extra=1)
        try:
            tickets = self._pending.popleft()
        except IndexError:
            raise StopIteration from None
        if isinstance(tickets, Exception):
            raise tickets
        bad: list[BadSample] = []
        try:
            return self._ledger.deliver(self._maker.make(tickets, bad))
        finally:
            for sample in bad:
                self._errors.add(sample)

    def close(self) -> None:
        self._tickets = iter(())
        self._pending.clear()


class _Threaded(ThreadExecutor):
    def __init__(
        self, tickets: Iterator[Tickets], epoch: Epoch, maker: RowMaker, threads: Threads
    ) -> None:
        def make(job: Job) -> _Made:
            return maker.make(job.tickets, job.bad, job.reserved)

        super().__init__(tickets, epoch, epoch.config, threads, make)
        self._maker = maker
        self._ledger = _Ledger(maker, epoch.meter.counts, epoch.config.lookahead)

    def _reserve(self, tickets: Tickets) -> Gatherer:
        return self._maker.gatherer_for_a_worker(len(tickets.keys))

    def _collect(self, job: Job) -> Any:
        return self._ledger.deliver(super()._collect(job))
