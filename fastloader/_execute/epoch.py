"""One pass over the data, from its first ticket to its last batch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from .. import _core
from .._base.cached import cached_property
from .._base.errors import ErrorLog
from .._batch.placement import Placement
from .._order.order import Order, Pass
from .._order.own_samplers import Seeded
from .._order.position import Cursor
from .._order.tickets import Keys, Tickets
from .._plan.plan import Plan
from ..datasets._source import Source
from .finishing import Finisher
from .measuring.meter import Meter


class Executor(Protocol):
    """Takes an epoch's tickets, and gives their batches in turn."""

    def __next__(self) -> Any: ...

    def close(self) -> None:
        """Stops the work. The call may come from any thread, or from the garbage collector."""


class Epoch:
    """Owns all that lives for one pass: the position, the errors and what is in flight.

    It does not refer to the loader or to the iterator, so that dropping those ends the workers.

    Attributes:
        executor: It is None before the epoch starts, and after it has been closed.
        is_started: Whether iter() has finished starting it. Until then it gives no batch.
        batch_count: The count of batches after which the workers are free, if that is known.
        keys_issued: Collects each batch's keys while the epoch is being started early.
        at_first_batch: Is called when the first batch has been made.
        use_up_draws: Finishes the batches under way, whose draws persistent workers go on from.
        start_next_early: Starts the following epoch early, once the workers are free.
    """

    def __init__(
        self,
        source: Source,
        order: Order,
        plan: Plan,
        cursor: Cursor,
        placement: Placement,
        pool: _core.Pool,
        meter: Meter,
    ) -> None:
        self.config, self.source, self.order, self.plan = order.config, source, order, plan
        self.cursor, self.placement, self.pool, self.meter = cursor, placement, pool, meter
        self.errors = ErrorLog(self.config.max_errors, meter.counts)
        self.finisher = Finisher(self.config, plan, placement, pool)
        self.executor: Executor | None = None
        self.is_started = False
        self.batch_count: int | None = None
        self.keys_issued: list[Any] | None = None
        self.at_first_batch: Callable[[], None] | None = None
        self.use_up_draws: Callable[[], None] | None = None
        self.start_next_early: Callable[..., None] | None = None
        # The batch on its way to the consumer, as the executor gave it and then as it was finished.
        self.in_hand: list[Any] = []
        self._is_taking = False  # It stays set if Ctrl-C comes inside the executor.

    @cached_property
    def order_pass(self) -> Pass:
        return self.order.new_pass(self.cursor, self.errors)

    def tickets(self, keys: Keys, has_new_workers: bool) -> Iterator[Tickets]:
        """Uses the sampler and the generator exactly as torch's iterators do.

        The order of this epoch, and of all later ones, is therefore torch's.
        """
        config, make = self.config, self.order_pass.begin(keys)
        seed = self.order.epoch_seed(self.cursor.position, has_new_workers)
        calls_iter_again = config.is_torch and config.num_workers > 0 and has_new_workers
        if calls_iter_again and not isinstance(self.order.sampler, Seeded):
            make = self.order_pass.begin(keys)
        return self._watched(make(seed))

    def tickets_from(self, keys: Keys, seed: int) -> Iterator[Tickets]:
        """Serves torch's own iterator, which draws its seed itself."""
        return self._watched(self.order_pass.begin(keys)(seed))

    def _watched(self, tickets: Iterator[Tickets]) -> Iterator[Tickets]:
        try:
            seed = self.cursor.position.augmentation_seed
            for batch in tickets:
                if seed is not None:
                    batch = batch._replace(epoch_key=_core.key(batch.epoch_key, seed))
                if self.keys_issued is not None:
                    self.keys_issued.append(batch.keys)
                yield batch
        except KeyboardInterrupt:
            self.cursor.was_interrupted = True
            raise
        except Exception as error:
            self.cursor.broken_by = id(error)
            raise

    def next_batch(self, finish: Callable[[], None]) -> Any:
        """Returns the finished batch, which stays in hand until the iterator has counted it.

        It calls `finish` once the workers have made the epoch's last batch.
        """
        cursor, in_hand = self.cursor, self.in_hand
        if not in_hand:
            self._take(finish)
        if self.at_first_batch is not None and cursor.position.batches == cursor.skipped:
            self.at_first_batch()
        if cursor.position.batches + 1 == self.batch_count and self.executor is not None:
            finish()
        if len(in_hand) == 1:
            try:
                in_hand.append(self.finisher(in_hand[0]))
            except Exception:
                in_hand.clear()
                cursor.advance()
                raise
        return in_hand[1]

    def _take(self, finish: Callable[[], None]) -> None:
        executor, cursor = self.executor, self.cursor
        if executor is None or not self.is_started:
            cursor.has_ended |= cursor.position.batches == self.batch_count
            raise StopIteration
        follows_interrupt, self._is_taking = self._is_taking, True
        try:
            # This runs in C, so Ctrl-C cannot come between the executor's return and the list.
            self.in_hand.extend(map(next, (executor,)))
        except Exception as error:
            self._is_taking = False
            if cursor.used_up_a_batch(error):
                cursor.advance()
            raise
        self._is_taking = False
        if self.in_hand:
            return
        if self.executor is not None:
            # A generator that was interrupted looks like one that has ended.
            cursor.was_interrupted |= follows_interrupt and not self._has_given_all()
            cursor.has_ended = cursor.broken_by is None and not cursor.was_interrupted
            finish()
            if cursor.was_interrupted:
                raise RuntimeError(
                    "Ctrl-C interrupted the sampler or the stream, so this epoch cannot go on; "
                    "state_dict() resumes it"
                )
        raise StopIteration

    def _has_given_all(self) -> bool:
        with contextlib.suppress(TypeError):
            return self.cursor.position.batches == len(self.order)
        return False

    def close(self) -> None:
        executor, self.executor, self.use_up_draws = self.executor, None, None
        if executor is not None:
            executor.close()
        if self.is_started:
            self.plan = Plan(self.plan.executor)  # Its recipes would keep the sample cache alive.
        if order_pass := vars(self).pop("order_pass", None):
            order_pass.close()
