"""Defines RandomHorizontalFlip and RandomVerticalFlip."""

from __future__ import annotations

from typing import Any

from ._base import ProbabilisticTransform
from ._lowering import Builder
from ._replay import Step, replays, through_numpy


class RandomHorizontalFlip(ProbabilisticTransform):
    """Swaps left and right with probability `p`."""

    def _lower(self, builder: Builder) -> None:
        _add_flip(builder, self.p, vertical=False)


class RandomVerticalFlip(ProbabilisticTransform):
    """Swaps top and bottom with probability `p`."""

    def _lower(self, builder: Builder) -> None:
        _add_flip(builder, self.p, vertical=True)


def _add_flip(builder: Builder, p: float, vertical: bool) -> None:
    builder.require_image()
    builder.add_random("random_flip", p=float(p), vertical=vertical)


@replays("horizontal_flip", without_torchvision=through_numpy(lambda image, _: image[..., ::-1]))
def _replay_horizontal(image: Any, step: Step) -> Any:
    return step.functional.hflip(image)


@replays("vertical_flip", without_torchvision=through_numpy(lambda image, _: image[..., ::-1, :]))
def _replay_vertical(image: Any, step: Step) -> Any:
    return step.functional.vflip(image)
