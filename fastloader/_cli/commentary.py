"""Prints the lines of `fastloader run`: each loader's route, and how long its loop waited."""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing
import os
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._base.launchers import process_world
from .._execute.measuring.load import elapsed_ns, ratio
from .._inspect.verdict import wait_share
from .._loader.base import BaseLoader
from .._loader.callbacks import EPOCH_WRAPPERS
from .._loader.runtime import Runtime, order_of, plan_of, runtime_of
from .loaders import LoaderFacts, facts_of, is_in_worker
from .output import complain, counted


def _can_be_examined(loader: Any) -> bool:
    """An iterable may use up what it reads, and a script that spawns may not survive a fork."""
    # Reading the loader's own attribute would look like a framework that copies the loader.
    contexts = (
        v for v in vars(loader).values() if isinstance(v, multiprocessing.context.BaseContext)
    )
    chosen = next((context.get_start_method() for context in contexts), None)
    default = multiprocessing.get_all_start_methods()[0]
    method = chosen or multiprocessing.get_start_method(allow_none=True) or default
    # A fork server that is merely Python's default says nothing about the script.
    return order_of(loader).has_keys and method in {"fork", default} - {"spawn"}


def _route(loader: Any) -> str:
    plan = plan_of(loader)
    if plan.defers and not _can_be_examined(loader):
        return "mixed or python route: your code runs, and any known calls inside it run in C"
    return str(BaseLoader.explain(loader)).partition("\n")[0]


@dataclass
class _Entry:
    """A loader, or a series of like ones, as a script makes that has a new one for each epoch."""

    title: str
    runtime: Callable[[], Runtime | None] = lambda: None
    latest: Counter[str] = field(default_factory=Counter)
    earlier: Counter[str] = field(default_factory=Counter)

    def follow(self, runtime: Runtime) -> None:
        """Only the counts are kept, so that dropping the loader still ends its workers."""
        self.earlier.update(self.latest)
        self.runtime, self.latest = weakref.ref(runtime), runtime.meter.counts

    def summary(self) -> str:
        counts = self.earlier + Counter(dict(self.latest))
        batches = counted(counts["batches"], "batch", "batches")
        if not counts["ns/loop"]:
            return f"{self.title}: it gave {batches}"
        seconds = ratio(elapsed_ns(counts) - counts["ns/startup"], 1e9)
        share = f"{wait_share(counts):.0%} of its {seconds:,.1f} s"
        return f"{self.title}: the loop waited for data {share}, over {batches}"


class Commentary:
    """Prints a line as each loader begins its first epoch, and another at exit."""

    def __init__(self) -> None:
        self._entries: dict[LoaderFacts, list[_Entry]] = {}
        self._known: weakref.WeakSet[Runtime] = weakref.WeakSet()
        self._is_examining = False
        EPOCH_WRAPPERS.append(self._at_epoch)
        atexit.register(self._at_exit)
        os.register_at_fork(after_in_child=self._entries.clear)

    def _at_epoch(self, loader: Any, begin: Callable[[], Any]) -> Any:
        runtime = runtime_of(loader)
        if not (runtime in self._known or self._is_examining or is_in_worker()):
            self._known.add(runtime)
            # Whatever is wrong with the loader, the epoch itself will raise it.
            with contextlib.suppress(Exception):
                self._introduce(loader)
        return begin()

    def _introduce(self, loader: Any) -> None:
        facts = facts_of(loader)
        alike = self._entries.setdefault(facts, [])
        if entry := next((entry for entry in alike if entry.runtime() is None), None):
            entry.follow(runtime_of(loader))
            return
        world = process_world()
        entry = _Entry(f"rank {world.rank}: {facts}" if world.size > 1 else str(facts))
        entry.follow(runtime_of(loader))
        alike.append(entry)
        self._is_examining = True
        try:
            complain(f"{entry.title}: {_route(loader)}")
        finally:
            self._is_examining = False

    def _at_exit(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # The script may have closed the stream.
            for alike in self._entries.values():
                for entry in alike:
                    complain(entry.summary())
