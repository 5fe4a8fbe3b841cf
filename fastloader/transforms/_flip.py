"""RandomHorizontalFlip and RandomVerticalFlip."""

from __future__ import annotations

from typing import Any

from ._arguments import probability
from ._base import Transform
from ._generators import Generator
from ._lowering import Builder, lowers
from ._replay import Step, replays, through_numpy


class RandomHorizontalFlip(Transform):
    """Swaps left and right with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability(p)


class RandomVerticalFlip(Transform):
    """Swaps top and bottom with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability(p)


def _add_flip(builder: Builder, p: float, vertical: bool) -> None:
    builder.require_image()
    builder.draws_from(Generator.TORCH)
    builder.add("random_flip", p=float(p), vertical=vertical)


@lowers(
    RandomHorizontalFlip, v1="transforms.RandomHorizontalFlip", v2="_geometry.RandomHorizontalFlip"
)
def _lower_horizontal(builder: Builder, flip: Any) -> None:
    _add_flip(builder, flip.p, vertical=False)


@lowers(RandomVerticalFlip, v1="transforms.RandomVerticalFlip", v2="_geometry.RandomVerticalFlip")
def _lower_vertical(builder: Builder, flip: Any) -> None:
    _add_flip(builder, flip.p, vertical=True)


@replays("horizontal_flip", without_torchvision=through_numpy(lambda image, _: image[..., ::-1]))
def _replay_horizontal(image: Any, step: Step) -> Any:
    return step.functional.hflip(image)


@replays("vertical_flip", without_torchvision=through_numpy(lambda image, _: image[..., ::-1, :]))
def _replay_vertical(image: Any, step: Step) -> Any:
    return step.functional.vflip(image)
