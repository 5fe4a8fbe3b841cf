"""Runs the native parts of any transform in C, from inside someone's Python code."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base import deferring
from .._base.frameworks import is_tensor
from .._base.patches import look_again, transforming_patch
from .._base.recognition import HOOK_ATTRIBUTES, Unsupported, is_ours, known_class, public_name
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
from ._trace import Trace
from ._traits import converts_to_interleaved, ends_interleaved

_COMPOSES = (
    "fastloader.transforms.Compose",
    "torchvision.transforms.transforms.Compose",
    "torchvision.transforms.v2.Compose",
)
_TRANSFORM_MODULES = ("torchvision.transforms.", "timm.data.", "torch.nn.modules.container")
# Pillow and torch do these in less time than it takes to hand them an image.
_FLIPPING = {"compose", "random_apply", "random_flip"}
_TRIVIAL = _FLIPPING | {"center_crop", "random_crop", "pad"}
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


def _refusal(step: Any) -> str | None:
    """Returns None if the step has a lowering. Otherwise says why, or "" for an unknown class."""
    try:
        return None if known_class(step, registered_classes()) else ""
    except Unsupported as reason:
        return str(reason)


def _settings(value: Any, depth: int = 0) -> Iterator[Any]:
    """The dicts, lists and arrays that hold a transform's settings."""
    if _has_settings(value):
        yield vars(value)
        # A torch module has a dozen dicts for hooks, of which most never run in a transform.
        value = tuple(
            item
            for name, item in vars(value).items()
            if "_hooks" not in name or name in HOOK_ATTRIBUTES
        )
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


def _only_flips(node: Node) -> bool:
    return node.op in _FLIPPING and all(map(_only_flips, node.children))


def lower_exactly(steps: Sequence[Any], spec: SampleSpec) -> Program:
    program = lower_all(steps, spec)
    if not program.is_ours and not (program.draws_exactly and can_draw_as(program.generators)):
        raise Unsupported("C cannot draw from its library's generator as it does")
    return program


def _title(step: Any) -> str:
    return getattr(step, "__name__", type(step).__name__)


def _surroundings() -> tuple[object, ...]:
    """What a lowering depends on besides the transform."""
    return default_dtype(), transforming_patch()


@dataclass(frozen=True)
class _Run:
    """Steps that C takes together."""

    compiled: Compiled
    end: int
    titles: tuple[str, ...]


class Prepared:
    """A transform's native runs, for as long as its settings stay as they are."""

    def __init__(self, transform: Any) -> None:
        self.transform = transform  # which keeps its id from being reused
        self.steps = steps_of(transform)
        self._surroundings = _surroundings()
        settings = list(_settings(transform))
        self._containers = [held for held in settings if isinstance(held, dict | list)]
        self._arrays = [held for held in settings if not isinstance(held, dict | list)]
        self._snapshot = [held.copy() for held in self._containers], self._array_values()
        # Reading an image loads it, which must not happen before a step of the user's own.
        self.refusals = [_refusal(step) for step in self.steps]
        self._runs: dict[tuple[object, ...], _Run | str] = {}

    def _array_values(self) -> list[Any]:
        return [array.tolist() for array in self._arrays]

    def is_current(self) -> bool:
        if self._surroundings != _surroundings():
            return False
        try:
            return (self._containers, self._array_values()) == self._snapshot
        except Exception:  # an array was replaced, and has no truth value to give
            return False

    def _longest_program(self, start: int, spec: SampleSpec) -> tuple[Program, int]:
        """Raises Unsupported if not even the first step is native."""
        for end in range(len(self.steps), start + 1, -1):
            with contextlib.suppress(Unsupported):
                return lower_exactly(self.steps[start:end], spec), end
        return lower_exactly(self.steps[start : start + 1], spec), start + 1

    def _compile(self, start: int, given: Input) -> _Run | str:
        try:
            program, end = self._longest_program(start, given.spec)
        except Unsupported as reason:
            return str(reason)
        # C never writes to its input, but the caller may count on that.
        if program.writes_to_input:
            return ""
        if not isinstance(given.image, Trace) and _is_trivial(program.root):
            return ""
        steps = self.steps[start:end]
        # A deferred PIL image records a flip itself, which is quicker than copying a generator.
        if given.spec.kind is ImageType.PIL and not program.is_ours and _only_flips(program.root):
            return ""
        interleaved = given.is_interleaved or (
            given.spec.kind is ImageType.PIL and converts_to_interleaved(steps)
        )
        interleaved = (
            not all(map(is_ours, steps))
            and all(view.channels == 3 for view in program.result.images)
            and ends_interleaved(program, interleaved)
        )
        return _Run(Compiled(program, interleaved, stands_in=True), end, tuple(map(_title, steps)))

    def run_from(self, start: int, given: Input) -> _Run | str:
        """Returns the run that begins at this step, or why there is none if that is of interest."""
        spec, is_deferred = given.spec, isinstance(given.image, Trace)
        key = start, spec.kind, spec.channels, spec.dtype, given.is_interleaved, is_deferred
        if key not in self._runs:
            self._runs[key] = self._compile(start, given)
        return self._runs[key]


_prepared: dict[int, Prepared] = {}


def prepare(transform: Any) -> Prepared:
    prepared = _prepared.get(id(transform))
    if prepared is None or not prepared.is_current():
        if len(_prepared) >= _MAX_REMEMBERED:
            _prepared.clear()
        prepared = _prepared[id(transform)] = Prepared(transform)
    return prepared


def _may_fail_to_load(given: Input) -> bool:
    """Whether it is a file that the hooks have left to Pillow, which raises amid the draws."""
    return bool(getattr(given.image, "tile", None)) and deferring.state.fetch is not None


def call_natively(transform: Any, image: Any, original: Callable[[Any, Any], Any]) -> Any:
    """Returns `original(transform, image)`, with the same draws from the libraries' generators.

    While a loader fetches, the result may be deferred.
    """
    prepared, position = prepare(transform), 0
    while position < len(prepared.steps):
        step, refusal = prepared.steps[position], prepared.refusals[position]
        if refusal is None:
            try:
                given = read_input(image)
                run = "" if _may_fail_to_load(given) else prepared.run_from(position, given)
                if not isinstance(run, str):
                    image, position = run.compiled(given), run.end
                    for title in run.titles:
                        deferring.ran_in_c(title)
                    continue
                refusal = run
            except (Unsupported, ValueError):
                pass  # Nothing was drawn, so the original can go on, or complain in its own words.
        if refusal and step is transform:  # A step's own call comes here again, if it is hooked.
            deferring.declined(_title(step), refusal)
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
