"""Where a transform that is called on one sample gets its randomness."""

from __future__ import annotations

import enum
import os
import random
import threading
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._common.frameworks import loaded

_WORDS = 624
# For each generator an FlTwister: its words, its position, and torch's spare normal number.
States = NDArray[np.uint32]
_STATE_SIZE = _WORDS + 4
_SPARE, _HAS_SPARE = slice(_WORDS + 1, _WORDS + 3), _WORDS + 3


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


def call_keyed(key: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """The transforms that the function calls draw from a sample's key, and so repeat on any thread.

    A key that stayed behind would decide every later draw on this thread and in forked workers.
    Ctrl-C can skip a `finally` or the end of a `with`, so the key is taken back once more.
    """
    outer = _ticket.key, _ticket.calls
    try:
        try:
            _ticket.key, _ticket.calls = key, 0
            return function(*arguments)
        finally:
            _ticket.key, _ticket.calls = outer
    except KeyboardInterrupt:
        _ticket.key, _ticket.calls = outer
        raise


def _borrow_torch(row: States) -> Callable[[], None]:
    generator = loaded("torch").default_generator
    state = generator.get_state()
    # In 64-bit words: the seed; how many numbers are left, plus one; the position; the twister;
    # three doubles, of which the second is the spare normal number; whether there is one.
    words = state.numpy().view(np.uint64)
    left = words[1:2].view(np.int32)
    row[:_WORDS] = words[3 : 3 + _WORDS]
    if had_spare := words[_WORDS + 6]:
        row[_SPARE], row[_HAS_SPARE] = words[_WORDS + 4 : _WORDS + 5].view(np.uint32), 1
    row[_WORDS] = _WORDS + 1 - left[0]

    def give_back() -> None:
        words[3 : 3 + _WORDS] = row[:_WORDS]
        words[2] = position = int(row[_WORDS])
        left[0] = _WORDS + 1 - position
        if (has_spare := row[_HAS_SPARE]) or had_spare:
            words[_WORDS + 6] = has_spare
            words[_WORDS + 4 : _WORDS + 5].view(np.uint32)[:] = row[_SPARE]
        generator.set_state(state)

    return give_back


def _borrow_python(row: States) -> Callable[[], None]:
    version, words, spare_gaussian = random.getstate()
    twister = row[: _WORDS + 1]
    twister[:] = words
    return lambda: random.setstate((version, tuple(twister.tolist()), spare_gaussian))


def _borrow_numpy(row: States) -> Callable[[], None]:
    state: Any = np.random.get_state()
    name, row[:_WORDS], row[_WORDS], *spare_gaussian = state

    def give_back() -> None:
        advanced: Any = (name, row[:_WORDS], int(row[_WORDS]), *spare_gaussian)
        np.random.set_state(advanced)

    return give_back


_BORROW = (_borrow_torch, _borrow_python, _borrow_numpy)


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
        give_backs = [_BORROW[generator](states[generator]) for generator in generators]
        before = states.copy()
        advance(states)
        for give_back in give_backs:
            give_back()
    return before
