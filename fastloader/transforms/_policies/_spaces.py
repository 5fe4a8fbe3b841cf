"""Augmentation spaces: the operations that a policy chooses from, with their magnitudes."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._lowering import Builder

# In the order of Operation in csrc/ops/transforms/policies.c.
_SHIFTS = ("TranslateX", "TranslateY")
_ENHANCEMENTS = ("Brightness", "Color", "Contrast", "Sharpness")
_SIGNED = ("ShearX", "ShearY", *_SHIFTS, "Rotate", *_ENHANCEMENTS)
_GRADED = (*_SIGNED, "Posterize", "Solarize")
_OPERATIONS = (*_GRADED, "AutoContrast", "Equalize", "Invert", "Identity")

_LIMITS = {"Posterize": (0, 8), "Solarize": (0, 255)}
MAX_BINS = 1 << 16
# Not in proportion, so that magnitudes which follow the wrong side show.
_PROBES = ((331, 331), (1000, 77))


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


_COMMON = (*_GRADED, "AutoContrast", "Equalize")
_UNENHANCED = tuple(name for name in _COMMON if name not in _ENHANCEMENTS)
AUTO = Design((*_COMMON, "Invert"))
RAND = Design(("Identity", *_COMMON))
WIDE = Design(RAND.names, 0.99, 135, 0.99, bits=(8, 2), shift_share=0, shift=32)
PARTIAL_MIX = Design(_UNENHANCED, bits=(4, 0), shift_share=1 / 3)
FULL_MIX = PARTIAL_MIX._replace(names=(*_UNENHANCED, *_ENHANCEMENTS))


def _linspace(start: float, end: float, count: int) -> list[float]:
    """As torch's in float32, which counts from the nearer end and rounds each point once."""
    first, last = np.float32(start), np.float32(end)
    step, index = float((last - first) / np.float32(count - 1)), np.arange(count)
    points = np.where(index < count // 2, first + step * index, last - step * index[::-1])
    return [float(point) for point in points.astype(np.float32)]


def _designed_choice(design: Design, name: str, bins: int) -> Choice:
    if name not in _GRADED:
        return Choice(name)
    if name in _SHIFTS and design.shift_share:
        return Choice(name, share=design.shift_share)
    if name == "Posterize":
        most, least = design.bits
        dropped = np.arange(bins, dtype=np.float32) / np.float32((bins - 1) / (most - least))
        return Choice(name, np.rint(most - dropped).tolist())
    if name == "Solarize":
        return Choice(name, [255 * point for point in _linspace(1, 0, bins)])
    ends = {"ShearX": design.shear, "ShearY": design.shear, "Rotate": design.angle}
    ends |= dict.fromkeys(_SHIFTS, design.shift)
    return Choice(name, _linspace(0, ends.get(name, design.enhancement), bins))


@functools.lru_cache(32)
def designed_space(design: Design, bins: int) -> list[Choice]:
    return [_designed_choice(design, name, bins) for name in design.names]


def _tables(builder: Builder, transform: Any, bins: int, size: tuple[int, int]) -> dict[str, Any]:
    """Each operation's magnitudes and whether it takes a sign, for an image of this size."""
    if builder.version == 1:
        method = transform._augmentation_space
        tables = method(bins, size) if "image_size" in method.__annotations__ else method(bins)
        return {name: (t.tolist() if t.ndim else [], sign) for name, (t, sign) in tables.items()}
    is_whole = getattr(transform, "all_ops", True)
    space: Mapping[str, Any] = (
        transform._AUGMENTATION_SPACE if is_whole else transform._PARTIAL_AUGMENTATION_SPACE
    )
    tables = {}
    for name, (function, sign) in space.items():
        builder.require(
            function.__module__.startswith("torchvision."),
            f"the magnitudes of its {name} come from your own function",
        )
        table = function(bins, *size)
        tables[name] = [] if table is None else table.tolist(), sign
    return tables


def held_space(builder: Builder, transform: Any, design: Design, bins: int) -> list[Choice]:
    """What one of torchvision's objects chooses from, which may be less than its design."""
    tables, others = (_tables(builder, transform, bins, size) for size in _PROBES)
    builder.require(tables, "it has no operations")
    choices = []
    for name, (magnitudes, is_signed) in tables.items():
        builder.require(name in _OPERATIONS, f"{name} is not one of torchvision's operations")
        altered = f"its {name} has been altered"
        builder.require(bool(is_signed) == (name in _SIGNED), altered)
        builder.require(len(magnitudes) == (bins if name in _GRADED else 0), altered)
        if magnitudes != others[name][0]:
            builder.require(name in _SHIFTS, altered)
            side = _PROBES[1][name == "TranslateX"]
            expected = _linspace(0, design.shift_share * side, bins)
            builder.require(np.allclose(others[name][0], expected), altered)
            choices.append(Choice(name, share=design.shift_share))
            continue
        if name == "Solarize" and builder.version == 2:
            magnitudes = [255 * magnitude for magnitude in magnitudes]
        low, high = _LIMITS.get(name, (-1, 1) if name in _ENHANCEMENTS else (-1e6, 1e6))
        builder.require(all(low <= magnitude <= high for magnitude in magnitudes), altered)
        choices.append(Choice(name, magnitudes))
    return choices


def space_rows(choices: Sequence[Choice], bins: int) -> list[float]:
    """As a node's list starts."""
    rows: list[float] = []
    for choice in choices:
        rows += _OPERATIONS.index(choice.name), choice.share, *(choice.magnitudes or [0] * bins)
    return rows
