"""The bounding boxes of an ImageList."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.dtypes import Array
from ..._batch.collation import as_array


class BoxTable:
    """Each image's boxes and their labels, packed into arrays that forked workers share."""

    def __init__(self, boxes: Iterable[Any], labels: Iterable[Any] | None) -> None:
        groups = [_checked_boxes(group, i) for i, group in enumerate(boxes)]
        self._offsets = np.cumsum([0, *map(len, groups)])
        self._corners = np.concatenate([np.empty((0, 4), np.float32), *groups])
        self._labels = None if labels is None else _checked_labels(labels, groups)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @property
    def has_labels(self) -> bool:
        return self._labels is not None

    def _span(self, index: int) -> slice:
        index = range(len(self))[index]
        return slice(self._offsets[index], self._offsets[index + 1])

    def __getitem__(self, index: int) -> NDArray[np.float32]:
        return self._corners[self._span(index)].copy()

    def labels(self, index: int) -> Array | None:
        return None if self._labels is None else self._labels[self._span(index)].copy()


def _checked_boxes(group: Any, index: int) -> NDArray[np.float32]:
    try:
        corners = np.asarray(as_array(group), np.float32)
    except (TypeError, ValueError):
        corners = np.full(1, np.nan, np.float32)
    if corners.size == 0:
        return corners.reshape(0, 4)
    if corners.ndim != 2 or corners.shape[1] != 4 or not np.isfinite(corners).all():
        raise ValueError(f"boxes[{index}] must be a list of (left, top, right, bottom): {group!r}")
    return corners


def _checked_labels(labels: Iterable[Any], groups: list[NDArray[np.float32]]) -> Array:
    arrays = [np.asarray(as_array(group)) for group in labels]
    if len(arrays) != len(groups):
        raise ValueError(f"there are boxes for {len(groups)} images but labels for {len(arrays)}")
    for index, (array, corners) in enumerate(zip(arrays, groups, strict=True)):
        if array.shape != (len(corners),) or (array.size and array.dtype.kind not in "iu"):
            raise ValueError(
                f"labels[{index}] must be a list with an integer for each of the image's "
                f"{len(corners)} boxes, not {array.tolist()!r}"
            )
    return np.concatenate([np.empty(0, np.int64), *(array.astype(np.int64) for array in arrays)])
