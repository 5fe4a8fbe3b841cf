from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from PIL import Image

from .._errors import naming
from .._frameworks import from_tensor, is_tensor
from .._images import Decoding, load_image
from ._paths import PathLike, PathTable


def _packed(labels: Any) -> Any:
    """Numbers as one array, for the reason that paths are packed; anything else as a list."""
    if is_tensor(labels):
        labels = from_tensor(labels)
    elif not isinstance(labels, np.ndarray):
        labels = list(labels)
        if labels and not all(isinstance(label, int | float | np.number) for label in labels):
            return labels
        labels = np.array(labels)
    return labels if labels.dtype.kind in "biufc" else labels.tolist()


class ImageList:
    """Image files, with a label each if `labels` is given.

    A sample is `(image, label)`, or the image alone. `mode` is a mode of Pillow, of which "RGB"
    and "L" are native. `exif` turns photographs upright. `draft` lets a loader shrink large JPEGs
    while it decodes them, which changes the pixels slightly.
    """

    def __init__(
        self,
        paths: Iterable[PathLike],
        labels: Iterable[Any] | None = None,
        *,
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        mode: str = "RGB",
        exif: bool = False,
        draft: bool = False,
    ) -> None:
        self.paths = PathTable(paths)
        self.targets = None if labels is None else _packed(labels)
        if self.targets is not None and len(self.targets) != len(self.paths):
            raise ValueError(f"there are {len(self.paths)} paths but {len(self.targets)} labels")
        if labels is None and target_transform is not None:
            raise ValueError("target_transform needs labels")
        if mode not in Image.MODES:
            raise ValueError(f'mode must be one of Pillow\'s, such as "RGB" or "L", not {mode!r}')
        self.transform = transform
        self.target_transform = target_transform
        self.mode = mode
        self.exif = exif
        self.draft = draft

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} images, transform={self.transform!r})"

    def _decoding(self) -> Decoding:
        return Decoding(self.mode, self.exif, self.draft)

    def _label(self, index: int) -> Any:
        assert self.targets is not None
        label = self.targets[index]
        is_plain = isinstance(label, np.int64 | np.float64 | np.bool_)
        return label.item() if is_plain else label

    def __getitem__(self, index: int) -> Any:
        index = operator.index(index)
        path = self.paths[index]
        try:
            image = load_image(path, self._decoding())
        except Exception as error:
            raise naming(path, error) from None
        if self.transform is not None:
            image = self.transform(image)
        if self.targets is None:
            return image
        label = self._label(index)
        return image, label if self.target_transform is None else self.target_transform(label)
