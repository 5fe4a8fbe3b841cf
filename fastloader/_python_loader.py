"""What both loaders do with a dataset that is not native."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ._base_loader import BaseLoader
from ._collation import BatchMemory
from ._iterator import Resources, Route
from ._lazy_images import using_index
from ._mixed.plan import MixedPlan
from ._order import Tickets
from ._plan import Explanation
from ._store import jpeg_index_store
from ._thread_route import Job, ThreadRoute, Threads, from_iterable, from_map
from ._verification import Verification


class PythonLoader(BaseLoader):
    drop_last: bool
    worker_init_fn: Callable[[int], None] | None
    _is_iterable: bool

    @property
    def _uses_processes(self) -> bool:
        return False

    def _mixed_plan(self) -> MixedPlan:
        allowed = self._options.native is not False
        return MixedPlan(self.dataset, self.num_workers, self._uses_processes, allowed)

    def _explain_python(self, reason: str) -> Explanation:
        return self._mixed_plan().explain(reason)

    def _verify_python(self, samples: int) -> Verification:
        return self._mixed_plan().verify(samples, jpeg_index_store(self._options.jpeg_index))

    def _dataset_in_this_process(self) -> Any:
        return self._mixed_plan().dataset_for_threads(jpeg_index_store(self._options.jpeg_index))

    def _initialise_threads(self, resources: Resources) -> None:
        """For the native route. Threads share the dataset, so any of them may run the function."""
        if self.worker_init_fn is not None and resources.is_fresh:
            for number in range(self.num_workers):
                self.worker_init_fn(number)

    def _thread_route(
        self, resources: Resources, tickets: Iterator[Tickets], combine: Callable[[Any], Any]
    ) -> Route:
        schedule, options = self._schedule(), self._options
        dataset, is_batched = self._dataset_in_this_process(), self.batch_sampler is not None
        if self._is_iterable:
            schedule = replace(schedule, workers=min(schedule.workers, 1), in_order=True)
            make = from_iterable(dataset, self.drop_last, is_batched, combine)
        else:
            make = from_map(dataset, options.on_error, is_batched, combine)

        def make_with_index(job: Job) -> Any:
            with using_index(options.jpeg_index):
                return make(job)

        threads = resources.workers(Threads, lambda: Threads(schedule.workers, self.worker_init_fn))
        route = ThreadRoute(tickets, schedule, threads, make_with_index, self._running.errors)
        route.fill()
        return route

    def _batch_memory(self) -> BatchMemory:
        return BatchMemory(self._running.pool, self._schedule().lookahead + 2)
