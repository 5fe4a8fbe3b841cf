"""Keeps batches in the making ahead of the consumer, for the executors that we schedule."""

from __future__ import annotations

import abc
import itertools
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

from .._base.config import Config
from .._order.tickets import Tickets
from .measuring.meter import Meter, Survey

# Waits are cut into pieces, between which Python handles Ctrl-C.
POLL_SECONDS = 0.05

Job = TypeVar("Job")


class Prefetcher(abc.ABC, Generic[Job]):
    """Makes one epoch's batches. Whatever goes wrong with a batch is raised at its turn."""

    def __init__(self, tickets: Iterator[Tickets], config: Config, meter: Meter) -> None:
        self._tickets = tickets
        self._config, self._meter = config, meter
        self._unstarted: deque[Tickets | Exception] = deque()
        self._jobs: deque[Job | Exception] = deque()
        self._closed = False
        self._limit = 0  # This is the count of workers that was last allowed to work.
        self._has_delivered = False

    @abc.abstractmethod
    def _start(self, tickets: Tickets) -> Job: ...

    @abc.abstractmethod
    def _wait(self, jobs: Sequence[Job], seconds: float) -> Job | None:
        """Returns a job that is ready to be collected, or None if there is none for a while."""

    @abc.abstractmethod
    def _collect(self, job: Job) -> Any: ...

    @abc.abstractmethod
    def _cancel(self, job: Job) -> None:
        """The call may come twice, and leaves a job that was ready fit to be collected."""

    def _survey(self) -> Survey:
        """Returns all of its fields but `started`."""
        return Survey()

    def _limit_workers(self, count: int) -> None:
        """Lets this many workers work from now on."""

    @property
    def batches_started(self) -> int:
        return len(self._jobs)

    @property
    def _workers_now(self) -> int:
        tuner = self._meter.tuner
        return tuner.workers if tuner.tunes_workers else self._config.num_workers

    @property
    def _prefetch_factor_now(self) -> int:
        tuner = self._meter.tuner
        return tuner.prefetch_factor if tuner.tunes_prefetch else self._config.prefetch_factor

    def _depth(self) -> int:
        """Returns how many batches may hold memory at once."""
        return self._workers_now * self._prefetch_factor_now

    def fill(self, at_least: int = 0) -> None:
        tuner, depth, reach = self._meter.tuner, self._depth(), self._config.lookahead
        if tuner.is_on:
            depth = min(depth, tuner.most_batches)
            reach = tuner.fixed_reach or depth
        if tuner.tunes_workers and self._limit != tuner.workers:
            self._limit = tuner.workers
            self._limit_workers(tuner.workers)
        wanted = max(reach, at_least) - len(self._jobs) - len(self._unstarted)
        try:
            self._unstarted.extend(itertools.islice(self._tickets, max(wanted, 0)))
        except Exception as error:
            self._unstarted.append(error)
        while self._unstarted and len(self._jobs) < max(depth, at_least):
            tickets, waiting, started = self._unstarted[0], len(self._unstarted), len(self._jobs)
            try:
                self._jobs.append(self._job_for(self._unstarted.popleft()))
            except KeyboardInterrupt:
                if len(self._unstarted) < waiting and len(self._jobs) == started:
                    self._unstarted.appendleft(tickets)
                raise
            if not self._has_delivered:  # The first batch's size may have changed it.
                depth = min(depth, self._depth())

    def _job_for(self, tickets: Tickets | Exception) -> Job | Exception:
        try:
            return tickets if isinstance(tickets, Exception) else self._start(tickets)
        except Exception as error:
            return error

    def _await_turn(self) -> Job | Exception:
        timeout = self._config.timeout
        deadline = time.monotonic() + timeout
        while not self._closed and self._jobs:
            first, *rest = self._jobs
            if isinstance(first, Exception):
                return first
            others = [] if self._config.in_order else rest
            jobs = [first, *(job for job in others if not isinstance(job, Exception))]
            if (job := self._wait(jobs, POLL_SECONDS)) is not None:
                return job
            if timeout and time.monotonic() > deadline:
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
        raise StopIteration

    def _await_turn_measured(self) -> Job | Exception:
        meter = self._meter
        if meter.is_probing:
            meter.survey = self._survey()._replace(started=len(self._jobs))
        start = time.perf_counter_ns()
        job = self._await_turn()
        starved = time.perf_counter_ns() - start
        meter.counts["ns/starved"] += starved
        if self._has_delivered:
            meter.counts["ns/starved_midway"] += starved
        self._has_delivered = True
        return job

    def __next__(self) -> Any:
        if not self._closed:
            self.fill(at_least=1)
        job = self._await_turn_measured()
        try:
            self._jobs.remove(job)
            self.fill()
            return self._hand_over(job)
        except KeyboardInterrupt:
            if job not in self._jobs:
                self._jobs.appendleft(job)  # The consumer may go on.
            raise

    def _hand_over(self, job: Job | Exception) -> Any:
        if isinstance(job, Exception):
            raise job
        try:
            return self._collect(job)
        finally:
            self._cancel(job)

    def close(self) -> None:
        self._closed = True
        self._tickets = iter(())
        for job in self._jobs.copy():
            if not isinstance(job, Exception):
                self._cancel(job)
