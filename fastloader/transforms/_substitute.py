"""Runs the native parts of any transform in C, from inside someone's Python code."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.frameworks import is_tensor
from .._base.patches import look_again, transforming_patch
from .._base.recognition import Unsupported, is_ours, known_class, public_name
from ._apply import Compiled, Input, read_input
from ._generators import can_draw_as, default_dtype
from ._lowering import (
    Builder,
    ImageType,
    Node,
    Program,
    SampleSpec,
    lower_all,
    lowers,
    registered_classes,
)
from ._traits import converts_to_interleaved, ends_interleaved

_COMPOSES = (
    "fastloader.transforms.Compose",
    "torchvision.transforms.transforms.Compose",
    "torchvision.transforms.v2.Compose",
)
_TRANSFORM_MODULES = ("torchvision.transforms.", "timm.data.", "torch.nn.modules.container")
# Pillow and torch do these in less time than it takes to hand them an image.
_TRIVIAL = {"compose", "random_apply", "random_flip", "center_crop", "random_crop", "pad"}
_TRIVIAL_ON_TENSORS = _TRIVIAL | {"normalize", "random_erasing"}
_MAX_REMEMBERED = 256
_MAX_WATCHED = 16  # values in an array; no native step takes a larger one


def steps_of(transform: Any) -> list[Any]:
    """With nested compositions opened."""
    if isinstance(transform, NativeTransform):
        return steps_of(transform.transform)
    try:
        is_compose = known_class(transform, _COMPOSES)
    except Unsupported:
        is_compose = ""
    if not is_compose or not isinstance(transform.transforms, Sequence):
        return [transform]
    return [step for part in transform.transforms for step in steps_of(part)]


def _has_settings(value: Any) -> bool:
    """Whether a lowering may read its attributes."""
    if not callable(value) or not hasattr(value, "__dict__"):
        return False
    try:
        is_known = bool(known_class(value, registered_classes()))
    except Unsupported:
        return False
    return is_known or type(value).__module__.startswith(_TRANSFORM_MODULES)


def _settings(value: Any, depth: int = 0) -> Iterator[Any]:
    """The dicts, lists and arrays that hold a transform's settings."""
    if _has_settings(value):
        value = vars(value)
    if isinstance(value, dict | list):
        yield value
    elif isinstance(value, np.ndarray) or is_tensor(value):
        yield from [value] * (math.prod(value.shape) <= _MAX_WATCHED)
    if isinstance(value, dict | list | tuple) and depth < 16:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _settings(item, depth + 1)


def _is_trivial(node: Node) -> bool:
    ops = _TRIVIAL_ON_TENSORS if node.on_tensor else _TRIVIAL
    return node.op in ops and all(map(_is_trivial, node.children))


def draws_as_originals(program: Program) -> bool:
    return program.is_ours or (program.draws_exactly and can_draw_as(program.generators))


def _surroundings() -> tuple[object, ...]:
    """What a lowering depends on besides the transform."""
    return default_dtype(), transforming_patch()


@dataclass(frozen=True)
class _Run:
    """Steps that C takes together."""

    compiled: Compiled
    end: int


class _Prepared:
    """A transform's native runs, for as long as its settings stay as they are."""

    def __init__(self, transform: Any) -> None:
        self.transform = transform  # which keeps its id from being reused
        self.steps = steps_of(transform)
        self._surroundings = _surroundings()
        settings = list(_settings(transform))
        self._containers = [held for held in settings if isinstance(held, dict | list)]
        self._arrays = [held for held in settings if not isinstance(held, dict | list)]
        self._snapshot = [held.copy() for held in self._containers], self._array_values()
        self._runs: dict[tuple[Any, ...], _Run | None] = {}

    def _array_values(self) -> list[Any]:
        return [array.tolist() for array in self._arrays]

    def is_current(self) -> bool:
        if self._surroundings != _surroundings():
            return False
        try:
            return (self._containers, self._array_values()) == self._snapshot
        except Exception:  # an array was replaced, and has no truth value to give
            return False

    def _longest_program(self, start: int, spec: SampleSpec) -> tuple[Program, int] | None:
        for end in range(len(self.steps), start, -1):
            try:
                program = lower_all(self.steps[start:end], spec)
            except Unsupported:
                continue
            if draws_as_originals(program):
                return program, end
        return None

    def _compile(self, start: int, given: Input) -> _Run | None:
        if not (found := self._longest_program(start, given.spec)):
            return None
        program, end = found
        if program.writes_to_input:  # C never does, but the caller may count on it.
            return None
        if not given.encoded and _is_trivial(program.root):
            return None
        steps = self.steps[start:end]
        interleaved = given.is_interleaved or (
            given.spec.kind is ImageType.PIL and converts_to_interleaved(steps)
        )
        interleaved = (
            not all(map(is_ours, steps))
            and all(view.channels == 3 for view in program.result.images)
            and ends_interleaved(program, interleaved)
        )
        return _Run(Compiled(program, given, interleaved), end)

    def run_from(self, start: int, given: Input) -> _Run | None:
        key = start, given.is_interleaved, *given.key
        if key not in self._runs:
            self._runs[key] = self._compile(start, given)
        return self._runs[key]


_prepared: dict[int, _Prepared] = {}


def _prepare(transform: Any) -> _Prepared:
    prepared = _prepared.get(id(transform))
    if prepared is None or not prepared.is_current():
        if len(_prepared) >= _MAX_REMEMBERED:
            _prepared.clear()
        prepared = _prepared[id(transform)] = _Prepared(transform)
    return prepared


def call_natively(transform: Any, image: Any, original: Callable[[Any, Any], Any]) -> Any:
    """`original(transform, image)`, with the same draws from the libraries' generators."""
    prepared, position = _prepare(transform), 0
    while position < len(prepared.steps):
        try:
            given = read_input(image)
            if run := prepared.run_from(position, given):
                image, position = run.compiled(given), run.end
                continue
        except (Unsupported, ValueError):
            pass  # nothing was drawn, so the original can go on, or complain in its own words
        step = prepared.steps[position]
        image = original(step, image) if step is transform else step(image)
        position += 1
    return image


class NativeTransform:
    """Stands in for a transform: has its attributes and gives its results."""

    transform: Any

    def __init__(self, transform: Callable[..., Any]) -> None:
        vars(self)["transform"] = transform

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Returns what the wrapped transform would return for these `inputs` and `options`."""
        if len(inputs) != 1 or options:
            return self.transform(*inputs, **options)
        return call_natively(self.transform, inputs[0], lambda step, image: step(image))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "transform":
            raise AttributeError(name)
        return getattr(self.transform, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.transform, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Datasets ask isinstance() to tell torchvision's transforms from other libraries'."""
        return type(self.transform)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return NativeTransform, (self.transform,)

    def __copy__(self) -> NativeTransform:
        return NativeTransform(copy.copy(self.transform))

    def __repr__(self) -> str:
        return f"native({self.transform!r})"


@lowers(public_name(NativeTransform))
def _lower_native(builder: Builder, wrapper: Any) -> None:
    builder.lower(wrapper.transform)


def native(transform: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a stand-in for `transform` that runs each step that fastloader knows in C.

    It releases the GIL, draws from torch's generator as the original does, and works in any loader.
    """
    if not callable(transform):
        raise TypeError(f"native() takes a transform, not {transform!r}")
    look_again()
    return transform if isinstance(transform, NativeTransform) else NativeTransform(transform)
