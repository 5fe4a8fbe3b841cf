"""Makes copies of a script's loader, for torch or for fastloader to run from the same start."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..._adapters.torch.recognition import is_loader_iterator
from ..._base.frameworks import loaded
from ..._base.reseeding import seeded
from ..._inspect.preview.inspection import reachable
from ..._inspect.rehearsal import in_forked_copy
from ..._loader.base import BaseLoader
from ..._loader.runtime import ATTRIBUTE, Runtime, has_runtime, runtime_of
from .trap import Unstarted

Result = TypeVar("Result")

_ORDER_ATTRIBUTES = ("sampler", "batch_sampler", "generator")


def in_copy_of_process(task: Callable[[], Result]) -> Result:
    """Runs the task where it changes nothing, whatever state the dataset keeps.

    A new thread forks, since OpenMP would hang in the copy of a thread that has used it.
    """
    outcome: Future[Result] = Future()

    def fork() -> None:
        try:
            outcome.set_result(in_forked_copy(task, None))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=fork, daemon=True).start()
    return outcome.result()


def _is_iterator(value: Any) -> bool:
    return is_loader_iterator(value) or isinstance(value, Unstarted)


def epochs_of(loader: Any) -> Iterator[Iterator[Any]]:
    """Yields the iterators of a copy's epochs. A subclass that keeps an iterator gets a new one."""
    kept = [name for name, value in vars(loader).items() if _is_iterator(value)]
    vars(loader).update(dict.fromkeys(kept))
    base = BaseLoader if has_runtime(loader) else loaded("torch.utils.data").DataLoader
    for name in kept:
        vars(loader)[name] = base.__iter__(loader)
    while True:
        yield iter(loader)


@dataclass(frozen=True)
class Side:
    """One side of the comparison.

    Attributes:
        name: "torch" or "fastloader".
        original: The script's loader, which is never run.
        jpeg_index: A folder that stands in for the user's index, which may be warm already.
        changes: Attributes in which the copies differ from the original.
    """

    name: str
    original: Any
    jpeg_index: str
    changes: dict[str, Any]

    def _own_order(self) -> dict[str, Any]:
        """Returns copies of the samplers, which may change as they are read."""
        attributes = vars(self.original)
        order = {name: attributes[name] for name in _ORDER_ATTRIBUTES if name in attributes}
        shared = {id(part): part for part in reachable(self.original.dataset)}
        with contextlib.suppress(Exception):  # One may hold a generator, a file or a lock.
            return copy.deepcopy(order, shared)
        return order

    @contextlib.contextmanager
    def new_loader(self) -> Iterator[Any]:
        """Gives a copy of the loader, with every random generator as it is for the other side."""
        loader, options = copy.copy(self.original), runtime_of(self.original).options
        vars(loader).update(self._own_order() | self.changes)
        # Without a runtime our class leaves everything to torch's own methods.
        del vars(loader)[ATTRIBUTE]
        with contextlib.ExitStack() as stack:
            if self.name == "fastloader":
                jpeg_index = options.jpeg_index and self.jpeg_index
                vars(loader)[ATTRIBUTE] = runtime = Runtime(replace(options, jpeg_index=jpeg_index))
                runtime.meter.settled_checks.add("ranks")  # The other ranks have been stopped.
                stack.callback(runtime.close)
            stack.enter_context(seeded(0, reachable(loader)))
            yield loader
