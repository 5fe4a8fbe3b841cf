"""Downloads a remote shard, and resumes after a broken connection."""

import contextlib
import hashlib
import random
import threading
import warnings
import zlib
from collections.abc import Callable, Generator
from typing import TypeVar

from ... import _core
from ..background import BackgroundReader, stop_all
from ..locations import Location
from .connection import ATTEMPTS, Connection, PermanentError, changed_error
from .credentials import unsigned
from .rate_limits import WaitBudget, seconds_asked_by

T = TypeVar("T")

FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 30.0
_PIECE_BYTES = 1 << 20
_LARGEST_SMALL_FILE = 256 << 20
_CACHE_FORMAT = b"shard-piece-1"
_FINAL = (PermanentError, FileNotFoundError, PermissionError, IsADirectoryError, MemoryError)
_MISUSE = (TypeError, ValueError, NotImplementedError, ImportError)


def _is_final(error: Exception) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", vars(error).get("code"))
    is_refused = status in (400, 401, 403, 404)
    return (
        is_refused or isinstance(error, _FINAL + _MISUSE) or "Credentials" in type(error).__name__
    )


def _client_for(location: Location) -> Callable[[Location, int], Connection]:
    """The clients load ssl and asyncio, which are slow to import and which local data can spare."""
    from .object_stores import RangeConnection
    from .web import connect_http, connect_hub

    if location.is_http:
        return connect_http
    return connect_hub if location.protocol == "hf" else RangeConnection


class Download:
    """Reads one object. Every byte comes from the version that the first response described."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._client = _client_for(location)
        self._connection: Connection | None = None
        self._identity: tuple[int | None, str | None] | None = None
        self._position = 0
        self.was_refused = False
        # An object without a version is resumed by reading it again and comparing this checksum.
        self._checksum = 0
        self._interrupted = threading.Event()
        self._jitter = random.Random()  # Ranks should not all retry at once.

    def identity(self) -> tuple[int | None, str | None]:
        """Returns the object's size and version, and connects if they are not yet known."""
        if self._identity is None:
            self._with_retries(self._connect)
        assert self._identity is not None
        return self._identity

    def seek(self, position: int) -> None:
        """Moves to another offset. The object must have a version."""
        if position != self._position:
            self.close()
            self._position = position

    def readinto(self, buffer: memoryview) -> int:
        return self._with_retries(lambda: self._read(buffer))

    def _with_retries(self, action: Callable[[], T]) -> T:
        budget = None
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return action()
            except Exception as error:
                self.close()
                failure, is_final = self._location.safe_error(error), _is_final(error)
                asked = seconds_asked_by(error)
            if attempt == ATTEMPTS:
                failure.args = (f"{failure} ({attempt} attempts at byte {self._position})",)
            if is_final or attempt == ATTEMPTS:
                break
            pause = FIRST_PAUSE * 2 ** (attempt - 1) * self._jitter.uniform(0.5, 1)
            budget = budget or WaitBudget(self._location.name)
            granted = budget.grant(asked, failure)
            if granted is None or self._interrupted.wait(max(granted, min(pause, _LONGEST_PAUSE))):
                break
        self.was_refused = is_final
        raise failure  # Outside the except block it has no context, which might show credentials.

    def _open(self, offset: int) -> Connection:
        return self._client(self._location, offset)

    def _connect(self) -> Connection:
        has_version = self._identity is not None and self._identity[1] is not None
        opened = self._connection = self._open(self._position if has_version else 0)
        if self._interrupted.is_set():
            raise PermanentError("no longer wanted")
        if self._identity is None:
            self._identity = opened.size, opened.version
        size, version = self._identity
        is_resized = None not in (size, opened.size) and size != opened.size
        if is_resized or (has_version and version != opened.version):
            raise changed_error()
        if opened.start > (self._position if has_version else 0):
            raise PermanentError("the server sent another part than was asked for")
        checksum = self._skip(opened, self._position - opened.start)
        if version is None and checksum != self._checksum:
            raise changed_error()
        return opened

    @staticmethod
    def _skip(opened: Connection, count: int) -> int:
        checksum, scrap = 0, memoryview(bytearray(min(count, _PIECE_BYTES)))
        while count:
            if not (got := opened.readinto(scrap[:count])):
                raise OSError("the connection ended early")
            checksum, count = zlib.crc32(scrap[:got], checksum), count - got
        return checksum

    def _read(self, buffer: memoryview) -> int:
        if self._identity is not None and self._identity[0] == self._position:
            return 0
        opened = self._connection or self._connect()
        size, version = self.identity()
        count = opened.readinto(buffer if size is None else buffer[: size - self._position])
        if count == 0 and size is not None and self._position < size:
            raise OSError("the connection ended early")
        if version is None:
            self._checksum = zlib.crc32(buffer[:count], self._checksum)
        self._position += count
        return count

    def interrupt(self) -> None:
        self._interrupted.set()
        if (opened := self._connection) is not None:
            opened.interrupt()

    def close(self) -> None:
        opened, self._connection = self._connection, None
        if opened is not None:
            opened.close()


def read_remote(location: Location, timeout: float, closed: threading.Event) -> bytes | None:
    """Downloads a small file, or returns None if the server has none or denies access."""
    download = Download(location)

    def pieces() -> Generator[tuple[bytes, int], None, None]:
        buffer = memoryview(bytearray(_PIECE_BYTES))
        with contextlib.closing(download):
            while download._position < _LARGEST_SMALL_FILE and (count := download.readinto(buffer)):
                yield bytes(buffer[:count]), 0

    reader = BackgroundReader(pieces(), 1, download.interrupt)
    try:
        return b"".join(reader.items(timeout, closed))
    except OSError:
        if download.was_refused:
            return None
        raise
    finally:
        stop_all([reader])


class CachedDownload(Download):
    """Keeps a shard in `store` piece by piece, so that a partly cached shard still saves time."""

    def __init__(self, location: Location, store: _core.Store) -> None:
        super().__init__(location)
        self._store = store
        self._offset = 0  # The next piece starts here.
        self._unread = memoryview(b"")
        self._piece: memoryview | None = None

    def readinto(self, buffer: memoryview) -> int:
        size, version = self.identity()
        if size is None or version is None:
            if self._position == 0:
                warnings.warn(
                    "shard_cache passes over shards whose server does not tell their size and "
                    "version (ETag or Last-Modified), since a copy could be stale",
                    stacklevel=1,
                )
            return super().readinto(buffer)
        if not self._unread and self._offset < size:
            self._unread = self._next_piece(size, version)
            self._offset += len(self._unread)
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count

    def _next_piece(self, size: int, version: str) -> memoryview:
        location = self._location
        about = (location.name, unsigned(location.query), version, str(size), str(self._offset))
        text = "\0".join(about).encode(errors="surrogateescape")
        key = _CACHE_FORMAT + hashlib.sha256(text).digest()
        if (kept := self._store.get(key)) is not None:
            self.close()
            return memoryview(kept)
        if self._piece is None:
            self._piece = memoryview(bytearray(min(size, _PIECE_BYTES)))
        piece, filled = self._piece[: size - self._offset], 0
        self.seek(self._offset)
        while filled < len(piece):
            filled += super().readinto(piece[filled:])
        self._store.put(key, piece)
        return piece
