"""The workers of one iterator, and the epochs that they work on."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from .._io.store import flush_stores
from .epoch import Epoch


class Closable(Protocol):
    def close(self) -> None: ...


class EarlyEpoch(Closable, Protocol):
    def hand_over(self, epoch: Epoch) -> None:
        """Gives the epoch whatever of the work done for it is still right."""


Workers = TypeVar("Workers", bound=Closable)


class WorkerSet:
    """Keeps threads and processes, from epoch to epoch if they are persistent.

    Attributes:
        epoch: The epoch that the iterator delivers.
        next_epoch: The following one, if it has been started early.
        processes: The latest worker processes, also once they have ended.
    """

    def __init__(self) -> None:
        self.epoch: Epoch | None = None
        self.next_epoch: EarlyEpoch | None = None
        self.processes: Sequence[Any] = ()
        self._process = os.getpid()
        self._is_closed = False
        self._workers: dict[object, Any] = {}

    @property
    def is_empty(self) -> bool:
        return not self._workers

    @property
    def is_in_this_process(self) -> bool:
        """After a fork the workers belong to the parent, and the child must leave them alone."""
        return self._process == os.getpid()

    def get(self, kind: object, start: Callable[[], Workers]) -> Workers:
        """Returns the workers of this kind, and starts them if there are none yet."""
        if kind not in self._workers:
            self._workers[kind] = start()
        workers: Workers = self._workers[kind]
        return workers

    def _close(self, part: Closable | None) -> None:
        if part is not None and self.is_in_this_process:
            part.close()

    def begin_epoch(self, epoch: Epoch) -> None:
        """Makes it the current epoch. It has an executor afterwards if one was started early."""
        self.epoch, early, self.next_epoch = epoch, self.next_epoch, None
        if early is not None:
            try:
                early.hand_over(epoch)
            finally:
                early.close()

    def end_epoch(self) -> None:
        self._close(self.epoch)

    def finish_epoch(self) -> None:
        """Ends an epoch whose batches have all been made, and may start the next one early."""
        epoch = self.epoch
        assert epoch is not None
        if epoch.config.persistent_workers:
            self.end_epoch()
        else:
            self.close()
        if epoch.start_next_early is not None and not self._is_closed:
            epoch.start_next_early(epoch, self)
        flush_stores()

    def close(self) -> None:
        self._is_closed = True
        self.end_epoch()
        next_epoch, self.next_epoch = self.next_epoch, None
        self._close(next_epoch)
        while self._workers:
            self._close(self._workers.popitem()[1])
