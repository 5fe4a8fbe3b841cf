"""Defines what every transport provides: the bytes of one object, from some offset on."""

import abc
from collections.abc import Mapping

STALL_SECONDS = 30.0
ATTEMPTS = 10  # A download fails after this many attempts in a row that bring no new byte.


class PermanentError(OSError):
    """Reports a failure that another attempt would not mend."""


class ServerBusyError(OSError):
    """Reports that the server is overloaded. Its `headers` may say how long to wait."""

    def __init__(self, message: str, headers: Mapping[str, str]) -> None:
        super().__init__(message)
        self.headers = headers


def changed_error() -> PermanentError:
    return PermanentError("it changed while it was being read")


class Connection(abc.ABC):
    """Reads one object from an offset on.

    Attributes:
        start: The offset of the first byte, which is 0 if the server cannot start elsewhere.
        size: The size of the whole object, if the server tells it.
        version: A tag that changes whenever the bytes do, if the server has one.
    """

    start: int
    size: int | None
    version: str | None

    @abc.abstractmethod
    def readinto(self, buffer: memoryview) -> int:
        """Reads at least one byte, or returns 0 at the end, which may come too early."""

    @abc.abstractmethod
    def interrupt(self) -> None:
        """Makes a waiting `readinto` give up. Any thread may call it at any time."""

    @abc.abstractmethod
    def close(self) -> None: ...
