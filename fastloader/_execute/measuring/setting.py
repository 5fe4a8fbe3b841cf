"""How an epoch is run, as far as measuring and tuning need to know."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, Literal

from ..._base.machine import memory_share, usable_cpus

Maker = Literal["engine", "rows", "threads", "processes"]


@dataclass(frozen=True)
class Setting:
    """It does not refer to the loader, since running threads refer to it."""

    maker: Maker = "threads"  # of the batches
    workers: int = 0
    prefetch_factor: int = 0
    cpus: int = 1  # this rank's share
    memory: int = 1 << 40  # likewise, in bytes
    persistent: bool = False
    is_torch: bool = False
    is_iterable: bool = False
    is_streamed: bool = False
    has_cache: bool = False
    has_own_order: bool = True  # no sampler of the user's can notice how far we read ahead
    # Where a batch's shape does not tell its samples: those of a full batch, and of the epoch.
    batch_size: int | None = None
    epoch_size: int | None = None

    @property
    def is_native(self) -> bool:
        return self.maker in ("engine", "rows")

    @property
    def useful_workers(self) -> int:
        """How many can compute at once. Without workers, the loop's thread does."""
        return max(min(self.workers, self.cpus), 1)


def setting_of(loader: Any, is_native: bool, is_rows: bool) -> Setting:
    maker: Maker = "processes" if loader._uses_processes else "threads"
    if is_native:
        maker = "rows" if is_rows else "engine"
    is_streamed = loader._stream_order is not None
    batch_size = epoch_size = None
    if loader.batch_sampler is None:
        batch_size = 1
    elif loader.collate_fn is not type(loader)._stock_collate:
        batch_size = getattr(loader.batch_sampler, "batch_size", None)
        with contextlib.suppress(Exception):
            epoch_size = len(loader.batch_sampler.sampler)
    return Setting(
        maker=maker,
        workers=loader.num_workers,
        prefetch_factor=loader.prefetch_factor or 0,
        cpus=usable_cpus(),
        memory=memory_share(),
        persistent=loader.persistent_workers,
        is_torch=loader._home_output == "torch",
        is_iterable=loader._is_plain_iterable and not is_streamed,
        is_streamed=is_streamed,
        has_cache=loader._added_options.cache is not None,
        has_own_order=loader._owns_sampler,
        batch_size=batch_size if isinstance(batch_size, int) else None,
        epoch_size=epoch_size,
    )
