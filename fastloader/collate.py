"""Collate functions, for our loaders and for torch's."""

from __future__ import annotations

import functools as _functools
from collections import abc as _abc
from typing import Any as _Any

from ._batch.padding import Padded
from ._batch.padding import Padding as _Padding

__all__ = ["Padded", "pad"]


def pad(
    samples: _abc.Sequence[_Any] | None = None,
    *,
    value: complex | _abc.Mapping[_Any, complex] = 0,
    multiple: int = 1,
) -> _Any:
    """Collates samples whose sequences differ in length: `collate_fn=pad`, or `pad(multiple=8)`.

    Each sequence field becomes `Padded(values, mask)`, as long as the batch's longest rounded up
    to a `multiple`. Other fields are stacked as usual. The sequences are a sample's Ragged
    columns, or else all of its arrays and lists of numbers. To choose them yourself, make `value`
    a dict by name or position: `{"input_ids": 0, "labels": -100}`.

    The arrays are tensors if the program has imported torch.
    """
    padding = _Padding(value, multiple)
    if samples is None:
        return _functools.partial(pad, value=value, multiple=multiple)
    return padding.collate(samples)


def _padding_of(collate_fn: object) -> _Padding | None:
    """The options of `pad`, if that is what this function is."""
    if collate_fn is pad:
        return _Padding()
    if type(collate_fn) is _functools.partial and collate_fn.func is pad and not collate_fn.args:
        return _Padding(**collate_fn.keywords)
    return None
