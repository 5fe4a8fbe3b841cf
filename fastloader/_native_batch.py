"""One batch of the native route, from its tickets to its arrays."""

from __future__ import annotations

import contextlib
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core
from ._cuda.packed import PackedImages, packed_size
from ._dtypes import Array
from ._errors import BadSample, ErrorLog, naming, no_replacement
from ._feeds import Rows
from ._images import source_name
from ._options import OnError
from ._order import Tickets
from ._outputs import Output, Role, Shape
from ._plan import NativePlan
from ._workers import Workers

if TYPE_CHECKING:
    from ._core import _Record


class Memory(NamedTuple):
    """Room for one output of a batch."""

    array: Array  # which the engine fills
    owner: Any  # the same memory as the consumer is to get it

    @property
    def is_packed(self) -> bool:
        return isinstance(self.owner, PackedImages)


Allocate = Callable[[Output, tuple[int, ...]], Memory]


@dataclass(frozen=True)
class Epoch:
    """What the batches of one epoch share."""

    plan: NativePlan
    outputs: tuple[Output, ...]
    workers: Workers
    pool: _core.Pool
    allocate: Allocate
    packs: bool  # whether a GPU can finish the images
    on_error: OnError
    errors: ErrorLog
    other_columns: Callable[[Array], list[Any]] | None  # of the plan's table, by index
    # Around a target_transform, so that its draws leave the consumer's generator alone.
    own_randomness: Callable[[int], contextlib.AbstractContextManager[Any]]


class _Slot(NamedTuple):
    """A sample that was looked up on its own."""

    key: Any
    rows: Rows | None  # None if the look-up failed


class NativeBatch:
    def __init__(
        self, epoch: Epoch, tickets: Tickets, shapes: Sequence[Shape | None], packs: Sequence[bool]
    ) -> None:
        if not tickets.keys:
            raise IndexError("the batch sampler gave an empty batch")
        self._epoch = epoch
        self._tickets = tickets
        self._count = len(tickets.keys)
        self._failures: dict[int, Exception] = {}  # that Python met, by slot
        self._dropped: set[int] = set()
        self._replacements: dict[int, Iterator[Any]] = {}
        self._changed: dict[int, _Slot] = {}  # in place of the slot's entry in _rows
        self._rescue_times: list[int] = []
        self._rows, records = self._look_up_all()

        self._shapes = tuple(shapes)
        self._memory = [
            shape and self._allocate(output, shape, may_pack)
            for output, shape, may_pack in zip(epoch.outputs, shapes, packs, strict=True)
        ]
        outputs = tuple(
            output.for_engine(shape, memory.array, memory.is_packed)
            if memory
            else output.for_engine()
            for output, shape, memory in zip(epoch.outputs, shapes, self._memory, strict=True)
        )
        mixer = epoch.plan.mixer
        self.mixing = mixer(random.Random(tickets.batch_key())) if mixer else None
        mix = self.mixing.for_engine(*shapes[0][1:]) if self.mixing and shapes[0] else None
        self.batch = _core.Batch(epoch.pool, outputs, records, mix)
        epoch.workers.submit(self.batch, self._decode_with_pillow)

    def _allocate(self, output: Output, shape: Shape, may_pack: bool) -> Memory:
        if may_pack and (size := packed_size(output, shape)):
            slots = self._epoch.allocate(Output(Role.IMAGE), (self._count, size)).array
            return Memory(slots, PackedImages(slots, output, shape))
        return self._epoch.allocate(output, (self._count, *output.array_shape(shape)))

    def _look_up(self, keys: Sequence[Any], random_key: int) -> Rows:
        plan = self._epoch.plan
        rows = plan.feed(keys)
        if plan.transforms_targets:
            with self._epoch.own_randomness(random_key):
                rows.targets = [
                    target if p.target_transform is None else p.target_transform(target)
                    for p, target in zip(rows.pipelines, rows.target_list(), strict=True)
                ]
        return rows

    def _look_up_all(self) -> tuple[Rows | None, list[_Record | None]]:
        tickets = self._tickets
        try:
            rows = self._look_up(tickets.keys, tickets.random_key(0, None))
            return rows, rows.records(tickets.random_keys())
        except Exception:
            if self._epoch.on_error == "raise":
                raise
        return None, [self._look_up_one(slot, key) for slot, key in enumerate(tickets.keys)]

    def _look_up_one(self, slot: int, key: Any) -> _Record | None:
        random_key = self._tickets.random_key(slot, key)
        try:
            rows = self._look_up([key], random_key)
        except Exception as error:
            self._changed[slot], self._failures[slot] = _Slot(key, None), error
            return None
        self._changed[slot] = _Slot(key, rows)
        return rows.records([random_key])[0]

    def _slot(self, slot: int) -> _Slot:
        if slot in self._changed or self._rows is None:
            return self._changed[slot]
        return _Slot(self._tickets.keys[slot], self._rows.row(slot))

    def _name(self, slot: int) -> str | None:
        rows = self._slot(slot).rows
        return None if rows is None else source_name(rows.images[0])

    def _decode_with_pillow(self, slot: int) -> None:
        engine, start = self._epoch.workers.engine, time.perf_counter_ns()
        key, rows = self._slot(slot)
        assert rows is not None
        try:
            record = rows.decoded().records([self._tickets.random_key(slot, key)])[0]
            assert record is not None
            self._rescue_times.append(time.perf_counter_ns() - start)
            engine.resubmit(self.batch, slot, record)
        except Exception as error:
            self._failures[slot] = error
            engine.fail(self.batch, slot)

    def settle(self) -> bool:
        """Deals with the failed samples of a settled batch. True if it is now complete."""
        failures = self.batch.failures()
        for slot, engine_error in failures:
            error, name = self._failures.pop(slot, engine_error), self._name(slot)
            assert error is not None
            if name is not None:
                error = naming(name, error)
            if self._epoch.on_error == "raise":
                raise error
            if slot not in self._replacements:
                self._epoch.errors.add(BadSample(self._slot(slot).key, name, error))
            if self._epoch.on_error == "replace" or len(self._dropped) == self._count - 1:
                self._replace(slot, error)
            else:
                self._dropped.add(slot)
                self._epoch.workers.engine.drop(self.batch, slot)
        return not failures

    def _replace(self, slot: int, error: Exception) -> None:
        for key in self._replacements.setdefault(slot, self._tickets.replacements(slot)):
            if record := self._look_up_one(slot, key):
                self._epoch.workers.engine.resubmit(self.batch, slot, record)
                return
            error = self._failures.pop(slot)
        raise no_replacement(error)

    def counts(self) -> Counter[str]:
        counts = Counter(self.batch.counters())
        counts["samples"] = self._count - len(self._dropped)
        counts["decoded/pillow"] = len(self._rescue_times)
        counts["ns/decode"] += sum(self._rescue_times)
        return counts

    def kept_keys(self) -> Sequence[Any]:
        if not self._changed and not self._dropped:
            return self._tickets.keys
        return [self._slot(slot).key for slot in range(self._count) if slot not in self._dropped]

    def kept_rows(self) -> Rows:
        if self._rows is not None and not self._changed and not self._dropped:
            return self._rows
        slots = (self._slot(slot) for slot in range(self._count) if slot not in self._dropped)
        return Rows.joined([slot.rows for slot in slots if slot.rows is not None])

    def arrays(self, index: int) -> list[Array]:
        """One output, a sample at a time."""
        ragged, memory = self.batch.ragged(index), self._memory[index]
        rows = range(self._count - len(self._dropped))
        if memory and memory.is_packed:
            return [ragged[r] if r in ragged else memory.owner.finished_on_host(r) for r in rows]
        return [ragged[row] if row in ragged or not memory else memory.array[row] for row in rows]

    def failed_to_pack(self, index: int) -> bool:
        memory = self._memory[index]
        return memory is not None and memory.is_packed and bool(self.batch.ragged(index))

    def stacked(self, index: int) -> tuple[Any, Shape] | None:
        """One output as a single array, and the shape of its samples; None if those differ."""
        output, kept = self._epoch.outputs[index], self._count - len(self._dropped)
        memory, shape = self._memory[index], self._shapes[index]
        if memory and shape and not self.batch.ragged(index):
            return memory.owner if kept == self._count else memory.owner[:kept], shape
        arrays = self.arrays(index)
        if any(array.shape != arrays[0].shape for array in arrays):
            return None
        memory = self._epoch.allocate(output, (kept, *arrays[0].shape))
        np.stack(arrays, out=memory.array)
        shape = output.shape_of(arrays[0])
        if self.mixing is not None:
            how = self.mixing.for_engine(*shape[1:])
            _core.mix(memory.array, output.dtype, output.interleaved, how)
        return memory.owner, shape

    def size_mismatch(self, index: int) -> RuntimeError:
        shapes = [list(self._epoch.outputs[index].shape_of(array)) for array in self.arrays(index)]
        other = next(row for row, shape in enumerate(shapes) if shape != shapes[0])
        names = [source_name(image) for image in self.kept_rows().images]
        return RuntimeError(
            f"images of different sizes cannot be stacked: {names[0]} gives {shapes[0]} and "
            f"{names[other]} gives {shapes[other]}. End the transform with a crop or a "
            "Resize((height, width))."
        )
