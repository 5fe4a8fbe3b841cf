"""Labels from arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.dtypes import Array

_PLAIN_TYPES = (np.dtype(np.int64), np.dtype(np.float64), np.dtype(np.bool_))


def plain_labels(labels: Sequence[Any] | Array) -> list[Any]:
    """Returns labels as a list, with Python's numbers where those collate to the same dtype."""
    if isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype in _PLAIN_TYPES:
        return list(labels.tolist())
    return list(labels)
