"""Collates plain tuples and dicts as torch does, without its slow tests for abstract classes."""

from collections.abc import Sequence
from typing import Any

from torch.utils.data._utils.collate import collate, default_collate_fn_map


def collate_quickly(samples: Sequence[Any]) -> Any:
    """Returns what an unpatched default_collate does, which pays for our own work on a batch."""
    kind = type(samples[0])
    if (collate_leaves := default_collate_fn_map.get(kind)) is not None:
        return collate_leaves(samples, collate_fn_map=default_collate_fn_map)
    if kind is tuple and len({*map(len, samples)}) == 1:
        return [collate_quickly(column) for column in zip(*samples, strict=True)]
    if kind is dict:
        return {key: collate_quickly([sample[key] for sample in samples]) for key in samples[0]}
    return collate(samples, collate_fn_map=default_collate_fn_map)
