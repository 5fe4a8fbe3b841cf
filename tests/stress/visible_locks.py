"""Tells ThreadSanitizer about Python's locks and queues.

On a free-threaded interpreter they are made of atomic instructions that it cannot see, so it would
report all that they hand from one thread to another.
"""

import _thread
import ctypes
import queue
import threading

_RUNTIME = ctypes.PyDLL(None)


def _note(event, lock):
    _RUNTIME[f"__tsan_{event}"](ctypes.c_void_p(id(lock)))


class _Noted:
    def acquire(self, *arguments, **options):
        if is_held := self._lock.acquire(*arguments, **options):
            _note("acquire", self)
        return is_held

    def release(self, *_):
        _note("release", self)
        self._lock.release()

    __enter__, __exit__ = acquire, release

    def __getattr__(self, name):
        return getattr(self._lock, name)


class _Lock(_Noted):
    def __init__(self):
        self._lock = _thread.allocate_lock()


class _RLock(_Noted):
    def __init__(self):
        self._lock = _thread.RLock()

    # A Condition calls these two around its wait.

    def _release_save(self):
        _note("release", self)
        return self._lock._release_save()

    def _acquire_restore(self, state):
        self._lock._acquire_restore(state)
        _note("acquire", self)


class _SimpleQueue(queue.SimpleQueue):
    def put(self, *arguments, **options):
        _note("release", self)
        super().put(*arguments, **options)

    def get(self, *arguments, **options):
        item = super().get(*arguments, **options)
        _note("acquire", self)
        return item


def install():
    if hasattr(_RUNTIME, "__tsan_acquire"):
        threading.Lock, threading.RLock, queue.SimpleQueue = _Lock, _RLock, _SimpleQueue
