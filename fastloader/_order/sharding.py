"""Shares one order out among ranks."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._base.dtypes import Array
from .._base.frameworks import is_jax_distributed, loaded
from .._base.launchers import World as World
from .._base.launchers import launched_world, process_group
from .._base.options import Options
from .own_samplers import InOrder, Seeded, Shuffled, in_pieces

DISTRIBUTED_SAMPLER = "torch.utils.data.distributed.DistributedSampler"
_SHARD_COUNTS = ("num_replicas", "num_processes", "world_size", "num_shards")


def find_world(options: Options) -> World:
    """At each use, since Lightning has the loader made before it starts the ranks."""
    if not options.distributed:
        return World()
    if options.rank is not None and options.world_size is not None:
        return World(int(options.rank), int(options.world_size))
    if is_jax_distributed():
        jax = loaded("jax")
        return World(jax.process_index(), jax.process_count())
    return process_group() or launched_world() or World()


def nested_samplers(sampler: Any) -> Iterator[Any]:
    """The sampler and those that it wraps, from the outside in."""
    for _ in range(8):
        if sampler is None:
            return
        yield sampler
        inner = (
            sampler._whole if isinstance(sampler, Sharded) else getattr(sampler, "sampler", None)
        )
        sampler = getattr(sampler, "batch_sampler", inner)


def shards_already(sampler: Any) -> bool:
    return any(
        isinstance(getattr(inner, name, None), int)
        for inner in nested_samplers(sampler)
        for name in _SHARD_COUNTS
    )


def _seeded_twin(sampler: Any, key: int) -> Any:
    """torch's samplers would draw from a global generator, which ranks need not share."""
    if type(sampler).__module__ != "torch.utils.data.sampler":
        return sampler
    twin = copy.copy(sampler)
    if hasattr(sampler, "sampler"):
        twin.sampler = _seeded_twin(sampler.sampler, key)
    elif getattr(sampler, "generator", False) is None:
        twin.generator = loaded("torch").Generator().manual_seed(key)
    return twin


class Sharded(Seeded):
    """A rank's items of a sampler, which must give every rank the same ones. The items of a batch
    sampler are batches."""

    def __init__(self, whole: Any, options: Options) -> None:
        if shards_already(whole):
            raise ValueError(
                f"distributed={options.distributed!r} shares the samples out among the ranks, "
                f"which this {type(whole).__name__} does already; use only one of the two"
            )
        if not hasattr(whole, "__len__"):
            raise TypeError(f"distributed needs the length of the {type(whole).__name__}")
        super().__init__(options.seed or 0)
        self._whole = whole
        self._options = options

    def __len__(self) -> int:
        return len(self._positions())

    def __iter__(self) -> Iterator[Any]:
        items = pick(self._order(), self._positions())
        return in_pieces(items) if isinstance(items, np.ndarray) else iter(items)

    def _order(self) -> Array | list[Any]:
        """Of all ranks together."""
        whole = self._whole
        if type(whole) is InOrder:
            return np.arange(len(whole), dtype=np.int64)
        for sampler in nested_samplers(whole):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(self.epoch)
        if type(whole) is Shuffled:
            return whole._order()
        order = list(_seeded_twin(whole, _core.key(self.seed, self.epoch)))
        if len(order) != len(whole):
            raise ValueError(f"the sampler's length is {len(whole)}, but it gave {len(order)}")
        return order

    def _positions(self, first: int = 0, batch_size: int = 1, drop_last: bool = False) -> range:
        """This rank's, from where its world took the epoch over. Those past the end wrap around.

        A world that takes over in mid-epoch pads only where a rank would otherwise lack a batch.
        """
        rank, size = find_world(self._options)
        rest = max(len(self._whole) - first, 0)
        count, longest = len(range(rank, rest, size)), -(-rest // size)
        if self._options.distributed != "exact":
            if first == 0:
                count = longest
            elif drop_last:
                count = rest // size
            elif longest:
                count = max(count, (longest - 1) // batch_size * batch_size + 1)
        return range(first + rank, first + rank + count * size, size)


def pick(order: Array | Sequence[Any], positions: range) -> Array | list[Any]:
    if isinstance(order, np.ndarray):
        places = np.arange(positions.start, positions.stop, positions.step, dtype=np.int64)
        return order.take(places, mode="wrap")
    return [order[position % len(order)] for position in positions]
