"""Reads from object stores, and from whatever else fsspec reaches, one range at a time."""

import asyncio
import concurrent.futures
from collections.abc import Coroutine, Mapping
from typing import Any

from ..locations import Location
from . import connection
from .connection import Connection, PermanentError

# Ranges grow, so that the first records come soon and a retry on a slow link asks for little.
FIRST_RANGE = 1 << 20
_LARGEST_RANGE = 8 << 20
_VERSION_FIELDS = ("ETag", "generation", "etag", "mtime", "LastModified", "modify", "created")


class Awaiter:
    """Waits for work on fsspec's event loop, until it stalls or is cancelled."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._future: concurrent.futures.Future[Any] | None = None

    def wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        future = self._future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result(connection.STALL_SECONDS)
        except concurrent.futures.TimeoutError:
            future.cancel()
            raise TimeoutError("timed out") from None
        finally:
            self._future = None

    def cancel(self) -> None:
        if (future := self._future) is not None:
            future.cancel()


def _version(about: Mapping[str, Any]) -> str | None:
    return next((str(about[name]) for name in _VERSION_FIELDS if about.get(name)), None)


class RangeConnection(Connection):
    """Requests one range after another, and checks after each that the object is unchanged."""

    size: int

    def __init__(self, location: Location, offset: int) -> None:
        self._system, self._path = location.filesystem()
        self._awaiter = Awaiter(self._system.loop) if self._system.async_impl else None
        about = self._about()
        if about["type"] == "directory":
            raise IsADirectoryError("it is a folder; name its shards, as with /*.tar")
        if about.get("size") is None:
            raise PermanentError("the store does not tell its size")
        self.start, self.size, self.version = offset, about["size"], _version(about)
        self._offset, self._step = offset, FIRST_RANGE
        self._unread = memoryview(b"")

    def _call(self, method: str, **arguments: int) -> Any:
        if self._awaiter is None:
            return getattr(self._system, method)(self._path, **arguments)
        # fsspec documents the coroutine of each method under its name with an underscore.
        return self._awaiter.wait(getattr(self._system, f"_{method}")(self._path, **arguments))

    def _about(self) -> Any:
        self._system.invalidate_cache(self._path)
        return self._call("info")

    def _next_range(self) -> memoryview:
        start, end = self._offset, min(self._offset + self._step, self.size)
        data = memoryview(self._call("cat_file", start=start, end=end))
        # If the object is still the same after the request, the range came from that object.
        about = self._about()
        if (about["size"], _version(about)) != (self.size, self.version):
            raise connection.changed_error()
        if len(data) == self.size:  # The store may ignore ranges.
            data = data[start:]
        elif len(data) != end - start:
            raise OSError(f"asked for {end - start} bytes, and got {len(data)}")
        self._offset, self._step = start + len(data), min(2 * self._step, _LARGEST_RANGE)
        return data

    def readinto(self, buffer: memoryview) -> int:
        if not self._unread and self._offset < self.size:
            self._unread = self._next_range()
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count

    def interrupt(self) -> None:
        if self._awaiter is not None:
            self._awaiter.cancel()

    def close(self) -> None:
        self._unread = memoryview(b"")
