"""Makes errors name their sample, logs those that an epoch skips, and warns the user."""

import contextlib
import pickle
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_NAMED = "_names_its_file"
_LOST = "_samples_lost"


def with_source(source: str, error: Exception) -> Exception:
    """Returns an error of the same type whose message starts with `source`, the file's name."""
    if getattr(error, "filename", None) or hasattr(error, _NAMED):
        return error
    try:
        is_bare = isinstance(error, MemoryError) and not error.args
        named = type(error)(f"{source}: {'out of memory' if is_bare else error}")
    except Exception:
        named = RuntimeError(f"{source}: {type(error).__name__}: {error}")
    if hasattr(error, _LOST):
        vars(named)[_LOST] = samples_lost(error)
    return already_named(named).with_traceback(error.__traceback__)


def already_named(error: Exception) -> Exception:
    """Marks an error whose message names its file, so that `with_source` leaves it alone."""
    vars(error)[_NAMED] = True
    return error


def with_lost_count(count: int, error: Exception) -> Exception:
    """Marks an error as the cause of `count` lost samples, and returns it."""
    vars(error)[_LOST] = max(count, 1)
    return error


def samples_lost(error: Exception) -> int:
    """Returns the count that `with_lost_count` gave the error, or else 1."""
    return int(vars(error).get(_LOST, 1))


def with_field(name: str, error: Exception) -> Exception:
    """Returns an error that names its field. `with_source` can still add the file to it."""
    named = with_source(f"field {name!r}", error)
    vars(named).pop(_NAMED, None)
    return named


@contextlib.contextmanager
def reading(source: str) -> Iterator[None]:
    """Adds `source`, the file's name, to any error that the block raises."""
    try:
        yield
    except Exception as error:
        raise with_source(source, error) from None


def no_replacement(last_error: Exception) -> RuntimeError:
    """Returns the error for when on_error="replace" runs out of samples to try."""
    return RuntimeError(
        f"found no good sample to replace a bad one. The last to be tried gave "
        f"{type(last_error).__name__}: {last_error}"
    )


@dataclass(frozen=True)
class BadSample:
    """An entry of `loader.errors`.

    Attributes:
        index: The sample's key in its dataset.
        path: The file that it came from, if that is known.
        error: What reading or transforming it raised.
    """

    index: Any
    path: str | None
    error: Exception

    @property
    def lost(self) -> int:
        """The count of lost samples: one, or more for a shard or a source that broke off."""
        return samples_lost(self.error)

    def __str__(self) -> str:
        lost = f" ({self.lost:,} samples are lost)" if self.lost > 1 else ""
        return f"sample {self.index!r}: {type(self.error).__name__}: {self.error}{lost}"


class ErrorLog:
    """Lists the bad samples of one epoch, and raises once more than `limit` are lost."""

    def __init__(self, limit: int | None, counts: Counter[str]) -> None:
        self.entries: list[BadSample] = []
        self._limit = limit
        self._lost = 0
        self._counts = counts

    def add(self, sample: BadSample) -> None:
        """Logs a bad sample, and raises RuntimeError if that passes the limit."""
        # A traceback would keep the sample's frames, and their pixels, alive.
        sample.error.__traceback__ = sample.error.__context__ = None
        self.entries.append(sample)
        self._lost += sample.lost
        self._counts["errors"] += sample.lost
        if self._limit is not None and self._lost > self._limit:
            raise RuntimeError(
                f"more than max_errors={self._limit} bad samples in this epoch, which "
                f"loader.errors lists. The last is {sample}"
            ) from sample.error


def warn_user(message: str, through: str = "fastloader.") -> None:
    """Warns from the user's line that called into fastloader, perhaps `through` another package."""
    level, frame, skipped = 1, sys._getframe(), ("fastloader.", through)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(skipped):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def portable(error: Exception) -> Exception:
    """Returns the error, or a copy of its text if it would not survive the way from a worker."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
