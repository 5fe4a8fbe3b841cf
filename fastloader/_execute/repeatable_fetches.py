"""Makes the fetches of torch's iterators draw the same random numbers after a resume.

There are three ways:

- With a seed, each batch's keys come with a key that seeds the global generators.
- Otherwise a worker's generators run on, as under torch, and notes bring them into the position.
- Without workers the generators are the loop's own, and the order saves them with each state.

An iterable dataset in workers always takes the second way. Its batches depend on the count of
workers in any case, and its workers may rely on the seeds that a worker_init_fn gave them.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .. import _core
from .._adapters import global_generators
from .._adapters.fetches import FetchFunction
from .._adapters.torch import fetchers
from .._adapters.torch.iterators import TorchWorkers
from .._base.errors import warn_user
from .._base.seeds import SeedUse
from .._order.generator_states import Draws
from .dataset_state import Tracker
from .epoch import Epoch, Executor
from .notes import Noted, PassTurn, WorkerNotes, batches_to_replay, with_state


class RepeatableFetches:
    """Serves one epoch, in the consumer's process.

    Attributes:
        are_seeded: Whether each batch's keys come with a key for the global generators.
        have_notes: Whether each batch comes with a note.
    """

    def __init__(self, epoch: Epoch, tracker: Tracker | None, processes: TorchWorkers) -> None:
        config, order, position = epoch.config, epoch.order, epoch.cursor.position
        self._epoch, self._tracker, self._processes = epoch, tracker, processes
        # Persistent workers go on as they are, whatever num_workers has become.
        self._count = count = len(processes.processes) or config.num_workers
        self._stop: list[bool] = []  # The tasks end once it has an item.
        is_ours = not config.has_own_iterators  # A subclass's iterator would see what we add.
        self.are_seeded = is_ours and config.seeds_users_code and (order.has_keys or not count)
        if order.has_keys:
            needs_generators = order.timeline.seeds.order is None
        else:  # New workers that read an iterable again draw the same without any help.
            needs_generators = tracker is not None or config.persistent_workers
        self._are_followed = is_ours and count > 0 and needs_generators
        self.have_notes = self._are_followed or tracker is not None
        saved = position.workers if epoch.cursor.is_resumed or processes.processes else None
        position.workers = None
        if self._are_followed:
            position.workers = self._workers_from(saved)
        elif not count:
            order.share_generators(position)
        if saved and saved["generators"] and saved["count"] != count:
            warn_user(
                f"the state holds the random generators of {saved['count']} workers and there "
                f"are now {count}, so the dataset draws afresh. Keep num_workers, or pass a seed"
            )
        self._passed_turns = self._next_worker() if self.have_notes and count else 0

    def _workers_from(self, saved: dict[str, Any] | None) -> dict[str, Any]:
        """Returns the position's workers. Their seed is None if torch is to choose it."""
        epoch, position = self._epoch, self._epoch.cursor.position
        if saved is None or saved["count"] != self._count:
            fresh = {"count": self._count, "seed": None}
            saved = epoch.order.new_workers(epoch.cursor.skipped) | fresh
        is_epochs_seed = epoch.cursor.is_resumed and epoch.order.has_sampler
        workers = {"seed": position.seed if is_epochs_seed else None} | saved
        if not epoch.order.has_keys and not position.dataset:
            start = workers.get("start", workers["generators"])
            workers |= {"start": start, "generators": start}
        return workers

    def _next_worker(self) -> int:
        """Returns whose turn it is. Each has a dataset and generators of its own."""
        cursor = self._epoch.cursor
        workers, dataset = cursor.position.workers, cursor.position.dataset
        if self._epoch.order.has_keys:
            turn: int = cursor.skipped - (workers["first"] if workers else 0)
        else:
            turn = 0 if batches_to_replay(self._epoch) or not dataset else dataset["last"] + 1
        return turn % self._count

    def tasks(self, batches: Iterable[Any], keys_of: Callable[[Any], Any]) -> Iterator[Any]:
        """Returns what torch's iterator is to hand to its fetchers."""
        if self.are_seeded:
            tasks: Iterator[Any] = ((each.generators_key(), keys_of(each)) for each in batches)
        else:
            tasks = (keys_of(each) for each in batches)
        if self.have_notes and self._epoch.config.persistent_workers:
            tasks = _until(self._stop, tasks)
        return itertools.chain([PassTurn] * self._passed_turns, tasks)

    def start(self, loader: Any) -> Iterator[Any]:
        """Returns torch's iterator over the loader, which this changes."""
        order, position = self._epoch.order, self._epoch.cursor.position
        processes = self._processes
        workers: Any = position.workers if self._are_followed else None
        with contextlib.ExitStack() as drawing:
            if workers and workers["seed"] is not None and not processes.processes:
                fetchers.run_first(loader, functools.partial(fetchers.seed_worker, workers["seed"]))
                if not order.has_keys:  # torch draws a seed that the unbroken run did not need.
                    drawing.enter_context(order.generators().undoing(Draws({}, {})))
            if self._count and self.are_seeded:
                fetchers.add_layer(loader, _Seeding())
            if self._count and self.have_notes:
                generators = workers and workers["generators"]
                notes = WorkerNotes(self._epoch, self._tracker, generators, fetchers.workers_error)
                fetchers.add_layer(loader, notes)
            if not order.has_keys and order.timeline.seeds.order is None:
                drawing.enter_context(order.generators().repeatable(position.generators, "iter"))
            elif not order.has_keys and self.are_seeded:  # The dataset's __iter__ runs now.
                drawing.enter_context(global_generators.borrowed())
                parts = position.seed or 0, position.epoch, order.sharding_rank()
                global_generators.seed(_core.key(SeedUse.GLOBAL_GENERATORS, *parts))
            iterator = processes.start_epoch(loader)
        if not self._count and self.are_seeded:
            fetchers.wrap_own_fetches(iterator, _seeded_for_each_call)
        if not self._count and self._tracker is not None:
            fetchers.wrap_own_fetches(iterator, functools.partial(with_state, self._tracker))
        if workers and workers["seed"] is None:
            position.workers = workers | {"seed": processes.base_seed}
        return iterator

    def without_notes(self, executor: Executor) -> Executor:
        if not self.have_notes:
            return executor
        noted = Noted(executor, self._epoch, max(self._count, 1) if self._tracker else 0)
        if self._epoch.config.persistent_workers:
            self._epoch.use_up_draws = functools.partial(_use_up, self._stop, noted)
        return noted


def _until(stop: list[bool], tasks: Iterator[Any]) -> Iterator[Any]:
    for task in tasks:
        yield task
        if stop:
            return


def _use_up(stop: list[bool], noted: Noted) -> None:
    stop.append(True)
    noted.use_up()


def _seeded_for_each_call(fetch: FetchFunction) -> FetchFunction:
    return functools.partial(global_generators.call_seeded, fetch)


def _fetch_seeded(fetch: FetchFunction, task: tuple[int, Any]) -> Any:
    global_generators.seed(task[0])
    return fetch(task[1])


class _Seeding:
    """The layer that seeds a worker's global generators from the key of each batch."""

    def prepare(self, worker: int) -> None:
        """It keeps no state."""

    def wrap(self, fetch: FetchFunction) -> FetchFunction:
        return functools.partial(_fetch_seeded, fetch)
