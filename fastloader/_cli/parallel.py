"""Runs a function over many items on threads."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .._base.machine import usable_cpus
from .._base.threads import results_in_order

Item = TypeVar("Item")
Result = TypeVar("Result")

_ITEMS_PER_TASK = 8


@contextlib.contextmanager
def mapped(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None
) -> Iterator[Iterator[Result]]:
    """Yields an iterator over `function`'s results, in order, which `workers` threads compute.

    Few tasks wait at a time, so memory is bounded and an interruption ends the work promptly.
    """
    threads = workers or 2 * usable_cpus()  # Half of them may be waiting for the disk.
    pool = ThreadPoolExecutor(threads)

    def work(some: list[Item]) -> list[Result]:
        return list(map(function, some))

    remaining = iter(items)
    groups = iter(lambda: list(itertools.islice(remaining, _ITEMS_PER_TASK)), [])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # Pillow's warnings name no file.
        try:
            yield itertools.chain.from_iterable(results_in_order(pool, work, groups, 2 * threads))
        finally:
            pool.shutdown(cancel_futures=True)
