"""What both loaders do with a dataset that is not native."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from .._batches.collation import BatchMemory
from .._common.store import jpeg_index_store
from .._decoding.lazy_images import using_index
from .._mixed.plan import MixedPlan
from .._ordering.tickets import Tickets
from .._resuming.dataset_state import ReplayedRoute, TrackedRoute, Tracker
from .._resuming.own_state import keeps_state
from .._routes.iterator import Resources, Route
from .._routes.python_threads import Job, Threads
from .._routes.thread_route import ThreadRoute, from_iterable, from_map
from .base_loader import BaseLoader
from .lap import Lap


class PythonLoader(BaseLoader):
    worker_init_fn: Callable[[int], None] | None

    def _mixed_plan(self) -> MixedPlan:
        allowed = self._added_options.native is not False
        return MixedPlan(self._keyed_dataset, self.num_workers, self._uses_processes, allowed)

    def _dataset_in_this_process(self) -> Any:
        return self._mixed_plan().dataset_for_threads(
            jpeg_index_store(self._added_options.jpeg_index)
        )

    def _initialise_threads(self, resources: Resources) -> bool:
        """For the native route. Threads share the dataset, so any of them may run the function.

        Returns whether it ran.
        """
        if self.worker_init_fn is None or not resources.is_fresh or self._uses_processes:
            return False
        for number in range(self.num_workers):
            self.worker_init_fn(number)
        return self.num_workers > 0

    def _thread_route(
        self,
        resources: Resources,
        lap: Lap,
        tickets: Iterator[Tickets],
        combine: Callable[[Any], Any],
    ) -> Route:
        schedule, options = self._route_schedule(), self._added_options
        dataset, is_batched = self._dataset_in_this_process(), self.batch_sampler is not None
        tracker = self._dataset_tracker(dataset, combine, lap)
        if tracker is not None:
            dataset, combine = tracker, tracker.collate
        if self._is_plain_iterable:
            schedule = replace(schedule, workers=min(schedule.workers, 1), in_order=True)
            make = from_iterable(dataset, self.drop_last, is_batched, combine)
        else:
            make = from_map(dataset, options.on_error, is_batched, combine)

        def make_with_index(job: Job) -> Any:
            with using_index(options.jpeg_index):
                return make(job)

        threads = resources.workers(Threads, lambda: Threads(schedule.workers, self.worker_init_fn))
        route = ThreadRoute(tickets, schedule, threads, make_with_index, lap.errors)
        resources.filling = route
        route.fill()
        resources.filling = None
        return self._resuming_route(route, lap, tracker is not None)

    def _dataset_tracker(
        self, dataset: Any, collate: Callable[[Any], Any], lap: Lap
    ) -> Tracker | None:
        """For a dataset whose state must be taken batch by batch, as it runs ahead of the loop."""
        if not keeps_state(dataset) or self._stream_order is not None:
            return None
        tracker = Tracker(dataset, collate, lap.progress.position.dataset)
        if self._is_plain_iterable or self._dataset_copies:
            return tracker
        tracker.load()
        return None

    def _resuming_route(self, route: Route, lap: Lap, is_tracked: bool) -> Route:
        progress = lap.progress
        replayed = (
            progress.skipped if self._is_plain_iterable and not progress.position.dataset else 0
        )
        if is_tracked:
            copies, done = max(self._dataset_copies, 1), progress.skipped - replayed
            route = TrackedRoute(route, progress, done, copies, self._is_plain_iterable)
        return ReplayedRoute(route, replayed) if replayed else route

    def _batch_memory(self) -> BatchMemory:
        return BatchMemory(self._running_parts.pool, self._route_schedule().lookahead + 2)
