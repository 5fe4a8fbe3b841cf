"""Defines RandomErasing, and the arguments that timm's erasing shares with it."""

from __future__ import annotations

import enum
import importlib
import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.dtypes import DType
from .._arguments import interval, probability
from .._base import Transform
from .._lowering import Builder
from .._replay import Step, replays, through_numpy


class Filling(enum.IntEnum):
    """Says what is written into the rectangle, in the order of csrc/ops/transforms/erase.c."""

    CONSTANT = 0
    NOISE = 1
    RANDOM_COLOR = 2


class RandomErasing(Transform, torchvision=["v1"]):
    """Overwrites a random rectangle of the image.

    Args:
        p: The probability of erasing.
        scale: The range (min, max) of the rectangle's share of the area.
        ratio: The range (min, max) of its aspect ratio.
        value: A number, a number for each channel, or "random" for normal noise.
        inplace: Whether the input may be overwritten.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0.0,
        inplace: bool = False,
    ) -> None:
        _color(value)
        self.p = probability(p)
        self.scale = interval(scale, "scale", least=0, most=1)
        self.ratio = interval(ratio, "ratio", least=1e-30)
        self.value = value
        self.inplace = inplace

    def _lower(self, builder: Builder, log_ratio: Any = None) -> None:
        spec = builder.spec
        builder.require_image()
        if builder.version == 1:
            builder.require_single_image()
            builder.require(spec.on_tensor, "it needs a tensor; put ToTensor before it")
        color = _color(self.value)
        log_ratio = log_ratio or [math.log(np.float32(ratio)) for ratio in self.ratio]
        values = color or [0.0]
        builder.require(len(values) in (1, spec.channels), "its value does not match the channels")
        if spec.dtype is DType.UINT8:
            builder.require(all(0 <= v <= 255 for v in values), "its value is not from 0 to 255")
        builder.add_random(
            "random_erasing",
            p=float(self.p),
            **shape_args(self.scale, log_ratio),
            filling=Filling.CONSTANT if color else Filling.NOISE,
            **{f"value{c}": values[c % len(values)] for c in range(3)},
        )


def _color(value: Any) -> list[float] | None:
    """Returns the colour, or None for noise."""
    if isinstance(value, str):
        if value != "random":
            raise ValueError(f'the only name that value takes is "random", not {value!r}')
        return None
    values = value if isinstance(value, tuple | list) else [value]
    if not values or not all(isinstance(one, numbers.Real) for one in values):
        raise TypeError(f'value must be a number, a number a channel, or "random", not {value!r}')
    return [float(one) for one in values]


def shape_args(scale: Any, log_ratio: Any) -> dict[str, float]:
    bounds = *interval(scale, "scale", least=0), *interval(log_ratio, "ratio", -100, 100)
    names = "min_scale", "max_scale", "min_log_ratio", "max_log_ratio"
    return dict(zip(names, bounds, strict=True))


def _erase_array(image: Any, step: Step) -> Any:
    top, left, height, width = step.ints("top left height width")
    erased = image.copy()
    for c, plane in enumerate(erased):
        plane[top : top + height, left : left + width] = np.float32(step[f"value{c}"])
    return erased


@replays("erase", without_torchvision=through_numpy(_erase_array), keeps_info=False)
def _replay_erase(image: Any, step: Step) -> Any:
    torch = importlib.import_module("torch")
    color = torch.tensor([[[step[f"value{c}"]]] for c in range(step.channels(image))])
    return step.functional.erase(image, *step.ints("top left height width"), color)


@replays("erase_with_noise", keeps_info=False)
def _replay_erase_with_noise(image: Any, step: Step) -> Any:
    torch = importlib.import_module("torch")
    top, left, height, width, seed = step.ints("top left height width seed")
    noise = torch.empty(step.channels(image), height, width, dtype=torch.float32)
    noise.normal_(generator=torch.Generator().manual_seed(seed))
    return step.functional.erase(image, top, left, height, width, noise)
