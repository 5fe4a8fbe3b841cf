"""Saves, restores and seeds the global generators of torch, Python and NumPy in microseconds.

That is done for every batch, and Python's and NumPy's own calls for it take longer than a batch of
small samples does. So their twisters are read and written where they lie.
This module does not import torch.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import pickle
import random
import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._base.frameworks import loaded
from ..transforms._generators import STATE_LOADERS, STATE_SIZE, WORDS, Generator

Result = TypeVar("Result")
# Each generator's state, in the order of Generator.
Saved = tuple[Any, Any, Any]

_numpys_bits = np.random.get_bit_generator  # type: ignore[attr-defined]
_TWISTER_BYTES = 4 * WORDS
# An FlTwister ends with a spare normal number, and whether it has one.
_SPARE = struct.Struct("=dI")


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B")


def _nothing(*_: Any) -> None:
    """Stands in for a call of a generator that is not there."""


def _scratch() -> memoryview:
    """Stands in for the memory of such a generator."""
    return memoryview(bytearray(4 * _TWISTER_BYTES))


def _offset(content: bytes, inside: object) -> int:
    """Finds a field of a C object by its content, so that no layout is taken on trust."""
    return ctypes.string_at(id(inside), type(inside).__basicsize__).index(content)


class _Python:
    """`random`'s generator, which holds its position and then its words."""

    def __init__(self) -> None:
        probe = random.Random(0)
        *words, position = probe.getstate()[1]
        offset = _offset(struct.pack(f"=i{WORDS}I", position, *words), probe)
        self._generator: Any = random.getstate.__self__  # type: ignore[attr-defined]
        self._memory = _memory(id(self._generator) + offset, 4 + _TWISTER_BYTES)
        self.parts = self._generator, "gauss_next", self._memory

    def save(self) -> Any:
        return _core.get_python_twister(self._generator, self._memory), self._generator.gauss_next

    def restore(self, saved: Any) -> None:
        memory, self._generator.gauss_next = saved
        _core.set_python_twister(self._generator, self._memory, memory)

    def twister(self) -> bytes:
        memory, spare = self.save()
        twister: bytes = memory[4:] + memory[:4] + _SPARE.pack(spare or 0, spare is not None)
        return twister

    def set_twister(self, twister: bytes) -> None:
        spare, has_spare = _SPARE.unpack(twister[-_SPARE.size :])
        memory = twister[_TWISTER_BYTES : _TWISTER_BYTES + 4] + twister[:_TWISTER_BYTES]
        self.restore((memory, spare if has_spare else None))


class _NumPy:
    """`numpy.random`'s twister, which holds its words and then its position."""

    _KEPT = struct.Struct("=I4xd")  # The RandomState around it keeps the spare normal number.

    def __init__(self, bits: Any) -> None:
        probe, spare = np.random.RandomState(0), 0.123456789
        probe.set_state(("MT19937", np.ones(WORDS, np.uint32), 0, 1, spare))
        offset = _offset(self._KEPT.pack(1, spare), probe)
        self._bits, self._lock = bits, bits.lock  # Other threads draw without the GIL.
        self._memory = _memory(bits.ctypes.state_address, _TWISTER_BYTES + 4)
        self._generator = np.random.get_state.__self__  # type: ignore[attr-defined]
        self._spare = _memory(id(self._generator) + offset, self._KEPT.size)
        self.parts = bits.lock.acquire, bits.lock.release, self._memory, self._spare

    def save(self) -> Any:
        return self._memory.tobytes(), self._spare.tobytes()

    def restore(self, saved: Any) -> None:
        with self._lock:
            self._memory[:], self._spare[:] = saved

    def twister(self) -> bytes:
        has_spare, spare = self._KEPT.unpack(self._spare)
        return self._memory.tobytes() + _SPARE.pack(spare, has_spare)

    def set_twister(self, twister: bytes) -> None:
        spare, has_spare = _SPARE.unpack(twister[-_SPARE.size :])
        self.restore((twister[: -_SPARE.size], self._KEPT.pack(has_spare, spare)))


class _ReplacedNumPy:
    """Serves a script that has given `numpy.random` another kind of generator than a twister."""

    parts = _nothing, _nothing, _scratch(), _scratch()

    def save(self) -> Any:
        return pickle.dumps(np.random.get_state(legacy=False))

    def restore(self, saved: Any) -> None:
        np.random.set_state(pickle.loads(saved))

    def seed(self, key: int) -> None:
        np.random.seed(key)
        np.random.set_state(np.random.get_state(legacy=False) | {"has_gauss": 0})

    def call_seeded(self, key: int, function: Callable[[Any], Result], argument: Any) -> Result:
        saved = self.save()
        try:
            self.seed(key)
            return function(argument)
        finally:
            self.restore(saved)

    def twister(self) -> bytes:
        return b""

    def set_twister(self, twister: bytes) -> None:
        """It has none."""


class _Torch:
    """torch's generator for the CPU, whose own calls are quick enough."""

    def __init__(self, torch: Any) -> None:
        generator = torch.default_generator
        self.save, self.restore = generator.get_state, generator.set_state
        state = torch.Generator().get_state()
        self.parts = self.save, self.restore, state, state.numpy().data

    def twister(self) -> bytes:
        STATE_LOADERS[Generator.TORCH](row := np.zeros(STATE_SIZE, np.uint32))
        return row.tobytes()

    def set_twister(self, twister: bytes) -> None:
        write_back = STATE_LOADERS[Generator.TORCH](row := np.zeros(STATE_SIZE, np.uint32))
        row[:] = np.frombuffer(twister, np.uint32)
        write_back()


class _NoTorch:
    """Stands in while the program has not imported torch."""

    save = restore = staticmethod(_nothing)
    parts = _nothing, _nothing, None, _scratch()


@functools.lru_cache(1)
def _generators_with(torch: Any, bits: Any) -> tuple[Any, Any, Any]:
    numpy = _NumPy(bits) if type(bits) is np.random.MT19937 else _ReplacedNumPy()
    return _Torch(torch) if torch else _NoTorch(), _Python(), numpy


def _generators() -> tuple[Any, Any, Any]:
    return _generators_with(loaded("torch"), _numpys_bits())


@functools.lru_cache(1)
def _parts_with(torch: Any, bits: Any) -> tuple[Any, ...]:
    """Returns what csrc/python/seeding.c needs of the generators."""
    return tuple(part for each in _generators_with(torch, bits) for part in each.parts)


def seed(key: int) -> None:
    """Sets the generators from a key of 64 bits."""
    _core.seed_generators(_parts_with(loaded("torch"), bits := _numpys_bits()), key)
    if type(bits) is not np.random.MT19937:
        _ReplacedNumPy().seed(key)


def call_seeded(function: Callable[[Any], Any], task: tuple[int, Any]) -> Any:
    """Takes a key and the function's argument. It puts the generators back after the call."""
    key, argument = task
    if type(bits := _numpys_bits()) is not np.random.MT19937:
        function = functools.partial(_ReplacedNumPy().call_seeded, key, function)
    return _core.call_seeded(_parts_with(loaded("torch"), bits), key, function, argument)


def save() -> Saved:
    torch, python, numpy = _generators()
    return torch.save(), python.save(), numpy.save()


def restore(saved: Saved) -> None:
    for generator, state in zip(_generators(), saved, strict=True):
        generator.restore(state)


def _content(state: Any) -> bytes:
    return ctypes.string_at(state.data_ptr(), state.numel())  # Tensor.equal is much slower.


def moved(before: Saved, after: Saved) -> list[Generator]:
    differs = (
        before[0] is not None and _content(before[0]) != _content(after[0]),
        before[1] != after[1],
        before[2] != after[2],
    )
    return [generator for generator in Generator if differs[generator]] if any(differs) else []


@contextlib.contextmanager
def borrowed() -> Iterator[Callable[[], list[Generator]]]:
    """Puts the generators back after the block, which can ask which of them it has moved."""
    saved = save()
    try:
        yield lambda: moved(saved, save())
    finally:
        restore(saved)


def twister(generator: Generator) -> bytes:
    """Returns the generator's state as an FlTwister, or nothing if it is no twister."""
    state: bytes = _generators()[generator].twister()
    return state


def set_twister(generator: Generator, state: bytes) -> None:
    _generators()[generator].set_twister(state)
