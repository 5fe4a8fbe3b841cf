"""Builds augmentation spaces: the operations that a policy chooses from, with their magnitudes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# These are in the order of Operation in csrc/ops/transforms/policies.c.
SHIFTS = ("TranslateX", "TranslateY")
ENHANCEMENTS = ("Brightness", "Color", "Contrast", "Sharpness")
SIGNED = ("ShearX", "ShearY", *SHIFTS, "Rotate", *ENHANCEMENTS)
GRADED = (*SIGNED, "Posterize", "Solarize")
OPERATIONS = (*GRADED, "AutoContrast", "Equalize", "Invert", "Identity")

MAX_BINS = 1 << 16


class Choice(NamedTuple):
    name: str
    magnitudes: Sequence[float] = ()  # This is empty if the operation has none, or has a share.
    share: float = 0  # A shift goes up to this share of the image's side.


class SpaceSpec(NamedTuple):
    """Describes one of torchvision's augmentation spaces by its largest magnitudes."""

    names: tuple[str, ...]
    shear: float = 0.3
    angle: float = 30
    enhancement: float = 0.9
    bits: tuple[int, int] = (8, 4)  # Posterize goes from the first to the second.
    shift_share: float = 150 / 331
    shift: float = 0  # This is in pixels, and applies where there is no share.


_COMMON = (*GRADED, "AutoContrast", "Equalize")
_UNENHANCED = tuple(name for name in _COMMON if name not in ENHANCEMENTS)
AUTO = SpaceSpec((*_COMMON, "Invert"))
RAND = SpaceSpec(("Identity", *_COMMON))
WIDE = SpaceSpec(RAND.names, 0.99, 135, 0.99, bits=(8, 2), shift_share=0, shift=32)
PARTIAL_MIX = SpaceSpec(_UNENHANCED, bits=(4, 0), shift_share=1 / 3)
FULL_MIX = PARTIAL_MIX._replace(names=(*_UNENHANCED, *ENHANCEMENTS))


def linspace(start: float, end: float, count: int) -> list[float]:
    """Matches torch's in float32, which counts from the nearer end and rounds each point once."""
    first, last = np.float32(start), np.float32(end)
    step, index = float((last - first) / np.float32(count - 1)), np.arange(count)
    points = np.where(index < count // 2, first + step * index, last - step * index[::-1])
    return [float(point) for point in points.astype(np.float32)]


def _standard_choice(spec: SpaceSpec, name: str, bins: int) -> Choice:
    if name not in GRADED:
        return Choice(name)
    if name in SHIFTS and spec.shift_share:
        return Choice(name, share=spec.shift_share)
    if name == "Posterize":
        most, least = spec.bits
        dropped = np.arange(bins, dtype=np.float32) / np.float32((bins - 1) / (most - least))
        return Choice(name, np.rint(most - dropped).tolist())
    if name == "Solarize":
        return Choice(name, [255 * point for point in linspace(1, 0, bins)])
    ends = {"ShearX": spec.shear, "ShearY": spec.shear, "Rotate": spec.angle}
    ends |= dict.fromkeys(SHIFTS, spec.shift)
    return Choice(name, linspace(0, ends.get(name, spec.enhancement), bins))


@functools.lru_cache(32)
def standard_space(spec: SpaceSpec, bins: int) -> list[Choice]:
    return [_standard_choice(spec, name, bins) for name in spec.names]


def space_rows(choices: Sequence[Choice], bins: int) -> list[float]:
    """Returns the numbers with which the list of a policy's node starts."""
    rows: list[float] = []
    for choice in choices:
        rows += OPERATIONS.index(choice.name), choice.share, *(choice.magnitudes or [0] * bins)
    return rows
