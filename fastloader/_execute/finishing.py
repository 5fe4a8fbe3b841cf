"""What stands between a route and the consumer: the upload, and the last touches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from .. import _core
from .._base.options import Options
from .._batch.delivery import arranger, convert, transform_batch
from .._batch.placement import Placement
from .._plan.plan import NativePlan, Plan
from .iterator import Route
from .prefetch import Schedule
from .upload import UploadingRoute


class Finisher:
    """For one epoch. It must not refer to the loader, whose end ends the workers."""

    def __init__(
        self,
        options: Options,
        plan: Plan | None,
        placement: Placement,
        pool: _core.Pool,
        is_stacked: bool,
        makes_tensors: bool,
    ) -> None:
        self._options, self._placement, self._pool = options, placement, pool
        has_engine = isinstance(plan, NativePlan)
        self._arrange: Callable[[Any], Any] | None = arranger(
            options, is_stacked, is_native=plan is not None, has_engine=has_engine
        )
        is_as_asked = plan is None and makes_tensors and options.output == "torch"
        self._converts = not is_as_asked and (not options.on_gpu or options.output == "jax")
        self._is_mixed = isinstance(plan, NativePlan) and plan.mixer is not None

    def uploading(self, route: Route, schedule: Schedule, counts: Counter[str]) -> Route:
        if self._placement.destination is None:
            return route
        return UploadingRoute(
            route,
            self._arrange,
            self._placement.destination,
            most_in_flight=max(schedule.prefetch_factor, 2) + 1,
            has_workers=schedule.workers > 0,
            counts=counts,
        )

    def __call__(self, batch: Any) -> Any:
        """On the consumer's thread."""
        options = self._options
        if self._arrange is not None and not options.on_gpu:
            batch = self._arrange(batch)
        if self._placement.pin is not None:
            batch = self._placement.pin(batch)
        if self._converts:
            batch = convert(batch, options.output, self._pool)
        if options.batch_transform is None:
            return batch
        return tuple(batch) if self._is_mixed else transform_batch(options.batch_transform, batch)
