"""Warns, once, of settings for which the container has no room."""

from __future__ import annotations

from collections import Counter

from ..._base.errors import warn_user
from ..._base.system import system
from ..._base.text import format_size
from .load import runnable_workers
from .setting import Setting

_LONG_ENOUGH_NS = 500_000_000


def _too_many_workers(setting: Setting, counts: Counter[str]) -> str | None:
    workers, cpus = setting.workers, setting.cpus
    torch_has_warned = setting.is_torch and workers > system.allowed_cpus()
    if workers <= 2 * cpus or torch_has_warned:
        return None
    # Workers that run Python may be right to outnumber the cores, if they wait for storage.
    queue_for_cores = (
        counts["watched/ns"] > _LONG_ENOUGH_NS and (runnable_workers(counts) or 0) > 2 * cpus
    )
    if setting.executor != "engine" and not queue_for_cores:
        return None
    return (
        f"num_workers={workers}, but this process's share of the cores is {cpus}, so the workers "
        f'only get in each other\'s way. Use num_workers={cpus} or "auto".'
    )


def _too_many_bytes(room: int, batches: int, batch_bytes: int) -> str | None:
    total = batches * batch_bytes
    if total <= room:
        return None
    return (
        f"the {batches} batches that are made ahead take {format_size(total)}, but this process's "
        f"share of the memory is {format_size(room)}. Lower prefetch_factor, num_workers or "
        "batch_size."
    )


def warn_of_resources(
    setting: Setting, counts: Counter[str], batches: int, batch_bytes: int, warned: set[str]
) -> None:
    """`batches` are under way. `warned` remembers what has been said."""
    complaints = {
        "workers": _too_many_workers(setting, counts),
        "bytes": _too_many_bytes(setting.memory, batches, batch_bytes),
    }
    for kind, complaint in complaints.items():
        if complaint and kind not in warned:
            warned.add(kind)
            warn_user(complaint)
