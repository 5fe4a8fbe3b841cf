"""Follows a dataset that has a state_dict, in the place where that dataset runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._adapters import global_generators
from .._adapters.hugging_face.resuming import state_forgetter
from .._adapters.torch import twisters
from .._order.own_state import StatefulPass, keeps_state, state_if_any
from .epoch import Epoch

_END = object()


def tracker_for(epoch: Epoch, dataset: Any) -> Tracker | None:
    """Returns a tracker if the dataset has a state and runs ahead of the loop."""
    config, order = epoch.config, epoch.order
    # A subclass's own iterator would see the notes on the batches.
    if not keeps_state(dataset) or order.deals_itself or config.has_own_iterators:
        return None
    is_on_threads = config.num_workers > 0 and not config.in_processes
    tracker = Tracker(dataset, epoch.cursor.position.dataset, not is_on_threads)
    if config.dataset_copies or not order.has_keys:
        return tracker
    tracker.load()
    return None


class Tracker:
    """Each worker process has its own copy. It stands in for an iterable dataset."""

    def __init__(self, dataset: Any, saved: Any, has_generators: bool) -> None:
        """`has_generators` says that no other thread draws from the global ones meanwhile."""
        self.dataset = dataset
        self.worker = 0
        self._saved: dict[str, Any] = dict(saved["workers"]) if saved else {}
        self._kind = _RepeatablePass if has_generators else _Pass
        self._pass: _Pass | None = None

    def load(self) -> None:
        """Loads an indexed dataset's state. An iterable one is loaded as it is iterated."""
        if saved := self._saved.pop(str(self.worker), None):
            self.dataset.load_state_dict(saved["own"])

    def __iter__(self) -> Iterator[Any]:
        self._pass = self._kind(self.dataset, self._saved.pop(str(self.worker), None))
        return self._pass

    def state(self) -> dict[str, Any] | None:
        return state_if_any(self.dataset) if self._pass is None else self._pass.state()


class _Pass(StatefulPass):
    def __init__(self, dataset: Any, saved: dict[str, Any] | None) -> None:
        super().__init__(dataset, saved, state_forgetter(dataset))


class _RepeatablePass(_Pass):
    """Lets a resumed dataset shuffle itself with the global generators as it did before.

    Its state says how far it has come in that order. So what it draws as it starts must be what it
    drew at the start of the epoch, whereas its samples draw on from where the generators are now.
    """

    def __init__(self, dataset: Any, saved: dict[str, Any] | None) -> None:
        # These are the generators from which iter() and the first next() drew.
        self._start: dict[str, dict[str, str]] = (saved or {}).get("generators", {})
        self._is_resumed = bool(saved and saved["is_running"])
        self._has_started = self._is_resumed
        if saved and self._start.get("next"):
            self._has_started = not self._draws_before_first_sample(dataset, saved)
        with twisters.repeatable(self._start, "iter", self._is_resumed):
            super().__init__(dataset, saved)

    def _draws_before_first_sample(self, dataset: Any, saved: dict[str, Any]) -> bool:
        """A generator function starts only at its first next(), where the two kinds of draws cannot
        be told apart. So a sample is made twice: as a pass's second, and as another's first."""

        def begin(state: dict[str, Any] | None) -> _Pass:
            with twisters.repeatable(self._start, "iter", True):
                return _Pass(dataset, state)

        with global_generators.borrowed():
            items = begin(saved)
            if next(items, _END) is _END:
                return True  # No sample is left, so all that it draws is part of its start.
            middle, before = items.state(), global_generators.save()
            next(items, _END)
            after = global_generators.save()
            del items  # A generator may reset the dataset as it closes.
            global_generators.restore(before)
            next(begin(middle), _END)
            return bool(global_generators.moved(after, global_generators.save()))

    def __next__(self) -> Any:
        if self._has_started:
            return super().__next__()
        self._has_started, self._before_first = True, global_generators.save()
        with twisters.repeatable(self._start, "next", self._is_resumed):
            return super().__next__()

    def _start_over(self) -> None:
        """An unbroken run began this pass only once, so the first attempt must draw nothing."""
        global_generators.restore(self._before_first)
        with twisters.repeatable(self._start, "iter", True):
            super()._start_over()

    def state(self, **more: Any) -> dict[str, Any] | None:
        return super().state(generators=self._start) if self._start else super().state()
