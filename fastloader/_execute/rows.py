"""The native route of plain rows, which need no engine: a batch is one call of C a column."""

from __future__ import annotations

import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.errors import BadSample, ErrorLog
from .._base.options import Options
from .._batch.delivery import lay_out
from .._batch.memory import Allocate
from .._order.tickets import Tickets
from ..datasets._row_table import Table, as_row_numbers
from .engine import MIN_POOL_BYTES
from .gathering import Gatherer, allocated_arrays, pooled_arrays, reserved_arrays
from .iterator import Resources, Route
from .prefetch import Schedule
from .thread_pool import Job, Threads
from .threads import ThreadRoute, from_map

# A smaller batch is gathered sooner than another thread could hand it over.
_MIN_THREADED_BYTES = 1 << 20
_USUAL_BATCH_SIZE = 64


class _Made(NamedTuple):
    batch: Any
    samples: int
    ns: int


class RowMaker:
    """Makes the batches of one epoch, on any thread."""

    def __init__(
        self,
        dataset: Any,
        table: Table,
        options: Options,
        collate: Callable[[Any], Any],
        pool: _core.Pool,
        allocate: Allocate | None,
    ) -> None:
        self.table, self.pool = table, pool
        self._layout, self._skips = options.layout, options.on_error == "skip"
        self._collate = collate
        # What is rearranged afterwards has to be copied into pinned memory anyway.
        self._pinned = allocated_arrays(allocate) if allocate and self._layout is None else None
        self._gather = Gatherer(table, self._pinned or pooled_arrays(pool), collate)
        combine = collate if table.padding is None else table.padding.collate
        self._in_python = from_map(dataset, options.on_error, True, combine)

    def gatherer_for_a_worker(self, count: int) -> Gatherer:
        """Pinned memory is taken here: another thread might do so in the middle of a CUDA graph's
        capture, and invalidate it."""
        if self._pinned is None:
            return self._gather
        empty = reserved_arrays(self.table, count, self._pinned, pooled_arrays(self.pool))
        return Gatherer(self.table, empty, self._collate)

    def make(self, tickets: Tickets, bad: list[BadSample], gather: Gatherer | None = None) -> _Made:
        start, keys, gather = time.perf_counter_ns(), tickets.keys, gather or self._gather
        try:
            batch = self.table.nest(gather(as_row_numbers(keys))) if len(keys) else None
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

    def __init__(
        self,
        tickets: Iterator[Tickets],
        schedule: Schedule,
        maker: RowMaker,
        errors: ErrorLog,
        counts: Counter[str],
    ) -> None:
        self._tickets, self._lookahead = tickets, schedule.lookahead
        self._maker, self._errors, self._ledger = maker, errors, _Ledger(maker, counts, 1)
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


class _Threaded(ThreadRoute):
    def __init__(
        self,
        tickets: Iterator[Tickets],
        schedule: Schedule,
        maker: RowMaker,
        errors: ErrorLog,
        counts: Counter[str],
        threads: Threads,
    ) -> None:
        super().__init__(
            tickets,
            schedule,
            threads,
            lambda job: maker.make(job.tickets, job.bad, job.room),
            errors,
        )
        self._maker, self._ledger = maker, _Ledger(maker, counts, schedule.lookahead)

    def _room_for(self, tickets: Tickets) -> Gatherer:
        return self._maker.gatherer_for_a_worker(len(tickets.keys))

    def _collect(self, job: Job) -> Any:
        return self._ledger.deliver(super()._collect(job))


def start_rows(
    resources: Resources,
    tickets: Iterator[Tickets],
    schedule: Schedule,
    maker: RowMaker,
    batch_size: object,
    errors: ErrorLog,
    counts: Counter[str],
) -> Route:
    rows = batch_size if isinstance(batch_size, int) else _USUAL_BATCH_SIZE
    is_slow = maker.table.is_on_disk or rows * maker.table.row_bytes >= _MIN_THREADED_BYTES
    count = schedule.workers if is_slow and not maker.table.may_move else 0
    # Kept even if there are none, since persistent workers draw their seed only once.
    threads = resources.workers((RowMaker, count), lambda: Threads(count, None))
    route: _Threaded | _Inline = (
        _Threaded(tickets, schedule, maker, errors, counts, threads)
        if count
        else _Inline(tickets, schedule, maker, errors, counts)
    )
    route.fill()
    return route
