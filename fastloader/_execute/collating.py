"""Chooses how an epoch's samples are collated where the user gave no collate_fn."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._base.config import Config
from .._batch.annotations import collate_annotated
from .._batch.collation import BatchMemory, as_array, collate, map_leaves
from ..datasets._source import Source

Collate = Callable[[Any], Any]


def for_labels(config: Config) -> Collate:
    """Returns what collates the fields that C does not make."""
    if not config.is_torch:
        return collate
    from .._adapters.torch.stacking import collate_labels  # It imports torch, which is optional.

    return collate_labels


def for_samples(config: Config, source: Source, memory: BatchMemory | None = None) -> Collate:
    """Returns what makes a batch of Python's samples. The default stacks them in `memory`."""
    chosen: Collate = config.collate_fn
    if not config.has_default_collate:
        return chosen
    if not config.is_torch and not config.is_batched:
        return functools.partial(map_leaves, as_array)
    if not config.is_torch:
        chosen = functools.partial(collate, stack=memory.stack if memory else None)
    elif memory is not None:
        from .._adapters.torch.stacking import collate_into  # It imports torch, which is optional.

        chosen = collate_into(memory)
    return functools.partial(collate_annotated, chosen) if source.is_annotated else chosen
