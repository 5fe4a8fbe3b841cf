"""Sources with more values than an epoch takes. Later epochs give the rest."""

import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from .order import window_start

T = TypeVar("T")

_END: Any = object()


@dataclass
class _Pass:
    values: Iterator[Any]
    start: int  # The places of all epochs are numbered in one row.
    position: int

    def take(self) -> Any:
        value = next(self.values, _END)
        self.position += value is not _END
        return value

    def has_ended(self) -> bool:
        ahead = list(itertools.islice(self.values, 1))
        self.values = itertools.chain(ahead, self.values)
        return not ahead


class Cursor:
    """Each epoch goes on where the one before it ends, and starts over at the source's end.

    The values follow from the epoch's number alone. What is kept here only saves reading.
    """

    def __init__(self, size: int | None = None, looks_ahead: bool = False) -> None:
        """Takes the source's size. `looks_ahead` reads one value more, so that its end is seen."""
        self._size, self._looks_ahead = size, looks_ahead
        # Each process has its own, since a fork shares open files.
        self._paused: dict[int, _Pass] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Cursor, (self._size, self._looks_ahead)

    def _seek(self, read: Callable[[int], Iterator[T]], length: int, place: int) -> _Pass:
        current = self._paused.pop(os.getpid(), None)
        while True:
            start = 0 if self._size is None else place
            if self._size is not None and self._size > length:
                start -= place % self._size
            if current is None or not start <= current.position <= place:
                current = _Pass(read(start // length), start, start)
            try:
                while current.position < place and current.take() is not _END:
                    pass
            except Exception:  # The epoch will meet it again, in its turn.
                return _Pass(read(place // length), place, place)
            if current.position == place:
                return current
            self._size, current = current.position - current.start, None

    def values(
        self, read: Callable[[int], Iterator[T]], length: int, epoch: int
    ) -> Generator[T, None, None]:
        """Yields up to `length` values. `read` starts a pass over the source, given the epoch."""
        first = max(epoch, 0) * length
        current = self._seek(read, length, first)
        end = first + length
        with contextlib.suppress(GeneratorExit):
            while current.position < end:
                if (value := current.take()) is _END:
                    self._size = current.position - current.start
                    if current.start >= first:
                        return
                    current = _Pass(read(epoch), current.position, current.position)
                    continue
                if current.position == end and self._looks_ahead and current.has_ended():
                    self._size = end - current.start
                yield value
        # A rank may stop a few values early. An epoch that is broken off lets go of the source.
        if current.position - first > length // 2 and (self._size is None or self._size > length):
            self._paused[os.getpid()] = current


def alternating(
    read: Callable[[], Generator[T, None, None]], count: int, epoch: int
) -> Generator[T, None, None]:
    """Yields up to `count` values of a rank whose share may differ in each epoch.

    Even epochs give the first ones. Odd epochs count the values, and give later ones if there are
    more.
    """
    start = 0
    if epoch % 2:
        later = 0
        # The epoch will meet an error again, in its turn.
        with contextlib.suppress(Exception), contextlib.closing(read()) as values:
            later = sum(1 for _ in itertools.islice(values, count, (abs(epoch) + 1) * count))
        start = min(later, count) + window_start(later, count, epoch // 2)
    with contextlib.closing(read()) as values:
        yield from itertools.islice(values, start, start + count)
