"""Defines Compose, which runs as many of its steps in C as it can."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ._base import Transform
from ._lowering import Builder
from ._substitute import call_natively


def transform_list(transforms: Any) -> list[Callable[..., Any]]:
    if not isinstance(transforms, Sequence) or not all(map(callable, transforms)):
        raise TypeError("transforms must be a sequence of callables")
    if not transforms:
        raise ValueError("pass at least one transform")
    return list(transforms)


def call_in_sequence(transforms: Sequence[Callable[..., Any]], inputs: tuple[Any, ...]) -> Any:
    several = len(inputs) > 1
    for transform in transforms:
        outputs = transform(*inputs)
        inputs = outputs if several else (outputs,)
    return inputs if several else inputs[0]


class Compose(Transform):
    """Applies `transforms` in turn. They may be ours, torchvision's or any callables."""

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        self.transforms = transform_list(transforms)

    def __call__(self, *inputs: Any) -> Any:
        """Passes `inputs` to the first transform, and each result to the next one."""
        if len(inputs) != 1:
            return call_in_sequence(self.transforms, inputs)
        return call_natively(
            self, inputs[0], lambda _, image: call_in_sequence(self.transforms, (image,))
        )

    def _lower(self, builder: Builder) -> None:
        for transform in self.transforms:
            builder.lower(transform)
