"""Gathers results without the samples with which a loader evens out the ranks' counts.

Accelerate cuts its own padding off the end of what it gathered. Ours is at the end of each rank's
part, and `on_error="skip"` can leave those parts unequal.
"""

from __future__ import annotations

from typing import Any

import torch
from accelerate.utils import gather, gather_object, recursively_apply

from .._loader.data_loader import DataLoader
from .._loader.runtime import order_of, runtime_of
from .._order.position import Cursor
from .._order.sharding import Sharded


def padding_in_batch(loader: DataLoader[Any], is_last: bool) -> int | None:
    """Returns how many samples at the end of this rank's batch are repeats, or None if all are."""
    order = order_of(loader)
    sampler, cursor, size = order.sampler, order.timeline.latest, order.items_per_batch
    if cursor and cursor.padding_starts:
        return _padding_in_stream(loader, cursor, is_last)
    if not (is_last and isinstance(sampler, Sharded) and cursor):
        return 0
    positions = sampler._positions(cursor.position.first, size, loader.drop_last)
    is_cut_off = loader.drop_last and len(positions) % size != 0
    is_padded = bool(positions) and positions[-1] >= len(sampler._whole) and not is_cut_off
    if sampler is loader.batch_sampler:
        return None if is_padded else 0
    was_skipped = order.config.on_error == "skip" and _skipped_a_repeat(loader)
    return int(is_padded and not was_skipped)


def _padding_in_stream(loader: Any, cursor: Cursor, is_last: bool) -> int | None:
    """A rank whose shards are small may need several batches of padding."""
    size, ranks = loader.batch_size or 1, cursor.position.world_size
    received = cursor.position.batches - (not is_last)  # Accelerate looks one batch ahead.
    own, count = cursor.padding_starts[0], -(-loader.dataset.length // ranks)
    return None if own <= (received - 1) * size else max(min(received * size, count) - own, 0)


def _skipped_a_repeat(loader: DataLoader[Any]) -> bool:
    """Whether this rank's last bad sample is one that another rank met too. All ranks must ask."""
    bad = [sample.index for sample in runtime_of(loader).errors.entries]
    of_all_ranks = gather_object(bad)
    return bool(bad) and of_all_ranks.count(bad[-1]) > 1


def _kept(count: int, padding: int | None) -> int:
    return 0 if padding is None else max(count - padding, 0)


def _gather_rows(tensor: torch.Tensor, padding: int | None) -> Any:
    if tensor.ndim == 0:  # A mean loss, say, has no row for each sample.
        return gather(tensor)
    kept = _kept(len(tensor), padding)
    counts = gather(torch.tensor([kept], device=tensor.device)).tolist()
    longest = max(*counts, 1)
    filled = torch.cat([tensor[:kept], tensor.new_zeros(longest - kept, *tensor.shape[1:])])
    parts = gather(filled).split(longest)
    return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])


def _has_only_tensors(data: Any) -> bool:
    try:
        recursively_apply(lambda tensor: tensor, data, error_on_other_type=True)
    except TypeError:
        return False
    return True


def gather_without_padding(data: Any, padding: int | None, as_objects: bool) -> Any:
    if as_objects or not _has_only_tensors(data):
        items = list(data)
        return gather_object(items[: _kept(len(items), padding)])
    return recursively_apply(_gather_rows, data, padding)
