"""Starts the executor that an epoch's plan names."""

from __future__ import annotations

from .engine import start_engine
from .epoch import Epoch
from .rows import start_rows
from .threads import start_threads
from .worker_set import WorkerSet


def _start_processes(epoch: Epoch, workers: WorkerSet) -> None:
    from .processes import start_processes  # It imports torch, which is optional.

    start_processes(epoch, workers)


_STARTERS = {
    "engine": start_engine,
    "rows": start_rows,
    "threads": start_threads,
    "processes": _start_processes,
}


def start_executor(epoch: Epoch, workers: WorkerSet) -> None:
    """Sets `epoch.executor`, and has it begin its first batches.

    It is set first, because beginning may wait for a stream, and close() must then reach it.
    """
    config = epoch.config
    # torch checks these at iter() too, with the same type of error.
    if config.num_workers == 0 and config.timeout:
        raise AssertionError("timeout needs num_workers > 0")
    if config.num_workers > 0 and config.prefetch_factor <= 0:
        raise AssertionError("prefetch_factor must be greater than 0")
    _STARTERS[epoch.plan.executor](epoch, workers)
