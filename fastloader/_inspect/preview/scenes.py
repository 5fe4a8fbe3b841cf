"""Tells which parts of a sample are its images, mask, boxes and labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..._base.dtypes import Array
from ..._batch.delivery import CHANNEL_COUNTS
from .inspection import Normalization
from .pixels import interleaved, to_numpy, to_picture

_BOX_NAMES = ("boxes", "bboxes", "bbox")
_BOX_LABEL_NAMES = ("labels", "label", "category", "class_labels", "classes")
_MASK_WORDS = ("mask", "seg", "annotation")
_SMALLEST_SIDE = 5  # An array with a shorter side is not taken for an image.
_VALUES_TO_SHOW = 4


class Box(NamedTuple):
    """Is a bounding box as (left, top, right, bottom), with its class's number and name."""

    corners: Array
    number: int
    text: str


@dataclass
class Scene:
    """Holds what is drawn of one sample. The mask and the boxes belong to the first view."""

    views: list[Image.Image] = field(default_factory=list)
    mask: Array | None = None
    boxes: list[Box] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)


class _Leaf(NamedTuple):
    name: str
    value: Any
    holder: Any  # This is the container that holds the value.


def _leaves(value: Any, name: str = "", holder: Any = None) -> Iterator[_Leaf]:
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _leaves(part, str(key).lower(), value)
    elif isinstance(value, list | tuple) and name not in _BOX_NAMES + _BOX_LABEL_NAMES:
        for part in value:
            yield from _leaves(part, name, value)
    elif value is not None:
        yield _Leaf(name, value, holder)


def _corners(boxes: Any) -> Array:
    """Returns boxes as (left, top, right, bottom), which they are unless their `format` differs."""
    kind = getattr(getattr(boxes, "format", None), "name", "XYXY")
    array = to_numpy(boxes).astype(np.float64).reshape(-1, 4)
    start, rest = array[:, :2], array[:, 2:]
    if kind == "CXCYWH":
        start = start - rest / 2
    return array if kind == "XYXY" else np.concatenate([start, start + rest], axis=1)


def _text(array: Array, names: Mapping[int, str]) -> str:
    values = array.ravel().tolist()
    if array.dtype.kind == "f" and array.ndim == 1 and _are_shares(array):
        largest = np.argsort(-array, kind="stable")[:2].tolist()
        return " + ".join(
            f"{values[i]:.2f} {names.get(i, f'of {i}')}" for i in largest if values[i]
        )
    if len(values) == 1 and array.dtype.kind in "iu":
        return names.get(values[0], str(values[0]))
    shown = [f"{v:.3g}" if isinstance(v, float) else str(v) for v in values[:_VALUES_TO_SHOW]]
    return ", ".join(shown + ["..."] * (len(values) > _VALUES_TO_SHOW))


def _are_shares(array: Array) -> bool:
    """Returns whether the values sum to 1, as one-hot labels and those of MixUp and CutMix do."""
    return bool(len(array) > 1 and array.min() >= 0 and abs(array.sum() - 1) < 1e-3)


class _Reader:
    def __init__(self, found: Sequence[Normalization], names: Mapping[int, str]) -> None:
        self.scene = Scene()
        self._found = found
        self._names = names
        self._first: _Leaf | None = None  # This is the sample's first image.

    def add_boxes(self, leaf: _Leaf, leaves: list[_Leaf]) -> _Leaf | None:
        """Adds the boxes in `leaf`, and returns the one of `leaves` that holds their labels."""
        corners = _corners(leaf.value)
        for other in leaves:
            if other.holder is leaf.holder and other.name in _BOX_LABEL_NAMES:
                labels = to_numpy(other.value)
                if labels.shape == (len(corners),):
                    numbers = labels.tolist() if labels.dtype.kind in "iu" else [0] * len(labels)
                    texts = (_text(np.asarray(label), self._names) for label in labels)
                    self.scene.boxes += map(Box, corners, numbers, texts)
                    return other
        self.scene.boxes += [Box(each, 0, "") for each in corners]
        return None

    def _is_mask(self, leaf: _Leaf, array: Array, sample: Any) -> bool:
        if type(leaf.value).__name__ == "Mask" or any(word in leaf.name for word in _MASK_WORDS):
            return True
        if self._first is None or (leaf.holder is self._first.holder is not sample):
            return False  # Views come in a container of their own.
        is_flat = interleaved(array).shape[2] == 1
        first = to_numpy(self._first.value)
        is_like_first = (array.shape, array.dtype) == (first.shape, first.dtype)
        if is_like_first and array.dtype == np.uint8:
            return is_flat and len(np.unique(array)) <= 32
        return is_flat and not is_like_first and np.array_equal(array, array.astype(np.int64))

    def _add_mask(self, array: Array) -> None:
        if array.ndim == 3 and array.shape[2] == 1:
            array = array[:, :, 0]
        if array.ndim == 3 and len(array) != 1:  # The mask has a plane for each object.
            array = ((array > 0) * np.arange(1, len(array) + 1)[:, None, None]).max(0, initial=0)
        self.scene.mask = array.reshape(array.shape[-2:]).astype(np.int64)

    def add(self, leaf: _Leaf, sample: Any) -> None:
        value = leaf.value
        if isinstance(value, str):
            self.scene.labels.append(value)
            return
        array = to_numpy(value)
        if array.dtype.kind not in "biuf":
            return
        is_large = sum(side >= _SMALLEST_SIDE for side in array.shape[-3:]) >= 2
        has_channels = array.ndim == 2 or (
            array.ndim > 2 and (array.shape[-3] in CHANNEL_COUNTS or array.shape[-1] <= 4)
        )
        if is_large and array.ndim in (2, 3) and self._is_mask(leaf, array, sample):
            self._add_mask(array)
        elif isinstance(value, Image.Image) or (is_large and has_channels and array.ndim <= 4):
            self._first = self._first or leaf
            views = array if array.ndim == 4 else [value]
            self.scene.views += [to_picture(view, self._found) for view in views]
        elif array.ndim <= 1 and array.size:
            is_class = not leaf.name or leaf.name in (*_BOX_LABEL_NAMES, "cls", "class", "target")
            text = _text(array, self._names if is_class else {})
            self.scene.labels.append(text if is_class else f"{leaf.name}={text}")


def _are_boxes(leaf: _Leaf) -> bool:
    is_named = leaf.name in _BOX_NAMES or type(leaf.value).__name__ == "BoundingBoxes"
    return is_named and to_numpy(leaf.value).shape[-1:] in ((4,), (0,))


def read_scene(
    sample: Any, found: Sequence[Normalization], names: Mapping[int, str]
) -> Scene | None:
    """Returns what to draw of a sample, or None if it has no image."""
    reader, leaves = _Reader(found, names), list(_leaves(sample))
    boxes = list(filter(_are_boxes, leaves))
    used = {id(each) for leaf in boxes for each in (leaf, reader.add_boxes(leaf, leaves))}
    for leaf in leaves:
        if id(leaf) not in used:
            reader.add(leaf, sample)
    return reader.scene if reader.scene.views else None
