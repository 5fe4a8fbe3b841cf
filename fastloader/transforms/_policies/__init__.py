"""Augmentation policies, random erasing, and the pipelines that pretrained weights bring."""

from . import _presets, _timm_geometry, _timm_policies  # noqa: F401 (they register lowerings)
from ._augments import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
from ._erasing import RandomErasing
from ._learned import AutoAugmentPolicy

__all__ = [
    "AugMix",
    "AutoAugment",
    "AutoAugmentPolicy",
    "RandAugment",
    "RandomErasing",
    "TrivialAugmentWide",
]
