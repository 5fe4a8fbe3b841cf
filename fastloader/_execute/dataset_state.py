"""Resumes a Python dataset through its own state_dict, or else by reading it again."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .._adapters.hugging_face.resuming import state_forgetter
from .._order.own_state import StatefulPass, keeps_state, state_if_any
from .._order.position import Cursor
from .epoch import Epoch, Executor


def tracker_for(epoch: Epoch, dataset: Any, collate: Callable[[Any], Any]) -> Tracker | None:
    """Returns a tracker if the dataset has a state and runs ahead of the loop."""
    config, order = epoch.config, epoch.order
    # A subclass's own iterator would see the notes on the batches.
    if not keeps_state(dataset) or order.deals_itself or config.has_own_iterators:
        return None
    tracker = Tracker(dataset, collate, epoch.cursor.position.dataset)
    if config.dataset_copies or not order.has_keys:
        return tracker
    tracker.load()
    return None


def resuming(executor: Executor, epoch: Epoch, tracker: Tracker | None) -> Executor:
    """Wraps an executor of Python's samples in what the dataset needs to go on where it was."""
    cursor, is_iterated = epoch.cursor, not epoch.order.has_keys
    replayed = cursor.skipped if is_iterated and not cursor.position.dataset else 0
    if tracker is not None:
        copies = max(epoch.config.dataset_copies, 1)
        executor = _Tracked(executor, cursor, cursor.skipped - replayed, copies, is_iterated)
    return _Replayed(executor, replayed) if replayed else executor


@dataclass(frozen=True)
class _Note:
    """Travels beside a batch. torch pins what is inside a tuple or a dict, but not this."""

    worker: int
    state: dict[str, Any] | None


class Tracker:
    """Lives where the dataset runs, so each worker process has its own copy."""

    def __init__(self, dataset: Any, collate: Callable[[Any], Any], saved: Any) -> None:
        self.dataset = dataset
        self.worker = 0
        self._collate = collate
        self._saved: dict[str, Any] = dict(saved["workers"]) if saved else {}
        self._pass: StatefulPass | None = None

    def load(self) -> None:
        """Loads an indexed dataset's state. An iterable one is loaded as it is iterated."""
        if saved := self._saved.pop(str(self.worker), None):
            self.dataset.load_state_dict(saved["own"])

    def __iter__(self) -> Iterator[Any]:
        saved = self._saved.pop(str(self.worker), None)
        self._pass = StatefulPass(self.dataset, saved, state_forgetter(self.dataset))
        return self._pass

    def collate(self, samples: Any) -> tuple[Any, _Note]:
        state = state_if_any(self.dataset) if self._pass is None else self._pass.state()
        return self._collate(samples), _Note(self.worker, state)


class _Tracked:
    """Takes the notes off the batches.

    torch's workers take turns from the first on, so after resuming an iterable dataset each round
    is turned to begin with the worker whose turn it was.
    """

    def __init__(
        self, executor: Executor, cursor: Cursor, done: int, count: int, takes_turns: bool
    ) -> None:
        saved = cursor.position.dataset
        self._executor, self._cursor, self._count = executor, cursor, count
        self._states: dict[str, Any] = dict(saved["workers"]) if saved else {}
        self._turn = (saved["last"] + 1) % count if saved and takes_turns else 0
        self._batches = done
        self._ready: deque[tuple[Any, _Note]] = deque()
        self._held: list[tuple[Any, _Note]] = []
        self._latest = -1

    def _take(self) -> tuple[Any, _Note]:
        while not self._ready:
            try:
                batch, note = next(self._executor)
            except StopIteration:
                if not self._held:
                    raise
                self._release()
                break
            if note.worker <= self._latest:
                self._release()
            self._latest = note.worker
            (self._held if note.worker < self._turn else self._ready).append((batch, note))
        return self._ready.popleft()

    def _release(self) -> None:
        self._ready.extend(self._held)
        self._held.clear()

    def __next__(self) -> Any:
        try:
            batch, note = self._take()
        except Exception as error:
            self._batches += self._cursor.used_up_a_batch(error)
            raise
        self._batches += 1
        self._states[str(note.worker)] = note.state
        state = {"count": self._count, "last": note.worker, "workers": dict(self._states)}
        is_whole = None not in self._states.values()
        self._cursor.note("dataset", self._batches, state if is_whole else None)
        return batch

    def close(self) -> None:
        self._executor.close()


class _Replayed:
    """Passes over the batches that the consumer had before."""

    def __init__(self, executor: Executor, count: int) -> None:
        self._executor, self._count = executor, count

    def __next__(self) -> Any:
        while self._count:
            self._count -= 1
            next(self._executor)
        return next(self._executor)

    def close(self) -> None:
        self._executor.close()
