"""One epoch's way through a sampler, from wherever the epoch starts."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.config import Config
from .generator_states import Generators
from .index_arrays import cut, index_batches, is_torchs, only_batches
from .own_samplers import InOrder, Shuffled, in_batches
from .own_state import StatefulPass, keeps_state, state_if_any
from .position import Cursor
from .sharding import Sharded, pick
from .tickets import RESERVE_SIZE, Keys, Tickets, each, epoch_key, issue_tickets, places_of

# Under a batch sampler no rank knows the sizes of the others' batches, so each gets this many.
_POSITIONS_A_BATCH = 1 << 24
_END = object()


def unchanged(keys: Any) -> Any:
    return keys


def _listed(keys: Any) -> list[Any]:
    return keys.tolist() if isinstance(keys, np.ndarray) else list(keys)


class SamplerPass:
    def __init__(
        self,
        config: Config,
        cursor: Cursor,
        skip: int,
        generators: Generators,
        rank: int,
        spares: Sequence[Any] | None,
    ) -> None:
        """`spares` stand in for bad keys. Without them, the first keys of the epoch do."""
        sampler, batch_sampler = config.sampler, config.batch_sampler
        self._batch_sampler, self._is_batched = batch_sampler, batch_sampler is not None
        self._cuts = only_batches(batch_sampler)
        self._source = source_of_order(sampler, batch_sampler)
        self._size = batch_sampler.batch_size if self._cuts else 1
        self._drop_last = self._cuts and batch_sampler.drop_last
        self._cursor, self._generators = cursor, generators
        self._skip, self._rank, self._spares = skip, rank, spares
        self._moments = dict(cursor.position.generators)
        self._sampler_state = cursor.position.sampler
        self._whole_order: Any = None
        if keeps_state(self._source) and self._sampler_state is None:
            cursor.position.sampler = state_if_any(self._source)

    def begin(self, keys: Keys) -> Callable[[int], Iterator[Tickets]]:
        """torch calls iter() on a sampler before it draws the seed, and may do so twice.

        The latest call is the one that counts.
        """
        if isinstance(self._source, Sharded):
            return self._sharded(self._source, keys)
        position, saved, skip, first = self._cursor.position, self._sampler_state, self._skip, 0
        position.generators = dict(self._moments)
        if saved and saved["is_running"] and keeps_state(self._source):
            skip, first = 0, saved["position"]
        hold: Callable[[Any], Any] = unchanged if keys == "given" else list
        batches: Iterator[Any]
        if keys != "given" and (arrays := index_batches(self._batch_sampler)):
            batches, hold = arrays, unchanged if keys == "array" else _listed
        else:
            with self._repeatable("iter"), self._noting_its_epoch():
                batches = self._batches(first, self._skip - skip)
        if not is_fixed(self._source):
            batches = self._watched(batches)
        return lambda seed: issue_tickets(
            batches, epoch_key(seed, position.epoch, self._rank), self._spares, hold, first, 1, skip
        )

    def close(self) -> None:
        """A sampler holds nothing open."""

    def _repeatable(self, moment: str) -> contextlib.AbstractContextManager[None]:
        if is_fixed(self._source):
            return contextlib.nullcontext()
        return self._generators.repeatable(self._cursor.position.generators, moment)

    @contextlib.contextmanager
    def _noting_its_epoch(self) -> Iterator[None]:
        """Some samplers count their own epochs, which is not a script's call of set_epoch."""
        before = getattr(self._source, "epoch", None)
        yield
        if (after := getattr(self._source, "epoch", None)) is not before:
            self._cursor.sampler_counted_to = after

    def _with_epochs_noted(self, batches: Iterator[Any]) -> Iterator[Any]:
        while True:
            with self._noting_its_epoch():
                keys = next(batches, _END)
            if keys is _END:
                return
            yield keys

    def _watched(self, batches: Iterator[Any]) -> Iterator[Any]:
        has_epoch = hasattr(self._source, "epoch")
        remaining = self._with_epochs_noted(batches) if has_epoch else each(batches)
        with self._repeatable("next"):
            first = list(itertools.islice(remaining, 1))
        yield from first
        yield from remaining

    def _batches(self, position: int, count: int) -> Iterator[Any]:
        if keeps_state(self._source):
            # torch's BatchSampler calls iter() only at the first next().
            is_lazy = self._cuts or self._sampler_state is not None
            return self._with_states(
                None if is_lazy else StatefulPass(self._source), position, count
            )
        if self._cuts and type(self._source) is Shuffled:
            # The order is taken now, since the next iter() changes the sampler's epoch.
            return self._grouped(iter(self._source))
        if self._is_batched:
            batches: Iterator[Any] = iter(self._batch_sampler)
            return batches
        return ([key] for key in self._source)

    def _grouped(self, items: Iterator[Any]) -> Iterator[Any]:
        if self._is_batched and not self._cuts:
            return items
        return in_batches(items, self._size, self._drop_last)

    def _with_states(self, items: StatefulPass | None, position: int, count: int) -> Iterator[Any]:
        """The sampler is ahead of the consumer, so its state is noted after each batch."""
        if items is None:
            with self._repeatable("iter"):
                items = StatefulPass(self._source, self._sampler_state)
        for keys in self._grouped(items):
            count, position = count + 1, position + places_of(keys)
            self._cursor.note("sampler", count, items.state(position=position))
            yield keys

    def _sharded(self, sampler: Sharded, keys: Keys) -> Callable[[int], Iterator[Tickets]]:
        """A sample's position is the one among all ranks, so its pixels are the same on any."""
        if self._whole_order is None:
            with self._repeatable("iter"):
                self._whole_order = sampler._order()
        position, order, spares = self._cursor.position, self._whole_order, self._spares
        positions = sampler._positions(position.first, self._size, self._drop_last)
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
    """Returns the sampler that decides the order, which may give whole batches."""
    if batch_sampler is None:
        return sampler
    return batch_sampler.sampler if only_batches(batch_sampler) else batch_sampler


def is_fixed(sampler: Any) -> bool:
    """Whether its order follows from the seed and the epoch alone."""
    if isinstance(sampler, Sharded):
        return is_fixed(sampler._whole)
    return type(sampler) in (Shuffled, InOrder) or is_torchs(sampler, "SequentialSampler")
