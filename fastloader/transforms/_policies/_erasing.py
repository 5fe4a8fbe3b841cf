"""RandomErasing: ours, torchvision's and timm's."""

from __future__ import annotations

import enum
import importlib
import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.dtypes import DType
from .._arguments import interval, probability, whole_number
from .._base import Transform
from .._generators import Generator
from .._lowering import Builder, Family, lowers
from .._replay import Step, replays, through_numpy
from ._augments import MAX_REPEATS


class _Filling(enum.IntEnum):
    """In the order of csrc/ops/transforms/erase.c."""

    CONSTANT = 0
    NOISE = 1
    RANDOM_COLOR = 2


class RandomErasing(Transform):
    """With probability `p`, overwrites a rectangle with `value`, or with noise if "random"."""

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


def _color(value: Any) -> list[float] | None:
    """None stands for noise."""
    if isinstance(value, str):
        if value != "random":
            raise ValueError(f'the only name that value takes is "random", not {value!r}')
        return None
    values = value if isinstance(value, tuple | list) else [value]
    if not values or not all(isinstance(one, numbers.Real) for one in values):
        raise TypeError(f'value must be a number, a number a channel, or "random", not {value!r}')
    return [float(one) for one in values]


def _shape_args(scale: Any, log_ratio: Any) -> dict[str, float]:
    bounds = *interval(scale, "scale", least=0), *interval(log_ratio, "ratio", -100, 100)
    names = "min_scale", "max_scale", "min_log_ratio", "max_log_ratio"
    return dict(zip(names, bounds, strict=True))


@lowers(RandomErasing, v1="transforms.RandomErasing", v2="_augment.RandomErasing")
def _lower_random_erasing(builder: Builder, erasing: Any) -> None:
    spec = builder.spec
    builder.require_image()
    if builder.version == 1:
        builder.require_single_image()
        builder.require(spec.on_tensor, "it needs a tensor; put ToTensor before it")
    if builder.family is Family.V2:
        color = None if erasing.value is None else _color(erasing.value)
        log_ratio = erasing._log_ratio.tolist()
    else:
        color = _color(erasing.value)
        log_ratio = [math.log(np.float32(ratio)) for ratio in erasing.ratio]
    values = color or [0.0]
    builder.require(len(values) in (1, spec.channels), "its value does not match the channels")
    if spec.dtype is DType.UINT8:
        builder.require(all(0 <= v <= 255 for v in values), "its value is not from 0 to 255")
    builder.draws_from(Generator.TORCH)
    builder.add(
        "random_erasing",
        p=float(erasing.p),
        **_shape_args(erasing.scale, log_ratio),
        filling=_Filling.CONSTANT if color else _Filling.NOISE,
        **{f"value{c}": values[c % len(values)] for c in range(3)},
    )


@lowers(others=["timm.data.random_erasing.RandomErasing"])
def _lower_timm_erasing(builder: Builder, erasing: Any) -> None:
    spec = builder.spec
    builder.require_single_image()
    builder.require(spec.on_tensor, "it needs a tensor; put ToTensor before it")
    builder.require(str(erasing.device) == "cpu", 'it erases on a GPU; pass device="cpu"')
    filling = _Filling.RANDOM_COLOR if erasing.rand_color else _Filling.CONSTANT
    filling = _Filling.NOISE if erasing.per_pixel else filling
    if filling is not _Filling.CONSTANT:
        builder.require(spec.dtype is not DType.UINT8, "random values need an image of floats")
        # torch keeps a spare number after three, and uses other words for narrow floats.
        is_exact = filling is _Filling.NOISE and spec.dtype is DType.FLOAT32
        builder.draws_from(Generator.TORCH, exactly=is_exact)
    builder.draws_from(Generator.PYTHON)
    least = whole_number(erasing.min_count, "min_count", 0, MAX_REPEATS)
    builder.add(
        "timm_erasing",
        p=float(erasing.probability),
        **_shape_args((erasing.min_area, erasing.max_area), erasing.log_aspect_ratio),
        filling=filling,
        min_count=least,
        max_count=whole_number(erasing.max_count, "max_count", least, MAX_REPEATS),
    )


def _erase_array(image: Any, step: Step) -> Any:
    top, left, height, width = step.ints("top left height width")
    erased = image.copy()
    for c, plane in enumerate(erased):
        plane[top : top + height, left : left + width] = np.float32(step[f"value{c}"])
    return erased


@replays("erase", without_torchvision=through_numpy(_erase_array))
def _replay_erase(image: Any, step: Step) -> Any:
    torch = importlib.import_module("torch")
    color = torch.tensor([[[step[f"value{c}"]]] for c in range(step.channels(image))])
    return step.functional.erase(image, *step.ints("top left height width"), color)


@replays("erase_with_noise")
def _replay_erase_with_noise(image: Any, step: Step) -> Any:
    torch = importlib.import_module("torch")
    top, left, height, width, seed = step.ints("top left height width seed")
    noise = torch.empty(step.channels(image), height, width, dtype=torch.float32)
    noise.normal_(generator=torch.Generator().manual_seed(seed))
    return step.functional.erase(image, top, left, height, width, noise)
