"""Defines RandAugment, TrivialAugmentWide, AutoAugment and AugMix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from ..._base.dtypes import DType
from ..._base.frameworks import is_tensor, to_tensor
from .._arguments import whole_number
from .._base import Transform
from .._fill import Fill, checked_fill
from .._generators import Generator
from .._interpolation import InterpolationMode
from .._lowering import Builder, Family, ImageType
from .._replay import Step, always_replays, planar, through_numpy
from .._warps._style import checked_interpolation, warp_style
from . import _spaces
from ._learned import AutoAugmentPolicy, learned_pairs
from ._spaces import MAX_BINS, Choice, SpaceSpec, standard_space

MAX_REPEATS = 1000  # No operation is repeated more often on one image.
MAX_SUMMANDS = 16  # This is FL_MAX_SUMMANDS.
_LEARNED_BINS = 10
_Interpolation = InterpolationMode | str | int
_SpaceOf = Callable[[SpaceSpec, int], list[Choice]]  # It is given a spec and a number of bins.


def concentration(alpha: Any) -> float:
    if not 1e-30 < alpha < 1e30:
        raise ValueError(f"alpha must be positive, not {alpha!r}")
    return float(alpha)


def _bins(count: Any) -> int:
    return whole_number(count, "num_magnitude_bins", 2, MAX_BINS)


def _bin(index: Any, bins: int) -> int:
    return whole_number(index, "magnitude", -bins, bins - 1) % bins


class _Policy(Transform):
    def _set_warping(self, interpolation: _Interpolation, fill: Fill) -> None:
        self.interpolation = checked_interpolation(interpolation)
        self.fill = checked_fill(fill)


class RandAugment(_Policy, torchvision=[]):
    """Applies `num_ops` operations, each chosen from fourteen, at one strength.

    `magnitude` picks that strength from `num_magnitude_bins` levels. The geometric operations take
    `interpolation` and `fill` as RandomAffine does.
    """

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: _Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        self.num_ops = whole_number(num_ops, "num_ops", 0, MAX_REPEATS)
        self.num_magnitude_bins = _bins(num_magnitude_bins)
        self.magnitude = _bin(magnitude, num_magnitude_bins)
        self._set_warping(interpolation, fill)

    def _lower(self, builder: Builder, space_of: _SpaceOf = standard_space) -> None:
        bins = _bins(self.num_magnitude_bins)
        builder.add(
            "rand_augment",
            **_space_args(builder, self, space_of(_spaces.RAND, bins), bins),
            count=whole_number(self.num_ops, "num_ops", 0, MAX_REPEATS),
            bin=_bin(self.magnitude, bins),
        )


class TrivialAugmentWide(_Policy, torchvision=[]):
    """Applies one of fourteen operations, at any of `num_magnitude_bins` strengths.

    The geometric operations take `interpolation` and `fill` as RandomAffine does.
    """

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: _Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        self.num_magnitude_bins = _bins(num_magnitude_bins)
        self._set_warping(interpolation, fill)

    def _lower(self, builder: Builder, space_of: _SpaceOf = standard_space) -> None:
        bins = _bins(self.num_magnitude_bins)
        space = space_of(_spaces.WIDE, bins)
        builder.add("trivial_augment", **_space_args(builder, self, space, bins))


class AutoAugment(_Policy, torchvision=[]):
    """Applies one of the 25 pairs of operations in a learned `policy`, an AutoAugmentPolicy.

    The geometric operations take `interpolation` and `fill` as RandomAffine does.
    """

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: _Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        self.policy = _checked_policy(policy)
        self._set_warping(interpolation, fill)

    def _lower(
        self, builder: Builder, space_of: _SpaceOf = standard_space, pairs: Any = None
    ) -> None:
        if pairs is None:
            pairs = learned_pairs(_checked_policy(self.policy))
        builder.require(
            pairs and all(len(pair) == 2 for pair in pairs), "its policy is not of pairs"
        )
        space = space_of(_spaces.AUTO, _LEARNED_BINS)
        places = {choice.name: place for place, choice in enumerate(space)}
        stages: list[float] = []
        for name, probability, level in (stage for pair in pairs for stage in pair):
            choice = space[places[name]]
            level = _bin(level, _LEARNED_BINS) if choice.magnitudes or choice.share else 0
            stages += places[name], float(probability), level
        args = _space_args(builder, self, space, _LEARNED_BINS, stages)
        builder.add("auto_augment", **args, count=len(pairs))


def _checked_policy(policy: Any) -> AutoAugmentPolicy:
    return AutoAugmentPolicy(getattr(policy, "value", policy))


class AugMix(_Policy, torchvision=[]):
    """Mixes the image with the results of several random chains of operations on it.

    Args:
        severity: The greatest strength of an operation, from 1 to 10.
        mixture_width: The number of chains.
        chain_depth: The operations in each chain. If it is not positive, 1 to 3 are drawn.
        alpha: The concentration of the Dirichlet distributions of the weights.
        all_ops: Whether to include brightness, colour, contrast and sharpness.
        interpolation: The filter of the geometric operations, nearest or bilinear.
        fill: The colour of what they uncover, as in Pad.
    """

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: _Interpolation = InterpolationMode.BILINEAR,
        fill: Fill = None,
    ) -> None:
        self.severity = whole_number(severity, "severity", 1, _LEARNED_BINS)
        self.mixture_width = whole_number(mixture_width, "mixture_width", 1, MAX_REPEATS)
        self.chain_depth = chain_length(chain_depth)
        self.alpha = concentration(alpha)
        self.all_ops = all_ops
        self._set_warping(interpolation, fill)
        if self.interpolation.value not in ("nearest", "bilinear"):
            raise ValueError(f"interpolation must be nearest or bilinear, not {interpolation!r}")

    def _lower(
        self, builder: Builder, space_of: _SpaceOf = standard_space, bins: int = _LEARNED_BINS
    ) -> None:
        bins = _bins(bins)
        width = whole_number(self.mixture_width, "mixture_width", 1, MAX_REPEATS)
        builder.require(width < MAX_SUMMANDS, f"it mixes more than {MAX_SUMMANDS - 1} chains")
        space = space_of(_spaces.FULL_MIX if self.all_ops else _spaces.PARTIAL_MIX, bins)
        builder.require_image()
        kind = builder.spec.kind
        builder.update(kind=ImageType.TENSOR)  # Its operations see the image as a tensor.
        args = _space_args(builder, self, space, bins)
        builder.update(kind=kind)
        # Ours draws from a key, on which its seeded results depend.
        builder.draws_from(Generator.TORCH, exactly=builder.family is not Family.OURS)
        builder.add(
            "aug_mix",
            **args,
            severity=whole_number(self.severity, "severity", 1, bins),
            width=width,
            depth=chain_length(self.chain_depth),
            alpha=concentration(self.alpha),
        )


def chain_length(depth: Any) -> int:
    """Checks a chain's depth. One that is not positive stands for a random depth."""
    return whole_number(depth, "chain_depth", -MAX_REPEATS, MAX_REPEATS)


def _space_args(
    builder: Builder, policy: Any, space: Sequence[Choice], bins: int, more: Sequence[float] = ()
) -> dict[str, Any]:
    """Returns the arguments that SPACE_PARAMS names, and the node's list of values."""
    builder.require_image(DType.UINT8)
    builder.require_single_image()
    builder.draws_from(Generator.TORCH)
    return {
        "values": [*_spaces.space_rows(space, bins), *more],
        "choices": len(space),
        "bins": bins,
        **warp_style(builder, policy.interpolation, policy.fill),
    }


@always_replays("weighted_sum", keeps_info=False)
@through_numpy
def _weighted_sum(first: Any, step: Step) -> Any:
    total = np.zeros(first.shape, np.float32)
    for i, image in enumerate([first, *step.others]):
        total += np.float32(step[f"w{i}"]) * np.asarray(planar(image))
    levels = total.clip(0, 255).astype(np.uint8)
    return to_tensor(levels) if is_tensor(first) else levels


@always_replays("cross_fade")
def _cross_fade(image: Image.Image, step: Step) -> Image.Image:
    return Image.blend(image, step.others[0], step["weight"])
