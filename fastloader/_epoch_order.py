"""The tickets of one epoch of an indexed dataset, from wherever it starts."""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from ._generator_states import Generators
from ._index_order import cut, index_batches, is_torchs, only_batches
from ._order import (
    RESERVE_SIZE,
    InOrder,
    Seeded,
    Shuffled,
    Tickets,
    each,
    epoch_key,
    in_batches,
    issue_tickets,
)
from ._plan import Plan, RowPlan
from ._position import Progress, keeps_state
from ._sharding import Sharded, pick

# How a route takes a batch's keys: as the sampler gave them, as a list, or best as an array.
Keys = Literal["given", "list", "array"]
# Under a batch sampler no rank knows the sizes of the others' batches, so each gets this many.
_POSITIONS_A_BATCH = 1 << 24


def keys_for(plan: Plan | None) -> Keys:
    return "array" if isinstance(plan, RowPlan) else "list"


def unchanged(keys: Any) -> Any:
    return keys


def _listed(keys: Any) -> list[Any]:
    return keys.tolist() if isinstance(keys, np.ndarray) else list(keys)


class EpochOrder:
    def __init__(
        self,
        sampler: Any,
        batch_sampler: Any,
        progress: Progress,
        skip: int,
        generators: Generators,
        rank: int,
        spares: Sequence[Any] | None,
    ) -> None:
        """Without `spares`, the first keys of the epoch stand in for bad ones."""
        self._batch_sampler, self._is_batched = batch_sampler, batch_sampler is not None
        self._cuts = only_batches(batch_sampler)
        self._source = source_of_order(sampler, batch_sampler)
        self._size = batch_sampler.batch_size if self._cuts else 1
        self._drop_last = self._cuts and batch_sampler.drop_last
        self._progress, self._generators = progress, generators
        self._skip, self._rank, self._spares = skip, rank, spares
        self._saved = dict(progress.position.generators)

    def begin(self, keys: Keys) -> Callable[[int], Iterator[Tickets]]:
        """Calls iter() on the sampler, as torch does before it draws the seed which the result
        takes. The latest call is the one that counts."""
        if isinstance(self._source, Sharded):
            return self._sharded(self._source, keys)
        position, skip, first = self._progress.position, self._skip, 0
        position.generators = moments = dict(self._saved)
        hold: Callable[[Any], Any] = unchanged if keys == "given" else list
        batches: Iterator[Any]
        if keys != "given" and (arrays := index_batches(self._batch_sampler)):
            batches, hold = arrays, unchanged if keys == "array" else _listed
        elif keeps_state(self._source):
            if (saved := position.sampler) and skip:
                skip, first = 0, saved["position"]
            batches = self._with_states(saved, first, self._skip - skip)
        elif is_fixed(self._source):
            batches = self._batches()
        else:
            with self._generators.repeatable(moments, "iter"):
                batches = self._batches()
        if not is_fixed(self._source):
            batches = self._with_repeatable_start(batches, moments)
        return lambda seed: issue_tickets(
            batches, epoch_key(seed, position.epoch, self._rank), self._spares, hold, first, 1, skip
        )

    def _batches(self) -> Iterator[Any]:
        if self._cuts and isinstance(self._source, Seeded):
            # torch's BatchSampler would read the epoch's order only at the first next().
            return self._grouped(iter(self._source))
        if self._is_batched:
            batches: Iterator[Any] = iter(self._batch_sampler)
            return batches
        return ([key] for key in self._source)

    def _grouped(self, items: Iterator[Any]) -> Iterator[Any]:
        if self._is_batched and not self._cuts:
            return items
        return in_batches(items, self._size, self._drop_last)

    def _with_repeatable_start(
        self, batches: Iterator[Any], moments: dict[str, dict[str, str]]
    ) -> Iterator[Any]:
        remaining = each(batches)
        with self._generators.repeatable(moments, "next"):
            first = list(itertools.islice(remaining, 1))
        yield from first
        yield from remaining

    def _with_states(
        self, saved: dict[str, Any] | None, position: int, count: int
    ) -> Iterator[Any]:
        """The sampler is ahead of the consumer, so its state is noted after each batch."""
        sampler = self._source
        for items in resumed_passes(sampler, saved):
            for keys in self._grouped(each(items)):
                count, position = count + 1, position + operator.length_hint(keys)
                self._progress.note("sampler", count, state_of(sampler, items, position=position))
                yield keys
            if count:
                return

    def _sharded(self, sampler: Sharded, keys: Keys) -> Callable[[int], Iterator[Tickets]]:
        """A sample's position is the one among all ranks, so its pixels are the same on any."""
        position, order, spares = self._progress.position, sampler.order(), self._spares
        positions = sampler.positions(position.first, self._size, self._drop_last)
        positions = positions[self._skip * self._size :]
        items, gives_batches = pick(order, positions), self._is_batched and not self._cuts
        if spares is None:
            head = _listed(order[:RESERVE_SIZE])
            spares = list(itertools.chain(*head))[:RESERVE_SIZE] if gives_batches else head
        hold: Callable[[Any], Any] = _listed
        if isinstance(items, np.ndarray):
            batches: Iterator[Any] = cut(iter([items]), self._size, self._drop_last)
            hold = unchanged if keys == "array" else hold
        else:
            batches = self._grouped(iter(items))

        def tickets(seed: int) -> Iterator[Tickets]:
            key = epoch_key(seed, position.epoch, 0)
            if not gives_batches:
                return issue_tickets(batches, key, spares, hold, positions.start, positions.step)
            return (
                Tickets(key, number * _POSITIONS_A_BATCH, hold(batch), spares)
                for number, batch in zip(positions, batches, strict=True)
            )

        return tickets


def source_of_order(sampler: Any, batch_sampler: Any) -> Any:
    """The sampler that decides the order, which may give whole batches."""
    if batch_sampler is None:
        return sampler
    return batch_sampler.sampler if only_batches(batch_sampler) else batch_sampler


def is_fixed(sampler: Any) -> bool:
    """Whether its order follows from the seed and the epoch alone."""
    if isinstance(sampler, Sharded):
        return is_fixed(sampler.whole)
    return type(sampler) in (Shuffled, InOrder) or is_torchs(sampler, "SequentialSampler")


def state_of(source: Any, iterator: Any = None, **more: Any) -> dict[str, Any]:
    """Of a sampler or dataset that keeps a state, and of the iterator that is running over it."""
    state = {"own": source.state_dict(), "is_running": iterator is not None, **more}
    if iterator is not source and keeps_state(iterator):
        state["iterator"] = iterator.state_dict()
    return copy.deepcopy(state)


def resumed_passes(source: Any, saved: dict[str, Any] | None) -> Iterator[Iterator[Any]]:
    """An iterator from the saved state on. A state from between two epochs may stand at the end of
    the earlier one, so then there is a second iterator, for use if the first is empty."""
    if saved:
        source.load_state_dict(copy.deepcopy(saved["own"]))
    iterator: Any = iter(source)
    if saved and "iterator" in saved:
        iterator.load_state_dict(copy.deepcopy(saved["iterator"]))
    yield iterator
    if saved and not saved["is_running"]:
        yield iter(source)
