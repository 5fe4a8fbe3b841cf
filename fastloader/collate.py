"""Provides collate functions that work with our loaders and with torch's."""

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

    Each sequence field becomes `Padded(values, mask)`, as long as the batch's longest sequence.
    Other fields are stacked as usual. The sequences are a sample's Ragged columns, or else all of
    its arrays and lists of numbers. The results are tensors if the program has imported torch.

    A `value` that a field's dtype cannot hold raises.

    Args:
        samples: The samples of one batch. Without them, `pad` returns a collate function.
        value: The number to pad with. A dict by name or position also chooses the fields to pad,
            as in `{"input_ids": 0, "labels": -100}`.
        multiple: The padded length is rounded up to a multiple of this.
    """
    padding = _Padding(value, multiple)
    if samples is None:
        return _functools.partial(pad, value=value, multiple=multiple)
    return padding.collate(samples)


def _padding_of(collate_fn: object) -> _Padding | None:
    """Returns the arguments that `collate_fn` gives to `pad`, or None if it is another function."""
    if collate_fn is pad:
        return _Padding()
    if type(collate_fn) is _functools.partial and collate_fn.func is pad and not collate_fn.args:
        return _Padding(**collate_fn.keywords)
    return None
