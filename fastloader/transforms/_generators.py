"""Supplies the randomness of a transform that is called on one sample."""

from __future__ import annotations

import ctypes
import enum
import functools
import os
import random
import struct
import threading
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.frameworks import loaded
from .._base.recognition import Unsupported

Result = TypeVar("Result")
WORDS = 624
# Each row is a generator's FlTwister: its words, its position, and its spare normal number.
States = NDArray[np.uint32]
STATE_SIZE = WORDS + 4
_ROW = struct.Struct(f"={4 * WORDS}sIdI")


class Generator(enum.IntEnum):
    """Names a library's random generator, in the order of FlGenerator."""

    TORCH = 0
    PYTHON = 1
    NUMPY = 2


class _SampleKey(threading.local):
    key: int | None = None
    calls = 0


_sample = _SampleKey()
_lock = threading.Lock()  # It keeps two threads from drawing the same numbers, and guards these.
_states = np.zeros((len(Generator), STATE_SIZE), np.uint32)
_rows = list(_states)


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


def call_keyed(key: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function whose transforms draw from a sample's key, and so repeat on any thread.

    A key that stayed behind would decide every later draw on this thread and in forked workers.
    Ctrl-C can skip a `finally` or the end of a `with`, so the key is taken back once more.
    """
    outer = _sample.key, _sample.calls
    try:
        try:
            _sample.key, _sample.calls = key, 0
            return function(*arguments)
        finally:
            _sample.key, _sample.calls = outer
    except KeyboardInterrupt:
        _sample.key, _sample.calls = outer
        raise


def _load_python_state(row: States) -> Callable[[], None]:
    version, _, old_spare = state = random.getstate()
    _core.read_python_state(row, state)
    old_words, old_position, _, _ = _ROW.unpack(row.data)

    def write_back() -> None:
        new_words, position, spare, has_spare = _ROW.unpack(row.data)
        spare = spare if has_spare else None
        if new_words == old_words and position >= old_position:
            # The words have not been renewed, so using some up is quicker than setting them all.
            random.getrandbits(32 * (position - old_position))
            if spare != old_spare:
                cast(Any, random.gauss).__self__.gauss_next = spare
        else:
            random.setstate((version, tuple(row[: WORDS + 1].tolist()), spare))

    return write_back


@functools.lru_cache(1)
def _twister_of(generator: np.random.BitGenerator) -> States:
    """Returns a view of the words and the position. NumPy's get_state() is a hundred times slower.

    The cache keeps the generator, which owns that memory, alive.
    """
    if type(generator) is not np.random.MT19937:
        raise Unsupported(f"NumPy's global generator is a {type(generator).__name__}")
    memory = (ctypes.c_uint32 * (WORDS + 1)).from_address(generator.ctypes.state_address)
    return np.frombuffer(memoryview(memory), np.uint32)


def _load_numpy_state(row: States) -> Callable[[], None]:
    generator = np.random.get_bit_generator()  # type: ignore[attr-defined]
    row[: WORDS + 1] = twister = _twister_of(generator)

    def write_back() -> None:
        with generator.lock:  # A thread whose position moved in mid-draw would run past the words.
            np.copyto(twister, row[: WORDS + 1])

    return write_back


# Each copies a generator's state into a row, and returns a function that copies it back.
# The torch adapter adds the one for torch.
STATE_LOADERS = {Generator.PYTHON: _load_python_state, Generator.NUMPY: _load_numpy_state}


def default_dtype() -> object:
    torch = loaded("torch")
    return torch and torch.get_default_dtype()


def can_draw_as(generators: Collection[Generator]) -> bool:
    """Whether C can copy these generators. It draws as torch does if float32 is the default."""
    torch = loaded("torch")
    return Generator.TORCH not in generators or not torch or default_dtype() is torch.float32


@functools.cache
def knows_torchs_multinomial() -> bool:
    """Whether it is made of the exponential numbers that C draws. Some builds use MKL's."""
    torch = loaded("torch")
    weights, generator = torch.ones(8, dtype=torch.float32, device="cpu"), torch.Generator()
    torch.multinomial(weights, 1, generator=generator.manual_seed(0))
    after = generator.get_state()
    torch.rand(8, dtype=torch.float64, device="cpu", generator=generator.manual_seed(0))
    return bool(after.equal(generator.get_state()))


def fresh_key() -> int:
    """Returns a key from the thread's sample, else from torch's generator, else from Python's."""
    if _sample.key is not None:
        _sample.calls += 1
        return _core.key(_sample.key, _sample.calls)
    torch = loaded("torch")
    if torch is None:
        return random.getrandbits(64)
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


def python_random() -> random.Random:
    return random.Random(fresh_key())


def drawing(
    generators: Collection[Generator],
    exactly: bool,
    is_ours: bool,
    draw: Callable[[int | States], Result],
) -> Result:
    """Returns `draw(random)`, where `random` is a key, or generators' states that it advances.

    It may not keep the states. If it raises, the generators stay as they were. Other libraries'
    transforms always use those libraries' generators, which scripts reseed.
    """
    if not generators:
        return draw(0)
    if not exactly or (is_ours and _sample.key is not None) or loaded("torch") is None:
        return draw(fresh_key())
    with _lock:
        write_backs = [STATE_LOADERS[generator](_rows[generator]) for generator in generators]
        result = draw(_states)
        for write_back in write_backs:
            write_back()
    return result
