"""What iter(loader) returns."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._adapters.torch.subclasses import TorchIteratorNames
from .epoch import Epoch
from .worker_set import WorkerSet


def _close(reference: weakref.ref[WorkerSet]) -> None:
    if (workers := reference()) is not None:
        workers.close()


class BatchIterator(TorchIteratorNames, Iterator[Any]):
    """Hands over the batches of its workers' epoch. Dropping it ends the workers."""

    def __init__(self, workers: WorkerSet, iterate: Callable[[Any], BatchIterator]) -> None:
        """`iterate` begins a loader's next epoch."""
        self._worker_set, self._iterate = workers, iterate
        self._lock = threading.RLock()
        # This is for the interpreter's exit. The reference is weak, since the user's callbacks
        # may lead back to the loader.
        weakref.finalize(self, _close, weakref.ref(workers))

    def __del__(self) -> None:
        self._worker_set.close()

    def _worker_processes(self) -> Sequence[Any] | None:
        return self._worker_set.processes if self._epoch.config.num_workers else None

    def _end_workers(self) -> None:
        """Ends the workers, as dropping the iterator does."""
        self._worker_set.close()

    def _restart(self, loader: Any) -> None:
        """Moves on to the loader's next epoch, on the same workers if they are persistent."""
        if (begun := self._iterate(loader)) is not self:
            self._end_workers()
            # Dropping the other iterator would end the workers.
            self._worker_set, self._begun = begun._worker_set, begun

    @property
    def _epoch(self) -> Epoch:
        epoch = self._worker_set.epoch
        assert epoch is not None
        return epoch

    def __len__(self) -> int:
        return len(self._epoch.order)

    def __bool__(self) -> bool:
        return True

    def __next__(self) -> Any:
        workers = self._worker_set
        if not workers.is_in_this_process:
            raise RuntimeError(
                "this iterator's workers stayed behind when the process forked; "
                "call iter() on the loader again"
            )
        mark = None
        # The batch is counted last, and Ctrl-C from then until the return takes that back.
        try:
            with self._lock:
                epoch = self._epoch
                batch = epoch.meter.time(lambda: epoch.next_batch(workers.finish_epoch))
                in_hand, mark = epoch.in_hand, epoch.cursor.mark()
                epoch.in_hand = []
                epoch.cursor.advance(mark)
                return batch
        except BaseException:
            if mark is not None:
                epoch.in_hand = in_hand
                epoch.cursor.go_back(mark)
            raise

    def __getstate__(self) -> None:
        raise TypeError("a loader's iterator cannot be pickled")
