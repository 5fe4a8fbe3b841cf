"""A loader's arguments, frozen for one epoch."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .options import Options


@dataclass(frozen=True, kw_only=True, eq=False)
class Config(Options):
    """The loader's options, and torch's arguments as its attributes hold them at one moment.

    Scripts may assign to most of torch's attributes between epochs, so each epoch takes a new one.
    """

    dataset: Any
    batch_size: int | None
    sampler: Any
    batch_sampler: Any
    drop_last: bool
    num_workers: int
    prefetch_factor: int  # It is 0 without workers.
    persistent_workers: bool
    in_order: bool
    timeout: float
    pin_memory: bool
    collate_fn: Any
    worker_init_fn: Callable[[int], None] | None
    generator: Any

    has_default_collate: bool
    in_processes: bool  # Python code would run in torch's iterators, and not on our threads.
    has_own_iterators: bool = False  # A subclass of DataLoader overrides how they are made.
    init_only_seeds: bool = False  # worker_init_fn only seeds the global generators.
    why_hashed: str = "it is not torch's loader"  # It is empty if the draws must be torch's.
    seeds_users_code: bool  # Its global generators follow from the seed and the batch's place.
    # torch's iterators are made from the loader itself. Dropping it must still end its workers.
    loader: weakref.ref[Any]

    def __post_init__(self) -> None:
        """The options were checked when the loader was made."""

    @property
    def is_batched(self) -> bool:
        return self.batch_sampler is not None

    @property
    def draws_as_torch(self) -> bool:
        return not self.why_hashed

    @property
    def lookahead(self) -> int:
        """How many batches ahead of the loop torch reads the sampler, which that can notice."""
        return self.num_workers * self.prefetch_factor

    @property
    def dataset_copies(self) -> int:
        """How many workers each have their own dataset. It is 0 if that runs in this process."""
        return self.num_workers if self.in_processes else 0
