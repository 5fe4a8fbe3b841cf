"""Gives the engine's batches the random numbers that torch's workers would draw.

The workers are imagined: each is only a set of generators, which passes from one of its batches
to its next. csrc/engine/draws.h keeps the order within a batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._adapters import global_generators
from .._adapters.torch import twisters
from .._order.tickets import Tickets
from ..transforms._generators import STATE_SIZE, Generator, States
from .epoch import Epoch

Result = TypeVar("Result")


class _Generators:
    """Holds an FlGenerators: the twisters, and a last word that says whether they are final."""

    def __init__(self, final: States | None = None) -> None:
        self.memory = np.zeros(len(Generator) * STATE_SIZE + 1, np.uint32)
        self.states = self.memory[:-1].reshape(len(Generator), STATE_SIZE)
        if final is not None:
            self.states[:], self.memory[-1] = final, True


@dataclass
class _Usage:
    """Says what an epoch's samples draw from."""

    images: frozenset[Generator]
    targets_draw: bool = False  # A target_transform has been seen to draw.


@dataclass(eq=False)
class BatchDraws:
    """The generators of one batch, whose `number` is its place in the epoch."""

    tickets: Tickets
    number: int
    before: _Generators
    usage: _Usage
    after: _Generators = field(default_factory=_Generators)

    def attach(self, batch: _core.Batch, skips: bool) -> None:
        used = sum(1 << generator for generator in self.usage.images)
        batch.draw_in_order(self.before.memory, self.after.memory, used, skips)

    def out_of_turn(self, transform_targets: Callable[[], Result]) -> Result | None:
        """Returns the function's result, or None if it draws or raises, which needs a turn."""
        if self.usage.targets_draw:
            return None
        with global_generators.borrowed() as moved:
            try:
                result = transform_targets()
            except Exception:
                return None
            self.usage.targets_draw = bool(moved())
        return None if self.usage.targets_draw else result

    def in_turn(
        self, engine: _core.Engine, batch: _core.Batch, transform_target: Callable[[], bool]
    ) -> None:
        """Ends a pause. The function has the worker's generators, and says if it succeeded."""
        with global_generators.borrowed():
            twisters.write_global(self.after.states, Generator)
            has_failed = not transform_target()
            left = _Generators(twisters.read_global(Generator))
        engine.go_on(batch, left.memory, has_failed)


class ImaginedWorkers:
    """Deals an epoch's batches to the workers in turn, and notes their generators for its states.

    Without workers a batch takes the global generators, and gives them back when it is received.
    """

    def __init__(self, epoch: Epoch) -> None:
        config, plan, position = epoch.config, epoch.plan.engine, epoch.cursor.position
        assert plan is not None and position.workers is not None and position.seed is not None
        self._cursor, self._seed, self._init = epoch.cursor, position.seed, config.worker_init_fn
        self._lookahead, self._usage = config.lookahead, _Usage(plan.generators)
        self._may_move = list(Generator) if plan.transforms_targets else sorted(plan.generators)
        if position.workers["count"] == 0 and config.num_workers == 0:
            names = [generator.name.lower() for generator in self._may_move]
            position.workers = position.workers | {"main": names}
        elif position.workers["count"] == 0:
            # A state from a loader without workers. One worker goes on from its generators.
            texts = twisters.as_text(twisters.read_global(self._may_move), self._may_move)
            position.workers = position.workers | {"count": 1, "generators": {"0": texts}}
            position.workers.pop("main", None)
        self._saved: dict[str, Any] = position.workers
        self._latest: BatchDraws | None = None
        self._ends: dict[int, _Generators] = {}  # Each worker's next batch starts from these.

    def _worker_of(self, number: int) -> int:
        worker: int = (number - self._saved["first"]) % max(self._saved["count"], 1)
        return worker

    def _start_of(self, worker: int) -> _Generators:
        if self._saved["count"] == 0:
            return _Generators(twisters.read_global(self._may_move))
        if worker in self._ends:
            return self._ends[worker]
        states = twisters.worker_states(self._seed, worker, self._init)
        twisters.from_text(self._saved["generators"].get(str(worker), {}), states)
        return _Generators(states)

    def _next_number(self) -> int:
        return self._cursor.skipped if self._latest is None else self._latest.number + 1

    def batches_owed(self) -> int:
        """Returns how many more batches torch's workers would have been given by now.

        It is negative if we are further on, since an upload to the GPU reads one batch ahead.
        """
        return self._cursor.position.batches + self._lookahead - self._next_number()

    def deal(self, tickets: Tickets) -> BatchDraws:
        """Returns the next batch's generators. After Ctrl-C the same tickets may come again."""
        latest = self._latest
        if latest is not None and latest.tickets is tickets:
            number, before = latest.number, latest.before
        else:
            number = self._next_number()
            before = self._start_of(self._worker_of(number))
        self._latest = draws = BatchDraws(tickets, number, before, self._usage)
        self._ends[self._worker_of(number)] = draws.after
        return draws

    def take_back(self, draws: BatchDraws) -> None:
        """Passes over the latest batch, which could not be started."""
        self._ends[self._worker_of(draws.number)] = draws.before

    def receive(self, draws: BatchDraws, engine: _core.Engine, was_submitted: bool) -> None:
        """Keeps what a finished or failed batch has drawn. A second call changes nothing."""
        before, after = draws.before.states, draws.after.states
        if not was_submitted:
            after[:] = before
        if not draws.after.memory[-1]:
            engine.end_draws(draws.after.memory)
        moved = twisters.moved(before, after)
        if self._saved["count"] == 0:
            twisters.write_global(after, moved)
        elif moved:
            worker, saved = str(self._worker_of(draws.number)), self._saved["generators"]
            texts = saved.get(worker, {}) | twisters.as_text(after, moved)
            self._saved = self._saved | {"generators": saved | {worker: texts}}
            self._cursor.note("workers", draws.number + 1, self._saved)
