"""Where a transform that is called on one sample gets its randomness."""

from __future__ import annotations

import contextlib
import enum
import os
import random
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.frameworks import loaded

WORDS = 624
# For each generator an FlTwister: its words, its position, and torch's spare normal number.
States = NDArray[np.uint32]
_STATE_SIZE = WORDS + 4
SPARE, HAS_SPARE = slice(WORDS + 1, WORDS + 3), WORDS + 3


class Generator(enum.IntEnum):
    """In the order of FlGenerator."""

    TORCH = 0
    PYTHON = 1
    NUMPY = 2


class _Ticket(threading.local):
    key: int | None = None
    calls = 0


_ticket = _Ticket()
_lock = threading.Lock()  # so that two threads never draw the same numbers


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


@contextlib.contextmanager
def keyed(key: int) -> Iterator[None]:
    """Transforms on this thread draw from a sample's key, and so repeat on any thread."""
    outer = _ticket.key, _ticket.calls
    _ticket.key, _ticket.calls = key, 0
    try:
        yield
    finally:
        _ticket.key, _ticket.calls = outer


def _borrow_python(row: States) -> Callable[[], None]:
    version, words, spare_gaussian = random.getstate()
    twister = row[: WORDS + 1]
    twister[:] = words
    return lambda: random.setstate((version, tuple(twister.tolist()), spare_gaussian))


def _borrow_numpy(row: States) -> Callable[[], None]:
    state: Any = np.random.get_state()
    name, row[:WORDS], row[WORDS], *spare_gaussian = state

    def give_back() -> None:
        advanced: Any = (name, row[:WORDS], int(row[WORDS]), *spare_gaussian)
        np.random.set_state(advanced)

    return give_back


# Each copies a generator's state into a row, and returns a function that copies it back.
# The torch adapter adds the one for torch.
BORROWERS = {Generator.PYTHON: _borrow_python, Generator.NUMPY: _borrow_numpy}


def default_dtype() -> object:
    torch = loaded("torch")
    return torch and torch.get_default_dtype()


def can_draw_as(generators: Collection[Generator]) -> bool:
    """torch draws numbers of its default type, and C draws as it does for float32."""
    torch = loaded("torch")
    return Generator.TORCH not in generators or not torch or default_dtype() is torch.float32


def fresh_key() -> int:
    """From the thread's sample, else from torch's generator, else from Python's."""
    if _ticket.key is not None:
        _ticket.calls += 1
        return _core.key(_ticket.key, _ticket.calls)
    torch = loaded("torch")
    if torch is None:
        return random.getrandbits(64)
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


def python_random() -> random.Random:
    return random.Random(fresh_key())


def randomness(
    generators: Collection[Generator],
    exactly: bool,
    is_ours: bool,
    advance: Callable[[States], object],
) -> int | States:
    """A key or generators' states for one call. `advance` makes the call's draws on states.

    Other libraries' transforms always use those libraries' generators, which scripts reseed.
    """
    if not generators:
        return 0
    if not exactly or (is_ours and _ticket.key is not None) or loaded("torch") is None:
        return fresh_key()
    states = np.zeros((len(Generator), _STATE_SIZE), np.uint32)
    with _lock:
        give_backs = [BORROWERS[generator](states[generator]) for generator in generators]
        before = states.copy()
        advance(states)
        for give_back in give_backs:
            give_back()
    return before
