"""One batch of the engine, from its tickets to its arrays."""

from __future__ import annotations

import contextlib
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from .._base.dtypes import Array
from .._base.errors import BadSample, ErrorLog, no_replacement, with_source
from .._base.options import OnError
from .._batch.cuda.packed import PackedImages, packed_size
from .._batch.memory import Allocate, Memory
from .._batch.outputs import Output, Role, Shape
from .._order.tickets import Tickets
from .._plan.plan import EnginePlan
from ..datasets._native.feeds import Rows
from .engine_draws import BatchDraws
from .engine_workers import EngineWorkers
from .measuring.meter import Slowest

if TYPE_CHECKING:
    from .._core import _Record


@dataclass(frozen=True)
class BatchContext:
    """What the engine's batches share. Running threads hold it, so it is less than the Epoch.

    Attributes:
        packs: Whether a GPU can finish the images.
        other_columns: Gathers the rest of the plan's table, by index.
        own_randomness: Goes around a target_transform under the hash, whose draws must leave the
            consumer's generator alone.
    """

    plan: EnginePlan
    outputs: tuple[Output, ...]
    workers: EngineWorkers
    pool: _core.Pool
    allocate: Allocate
    packs: bool
    on_error: OnError
    errors: ErrorLog
    other_columns: Callable[[Array], list[Any]] | None
    own_randomness: Callable[[int], contextlib.AbstractContextManager[Any]]


class _Slot(NamedTuple):
    """A sample that was looked up on its own."""

    key: Any
    rows: Rows | None  # It is None if the look-up failed.


class _Transformed(list[Any]):
    """Targets that must not go through target_transform again, if Ctrl-C has cut `submit` short."""


def _transformed_targets(rows: Rows) -> _Transformed:
    return _Transformed(
        target if p.target_transform is None else p.target_transform(target)
        for p, target in zip(rows.pipelines, rows.target_list(), strict=True)
    )


class EngineBatch:
    """Goes through `look_up`, `submit` and `settle`, and then gives its arrays.

    The consumer's thread makes it, since torch allocates only there. `look_up` and `submit` may run
    on any thread, unless `submit` runs a target_transform. Both are due again whenever `settle`
    leaves samples in `to_replace`.

    With `draws` its samples draw in order, from those generators. Otherwise they use the hash.
    """

    def __init__(
        self,
        context: BatchContext,
        tickets: Tickets,
        shapes: Sequence[Shape | None],
        packs: Sequence[bool],
        draws: BatchDraws | None,
    ) -> None:
        if not tickets.keys:
            raise IndexError("the batch sampler gave an empty batch")
        self._context = context
        self._tickets = tickets
        self._count = len(tickets.keys)
        self.draws = draws
        self._targets: dict[int, Any] = {}  # With `draws`, these are the transformed ones, by slot.
        self._failures: dict[int, Exception] = {}  # These are the errors that Python met.
        self._refused: set[int] = set()  # Their errors are the target_transform's, in its turn.
        self._dropped: set[int] = set()
        self._unreadable: Counter[int] = Counter()  # It counts files that a dataset itself skips.
        self._replacements: dict[int, Iterator[Any]] = {}
        # Each slot has its last error, or None if its dataset has chosen a stand-in.
        self.to_replace: dict[int, Exception | None] = {}
        self._changed: dict[int, _Slot] = {}  # These replace their slots' entries in _rows.
        self._rescue_times: list[tuple[int, int]] = []  # Each is a time and a slot.
        self.look_up_ns = 0  # Only a look-up on a thread of its own counts.
        self._rows: Rows | None = None
        # This guards the next two. It is reentrant, since the garbage collector may cancel.
        self._handover = threading.RLock()
        self.is_submitted = self._is_cancelled = False

        self._shapes = tuple(shapes)
        self._memory = [
            shape and self._allocate(output, shape, may_pack)
            for output, shape, may_pack in zip(context.outputs, shapes, packs, strict=True)
        ]
        self._outputs = tuple(
            output.for_engine(shape, memory.array, memory.is_packed)
            if memory
            else output.for_engine()
            for output, shape, memory in zip(context.outputs, shapes, self._memory, strict=True)
        )
        mixer = context.plan.mixer
        self.mixing = mixer(random.Random(tickets.batch_key())) if mixer else None

    def _allocate(self, output: Output, shape: Shape, may_pack: bool) -> Memory:
        if may_pack and (size := packed_size(output, shape)):
            slots = self._context.allocate(Output(Role.IMAGE), (self._count, size)).array
            return Memory(slots, PackedImages(slots, output, shape))
        return self._context.allocate(output, (self._count, *output.array_shape(shape)))

    def look_up(self) -> None:
        """Turns the keys into records. This is the part that may block."""
        if self._is_cancelled:
            return
        if self.is_submitted:
            for slot, error in self.to_replace.items():
                if error is not None:
                    self._look_up_replacement(slot, error)
            return
        try:
            self._rows = self._context.plan.feed(self._tickets.keys)
        except Exception:
            # In order, the samples before the bad one must still draw.
            if self._context.on_error == "raise" and self.draws is None:
                raise
            for slot, key in enumerate(self._tickets.keys):
                if self._failures and self._context.on_error == "raise":
                    self._changed[slot] = _Slot(key, None)  # Its turn never comes.
                elif not self._is_cancelled:
                    self._look_up_one(slot, key)

    def submit(self) -> None:
        if self._is_cancelled:
            return
        if self.is_submitted:
            self._submit_replacements()
            return
        context, shape = self._context, self._shapes[0]
        mix = self.mixing.for_engine(*shape[1:]) if self.mixing and shape else None
        self.batch = _core.Batch(context.pool, self._outputs, self._records(), mix)
        if self.draws is not None:
            self._draw_in_order(self.draws)
        with self._handover:
            if not self._is_cancelled:
                context.workers.submit(self.batch, self._decode_with_pillow)
                self.is_submitted = True

    def cancel(self) -> None:
        with self._handover:
            self._is_cancelled = True
            if self.is_submitted:
                self._context.workers.withdraw(self.batch)

    def _draw_in_order(self, draws: BatchDraws) -> None:
        plan, rows = self._context.plan, self._rows
        has_stand_ins = any(pipeline.stand_in for pipeline in plan.pipelines)
        draws.attach(self.batch, self._context.on_error == "skip" and not has_stand_ins)
        if not plan.transforms_targets:
            return
        targets = None if rows is None else draws.out_of_turn(lambda: _transformed_targets(rows))
        if targets is None:
            self.batch.pause_after_draws()
        else:
            self._targets = dict(enumerate(targets))

    def _transform_target_in_turn(self, slot: int) -> bool:
        rows = self._slot(slot).rows
        assert rows is not None
        self._failures.pop(slot, None)  # The sample may be drawing for a second time.
        try:
            (self._targets[slot],) = _transformed_targets(rows)
        except Exception as error:
            self._failures[slot] = error
            self._refused.add(slot)
            return False
        self._refused.discard(slot)
        return True

    def _transform_targets(self, rows: Rows, random_key: int) -> None:
        is_due = self.draws is None and not isinstance(rows.targets, _Transformed)
        if is_due and self._context.plan.transforms_targets:
            with self._context.own_randomness(random_key):
                rows.targets = _transformed_targets(rows)

    def _records(self) -> list[_Record | None]:
        tickets, rows = self._tickets, self._rows
        if rows is not None:
            try:
                self._transform_targets(rows, tickets.random_key(0, None))
            except Exception:
                if self._context.on_error == "raise":
                    raise
                self._changed = {slot: self._slot(slot) for slot in range(self._count)}
            else:
                return rows.records(tickets.random_keys())
        return [self._record(slot) for slot in range(self._count)]

    def _look_up_one(self, slot: int, key: Any) -> None:
        try:
            self._changed[slot] = _Slot(key, self._context.plan.feed([key]))
        except Exception as error:
            self._changed[slot], self._failures[slot] = _Slot(key, None), error

    def _record(self, slot: int) -> _Record | None:
        """Returns the record of a sample that was looked up on its own."""
        key, rows = self._changed[slot]
        if rows is None:
            return None
        random_key = self._tickets.random_key(slot, key)
        try:
            self._transform_targets(rows, random_key)
        except Exception as error:
            self._changed[slot], self._failures[slot] = _Slot(key, None), error
            return None
        return rows.records([random_key])[0]

    def _slot(self, slot: int) -> _Slot:
        if slot in self._changed or self._rows is None:
            return self._changed[slot]
        return _Slot(self._tickets.keys[slot], self._rows.row(slot))

    def _name(self, slot: int) -> str | None:
        rows = self._slot(slot).rows
        return None if rows is None else rows.name(0)

    def _decode_with_pillow(self, slot: int) -> None:
        engine, start = self._context.workers.engine, time.perf_counter_ns()
        key, rows = self._slot(slot)
        assert rows is not None
        try:
            record = rows.decoded().records([self._tickets.random_key(slot, key)])[0]
            assert record is not None
            self._rescue_times.append((time.perf_counter_ns() - start, slot))
            engine.resubmit(self.batch, slot, record)
        except Exception as error:
            self._failures[slot] = error
            engine.fail(self.batch, slot)

    def settle(self) -> bool:
        """Deals with the failed samples of a settled batch, and says if it is now complete."""
        if self.draws is not None and (paused := self.batch.paused()) is not None:
            engine = self._context.workers.engine
            self.draws.in_turn(engine, self.batch, lambda: self._transform_target_in_turn(paused))
            return False
        failures = self.batch.failures()
        if self.draws is not None and any(self._undo_draws_if_bad(*each) for each in failures):
            return False
        for slot, engine_error in failures:
            if slot in self._refused:  # The file is not to blame.
                self._changed[slot] = _Slot(self._slot(slot).key, None)
                self._refused.remove(slot)
            error, name = self._failures.pop(slot, engine_error), self._name(slot)
            assert error is not None
            if (error := self._take_stand_in(slot, error)) is None:
                self.to_replace[slot] = None
                continue
            if name is not None:
                error = with_source(name, error)
            name = name or getattr(error, "_sample_name", None)
            if self._context.on_error == "raise":
                raise error
            if slot not in self._replacements:
                self._context.errors.add(BadSample(self._slot(slot).key, name, error))
            if self._context.on_error == "replace" or len(self._dropped) == self._count - 1:
                self.to_replace[slot] = error
            else:
                self._dropped.add(slot)
                self._context.workers.engine.drop(self.batch, slot)
        return not failures

    def _undo_draws_if_bad(self, slot: int, engine_error: Exception | None) -> bool:
        """A sample that failed at its draw was never decoded. Under torch that comes first."""
        rows = self._slot(slot).rows
        is_files_fault = slot in self._failures and slot not in self._refused
        if rows is None or is_files_fault or isinstance(engine_error, MemoryError):
            return False
        try:
            rows.decoded()
        except Exception as error:
            self._failures[slot] = error
            self._refused.discard(slot)
            self._context.workers.engine.fail(self.batch, slot)
            return True
        return False

    def _take_stand_in(self, slot: int, error: Exception) -> Exception | None:
        """Returns None if the dataset has put another sample into the slot, and else the error."""
        key, rows = self._slot(slot)
        stand_in = None if rows is None else rows.pipelines[0].stand_in
        if rows is None or stand_in is None or not isinstance(error, OSError):
            return error
        self._unreadable[slot] += 1
        try:
            self._changed[slot] = _Slot(key, stand_in(rows.keys[0], error, self._unreadable[slot]))
        except RuntimeError as refusal:
            del self._unreadable[slot]
            return refusal
        return None

    def _look_up_replacement(self, slot: int, error: Exception) -> None:
        for key in self._replacements.setdefault(slot, self._tickets.replacements(slot)):
            self._look_up_one(slot, key)
            if slot not in self._failures or self._is_cancelled:
                return
            error = self._failures.pop(slot)
        raise no_replacement(error)

    def _submit_replacements(self) -> None:
        """A replacement that target_transform refuses stays failed, and comes to `settle` again."""
        slots, self.to_replace = self.to_replace, {}
        if self.draws is not None and self._context.plan.transforms_targets:
            self.batch.pause_after_draws()
        for slot in slots:
            record = self._record(slot)
            with self._handover:
                if record and not self._is_cancelled:
                    self._context.workers.engine.resubmit(self.batch, slot, record)

    def counts(self) -> Counter[str]:
        counts = Counter(self.batch.counters())
        counts["samples"] = self._count - len(self._dropped)
        counts["decoded/pillow"] = len(self._rescue_times)
        counts["ns/decode"] += sum(ns for ns, _ in self._rescue_times)
        counts["ns/look_up"] = self.look_up_ns
        return counts

    def report_slowest(self, slowest: Slowest) -> None:
        if timed := self.batch.slower_than(slowest.threshold_ns) + self._rescue_times:
            slowest.offer(timed, self._label)

    def _label(self, slot: int) -> str:
        return self._name(slot) or f"sample {self._slot(slot).key!r}"

    def _kept_slots(self) -> Iterator[int]:
        return (slot for slot in range(self._count) if slot not in self._dropped)

    def kept_keys(self) -> Sequence[Any]:
        if not self._changed and not self._dropped:
            return self._tickets.keys
        return [self._slot(slot).key for slot in self._kept_slots()]

    def kept_rows(self) -> Rows:
        rows = self._rows
        if rows is None or self._changed or self._dropped:
            slots = (self._slot(slot) for slot in self._kept_slots())
            rows = Rows.joined([slot.rows for slot in slots if slot.rows is not None])
        if self._targets:
            return replace(rows, targets=[self._targets[slot] for slot in self._kept_slots()])
        return rows

    def arrays(self, index: int) -> list[Array]:
        """Returns one output as an array for each sample."""
        ragged, memory = self.batch.ragged(index), self._memory[index]
        rows = range(self._count - len(self._dropped))
        if memory and memory.is_packed:
            return [ragged[r] if r in ragged else memory.owner.finished_on_host(r) for r in rows]
        return [ragged[row] if row in ragged or not memory else memory.array[row] for row in rows]

    def failed_to_pack(self, index: int) -> bool:
        memory = self._memory[index]
        return memory is not None and memory.is_packed and bool(self.batch.ragged(index))

    def stacked(self, index: int) -> tuple[Any, Shape] | None:
        """Returns one output as a single array with its samples' shape, or None if they differ."""
        output, kept = self._context.outputs[index], self._count - len(self._dropped)
        memory, shape = self._memory[index], self._shapes[index]
        if memory and shape and not self.batch.ragged(index):
            return memory.owner if kept == self._count else memory.owner[:kept], shape
        arrays = self.arrays(index)
        if any(array.shape != arrays[0].shape for array in arrays):
            return None
        memory = self._context.allocate(output, (kept, *arrays[0].shape))
        np.stack(arrays, out=memory.array)
        shape = output.shape_of(arrays[0])
        if self.mixing is not None:
            how = self.mixing.for_engine(*shape[1:])
            _core.mix(memory.array, output.dtype, output.interleaved, how)
        return memory.owner, shape

    def size_mismatch(self, index: int) -> RuntimeError:
        shapes = [
            list(self._context.outputs[index].shape_of(array)) for array in self.arrays(index)
        ]
        other = next(row for row, shape in enumerate(shapes) if shape != shapes[0])
        name = self.kept_rows().name
        return RuntimeError(
            f"images of different sizes cannot be stacked: {name(0)} gives {shapes[0]} and "
            f"{name(other)} gives {shapes[other]}. End the transform with a crop or a "
            "Resize((height, width))."
        )
