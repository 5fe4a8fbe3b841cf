"""The generators from which a foreign sampler may draw, so that a resumed epoch draws the same."""

from __future__ import annotations

import base64
import contextlib
import json
import pickle
import random
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base.frameworks import loaded

_GLOBAL = "global "


def _own_state(generator: Any) -> Any:
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate()
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return bytes(generator.get_state().numpy())


def _encoded(state: Any) -> bytes:
    if isinstance(state, bytes):
        return state
    return json.dumps(state, default=np.ndarray.tolist).encode()


def _state_of(generator: Any) -> bytes:
    return _encoded(_own_state(generator))


def _set_state(generator: Any, state: bytes) -> None:
    if generator is random or isinstance(generator, random.Random):
        version, words, gauss = json.loads(state)
        generator.setstate((version, tuple(words), gauss))
    elif generator is np.random or isinstance(generator, np.random.RandomState):
        generator.set_state(json.loads(state))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = json.loads(state)
    else:
        torch = loaded("torch")
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))


def _as_text(states: dict[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(zlib.compress(s)).decode() for name, s in states.items()}


def _from_text(texts: dict[str, str]) -> dict[str, bytes]:
    return {name: zlib.decompress(base64.b64decode(text)) for name, text in texts.items()}


def libraries_in(moments: dict[str, dict[str, str]]) -> set[str]:
    """Returns the libraries whose global generators the moments hold."""
    names = (name for moment in moments.values() for name in moment)
    return {name.removeprefix(_GLOBAL) for name in names if name.startswith(_GLOBAL)}


class Draws(NamedTuple):
    """The states of the generators that something has moved."""

    before: dict[str, bytes]
    after: dict[str, bytes]


class Generators:
    """Those that some objects hold, and the libraries' global ones."""

    def __init__(self, holders: Iterable[Any]) -> None:
        torch = loaded("torch")
        kinds = (random.Random, np.random.RandomState, np.random.Generator)
        self._named: dict[str, Any] = {_GLOBAL + "python": random, _GLOBAL + "numpy": np.random}
        if torch is not None:
            self._named[_GLOBAL + "torch"] = torch.default_generator
        for depth, holder in enumerate(holders):
            for name, value in getattr(holder, "__dict__", {}).items():
                is_generator = type(value) in kinds or (torch and type(value) is torch.Generator)
                if is_generator and not any(value is known for known in self._named.values()):
                    self._named[f"{depth} {name}"] = value

    def states(self) -> dict[str, bytes]:
        return {name: _state_of(generator) for name, generator in self._named.items()}

    def restore(self, states: dict[str, bytes]) -> None:
        for name in states.keys() & self._named.keys():
            _set_state(self._named[name], states[name])

    def changed_since(self, states: dict[str, bytes]) -> dict[str, bytes]:
        return {name: state for name, state in self.states().items() if state != states[name]}

    def save_own(self) -> dict[str, str]:
        own = (item for item in self._named.items() if not item[0].startswith(_GLOBAL))
        return _as_text({name: _state_of(generator) for name, generator in own})

    def save_global(self, libraries: Iterable[str]) -> dict[str, str]:
        names = (_GLOBAL + library for library in libraries)
        return _as_text({name: _state_of(self._named[name]) for name in names})

    def load(self, texts: dict[str, str]) -> None:
        try:
            self.restore(_from_text(texts))
        except (zlib.error, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError("the state is damaged: its 'generators' are wrong") from error

    def load_global(self, texts: dict[str, str], libraries: Iterable[str]) -> None:
        names = {_GLOBAL + library for library in libraries}
        self.load({name: texts[name] for name in names & texts.keys()})

    @contextlib.contextmanager
    def undoing(self, draws: Draws) -> Iterator[None]:
        """Notes what the body draws, and leaves the generators as they were."""
        before = self.states()
        try:
            yield
        finally:
            draws.after.update(self.changed_since(before))
            draws.before.update({name: before[name] for name in draws.after})
            self.restore(draws.before)

    @contextlib.contextmanager
    def repeatable(self, moments: dict[str, dict[str, str]], moment: str) -> Iterator[None]:
        """Notes in `moments` the states from which the body draws. If they are there already, it
        draws from those, and the global generators are left as they were."""
        if moment not in moments:
            # Few generators move, and pickles tell which in a fraction of the time of JSON.
            states = {name: _own_state(generator) for name, generator in self._named.items()}
            yield
            moved = {
                name: _encoded(state)
                for name, state in states.items()
                if pickle.dumps(state) != pickle.dumps(_own_state(self._named[name]))
            }
            moments[moment] = _as_text(moved)
            return
        before = self.states()
        self.restore(saved := _from_text(moments[moment]))
        try:
            yield
        finally:
            self.restore({n: before[n] for n in saved if n.startswith(_GLOBAL) and n in before})
