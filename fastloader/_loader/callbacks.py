"""Where the integrations and the command are called back as a loader is used."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any


class Framework:
    """Each method is called whichever framework is in use, and must see if its own is calling.

    Attributes:
        seeders: The module and name of each worker_init_fn of the framework's that only seeds.
    """

    seeders: Collection[tuple[str, str]] = ()

    def before_epoch(self, loader: Any) -> None:
        """Is called at iter()."""

    def before_copy(self, loader: Any) -> None:
        """Is called when something reads an attribute that only a copy of the loader needs."""

    def state_to_save(self, loader: Any) -> dict[str, Any] | None:
        """Returns what state_dict() must give, or None for the usual state."""
        return None

    def loads_state(self, loader: Any, state: Mapping[str, Any]) -> bool:
        """Does the work of load_state_dict() and returns True, or leaves it and returns False."""
        return False


FRAMEWORKS: list[Framework] = []

# The command watches a script's loaders through these. Each is called at iter() with the loader and
# a function that begins the epoch, and returns the iterator for the script.
EPOCH_WRAPPERS: list[Callable[[Any, Callable[[], Any]], Any]] = []


def only_seeds(worker_init_fn: Any) -> bool:
    """Whether it is a framework's own, and does nothing but seed the global generators."""
    is_partial = isinstance(worker_init_fn, functools.partial)
    function = worker_init_fn.func if is_partial else worker_init_fn
    name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    return any(name in framework.seeders for framework in FRAMEWORKS)
