"""Transforms that change colours."""

from . import _replays  # noqa: F401
from ._channels import RGB, Grayscale, RandomChannelPermutation, RandomGrayscale
from ._jitter import ColorJitter, RandomPhotometricDistort
from ._tones import (
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)

__all__ = [
    "RGB",
    "ColorJitter",
    "Grayscale",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomSolarize",
]
