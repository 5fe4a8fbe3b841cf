"""Carries what a saved state needs from where the user's code runs, in a note beside each batch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._adapters import global_generators
from .._adapters.fetches import FetchFunction
from .._adapters.torch import twisters
from .._order.position import Cursor
from .dataset_state import Tracker
from .epoch import Epoch, Executor

# These are global generators as text, by their library's name.
Texts = dict[str, str]


class PassTurn:
    """Is sent in place of keys to each worker before the one whose turn it is, and comes back."""


@dataclass(frozen=True)
class Note:
    """torch pins what is inside a tuple or a dict, but not this.

    Attributes:
        generators: The worker's global generators that have moved since its last note. Of one
            whose words are still the same, it has only the end.
        state: The dataset's state, if it keeps one and that can be saved.
        has_batch: It is false for the end of an iterable dataset.
        raise_error: Raises the error that came in place of the batch.
    """

    worker: int
    generators: Texts
    state: dict[str, Any] | None = None
    has_batch: bool = True
    raise_error: Callable[[], None] | None = None


def with_state(tracker: Tracker, fetch: FetchFunction) -> FetchFunction:
    """Adds the notes where the dataset runs in this process."""
    return lambda task: (fetch(task), Note(0, {}, tracker.state()))


class WorkerNotes:
    """The layer that writes a worker process's notes. Each process has its own copy."""

    def __init__(
        self,
        epoch: Epoch,
        tracker: Tracker | None,
        generators: dict[str, Texts] | None,
        wrap_error: Callable[[int], Callable[[], None]],
    ) -> None:
        """Each worker starts from its `generators`. If that is None, they are not followed."""
        self._tracker, self._generators, self._wrap_error = tracker, generators, wrap_error
        self._is_iterated = not epoch.order.has_keys
        self._is_persistent = epoch.config.persistent_workers
        self._worker = 0
        self._sent: Texts = {}
        self._has_ended = False

    def prepare(self, worker: int) -> None:
        self._worker = worker
        if self._tracker is not None:
            self._tracker.worker = worker
            if not self._is_iterated:
                self._tracker.load()
        twisters.set_global_texts((self._generators or {}).get(str(worker), {}))
        self._noted = global_generators.save()

    def wrap(self, fetch: FetchFunction) -> FetchFunction:
        self._has_ended = False
        return functools.partial(self._fetch, fetch)

    def _note(
        self, has_batch: bool = True, raise_error: Callable[[], None] | None = None
    ) -> Note | None:
        """Returns None if there is nothing to tell."""
        moved, tracker = {}, self._tracker
        if self._generators is not None:
            before, self._noted = self._noted, global_generators.save()
            if generators := global_generators.moved(before, self._noted):
                texts = twisters.global_texts(generators)
                moved = twisters.changes(self._sent, texts)
                self._sent |= texts
        if not (moved or tracker or raise_error):
            return None
        return Note(
            self._worker, moved, tracker.state() if tracker else None, has_batch, raise_error
        )

    def _fetch(self, fetch: FetchFunction, task: Any) -> tuple[Any, Note | None]:
        if task is PassTurn:
            return PassTurn, None
        if self._has_ended:
            raise StopIteration
        batch = error = None
        try:
            batch = fetch(task)
        except StopIteration:
            if not (self._is_iterated and self._is_persistent):
                raise
            # The next epoch goes on from here, and much may have happened since the last batch.
            self._has_ended = True
            if (note := self._note(has_batch=False)) is None:
                raise
            return None, note
        except Exception:
            if self._is_iterated:
                raise
            error = self._wrap_error(self._worker)
        return batch, self._note(raise_error=error)


def batches_to_replay(epoch: Epoch) -> int:
    """An iterable dataset without a saved state is read again, from its start."""
    cursor = epoch.cursor
    return 0 if epoch.order.has_keys or cursor.position.dataset else cursor.skipped


class Noted:
    """Takes the notes off an executor's batches, and gives them to the cursor."""

    def __init__(self, executor: Executor, epoch: Epoch, copies: int) -> None:
        """`copies` counts the datasets whose states the notes hold, and may be 0."""
        self._executor, self._copies = executor, copies
        self._cursor: Cursor = epoch.cursor
        position = self._cursor.position
        self._states: dict[str, Any] = dict(position.dataset["workers"]) if position.dataset else {}
        self._workers: Any = position.workers
        self._batches = self._cursor.skipped - batches_to_replay(epoch)
        self._last_notes: list[Note] = []

    def _take(self) -> tuple[Any, Note | None]:
        while True:
            batch, note = next(self._executor)
            if note is not None and not note.has_batch:
                self._last_notes.append(note)
            elif batch is not PassTurn:
                return batch, note

    def _keep(self, note: Note, batches: int) -> None:
        if note.generators:
            worker, generators = str(note.worker), self._workers["generators"]
            texts = twisters.changed(generators.get(worker, {}), note.generators)
            self._workers = self._workers | {"generators": generators | {worker: texts}}
            self._cursor.note("workers", batches, self._workers)
        if self._copies:
            self._states[str(note.worker)] = note.state
            state = {"count": self._copies, "last": note.worker, "workers": dict(self._states)}
            is_whole = None not in self._states.values()
            self._cursor.note("dataset", batches, state if is_whole else None)

    def __next__(self) -> Any:
        try:
            batch, note = self._take()
        except StopIteration:
            while self._last_notes:  # They belong to no place in this epoch, but to the next.
                self._keep(self._last_notes.pop(), self._batches + 1)
            raise
        except Exception as error:
            self._batches += self._cursor.used_up_a_batch(error)
            raise
        self._batches += 1
        if note is None:
            return batch
        self._keep(note, self._batches)
        if note.raise_error is not None:
            note.raise_error()
        return batch

    def use_up(self) -> None:
        """Takes the notes of the batches that are under way. No more may be started."""
        while True:
            try:
                next(self)
            except Exception as error:
                if isinstance(error, StopIteration) or not self._cursor.used_up_a_batch(error):
                    return

    def close(self) -> None:
        self._executor.close()


class Replayed:
    """Passes over the batches that the consumer had of an iterable dataset.

    A dataset that shares the loop's generators is read again with those that its first batch had.
    """

    def __init__(self, executor: Executor, epoch: Epoch) -> None:
        config, self._position = epoch.config, epoch.cursor.position
        self._executor, self._count = executor, batches_to_replay(epoch)
        has_own = config.num_workers or config.seeds_users_code or self._position.dataset
        self._generators = None if has_own else epoch.order.generators()

    def _replay(self) -> None:
        while self._count:
            self._count -= 1
            next(self._executor)

    def __next__(self) -> Any:
        if (generators := self._generators) is not None:
            self._generators = None
            as_at_first = generators.repeatable(self._position.generators, "batch")
            if not self._count:
                with as_at_first:
                    return next(self._executor)
            with global_generators.borrowed(), as_at_first:
                self._replay()
        if self._count:
            self._replay()
        return next(self._executor)

    def close(self) -> None:
        self._executor.close()
