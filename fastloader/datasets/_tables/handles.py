"""What a process keeps of a table's files, and neither a fork nor a pickle may spoil."""

from __future__ import annotations

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, ClassVar

from .._file import File

_MAX_OPEN = 32


class Memo(dict[Any, Any]):
    """A dict of values that a process can work out again, and so leaves out of a pickle."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


class ForkSafeLock:
    """A lock that a forked child gets anew. It is never freed, so make only a few."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


class Handle:
    """A library's object for a file, opened on demand in whichever process.

    Only the latest few stay open. Nothing is ever closed but by dropping it, so a thread that is
    reading keeps its own alive.
    """

    _lock = ForkSafeLock()
    _latest: ClassVar[OrderedDict[weakref.ref[Handle], None]] = OrderedDict()

    def __init__(self, open_file: Callable[[File], Any], file: File) -> None:
        self._open_file = open_file
        self.file = file
        self._opened: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Handle, (self._open_file, self.file)

    def get(self) -> Any:
        with self._lock:
            if self._opened is None:
                self.file.require_unchanged()
                self._opened = self._open_file(self.file)
            self._latest[weakref.ref(self)] = None
            self._latest.move_to_end(weakref.ref(self))
            if len(self._latest) > _MAX_OPEN and (oldest := self._latest.popitem(last=False)[0]()):
                oldest._opened = None
            return self._opened
