"""Relates a tensor's dimensions to the images that lie in its memory.

A string of `axes` has a letter for each dimension: "n" counts images, "c" channels, "y" rows and
"x" columns. "-" marks any other dimension of size 1.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from ..._base.recognition import Unsupported
from .layouts import Sizes

# These index the last three sizes of a grid.
_CHANNELS, _ROWS, _COLUMNS = _SIDES = -3, -2, -1
_LETTERS = "cyx"


class Grid(NamedTuple):
    """Holds the sizes and strides of images in memory: any that count images, then c, y and x."""

    sizes: Sizes
    strides: Sizes


class Placement(NamedTuple):
    """Says which part of a grid a tensor shows.

    Attributes:
        numbers: The images, in the row-major order of the tensor's "n" dimensions.
        box: The (left, top, width, height) of each image, or None for all of it.
        channel: The one channel of three that it shows, or None for all.
        repeats_channel: Whether it shows one channel three times.
    """

    axes: str
    numbers: Sizes
    box: Sizes | None = None
    channel: int | None = None
    repeats_channel: bool = False


def _spelled(axes: str, shape: Sizes) -> str:
    """Gives equal tensors equal axes. The dimension before a grey image counts as its channel."""
    axes = "".join("-" if size == 1 else axis for axis, size in zip(axes, shape, strict=True))
    return axes[:-3] + "cyx" if axes.endswith("-yx") and "c" not in axes else axes


@functools.lru_cache(1024)
def grid_of(axes: str, shape: Sizes, strides: Sizes) -> tuple[Grid, Placement]:
    """Returns the grid that a tensor with these axes fills, and its place there."""
    sizes, steps = [1] * 3, [1] * 3
    for letter, size, stride in zip(axes, shape, strides, strict=True):
        if size == 1:
            continue
        if not stride:
            raise Unsupported("its values overlap")
        if letter != "n":
            axis = _SIDES[_LETTERS.index(letter)]
            sizes[axis], steps[axis] = size, stride
        elif len(sizes) > 3 and steps[-4] == size * stride:
            sizes[-4], steps[-4] = sizes[-4] * size, stride
        else:
            sizes.insert(-3, size)
            steps.insert(-3, stride)
    whole = Placement(_spelled(axes, shape), tuple(range(math.prod(sizes[:-3]))))
    return Grid(tuple(sizes), tuple(steps)), whole


@functools.lru_cache(1024)
def locate(grid: Grid, shape: Sizes, strides: Sizes, offset: int) -> Placement:
    """Finds a view in a grid without gaps. Raises Unsupported unless it shows a box of images."""
    long_axes = [axis for axis in range(-len(grid.sizes), 0) if grid.sizes[axis] > 1]
    long_axes.sort(key=grid.strides.__getitem__, reverse=True)
    start, length = [0] * len(grid.sizes), [1] * len(grid.sizes)
    for axis in long_axes:
        start[axis], offset = divmod(offset, grid.strides[axis])
    # A step along an axis passes this many images.
    passes = {axis: math.prod(grid.sizes[axis + 1 : -3]) for axis in long_axes if axis < _CHANNELS}
    numbers = [sum(start[axis] * count for axis, count in passes.items())]
    axes, repeats_channel = "", False
    for size, stride in zip(shape, strides, strict=True):
        if size == 1:
            axes += "-"
        elif stride == 0:
            axes, repeats_channel = axes + "c", True
            if size != 3:
                raise Unsupported("it repeats more than a grey channel")
        else:
            axis = next((axis for axis in long_axes if grid.strides[axis] <= stride), _COLUMNS)
            step, rest = divmod(stride, grid.strides[axis])
            if rest or (step > 1 and axis in _SIDES):
                raise Unsupported("it skips pixels")
            if axis in passes:
                numbers = [n + i * step * passes[axis] for n in numbers for i in range(size)]
            axes += "n" if axis in passes else _LETTERS[axis]
            length[axis] += (size - 1) * step
    if (
        any(a + b > size for a, b, size in zip(start, length, grid.sizes, strict=True))
        or any(axes.count(letter) > 1 for letter in _LETTERS)
        or length[_CHANNELS] == 2
        or 0 in shape
    ):
        raise Unsupported("it is not a box of images")
    box = start[_COLUMNS], start[_ROWS], length[_COLUMNS], length[_ROWS]
    return Placement(
        _spelled(axes, shape),
        tuple(numbers),
        None if (length[_ROWS], length[_COLUMNS]) == grid.sizes[_ROWS:] else box,
        None if length[_CHANNELS] == grid.sizes[_CHANNELS] else start[_CHANNELS],
        repeats_channel,
    )
