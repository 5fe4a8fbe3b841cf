"""The order of the usual samplers, as arrays: Python's integers cost more than a short row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.dtypes import Array
from .._base.frameworks import from_tensor, loaded
from .own_samplers import Batched, InOrder, Shuffled

_PIECE = 1 << 16
_TORCH = "torch.utils.data.sampler"


def is_torchs(sampler: Any, name: str) -> bool:
    cls = type(sampler)
    return cls is getattr(loaded(_TORCH), name, None) and (
        getattr(cls.__iter__, "__globals__", {}).get("__name__") == _TORCH
    )


def only_batches(batch_sampler: Any) -> bool:
    """Whether it does no more than cut its sampler's keys into batches."""
    return type(batch_sampler) is Batched or is_torchs(batch_sampler, "BatchSampler")


def _in_order(sampler: Any) -> Iterator[Array]:
    count = len(sampler.data_source)
    for start in range(0, count, _PIECE):
        yield np.arange(start, min(start + _PIECE, count), dtype=np.int64)


def _as_random_sampler(sampler: Any) -> Iterator[Array]:
    """Draws what torch's RandomSampler draws, at the same moments."""
    torch, count, generator = loaded("torch"), len(sampler.data_source), sampler.generator
    if generator is None:
        generator = torch.Generator()
        generator.manual_seed(int(torch.empty((), dtype=torch.int64).random_()))
    for _ in range(sampler.num_samples // count):
        yield from_tensor(torch.randperm(count, generator=generator))
    # torch draws this order even to use none of it, which a generator of the user's would show.
    if (rest := sampler.num_samples % count) or generator is sampler.generator:
        yield from_tensor(torch.randperm(count, generator=generator))[:rest]


def cut(pieces: Iterator[Array], size: int, drop_last: bool) -> Iterator[Array]:
    rest = np.empty(0, np.int64)
    for piece in pieces:
        order = np.concatenate([rest, piece]) if len(rest) else piece
        end = len(order) // size * size
        yield from order[:end].reshape(-1, size) if end else ()
        rest = order[end:]
    if len(rest) and not drop_last:
        yield rest


def index_batches(batch_sampler: Any) -> Iterator[Array] | None:
    """What iterating it would give, and as lazily; None for a sampler that we do not know."""
    if not only_batches(batch_sampler):
        return None
    sampler = batch_sampler.sampler
    if type(sampler) is Shuffled:
        pieces = iter([sampler._order()])  # now, since the next iter() changes its epoch
    elif type(sampler) is InOrder or is_torchs(sampler, "SequentialSampler"):
        pieces = _in_order(sampler)
    elif is_torchs(sampler, "RandomSampler") and not sampler.replacement:
        pieces = _as_random_sampler(sampler)
    else:
        return None
    return cut(pieces, batch_sampler.batch_size, batch_sampler.drop_last)
