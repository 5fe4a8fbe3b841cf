"""The Python route on threads."""

from __future__ import annotations

import concurrent.futures as futures
import reprlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._common.errors import ErrorLog
from .._measuring.meter import Survey
from .._options import OnError
from .._ordering.tickets import Tickets
from ..transforms._generators import call_keyed
from .fetching import fetch_batch, fetch_each
from .prefetch import Prefetcher, Schedule
from .python_threads import Job, Make, Threads


class _Abandoned(BaseException):
    """Ends the making of a batch that nobody wants; no `on_error` policy catches it."""


def _fetches_whole_batches(dataset: Any) -> bool:
    """torch's Subset only passes the keys on. Its samples come singly, so that a batch can end."""
    fetch = getattr(dataset, "__getitems__", None)
    if getattr(fetch, "__qualname__", "") == "Subset.__getitems__" and hasattr(dataset, "dataset"):
        return _fetches_whole_batches(dataset.dataset)
    return bool(fetch)


def from_map(
    dataset: Any, on_error: OnError, is_batched: bool, collate: Callable[[Any], Any]
) -> Make:
    def make(job: Job) -> Any:
        if job.abandoned:
            raise _Abandoned
        tickets = job.tickets

        def fetch_one(slot: int, key: Any) -> Any:
            if job.abandoned:
                raise _Abandoned
            start = time.perf_counter_ns()
            sample = call_keyed(
                tickets.random_key(slot, key),
                lambda: fetch_batch(dataset, [key])[0] if is_batched else dataset[key],
            )
            job.sample_ns.append((time.perf_counter_ns() - start, slot))
            return sample

        if is_batched and on_error == "raise" and _fetches_whole_batches(dataset):
            return call_keyed(
                tickets.random_key(0, None), lambda: collate(fetch_batch(dataset, tickets.keys))
            )
        samples = fetch_each(fetch_one, tickets, on_error, job.bad)
        return collate(samples if is_batched else samples[0])

    return make


def from_iterable(
    dataset: Any, drop_last: bool, is_batched: bool, collate: Callable[[Any], Any]
) -> Make:
    """For one thread, so that the dataset is read once and in its order."""
    items: Iterator[Any] | None = None

    def make(job: Job) -> Any:
        nonlocal items
        items = iter(dataset) if items is None else items
        samples = []
        for slot in range(len(job.tickets.keys)):
            if job.abandoned:
                raise _Abandoned
            try:
                samples.append(call_keyed(job.tickets.random_key(slot, None), next, items))
            except StopIteration:
                items = iter(())
                if drop_last or not samples:
                    raise
                break
        return collate(samples if is_batched else samples[0])

    return make


class ThreadRoute(Prefetcher[Job]):
    def __init__(
        self,
        tickets: Iterator[Tickets],
        schedule: Schedule,
        threads: Threads,
        make: Make,
        errors: ErrorLog,
    ) -> None:
        super().__init__(tickets, schedule)
        self._threads = threads
        self._make = make
        self._errors = errors

    def _room_for(self, tickets: Tickets) -> Any:
        return None

    def _start(self, tickets: Tickets) -> Job:
        job = Job(tickets, room=self._room_for(tickets))
        self._threads.submit(self._make, job)
        return job

    def _wait(self, jobs: Sequence[Job], seconds: float) -> Job | None:
        futures.wait([job.result for job in jobs], seconds, futures.FIRST_COMPLETED)
        return next((job for job in jobs if job.result.done()), None)

    def _survey(self) -> Survey:
        ready = sum(isinstance(job, Job) and job.result.done() for job in list(self._jobs))
        return Survey(ready, tasks=self._threads.tasks())

    def _limit_workers(self, count: int) -> None:
        self._threads.limit(count)

    def _collect(self, job: Job) -> Any:
        meter, keys = self._schedule.meter, job.tickets.keys
        meter.counts["ns/busy"] += job.ns
        if job.sample_ns and max(job.sample_ns)[0] > meter.slowest.threshold_ns:
            meter.slowest.offer(job.sample_ns, lambda slot: f"sample {reprlib.repr(keys[slot])}")
        for sample in job.bad:
            self._errors.add(sample)
        try:
            return job.result.result()
        except _Abandoned:
            raise StopIteration from None

    def _cancel(self, job: Job) -> None:
        job.abandoned = True
