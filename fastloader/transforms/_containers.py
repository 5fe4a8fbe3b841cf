"""Defines the transforms that choose among, or repeat, other transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._base.recognition import Unsupported
from ._arguments import probability
from ._base import Transform
from ._compose import call_in_sequence, transform_list
from ._generators import Generator, knows_torchs_multinomial, python_random
from ._lowering import Builder, Family


class Identity(Transform, torchvision=["v2"]):
    """Changes nothing."""

    def __call__(self, *inputs: Any) -> Any:
        """Returns its one input, or a tuple of several `inputs`."""
        return inputs if len(inputs) > 1 else inputs[0]

    def _lower(self, builder: Builder) -> None:
        pass


class Lambda(Transform):
    """Calls the function `lambd` in Python. If `types` are given, other inputs pass unchanged."""

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        if not callable(lambd):
            raise TypeError(f"lambd must be callable, not {lambd!r}")
        self.lambd = lambd
        self.types = types or (object,)

    def __call__(self, *inputs: Any) -> Any:
        """Applies the function to each of `inputs`, and returns one result or a tuple of them."""
        outputs = [self.lambd(item) if isinstance(item, self.types) else item for item in inputs]
        return tuple(outputs) if len(inputs) > 1 else outputs[0]

    def _lower(self, builder: Builder) -> None:
        raise Unsupported("it calls a Python function")


class RandomApply(Transform):
    """Applies all of `transforms` with probability `p`, and otherwise none of them."""

    def __init__(self, transforms: Sequence[Callable[..., Any]], p: float = 0.5) -> None:
        self.transforms = transform_list(transforms)
        self.p = probability(p)

    def _call_in_python(self, inputs: tuple[Any, ...], reason: Unsupported) -> Any:
        return call_in_sequence(
            self.transforms if python_random().random() < self.p else [], inputs
        )

    def _lower(self, builder: Builder) -> None:
        child, spec = builder.branch(list(self.transforms))
        builder.add_random("random_apply", p=float(self.p), children=[child])
        builder.merge([spec, builder.spec])


class RandomChoice(Transform):
    """Applies one of `transforms`, chosen by the weights `p`, or uniformly if that is None."""

    def __init__(
        self, transforms: Sequence[Callable[..., Any]], p: Sequence[float] | None = None
    ) -> None:
        self.transforms = transform_list(transforms)
        self.p = _weights(p, len(self.transforms))

    def _call_in_python(self, inputs: tuple[Any, ...], reason: Unsupported) -> Any:
        return call_in_sequence(python_random().choices(self.transforms, self.p), inputs)

    def _lower(self, builder: Builder) -> None:
        children, specs = zip(*(builder.branch([t]) for t in self.transforms), strict=True)
        if builder.family is Family.V2:
            builder.draws_from(Generator.TORCH, exactly=knows_torchs_multinomial())
        else:  # Ours draws from a key, on which its seeded results depend.
            builder.draws_from(Generator.PYTHON, exactly=builder.family is Family.V1)
        builder.add("random_choice", values=_weights(self.p, len(children)), children=children)
        builder.merge(specs)


class RandomOrder(Transform):
    """Applies all of `transforms`, in a random order."""

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        self.transforms = transform_list(transforms)

    def _call_in_python(self, inputs: tuple[Any, ...], reason: Unsupported) -> Any:
        return call_in_sequence(
            python_random().sample(self.transforms, len(self.transforms)), inputs
        )

    def _lower(self, builder: Builder) -> None:
        size = builder.spec.size
        # Any of them may come first or last, so none may rely on what another leaves.
        builder.update(size=None)
        children, specs = zip(*(builder.branch([t]) for t in self.transforms), strict=True)
        builder.merge([*specs, builder.spec])
        builder.update(size=size)
        if any(builder.branch([t])[1].size != size for t in self.transforms):
            builder.update(size=None)
        builder.draws_from(Generator.PYTHON if builder.version == 1 else Generator.TORCH)
        builder.add("random_order", children=children)


class MultiView(Transform, torchvision=[]):
    """Returns a list with one view of the image for each of `transforms`, from a single decode.

    `MultiView([augment, augment])` draws twice. A batch then holds one array for each view.
    """

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        self.transforms = transform_list(transforms)

    def _call_in_python(self, inputs: tuple[Any, ...], reason: Unsupported) -> Any:
        return [transform(*inputs) for transform in self.transforms]

    def _lower(self, builder: Builder) -> None:
        builder.require_single_image()
        children, specs = zip(*(builder.branch([t]) for t in self.transforms), strict=True)
        builder.require(not any(spec.views for spec in specs), "a view cannot be split again")
        builder.add("multi_view", children=children)
        builder.spec = replace(builder.spec, views=specs, container=list)


def _weights(p: Sequence[float] | None, count: int) -> list[float]:
    weights = [1.0] * count if p is None else [float(weight) for weight in p]
    if len(weights) != count or not all(w >= 0 for w in weights) or not 0 < sum(weights) < 1e300:
        raise ValueError(f"p must be {count} weights, none negative and not all zero, not {p!r}")
    return weights
