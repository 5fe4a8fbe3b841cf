"""A list of image files as a dataset."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from ..._base.cached import cached_property
from ..._base.errors import reading
from ..._base.frameworks import from_tensor, is_tensor
from ..._base.recognition import Unsupported
from ..._batch.columns import Column
from ..._batch.values import plain, plain_labels
from ..._io.images import load_image, load_mask
from ..._io.npy import as_image, is_npy, load_npy
from ...transforms._annotated import transform_annotated
from .._image_dataset import ImageDataset, ImageSource
from .._native.feed_builder import DIFFERENT_KINDS, FeedBuilder, require_images
from .._native.feeds import Feed, Rows
from .._native.row_table import (
    AnyColumn,
    Locate,
    NotRows,
    NpyFiles,
    Part,
    TableBuilder,
    as_indices,
    first_header,
)
from .._paths import PathLike, PathTable
from .._schema import Field, Nest, Role, Schema
from .boxes import BoxTable
from .csv_layout import ColumnKey, read_listing


def _packed(labels: Any) -> Any:
    """Returns numbers as one array, which forked workers share, and other labels as a list."""
    if is_tensor(labels):
        labels = from_tensor(labels)
    elif not isinstance(labels, np.ndarray):
        labels = list(labels)
        if labels and not all(isinstance(label, int | float | np.number) for label in labels):
            return labels
        labels = np.array(labels)
    return labels if labels.dtype.kind in "biufc" else labels.tolist()


class ImageList(ImageDataset):
    """Image files, each with a label, a mask or boxes if those are given.

    A sample is `(image, label)`, or the image alone. With masks it is `(image, mask)` and then any
    label. With boxes it is `(image, target)`, whose target is a dict of "boxes", "labels" and any
    "mask". The transform moves them all alike.

    A mask is a grey or palette image, or a .npy file of integers, and it keeps its class numbers.
    The lists must be equally long. Paths are packed into one string and numeric labels into one
    array, so the memory that they take does not grow with the workers or during an epoch.

    If every path ends in .npy, a sample is what `numpy.load` gives, in C order and the machine's
    byte order. Pickled objects are refused.

    - Without a transform, C reads files that already have those orders. A batch goes through NumPy
      if one of its files is unlike the first.
    - With a transform, C reads files of uint8 images, and any other array among them raises.
    - Any other files are read in Python, and the transform gets the array itself.

    A .npy file that stands among files of other formats must hold a uint8 image.

    Args:
        paths: The image files. Files in .npy format give their arrays, and uint8 images among those
            reach a transform as PIL images.
        labels: A label for each image or, with boxes, a list with one for each box.
        masks: A mask's file for each image.
        boxes: A list of (left, top, right, bottom) for each image.
        transform: A function of each image.
        target_transform: A function of each label.
        mode: The Pillow mode to which images are converted. "RGB" and "L" are native.
        exif: Whether to turn images upright by their EXIF orientation.
        draft: Whether large JPEGs may be shrunk as they are decoded, which changes pixels slightly.
    """

    _HAS_CLASS_FOLDERS = False

    def __init__(
        self,
        paths: Iterable[PathLike],
        labels: Iterable[Any] | None = None,
        *,
        masks: Iterable[PathLike] | None = None,
        boxes: Iterable[Any] | None = None,
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        mode: str = "RGB",
        exif: bool = False,
        draft: bool = False,
    ) -> None:
        self.paths = paths if isinstance(paths, PathTable) else PathTable(paths)
        self._is_all_npy = len(self.paths) > 0 and all(map(is_npy, self.paths))
        self._masks = None if masks is None else PathTable(masks, "masks")
        self._boxes = None if boxes is None else BoxTable(boxes, labels)
        self.targets = None if labels is None or boxes is not None else _packed(labels)
        columns = {"labels": self.targets, "masks": self._masks, "lists of boxes": self._boxes}
        for name, column in columns.items():
            if column is not None and len(column) != len(self.paths):
                raise ValueError(f"there are {len(self.paths)} paths but {len(column)} {name}")
        if self.targets is None and target_transform is not None:
            raise ValueError("target_transform needs a label for each image")
        super().__init__(transform, target_transform, mode, exif, draft)

    @classmethod
    def from_csv(
        cls,
        file: PathLike,
        *,
        root: PathLike | None = None,
        path: ColumnKey | None = None,
        label: ColumnKey | Sequence[ColumnKey] | None = None,
        class_to_idx: Mapping[str, int] | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> ImageList:
        """Reads a file of paths and labels, whatever its delimiter, with or without a header.

        Commas, semicolons, tabs, bars or spaces may separate the cells, which may be quoted. Titles
        above the header, empty rows, comments that start with "# " and a repeated header are passed
        over.

        The paths are in the only column that names files. They may have backslashes, spaces, and
        accents that are composed or not. All missing files are reported in one FileNotFoundError,
        with their row numbers. If no column names files as it is written, the cells are taken as
        names without extensions, so that 007 is 007.jpg or 007.png. A name that fits two images
        raises.

        The labels are in the column called label, labels, class or target. Failing that, they are
        in the only other column, or in all other columns if those hold numbers and follow the
        paths. Columns called id, index, split or fold, and the index that pandas writes, are labels
        only if `label` says so.

        Integers give int64 labels, and one number with a point or an exponent makes the column
        float64. A decimal comma is understood unless commas also separate the cells. "true" and
        "false" are 1 and 0. Several columns give a row of numbers. Names give class numbers, and
        the dataset then has `classes` and `class_to_idx`. If you pass `class_to_idx`, every label
        is taken as a name.

        The file is read as UTF-8, as UTF-16 or UTF-32 if it has a BOM, or else as Windows-1252. The
        last is a guess, which the files on disk confirm for paths and `class_to_idx` confirms for
        labels. Otherwise a class name that is not ASCII raises if it looks misread, and is shown in
        a warning if it does not. Pass `encoding` to settle it.

        Anything ambiguous raises a ValueError that says why. Examples are two columns of files,
        several possible columns of labels, an empty or N/A label, numbers among names, "cat" beside
        "Cat", "1,200", a row with too many cells, and a quote that never closes.

        Args:
            file: The list. Its paths may lack their extensions.
            root: The folder where paths start. The default is the list's, or else the current one.
            path: The column of the paths, by name or by number from 0.
            label: The column of the labels, or a list of columns.
            class_to_idx: The number of each class name. By default names are numbered in order.
            encoding: The encoding of a list that is neither Unicode nor Windows-1252.
            **options: The other arguments of ImageList.
        """
        if cls._HAS_CLASS_FOLDERS:
            raise TypeError(f"{cls.__name__} takes its labels from folders; use ImageList.from_csv")
        file, root = os.path.expanduser(file), None if root is None else os.path.expanduser(root)
        with reading(file):
            listing = read_listing(file, root, path, label, class_to_idx, encoding)
        dataset = cls(listing.paths, listing.labels, **options)
        if listing.class_to_idx is not None:
            dataset._name_classes(listing.class_to_idx)
        return dataset

    def _name_classes(self, class_to_idx: Mapping[str, int]) -> None:
        self.class_to_idx = dict(class_to_idx)
        self.classes = sorted(class_to_idx, key=class_to_idx.__getitem__)

    def __len__(self) -> int:
        """Returns the number of images."""
        return len(self.paths)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} images, transform={self.transform!r})"

    def _label(self, index: int) -> Any:
        assert self.targets is not None
        if isinstance(self.targets, np.ndarray):
            return plain_labels(self.targets[[index]])[0]
        return self.targets[index]

    @property
    def _is_annotated(self) -> bool:
        return self._masks is not None or self._boxes is not None

    @property
    def _gives_arrays(self) -> bool:
        return self._is_all_npy and self.transform is None and not self._is_annotated

    def _load(self, path: str) -> Any:
        if not (self._is_all_npy and is_npy(path)) or self._is_annotated:
            return load_image(path, self._decoding())
        array = load_npy(path)
        image = None if self.transform is None else as_image(array)
        return array if image is None else image.convert(self.mode)

    def _annotated(self, index: int, image: Image.Image) -> tuple[Any, Any]:
        mask = corners = labels = None
        if self._masks is not None:
            with reading(self._masks[index]):
                mask = load_mask(self._masks[index], self.exif)
                if mask.shape[:2] != image.size[::-1]:
                    raise ValueError(
                        f"the image is {image.width}x{image.height}, "
                        f"but its mask is {mask.shape[1]}x{mask.shape[0]}"
                    )
        if self._boxes is not None:
            corners, labels = self._boxes[index], self._boxes.labels(index)
        return transform_annotated(self.transform, image, mask, corners, labels)

    def __getitem__(self, index: int) -> Any:
        """Returns the sample at `index`, decoded and transformed."""
        index = operator.index(index)
        path = self.paths[index]
        with reading(path):
            image = self._load(path)
        sample: tuple[Any, ...]
        if self._is_annotated:
            sample = self._annotated(index, image)
        else:
            sample = (image if self.transform is None else self.transform(image),)
        if self.targets is None:
            return sample if self._is_annotated else sample[0]
        label = self._label(index)
        return *sample, label if self.target_transform is None else self.target_transform(label)


class ImageListSource(ImageSource, of=ImageList):
    dataset: ImageList

    @property
    def is_annotated(self) -> bool:
        return self.dataset._is_annotated

    @cached_property
    def _columns(self) -> dict[str, Any]:
        dataset = self.dataset
        found = {"file": dataset.paths, "label": dataset.targets, "mask": dataset._masks}
        return {name: column for name, column in found.items() if column is not None}

    @cached_property
    def _fields(self) -> dict[Field, Any]:
        dataset = self.dataset
        columns = {
            Field("image", Role.IMAGE): dataset.paths,
            Field("mask", Role.MASK): dataset._masks,
            Field("boxes", Role.BOXES): dataset._boxes,
            Field("label", Role.LABEL): dataset.targets,
        }
        return {field: column for field, column in columns.items() if column is not None}

    @property
    def schema(self) -> Schema:
        return Schema(tuple(self._fields))

    def read(self, key: int) -> list[Any]:
        return [column[key] for column in self._fields.values()]

    def name_of(self, key: int) -> str:
        return self.dataset.paths[key]

    def entry(self, key: Any) -> dict[str, Any]:
        entry = super().entry(key)
        if boxes := self.dataset._boxes:
            labels = boxes.labels(int(key))
            entry["boxes"] = plain(
                [boxes[int(key)].tolist(), None if labels is None else labels.tolist()]
            )
        return entry

    def feed(self, builder: FeedBuilder) -> Feed:
        self._require_unchanged()
        dataset = self.dataset
        paths, targets = dataset.paths, dataset.targets
        masks, boxes = dataset._masks, dataset._boxes
        if not isinstance(paths, PathTable):
            raise Unsupported("the dataset's paths were replaced; make a new ImageList of them")
        if dataset._gives_arrays:
            raise Unsupported(DIFFERENT_KINDS)
        if dataset._is_all_npy and not dataset._is_annotated:
            header = first_header(paths)
            require_images(header.shape, header.dtype)
        pipeline = builder.pipeline(
            dataset,
            dataset._decoding(),
            has_targets=targets is not None,
            has_mask=masks is not None,
            has_boxes=boxes is not None,
            has_box_labels=boxes is not None and boxes.has_labels,
        )

        def rows(keys: Sequence[Any]) -> Rows:
            indices = as_indices(keys)
            found = Rows([pipeline] * len(keys), list(paths.take(indices)), ())
            if isinstance(targets, np.ndarray):
                found.targets = targets[indices]
            elif targets is not None:
                found.targets = [targets[key] for key in keys]
            if masks is not None:
                found.masks = masks.take(indices)
            if boxes is not None:
                found.boxes = [boxes[key] for key in keys]
                found.targets = [boxes.labels(key) for key in keys]
            return found

        return rows

    def locator(self, builder: TableBuilder) -> Locate:
        self._require_unchanged()
        dataset = self.dataset
        if not dataset._gives_arrays or not isinstance(dataset.paths, PathTable):
            raise NotRows
        if dataset.target_transform is not None:
            raise Unsupported("a target_transform is native only beside an image transform")
        columns: list[AnyColumn] = [NpyFiles(dataset.paths)]
        if (labels := dataset.targets) is not None:
            is_array = isinstance(labels, np.ndarray)
            columns.append(Column(labels if is_array else np.fromiter(labels, object), "labels"))
        return builder.add(Part(columns, Nest(is_bare=labels is None)))
