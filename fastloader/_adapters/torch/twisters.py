"""The Mersenne Twisters of torch, Python and NumPy as a worker of torch's has them, for C.

This module does not import torch.
"""

import base64
import contextlib
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._base.frameworks import loaded
from ...transforms._generators import (
    HAS_SPARE,
    SPARE,
    STATE_LOADERS,
    STATE_SIZE,
    WORDS,
    Generator,
    States,
)

# The Trainer seeds each of these that is installed.
_ACCELERATORS = ("cuda", "xpu", "mlu", "musa", "npu", "hpu")


def _no_states() -> States:
    return np.zeros((len(Generator), STATE_SIZE), np.uint32)


def _read_numpy(generator: Any, row: States) -> None:
    """Reads the spare normal number too, which the user's own code may leave."""
    _, row[:WORDS], row[WORDS], row[HAS_SPARE], row[SPARE].view(np.float64)[0] = (
        generator.get_state()
    )


def read_global(generators: Iterable[Generator]) -> States:
    """Returns the states of these global generators. The other rows are zeros."""
    states = _no_states()
    for generator in generators:
        if generator is Generator.NUMPY:
            _read_numpy(np.random, states[generator])
        else:
            STATE_LOADERS[generator](states[generator])
    return states


def write_global(states: States, generators: Iterable[Generator]) -> None:
    for generator in generators:
        row = states[generator]
        if generator is Generator.NUMPY:
            spare = float(row[SPARE].view(np.float64)[0])
            np.random.set_state(("MT19937", row[:WORDS], int(row[WORDS]), row[HAS_SPARE], spare))
        else:
            write_back = STATE_LOADERS[generator](copy := np.zeros_like(row))
            copy[:] = row
            write_back()


def moved(before: States, after: States) -> list[Generator]:
    return list(itertools.compress(Generator, (before != after).any(axis=1)))


def as_text(states: States, generators: Iterable[Generator]) -> dict[str, str]:
    return {g.name.lower(): base64.b64encode(states[g].astype("<u4")).decode() for g in generators}


def from_text(texts: Mapping[str, str], states: States) -> None:
    """Overwrites the rows that `texts` names."""
    for name, text in texts.items():
        states[Generator[name.upper()]] = np.frombuffer(base64.b64decode(text), "<u4")


class _Saved(NamedTuple):
    torch: Any
    python: Any
    numpy: Any

    @staticmethod
    def now() -> "_Saved":
        torch = loaded("torch").default_generator
        return _Saved(torch.get_state(), random.getstate(), np.random.get_state(legacy=False))

    def is_current(self) -> bool:
        now = _Saved.now()
        return bool(self.torch.equal(now.torch)) and (
            (self.python, _comparable(self.numpy)) == (now.python, _comparable(now.numpy))
        )

    def restore(self) -> None:
        loaded("torch").default_generator.set_state(self.torch)
        random.setstate(self.python)
        np.random.set_state(self.numpy)


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return list(map(_comparable, state.values()))
    return state.tobytes() if isinstance(state, np.ndarray) else state


@contextlib.contextmanager
def borrowed_globals() -> Iterator[Callable[[], bool]]:
    """Puts the global generators back after the block, which can ask if they are still unmoved."""
    saved = _Saved.now()
    try:
        yield saved.is_current
    finally:
        saved.restore()


def worker_states(base_seed: int, worker: int, init: Callable[[int], None] | None) -> States:
    """Returns the generators with which a worker starts. `init` must do nothing but seed them."""
    seed, states = base_seed + worker, _no_states()
    numpy = np.random.RandomState(seed & 0xFFFFFFFF)  # torch fills its twister in the same way.
    _read_numpy(numpy, states[Generator.TORCH])
    states[Generator.PYTHON, : WORDS + 1] = random.Random(seed).getstate()[1]
    entropy = [worker, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
    numpy.seed(np.random.SeedSequence(entropy).generate_state(4))
    _read_numpy(numpy, states[Generator.NUMPY])
    if init is None:
        return states
    with borrowed_globals(), _seeding_only_the_cpu():
        loaded("torch").manual_seed(seed)  # The function asks torch for this seed.
        write_global(states, (Generator.PYTHON, Generator.NUMPY))
        init(worker)
        return read_global(Generator)


@contextlib.contextmanager
def _seeding_only_the_cpu() -> Iterator[None]:
    """In a worker process, seeding would not reach the accelerators of the training loop."""
    torch = loaded("torch")
    stand_ins: list[tuple[Any, str, Any]] = [
        (torch, "manual_seed", torch.default_generator.manual_seed),
        *((vars(torch).get(name), "manual_seed_all", lambda _: None) for name in _ACCELERATORS),
    ]
    with contextlib.ExitStack() as restore:
        for module, name, stand_in in stand_ins:
            if hasattr(module, name):
                restore.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, stand_in)
        yield
