"""Rotation, affine maps and perspective."""

from . import _replays  # noqa: F401
from ._transforms import RandomAffine, RandomPerspective, RandomRotation

__all__ = ["RandomAffine", "RandomPerspective", "RandomRotation"]
