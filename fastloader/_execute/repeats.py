"""Notices an iterable dataset that every worker process reads whole."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.errors import warn_user
from .._base.frameworks import is_tensor
from .._batch.collation import as_array
from .epoch import Executor


def _content(value: Any) -> Any:
    """Returns a digest, since the consumer may write to the batch. Raises for unknown types."""
    if is_tensor(value) and value.is_cpu:
        value = as_array(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.shape, zlib.crc32(np.ravel(value).view(np.uint8).data)
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return list(map(_content, value))
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    raise TypeError(type(value))


class WatchedForRepeats:
    """Warns if two rounds of the workers' turns each give equal batches.

    The rounds must differ from each other, since constant data looks the same whether it is split
    or not. `settled` holds the loader's checks that need not be made again.
    """

    def __init__(self, executor: Executor, workers: int, name: str, settled: set[str]) -> None:
        self._executor, self._workers, self._name, self._settled = executor, workers, name, settled
        self._seen: list[Any] = []

    def _may_repeat(self, batch: Any) -> bool:
        try:
            self._seen.append(content := _content(batch))
        except Exception:
            return False
        is_first_of_round = (len(self._seen) - 1) % self._workers == 0
        return len(self._seen) == 1 or (content == self._seen[-2]) != is_first_of_round

    def __next__(self) -> Any:
        batch = next(self._executor)
        if "repeats" in self._settled:
            return batch
        if not self._may_repeat(batch):
            self._settled.add("repeats")
        elif len(self._seen) == 2 * self._workers:
            self._settled.add("repeats")
            warn_user(
                f"all {self._workers} workers give the same batches of {self._name}, so each "
                f"sample comes {self._workers} times. Split it by get_worker_info(), or wrap it in "
                "fastloader.datasets.Stream"
            )
        return batch

    def close(self) -> None:
        self._executor.close()
