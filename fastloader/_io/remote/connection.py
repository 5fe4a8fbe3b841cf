"""What every transport gives: the bytes of one object, from some offset on."""

from __future__ import annotations

import abc
from collections.abc import Mapping

STALL_SECONDS = 30.0
ATTEMPTS = 10  # in a row that bring no new byte


class Refusal(OSError):
    """Asking again would not help."""


class Busy(OSError):
    def __init__(self, message: str, headers: Mapping[str, str]) -> None:
        super().__init__(message)
        self.headers = headers  # which may say how long to wait


def changed() -> Refusal:
    return Refusal("it changed while it was being read")


class Connection(abc.ABC):
    start: int  # of the first byte; 0 from a server that cannot begin elsewhere
    size: int | None  # of the whole object
    version: str | None  # differs whenever the bytes do; None if the server cannot promise that

    @abc.abstractmethod
    def readinto(self, buffer: memoryview) -> int:
        """At least one byte, or 0 at the end, which may be premature."""

    @abc.abstractmethod
    def interrupt(self) -> None:
        """From any thread, at any time: makes a waiting `readinto` give up."""

    @abc.abstractmethod
    def close(self) -> None: ...
