"""The engine's threads, and the Python threads that decode what those decline."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Sequence

from .. import _core
from .._base.machine import memory_share
from .._base.threads import STOP_SECONDS, join_by
from .measuring.meter import Survey

_READ_AHEAD_BYTES = 256 << 20

# Engines whose worker was stuck in a read when they were stopped, kept until it has come back.
_lingering: list[_core.Engine] = []

Rescue = Callable[[int], None]


class EngineWorkers:
    """Owns the engine, from epoch to epoch if the workers are persistent."""

    def __init__(self, count: int) -> None:
        _lingering[:] = [engine for engine in _lingering if not engine.stop(0)]
        self.engine = _core.Engine(count, min(_READ_AHEAD_BYTES, memory_share() // 16))
        self.readers = 0  # The latest survey found this many threads reading ahead.
        self._count = count
        self._rescues: dict[_core.Batch, Rescue] = {}
        self._python_threads: list[threading.Thread] = []

    def submit(self, batch: _core.Batch, rescue: Rescue) -> None:
        """`rescue` gets the slot of each parked sample, which it must resubmit or fail."""
        self._rescues[batch] = rescue
        self.engine.submit(batch)

    def withdraw(self, batch: _core.Batch) -> None:
        self.engine.withdraw(batch)
        self._rescues.pop(batch, None)

    def wait(self, batches: Sequence[_core.Batch], seconds: float) -> int | None:
        """Returns the index of a settled batch, if there is one soon."""
        news = self.engine.wait(tuple(batches), not self._python_threads, seconds)
        if news == _core.PARKED and not self._start_python_threads():
            self._rescue_one()
        return news if news >= 0 else None

    def survey(self, batches: Sequence[_core.Batch]) -> Survey:
        ready = sum(self.engine.wait((batch,), False, 0) == 0 for batch in batches)
        self.readers, read_bytes = self.engine.reading()
        return Survey(ready, readers=self.readers, read_bytes=read_bytes)

    def _rescue_one(self) -> None:
        if parked := self.engine.take_parked():
            batch, slot = parked
            if rescue := self._rescues.get(batch):
                rescue(slot)

    def _rescue_until_stopped(self) -> None:
        while self.engine.wait_for_parked():
            self._rescue_one()

    def _start_python_threads(self) -> bool:
        """Starts them once a sample needs one, and returns whether the system allowed any.

        Pillow decodes without the GIL, so several threads help.
        """
        with contextlib.suppress(RuntimeError):
            for _ in range(self._count):
                thread = threading.Thread(
                    target=self._rescue_until_stopped, name="fastloader-pillow", daemon=True
                )
                thread.start()
                self._python_threads.append(thread)
        return bool(self._python_threads)

    def close(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        if not self.engine.stop(STOP_SECONDS):
            _lingering.append(self.engine)
        join_by(deadline, self._python_threads)
