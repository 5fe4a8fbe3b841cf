"""Checks the arguments that several transforms take, and reads them as torchvision does."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Sequence
from typing import Any

from ._lowering import MAX_SIDE


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} takes only integers, not {value!r}") from None
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {number}")
    return number


def side(value: Any, name: str, least: int = 1) -> int:
    return whole_number(value, name, least, MAX_SIDE)


def height_and_width(size: Any) -> tuple[int, int]:
    if isinstance(size, numbers.Real):
        size = [int(float(size))]
    if not isinstance(size, Sequence) or len(size) not in (1, 2):
        raise ValueError(f"size must be a number or (height, width), not {size!r}")
    return side(size[0], "size"), side(size[-1], "size")


def probability(p: Any, name: str = "p") -> float:
    if not 0.0 <= p <= 1.0:
        raise ValueError(f"{name} must be from 0 to 1, not {p!r}")
    return float(p)


def interval(pair: Any, name: str, least: float = -1e30, most: float = 1e30) -> tuple[float, float]:
    if not isinstance(pair, Sequence) or len(pair) != 2:
        raise TypeError(f"{name} must be a pair (min, max), not {pair!r}")
    low, high = float(pair[0]), float(pair[1])
    if not low <= high:
        raise ValueError(f"{name} must be (min, max), not {pair!r}")
    if low < least or high > most:
        raise ValueError(f"{name} must lie between {least:g} and {most:g}, not {pair!r}")
    return low, high
