"""The executor that runs the user's dataset on Python threads."""

from __future__ import annotations

import concurrent.futures as futures
import functools
import reprlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from .._adapters.global_generators import call_seeded
from .._adapters.sources import source_of
from .._base.config import Config
from .._base.options import OnError
from .._batch.collation import BatchMemory
from .._order.tickets import Tickets
from ..transforms._generators import call_keyed
from . import collating
from .dataset_state import tracker_for
from .epoch import Epoch, Executor
from .fetching import fetch_batch, fetch_each, fetch_runner, fetch_sample
from .measuring.meter import Survey
from .notes import Noted, Replayed, with_state
from .prefetch import Prefetcher
from .thread_pool import Job, Make, Threads
from .worker_set import WorkerSet


def start_threads(epoch: Epoch, workers: WorkerSet) -> None:
    config = epoch.config
    memory = BatchMemory(epoch.pool, config.lookahead + 2)
    collate = collating.for_samples(config, epoch.source, memory)
    tickets = epoch.tickets("list", workers.is_empty)
    dataset = epoch.source.samples
    if (tracker := tracker_for(epoch, dataset)) is not None:
        dataset = tracker
    if epoch.order.has_keys:
        make = from_map(dataset, config.on_error, config.is_batched, collate)
    else:
        config = replace(config, num_workers=min(config.num_workers, 1), in_order=True)
        make = _from_iterable(dataset, config.drop_last, config.is_batched, collate)
    if tracker is not None:
        make = with_state(tracker, make)
    # Threads share the global generators, so only the loop's own can have them to itself.
    if not config.num_workers and config.seeds_users_code:
        make = functools.partial(_make_seeded, make)
    elif not config.num_workers:
        epoch.order.share_generators(epoch.cursor.position)
    make = functools.partial(fetch_runner(epoch, memory), make)
    threads = workers.get(Threads, lambda: Threads(config.num_workers, config.worker_init_fn))
    executor = ThreadExecutor(tickets, epoch, config, threads, make)
    noted: Executor = executor if tracker is None else Noted(executor, epoch, 1)
    epoch.executor = noted if epoch.order.has_keys else Replayed(noted, epoch)
    executor.fill()


def _make_seeded(make: Make, job: Job) -> Any:
    return call_seeded(make, (job.tickets.generators_key(), job))


class _Abandoned(BaseException):
    """Ends the making of a batch that nobody wants; no `on_error` policy catches it."""


def from_map(
    dataset: Any, on_error: OnError, is_batched: bool, collate: Callable[[Any], Any]
) -> Make:
    # Otherwise the samples are fetched singly, so that an abandoned batch can end early.
    fetches_whole_batches = source_of(dataset).fetches_whole_batches

    def make(job: Job) -> Any:
        if job.abandoned:
            raise _Abandoned
        tickets = job.tickets

        def fetch_one(slot: int, key: Any) -> Any:
            if job.abandoned:
                raise _Abandoned
            start = time.perf_counter_ns()
            random_key = tickets.random_key(slot, key)
            sample = call_keyed(random_key, fetch_sample, dataset, key, is_batched)
            job.sample_ns.append((time.perf_counter_ns() - start, slot))
            return sample

        if is_batched and on_error == "raise" and fetches_whole_batches:
            return call_keyed(
                tickets.random_key(0, None), lambda: collate(fetch_batch(dataset, tickets.keys))
            )
        samples = fetch_each(fetch_one, tickets, on_error, job.bad)
        return collate(samples if is_batched else samples[0])

    return make


def _from_iterable(
    dataset: Any, drop_last: bool, is_batched: bool, collate: Callable[[Any], Any]
) -> Make:
    """One thread must make all the batches, so that the dataset is read once and in its order."""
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


class ThreadExecutor(Prefetcher[Job]):
    """Has the next free thread call `make` for each batch."""

    def __init__(
        self, tickets: Iterator[Tickets], epoch: Epoch, config: Config, threads: Threads, make: Make
    ) -> None:
        super().__init__(tickets, config, epoch.meter)
        self._threads, self._make, self._errors = threads, make, epoch.errors

    def _reserve(self, tickets: Tickets) -> Any:
        """Returns what the consumer's thread must set aside for a batch."""
        return None

    def _start(self, tickets: Tickets) -> Job:
        job = Job(tickets, reserved=self._reserve(tickets))
        self._threads.submit(self._make, job)
        return job

    def _wait(self, jobs: Sequence[Job], seconds: float) -> Job | None:
        futures.wait([job.result for job in jobs], seconds, futures.FIRST_COMPLETED)
        return next((job for job in jobs if job.result.done()), None)

    def _survey(self) -> Survey:
        ready = sum(isinstance(job, Job) and job.result.done() for job in self._jobs.copy())
        return Survey(ready, tasks=self._threads.tasks())

    def _limit_workers(self, count: int) -> None:
        self._threads.limit(count)

    def _collect(self, job: Job) -> Any:
        meter, keys = self._meter, job.tickets.keys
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
