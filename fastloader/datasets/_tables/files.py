"""Finds which of a table's files, or row groups, holds a row."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np


class Spans:
    """Numbers the rows of some parts, such as files, from end to end."""

    def __init__(self, counts: Iterable[int]) -> None:
        self._starts = np.cumsum([0, *counts], dtype=np.int64)
        self.total = int(self._starts[-1])

    def locate(self, indices: Sequence[int]) -> list[tuple[int, int]]:
        """Returns the part that holds each row, and the row's number there."""
        parts = np.searchsorted(self._starts, indices, "right") - 1
        return list(zip(parts.tolist(), (indices - self._starts[parts]).tolist(), strict=True))
