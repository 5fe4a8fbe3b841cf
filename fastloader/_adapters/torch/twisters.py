"""The Mersenne Twisters of torch, Python and NumPy as a worker of torch's has them, for C.

This module does not import torch.
"""

import base64
import contextlib
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..._base.frameworks import loaded
from ...transforms._generators import STATE_SIZE, WORDS, Generator, States
from .. import global_generators

_WORDS_AS_TEXT = 4 * WORDS * 4 // 3  # In base64 they end with a whole character.
# The Trainer seeds each of these that is installed.
_ACCELERATORS = ("cuda", "xpu", "mlu", "musa", "npu", "hpu")


def _no_states() -> States:
    return np.zeros((len(Generator), STATE_SIZE), np.uint32)


def _read_numpy(generator: np.random.RandomState, row: States) -> None:
    _, row[:WORDS], row[WORDS], *_ = generator.get_state()


def read_global(generators: Iterable[Generator]) -> States:
    """Returns the states of these global generators. The other rows are zeros."""
    states = _no_states()
    for generator in generators:
        states[generator] = np.frombuffer(global_generators.twister(generator), np.uint32)
    return states


def write_global(states: States, generators: Iterable[Generator]) -> None:
    for generator in generators:
        global_generators.set_twister(generator, states[generator].tobytes())


def moved(before: States, after: States) -> list[Generator]:
    return list(itertools.compress(Generator, (before != after).any(axis=1)))


def as_text(states: States, generators: Iterable[Generator]) -> dict[str, str]:
    return {g.name.lower(): base64.b64encode(states[g].astype("<u4")).decode() for g in generators}


def from_text(texts: Mapping[str, str], states: States) -> None:
    """Overwrites the rows that `texts` names."""
    for name, text in texts.items():
        states[Generator[name.upper()]] = np.frombuffer(base64.b64decode(text), "<u4")


def global_texts(generators: Iterable[Generator]) -> dict[str, str]:
    """Returns these global generators as `as_text` would, without any that is no twister."""
    states = ((generator, global_generators.twister(generator)) for generator in generators)
    return {g.name.lower(): base64.b64encode(state).decode() for g, state in states if state}


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Returns the new texts without the words that they share with the old, as most do."""
    return {
        name: text.removeprefix(old.get(name, "")[:_WORDS_AS_TEXT]) for name, text in new.items()
    }


def changed(old: dict[str, str], changes: Mapping[str, str]) -> dict[str, str]:
    """Returns the old texts with those changes."""
    whole = {name: text for name, text in changes.items() if len(text) > _WORDS_AS_TEXT}
    ends = {n: old[n][:_WORDS_AS_TEXT] + changes[n] for n in changes.keys() & old.keys()}
    return old | ends | whole


def set_global_texts(texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        global_generators.set_twister(Generator[name.upper()], base64.b64decode(text))


@contextlib.contextmanager
def repeatable(moments: dict[str, dict[str, str]], moment: str, repeats: bool) -> Iterator[None]:
    """Notes in `moments` the global generators from which the body draws, if it does.

    If it `repeats`, it draws from those, and the generators are left as they were.
    """
    if repeats and moment in moments:
        with global_generators.borrowed():
            set_global_texts(moments[moment])
            yield
        return
    before = global_generators.save()
    yield
    if not repeats and (drawn := global_generators.moved(before, global_generators.save())):
        with global_generators.borrowed():
            global_generators.restore(before)
            moments[moment] = global_texts(drawn)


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
    with global_generators.borrowed(), _seeding_only_the_cpu():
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
