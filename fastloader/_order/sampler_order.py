"""The orders of datasets that are indexed, and of those that are only iterated."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .._base.errors import ErrorLog
from .._base.options import Options
from .order import Order, Pass, Samples
from .own_samplers import InOrder, Shuffled
from .position import Cursor, Position
from .sampler_pass import SamplerPass
from .sharding import Sharded


def with_own_samplers(
    dataset: Any,
    options: Options,
    seed: int | None,
    sampler: Any,
    batch_sampler: Any,
    shard: Callable[[Any, Options], Any] = Sharded,
) -> tuple[Any, Any]:
    """Returns the sampler and batch sampler that `seed` and `distributed` make of the user's."""
    if options.shuffle and options.owns_sampler and seed is not None:
        sampler = Shuffled(dataset, seed)
    if options.distributed and batch_sampler is not None:
        batch_sampler = shard(batch_sampler, options)
    elif options.distributed:
        sampler = shard(InOrder(dataset) if sampler is None else sampler, options)
    return sampler, batch_sampler


class SamplerOrder(Order):
    """The keys are those of the loader's sampler."""

    has_sampler = True

    def new_pass(self, cursor: Cursor, errors: ErrorLog) -> Pass:
        config = self.config
        spares: Any = ()
        if config.on_error != "raise":
            spares = range(len(config.dataset)) if config.owns_sampler else None
        generators, rank = self.generators(), self.sharding_rank()
        return SamplerPass(config, cursor, cursor.skipped, generators, rank, spares)

    def is_at_end(self, position: Position) -> bool:
        if not (isinstance(self.sampler, Sharded) and position.batches):
            return super().is_at_end(position)
        dropped = (self.items_per_batch - 1) * position.world_size if self.config.drop_last else 0
        return len(self.sampler._whole) - self._items_taken(position) <= dropped


class IterableOrder(Order):
    """The dataset decides the order. Tickets only number its samples, for their randomness."""

    has_keys = False

    @classmethod
    def check(cls, source: Samples, options: Options, drop_last: bool) -> None:
        if options.on_error != "raise":
            raise ValueError("on_error needs a dataset that can be indexed")
        if options.distributed:
            raise ValueError(
                "distributed needs a dataset that can be indexed, or a stream of fastloader's; "
                "wrap an iterable in fastloader.datasets.Stream"
            )

    def new_pass(self, cursor: Cursor, errors: ErrorLog) -> Pass:
        # Without a state of its own the dataset is read again from its start.
        skip = 0 if cursor.position.dataset is None else cursor.skipped
        return SamplerPass(self.config, cursor, skip, self.generators(), self.sharding_rank(), ())

    def expected_batches(self) -> int:
        batches = len(self.config.dataset) / (self.config.batch_size or 1)
        return math.floor(batches) if self.config.drop_last else math.ceil(batches)
