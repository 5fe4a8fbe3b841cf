"""How an epoch is run, as far as measuring and tuning need to know."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from ..._base.cached import cached_property
from ..._base.machine import memory_share, usable_cpus
from ..._order.order import Order
from ..._plan.plan import ExecutorName


@dataclass(frozen=True)
class Setting:
    """Plain values only, since running threads refer to it and must not keep the loader alive.

    Attributes:
        cpus: This rank's share of the cores.
        memory: This rank's share of the memory, in bytes.
        has_own_order: Whether no sampler of the user's can notice how far we read ahead.
        batch_size: The samples of a full batch, if the batch's shape does not tell them.
        epoch_size: The samples of the epoch, likewise.
    """

    executor: ExecutorName = "threads"
    workers: int = 0
    prefetch_factor: int = 0
    cpus: int = 1
    memory: int = 1 << 40
    persistent: bool = False
    is_torch: bool = False
    is_iterable: bool = False
    is_streamed: bool = False
    has_cache: bool = False
    has_own_order: bool = True
    batch_size: int | None = None
    epoch_size: int | None = None

    @cached_property
    def is_native(self) -> bool:
        return self.executor in ("engine", "rows")

    @property
    def useful_workers(self) -> int:
        """How many can compute at once. Without workers, the loop's thread does."""
        return max(min(self.workers, self.cpus), 1)


def setting_of(order: Order, executor: ExecutorName) -> Setting:
    config, batch_size, epoch_size = order.config, None, None
    if not config.is_batched:
        batch_size = 1
    elif not config.has_default_collate:
        batch_size = getattr(config.batch_sampler, "batch_size", None)
        with contextlib.suppress(Exception):
            epoch_size = len(config.batch_sampler.sampler)
    return Setting(
        executor=executor,
        workers=config.num_workers,
        prefetch_factor=config.prefetch_factor,
        cpus=usable_cpus(),
        memory=memory_share(),
        persistent=config.persistent_workers,
        is_torch=config.is_torch,
        is_iterable=not order.has_keys,
        is_streamed=order.deals_itself,
        has_cache=config.cache is not None,
        has_own_order=config.owns_sampler,
        batch_size=batch_size if isinstance(batch_size, int) else None,
        epoch_size=epoch_size,
    )
