"""Finds the type and strides that one of torch's functions would give its result.

They depend on the order of the input's dimensions in memory and on the gaps between them, but not
on sizes. So the real function runs once on a miniature, and its answer is kept and scaled up.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..._base import deferring
from ..._base.recognition import Unsupported

Sizes = tuple[int, ...]
# No side of a miniature is longer. Some functions treat sides of 1 and 2 specially.
LONGEST_SIDE = 3


class Miniature(NamedTuple):
    shape: Sizes
    strides: Sizes
    dtype: torch.dtype

    def tensor(self) -> torch.Tensor:
        size = 1 + sum(map(math.prod, zip(self.shape, self.strides, strict=True)))
        return torch.ones(size, dtype=self.dtype, device="cpu").as_strided(self.shape, self.strides)


@functools.lru_cache(1024)
def miniature(shape: Sizes, strides: Sizes, dtype: torch.dtype) -> Miniature:
    """Keeps which strides are equal, which leave a gap, and which dimensions have size 1."""
    small_shape = tuple(min(size, LONGEST_SIDE) for size in shape)
    small_strides = [0] * len(shape)
    previous, small_stride, extent, small_extent = 0, 0, 1, 1
    for stride, size, dim in sorted(zip(strides, shape, range(len(shape)), strict=True)):
        if stride != previous:
            if stride < extent:
                raise Unsupported("its dimensions overlap")
            previous, small_stride = stride, small_extent + (stride > extent)
        small_strides[dim] = small_stride
        if stride:
            extent, small_extent = stride * size, small_stride * small_shape[dim]
    return Miniature(small_shape, tuple(small_strides), dtype)


class Outcome(NamedTuple):
    """Describes a result that has new memory without gaps.

    Attributes:
        factors: For each dimension, those whose sizes multiply to give its stride.
    """

    dtype: torch.dtype
    factors: tuple[Sizes, ...]

    def strides(self, shape: Sizes) -> Sizes:
        return _strides(self.factors, shape)


@functools.lru_cache(1024)
def _strides(factors: tuple[Sizes, ...], shape: Sizes) -> Sizes:
    return tuple(math.prod(shape[dim] for dim in dims) for dims in factors)


def _outcome_of(result: torch.Tensor) -> Outcome | str:
    shape, strides = result.shape, result.stride()
    inner: dict[int, Sizes] = {1: ()}
    for stride, dim in sorted((strides[dim], dim) for dim, size in enumerate(shape) if size > 1):
        if stride != max(inner):
            return "its result has gaps"
        inner[stride * shape[dim]] = (*inner[stride], dim)
    if not inner.keys() >= set(strides):
        return "its result has gaps"
    return Outcome(result.dtype, tuple(inner[stride] for stride in strides))


@functools.lru_cache(1024)
def _rehearse(
    function: Callable[..., Any], arguments: tuple[Any, ...], options: tuple[tuple[str, Any], ...]
) -> Outcome | str | None:
    given = [item.tensor() if type(item) is Miniature else item for item in arguments]
    try:
        with deferring.suspended():
            result = function(*given, **dict(options))
    except Exception as error:  # The real call will raise it again, in its own words.
        return str(error)
    if result is given[0]:
        return None
    if type(result) is not torch.Tensor or not result.is_cpu or result.layout is not torch.strided:
        return "its result is no plain tensor"
    if result.untyped_storage().data_ptr() == given[0].data_ptr():
        return "its result is a view"
    return _outcome_of(result)


def predict(function: Callable[..., Any], *arguments: Any, **options: Any) -> Outcome | None:
    """Returns the outcome of a call on miniatures, or None if it returns the first of them.

    Raises:
        Unsupported: The call fails, or gives anything else.
    """
    try:
        outcome = _rehearse(function, arguments, tuple(options.items()))
    except TypeError:
        raise Unsupported("an argument is not hashable") from None
    if isinstance(outcome, str):
        raise Unsupported(outcome)
    return outcome
