"""Augmentation spaces: the operations that a policy chooses from, with their magnitudes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# In the order of Operation in csrc/ops/transforms/policies.c.
SHIFTS = ("TranslateX", "TranslateY")
ENHANCEMENTS = ("Brightness", "Color", "Contrast", "Sharpness")
SIGNED = ("ShearX", "ShearY", *SHIFTS, "Rotate", *ENHANCEMENTS)
GRADED = (*SIGNED, "Posterize", "Solarize")
OPERATIONS = (*GRADED, "AutoContrast", "Equalize", "Invert", "Identity")

MAX_BINS = 1 << 16


class Choice(NamedTuple):
    name: str
    magnitudes: Sequence[float] = ()  # none for an operation without any, or with a share
    share: float = 0  # of the image's side, up to which a shift goes


class Design(NamedTuple):
    """A space of torchvision's, by its largest magnitudes."""

    names: tuple[str, ...]
    shear: float = 0.3
    angle: float = 30
    enhancement: float = 0.9
    bits: tuple[int, int] = (8, 4)  # from, to
    shift_share: float = 150 / 331
    shift: float = 0  # in pixels, where there is no share


_COMMON = (*GRADED, "AutoContrast", "Equalize")
_UNENHANCED = tuple(name for name in _COMMON if name not in ENHANCEMENTS)
AUTO = Design((*_COMMON, "Invert"))
RAND = Design(("Identity", *_COMMON))
WIDE = Design(RAND.names, 0.99, 135, 0.99, bits=(8, 2), shift_share=0, shift=32)
PARTIAL_MIX = Design(_UNENHANCED, bits=(4, 0), shift_share=1 / 3)
FULL_MIX = PARTIAL_MIX._replace(names=(*_UNENHANCED, *ENHANCEMENTS))


def linspace(start: float, end: float, count: int) -> list[float]:
    """As torch's in float32, which counts from the nearer end and rounds each point once."""
    first, last = np.float32(start), np.float32(end)
    step, index = float((last - first) / np.float32(count - 1)), np.arange(count)
    points = np.where(index < count // 2, first + step * index, last - step * index[::-1])
    return [float(point) for point in points.astype(np.float32)]


def _designed_choice(design: Design, name: str, bins: int) -> Choice:
    if name not in GRADED:
        return Choice(name)
    if name in SHIFTS and design.shift_share:
        return Choice(name, share=design.shift_share)
    if name == "Posterize":
        most, least = design.bits
        dropped = np.arange(bins, dtype=np.float32) / np.float32((bins - 1) / (most - least))
        return Choice(name, np.rint(most - dropped).tolist())
    if name == "Solarize":
        return Choice(name, [255 * point for point in linspace(1, 0, bins)])
    ends = {"ShearX": design.shear, "ShearY": design.shear, "Rotate": design.angle}
    ends |= dict.fromkeys(SHIFTS, design.shift)
    return Choice(name, linspace(0, ends.get(name, design.enhancement), bins))


@functools.lru_cache(32)
def designed_space(design: Design, bins: int) -> list[Choice]:
    return [_designed_choice(design, name, bins) for name in design.names]


def space_rows(choices: Sequence[Choice], bins: int) -> list[float]:
    """As a node's list starts."""
    rows: list[float] = []
    for choice in choices:
        rows += OPERATIONS.index(choice.name), choice.share, *(choice.magnitudes or [0] * bins)
    return rows
