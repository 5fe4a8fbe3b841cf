"""Resumes a Python dataset through its own state_dict, or else by reading it again."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .._order.own_state import StatefulPass, state_if_any
from .._order.position import Progress
from .iterator import Route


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
        """For an indexed dataset; an iterable one is loaded as it is iterated."""
        if saved := self._saved.pop(str(self.worker), None):
            self.dataset.load_state_dict(saved["own"])

    def __iter__(self) -> Iterator[Any]:
        self._pass = StatefulPass(self.dataset, self._saved.pop(str(self.worker), None))
        return self._pass

    def collate(self, samples: Any) -> tuple[Any, _Note]:
        state = state_if_any(self.dataset) if self._pass is None else self._pass.state()
        return self._collate(samples), _Note(self.worker, state)


class TrackedRoute:
    """Takes the notes off the batches.

    torch's workers take turns from the first on, so after resuming an iterable dataset each round
    is turned to begin with the worker whose turn it was.
    """

    def __init__(
        self, route: Route, progress: Progress, done: int, count: int, takes_turns: bool
    ) -> None:
        saved = progress.position.dataset
        self._route, self._progress, self._count = route, progress, count
        self._states: dict[str, Any] = dict(saved["workers"]) if saved else {}
        self._turn = (saved["last"] + 1) % count if saved and takes_turns else 0
        self._batches = done
        self._ready: deque[tuple[Any, _Note]] = deque()
        self._held: list[tuple[Any, _Note]] = []
        self._latest = -1

    def _take(self) -> tuple[Any, _Note]:
        while not self._ready:
            try:
                batch, note = next(self._route)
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
            self._batches += self._progress.used_up_a_batch(error)
            raise
        self._batches += 1
        self._states[str(note.worker)] = note.state
        state = {"count": self._count, "last": note.worker, "workers": dict(self._states)}
        is_whole = None not in self._states.values()
        self._progress.note("dataset", self._batches, state if is_whole else None)
        return batch

    def close(self) -> None:
        self._route.close()


class ReplayedRoute:
    """Passes over the batches that the consumer had before."""

    def __init__(self, route: Route, count: int) -> None:
        self._route, self._count = route, count

    def __next__(self) -> Any:
        while self._count:
            self._count -= 1
            next(self._route)
        return next(self._route)

    def close(self) -> None:
        self._route.close()
