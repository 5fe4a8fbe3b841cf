"""Stops a script as it asks any loader for a batch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ..._adapters.importing import after_import
from ..._loader.callbacks import EPOCH_WRAPPERS
from ..._loader.install import install
from ..loaders import is_in_worker


class Unstarted(Iterator[Any]):
    """Stands for a loader's iterator, and begins the epoch only if the script may have a batch."""

    def __init__(self, trap: Trap, loader: Any, begin: Callable[[], Any]) -> None:
        self._trap, self._loader, self._begin = trap, loader, begin
        self._batches: Any = None
        self._is_caught = False

    def _started(self) -> Any:
        if self._batches is None:
            self._batches = self._begin()
        return self._batches

    def __next__(self) -> Any:
        if self._is_caught:
            raise TypeError("it keeps its iterator where the command cannot start it again")
        self._is_caught = True
        self._trap.before_batch(self._loader)
        self._is_caught = False
        return next(self._started())

    def __len__(self) -> int:
        return len(self._loader)

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._started(), name)


class Trap:
    """Makes the script's loaders fastloader's, as `fastloader run` does, and watches them.

    It calls `at_batch` with the loader before a batch, and `at_training` before an optimizer's
    step. If that returns, the script goes on.
    """

    def __init__(self, at_batch: Callable[[Any], None], at_training: Callable[[], None]) -> None:
        self._at_batch, self._at_training = at_batch, at_training
        self._watches = contextlib.ExitStack()
        self._is_set = True
        EPOCH_WRAPPERS.append(self._wrap)
        after_import("torch", self._watch_torch)

    def _watch_torch(self) -> None:
        from ..._adapters.torch import watching  # It imports torch, which is optional.

        install()
        if self._is_set:
            # Some subclasses make torch's iterators themselves, and never begin an epoch of ours.
            self._watches.enter_context(watching.watching_iterators(self.before_batch))
            self._watches.enter_context(watching.watching_optimizers(self._before_step))

    def _wrap(self, loader: Any, begin: Callable[[], Any]) -> Any:
        return Unstarted(self, loader, begin) if self._is_set else begin()

    def before_batch(self, loader: Any) -> None:
        if self._is_set and not is_in_worker():
            self._at_batch(loader)

    def _before_step(self) -> None:
        if not is_in_worker():
            self._at_training()

    def remove(self) -> None:
        """Lets loaders run freely, and at their full speed."""
        self._is_set = False
        self._watches.close()
