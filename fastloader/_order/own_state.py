"""Samplers and datasets that keep their own state, as torchdata's do."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Iterator
from typing import Any

from .._base.frameworks import loaded

_END = object()


def keeps_state(value: Any) -> bool:
    """A torch module has the two methods too, but for its weights."""
    if not all(callable(getattr(value, name, None)) for name in ("state_dict", "load_state_dict")):
        return False
    torch = loaded("torch")
    return not (torch and getattr(type(value), "state_dict", None) is torch.nn.Module.state_dict)


def state_of(source: Any, iterator: Any = None, **more: Any) -> dict[str, Any]:
    """Returns the source's state, with that of the iterator which is running over it."""
    state = {"own": source.state_dict(), "is_running": iterator is not None, **more}
    if iterator is not source and keeps_state(iterator):
        state["iterator"] = iterator.state_dict()
    # Pickling copies it, and proves that it can leave a worker. Otherwise torch would hang.
    copied: dict[str, Any] = pickle.loads(pickle.dumps(state))
    return copied


def state_if_any(source: Any, iterator: Any = None, **more: Any) -> dict[str, Any] | None:
    """torch never asks for the state, so a script that has no use for it must not fail."""
    try:
        return state_of(source, iterator, **more)
    except Exception:
        return None


class StatefulPass(Iterator[Any]):
    """Iterates over a sampler or a dataset once, from the start or from a saved state.

    Some sources go back to a loaded state at every iter(). `forget_state` makes those stop.
    """

    def __init__(
        self,
        source: Any,
        saved: dict[str, Any] | None = None,
        forget_state: Callable[[], None] | None = None,
    ) -> None:
        self._source, self._forget_state = source, forget_state
        if saved and not saved["is_running"] and forget_state:
            saved = None  # Such a source starts afresh between epochs in any case.
        self._saved = saved  # It is kept until the first item has been read.
        self._is_exhausted = False  # The source cannot tell, since it may have started over.
        if saved:
            source.load_state_dict(copy.deepcopy(saved["own"]))
        self._iterator: Any = iter(source)
        if saved and "iterator" in saved:
            self._iterator.load_state_dict(copy.deepcopy(saved["iterator"]))

    def __next__(self) -> Any:
        saved, self._saved = self._saved, None
        if not self._is_exhausted:
            item = self._first(saved) if saved else next(self._iterator, _END)
            if item is not _END:
                return item
        self._is_exhausted = True
        raise StopIteration

    def _first(self, saved: dict[str, Any]) -> Any:
        """Some sources stand at the end after a pass, and others at the start of the next."""
        item = next(self._iterator, _END)
        if item is _END and not saved["is_running"]:
            self._start_over()
            item = next(self._iterator, _END)
        elif item is not _END and saved.get("is_exhausted"):
            self._iterator, item = iter(()), _END
            self._source.load_state_dict(copy.deepcopy(saved["own"]))
        if self._forget_state:
            self._forget_state()
        return item

    def _start_over(self) -> None:
        self._iterator = iter(self._source)

    def state(self, **more: Any) -> dict[str, Any] | None:
        return state_if_any(self._source, self._iterator, is_exhausted=self._is_exhausted, **more)
