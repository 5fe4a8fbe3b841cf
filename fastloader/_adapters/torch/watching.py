"""Lets the command see a script take a batch from one of torch's own iterators, or train."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.data.dataloader import _BaseDataLoaderIter


@contextlib.contextmanager
def watching_iterators(before_batch: Callable[[Any], None]) -> Iterator[None]:
    """Calls `before_batch` with the loader whenever one of torch's iterators is asked for one."""
    base: Any = _BaseDataLoaderIter
    loaders: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
    initialise, take = base.__init__, base.__next__

    def initialise_and_note(iterator: Any, loader: Any) -> None:
        loaders[iterator] = loader
        initialise(iterator, loader)

    def tell_and_take(iterator: Any) -> Any:
        if iterator in loaders:
            before_batch(loaders[iterator])
        return take(iterator)

    base.__init__, base.__next__ = initialise_and_note, tell_and_take
    try:
        yield
    finally:
        base.__init__, base.__next__ = initialise, take


@contextlib.contextmanager
def watching_optimizers(before_step: Callable[[], None]) -> Iterator[None]:
    """Calls `before_step` before any step of an optimizer that has gradients to apply.

    Scripts take a step without gradients only to keep a scheduler from warning.
    """

    def look(optimizer: Any, *_: Any) -> None:
        if any(p.grad is not None for group in optimizer.param_groups for p in group["params"]):
            before_step()

    with register_optimizer_step_pre_hook(look):
        yield
