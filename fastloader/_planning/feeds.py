"""Feeds: what turns a known dataset's keys into rows for the engine, a batch at a time.

A feed reads its dataset afresh for each batch, so it has no table to build or to go stale.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._common.dtypes import Array, DType, native_dtype
from .._common.frameworks import from_tensor, is_tensor, loaded
from .._common.patches import reading_patch
from .._common.recognition import Unsupported, known_class, qualified_name
from .._common.versions import require_supported
from .._decoding.images import Decoding
from .._decoding.npy import image_axes
from ..datasets import Arrays, ImageList, Ragged
from ..datasets._columns import Column
from ..datasets._paths import PathTable
from ..datasets._records import RecordDataset
from ..datasets._tables.hugging_face import is_hugging_face
from ..transforms._apply import make_recipe
from ..transforms._lowering import Form, Kind, lower
from .hugging_face_feed import as_records
from .record_feed import record_feed, record_pipeline, require_image_field
from .rows import Feed, Pipeline, Rows
from .table import as_indices, first_header

if TYPE_CHECKING:
    from .._core import _Field

_TENSOR_TYPES = (DType.UINT8, DType.FLOAT32)
DIFFERENT_KINDS = "the dataset's parts give samples of different kinds"
_Labels = Callable[[Array], Sequence[Any] | Array]


class FeedBuilder:
    """Recognises a dataset, and collects the pipelines of its parts."""

    def __init__(self, jpeg_index: _core.Store | None) -> None:
        self.pipelines: list[Pipeline] = []
        self.has_other_columns = False  # than images and labels; a Table gathers those
        self._jpeg_index = jpeg_index

    def feed(self, dataset: Any) -> Feed:
        if is_hugging_face(dataset):
            dataset = as_records(dataset)
        if isinstance(dataset, RecordDataset):
            return _records(self, dataset)
        name = known_class(dataset, _FEEDS, may_override=_LISTING_METHODS)
        if not name:
            raise Unsupported(f"{type(dataset).__name__} is not a dataset that fastloader knows")
        require_supported(name.partition(".")[0])
        return _FEEDS[name](self, dataset)

    def pipeline(
        self, dataset: Any, decoding: Decoding, has_targets: bool = True, **form: Any
    ) -> Pipeline:
        if decoding.mode not in ("RGB", "L"):
            raise Unsupported(f'mode="{decoding.mode}" is not native; "RGB" and "L" are')
        source = replace(Form(Kind.PIL, decoding.channels), **form)
        if not source.on_tensor and (patch := reading_patch()):
            raise Unsupported(patch)
        program = lower(dataset.transform, source)
        recipe = make_recipe(program, decoding, self._jpeg_index)
        pipeline = Pipeline(
            decoding, source, program, recipe, has_targets, dataset.target_transform
        )
        self.pipelines.append(pipeline)
        return pipeline


def _image_list(builder: FeedBuilder, dataset: ImageList) -> Feed:
    paths, targets, masks, boxes = dataset.paths, dataset.targets, dataset._masks, dataset._boxes
    if not isinstance(paths, PathTable):
        raise Unsupported("the dataset's paths were replaced; make a new ImageList of them")
    if dataset._gives_arrays:
        raise Unsupported(DIFFERENT_KINDS)
    if dataset._is_all_npy and not dataset._is_annotated:
        header = first_header(paths)
        _require_images(header.shape, header.dtype)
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
            found.boxes = [boxes.corners(key) for key in keys]
            found.targets = [boxes.labels(key) for key in keys]
        return found

    return rows


def _torchvision_folder(builder: FeedBuilder, dataset: Any) -> Feed:
    folder = loaded("torchvision.datasets.folder")
    loaders = folder.default_loader, folder.pil_loader
    if dataset.loader not in loaders or loaded("torchvision").get_image_backend() != "PIL":
        raise Unsupported(f"{type(dataset).__name__} has a loader of its own, not Pillow's")
    pipeline = builder.pipeline(dataset, Decoding(scales_16_bit=False))
    samples = dataset.samples

    def rows(keys: Sequence[Any]) -> Rows:
        paths, labels = zip(*map(samples.__getitem__, keys), strict=True)
        return Rows([pipeline] * len(keys), list(map(os.fsdecode, paths)), labels)

    return rows


def _require_images(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    axes = image_axes(shape, dtype)
    if axes is None:
        raise Unsupported(
            f"a transform is native on uint8 images, not on {dtype} arrays of shape {shape}; "
            "without one, or with a batch_transform, the rows are gathered in C"
        )
    return axes


def _array_feed(
    builder: FeedBuilder, dataset: Any, images: Column, labels: _Labels | None, as_tensors: bool
) -> Feed:
    """The engine reads the rows where they lie, unless that is a file or may move."""
    shape, dtype = images.shape, native_dtype(images.dtype)
    if not as_tensors:
        axes = _require_images(shape, images.dtype)
    elif dtype in _TENSOR_TYPES and len(shape) == 3 and shape[0] in (1, 3) and all(shape):
        axes = (1, 2, 0)
    else:
        raise Unsupported(
            "a transform is native on uint8 or float32 tensors of shape (1 or 3, height, width)"
        )

    def as_pixels(array: Array) -> Array:
        pixels = array.transpose(0, *(axis + 1 for axis in axes))
        return pixels if pixels.ndim == 4 else pixels[..., None]

    _, height, width, channels = as_pixels(np.empty((0, *shape), np.uint8)).shape
    pipeline = builder.pipeline(
        dataset,
        Decoding("RGB" if channels == 3 else "L"),
        has_targets=labels is not None,
        kind=Kind.TENSOR if as_tensors else Kind.PIL,
        dtype=dtype,
        size=(height, width),
    )

    def rows(keys: Sequence[Any]) -> Rows:
        indices = as_indices(keys)
        pixels: list[_Field]
        if isinstance(source := images.source, np.ndarray) and not images.may_move:
            pixels = list(map(as_pixels(source).__getitem__, indices.tolist()))
        else:
            pixels = list(as_pixels(images.take(indices)))
        return Rows([pipeline] * len(keys), pixels, () if labels is None else labels(indices))

    return rows


def _arrays(builder: FeedBuilder, dataset: Arrays) -> Feed:
    images, *others = dataset._columns
    if dataset.transform is None:
        raise Unsupported(DIFFERENT_KINDS)
    if isinstance(images, Ragged):
        raise Unsupported("a transform of a Ragged column is not native; try batch_transform")
    labels: _Labels | None = None
    if dataset._names is None and len(others) == 1 and isinstance(column := others[0], Column):
        # Rows of the other types would not survive being taken apart and collated again.
        is_usual = column.is_numeric and not column.is_bfloat16 and column.dtype != np.uint64
        as_they_are = is_usual and dataset.target_transform is None
        labels = column.take if as_they_are else column.objects
    builder.has_other_columns |= labels is None
    return _array_feed(builder, dataset, images, labels, images.is_tensor)


def _cifar(builder: FeedBuilder, dataset: Any) -> Feed:
    images, targets = dataset.data, dataset.targets
    if not isinstance(images, np.ndarray) or images.ndim < 3 or images.shape[3:] not in ((), (3,)):
        raise Unsupported("the dataset's data is not an array of images")

    def labels(indices: Array) -> Sequence[Any]:
        return list(map(targets.__getitem__, indices.tolist()))

    return _array_feed(builder, dataset, Column(images, "data"), labels, as_tensors=False)


def _mnist(builder: FeedBuilder, dataset: Any) -> Feed:
    images, targets = dataset.data, dataset.targets
    if not is_tensor(images) or not images.is_cpu or images.ndim != 3:
        raise Unsupported("the dataset's data is not a CPU tensor of grey images")
    if is_tensor(targets) and targets.is_cpu:
        targets = from_tensor(targets)

    def labels(indices: Array) -> Sequence[Any] | Array:
        if isinstance(targets, np.ndarray) and targets.ndim == 1 and targets.dtype.kind in "biu":
            return np.asarray(targets[indices], np.int64)
        return [int(targets[index]) for index in indices.tolist()]

    return _array_feed(builder, dataset, Column(images, "data"), labels, as_tensors=False)


def _records(builder: FeedBuilder, dataset: RecordDataset) -> Feed:
    require_image_field(dataset)
    plain = builder.pipeline(dataset, dataset._decoding())
    builder.pipelines[-1] = pipeline = record_pipeline(dataset, plain)
    return record_feed(dataset, pipeline)


def _tensor_dataset(builder: FeedBuilder, dataset: Any) -> Feed:
    """The planner comes here only if some other part of the dataset is not rows."""
    raise Unsupported("a TensorDataset is native on its own, or joined to other rows")


def _subset(builder: FeedBuilder, subset: Any) -> Feed:
    inner, indices = builder.feed(subset.dataset), subset.indices
    return lambda keys: inner(list(map(indices.__getitem__, keys)))


def _concatenation(builder: FeedBuilder, dataset: Any) -> Feed:
    feeds = [builder.feed(part) for part in dataset.datasets]
    starts, every = np.array([0, *dataset.cumulative_sizes]), range(len(dataset))

    def rows(keys: Sequence[Any]) -> Rows:
        indices = as_indices(list(map(every.__getitem__, keys)))
        owners = np.searchsorted(starts, indices, "right") - 1
        parts = [
            feeds[owner]((indices[owners == owner] - starts[owner]).tolist())
            for owner in np.flatnonzero(np.bincount(owners)).tolist()
        ]
        return Rows.joined(parts).picked(np.argsort(np.argsort(owners, kind="stable")).tolist())

    return rows


_FEEDS: dict[str, Callable[[FeedBuilder, Any], Feed]] = {
    qualified_name(ImageList): _image_list,
    "torchvision.datasets.folder.DatasetFolder": _torchvision_folder,
    qualified_name(Arrays): _arrays,
    "torchvision.datasets.cifar.CIFAR10": _cifar,
    "torchvision.datasets.mnist.MNIST": _mnist,
    "torch.utils.data.dataset.TensorDataset": _tensor_dataset,
    "torch.utils.data.dataset.Subset": _subset,
    "torch.utils.data.dataset.ConcatDataset": _concatenation,
}
# These decide which samples there are, and never touch one.
_LISTING_METHODS = (
    *("find_classes", "make_dataset", "class_to_idx", "download", "raw_folder", "processed_folder"),
    *("_check_exists", "_check_integrity", "_load_data", "_load_meta"),
)


def is_annotated(dataset: Any) -> bool:
    """Whether it is, or is made of, an ImageList with masks or boxes."""
    name = qualified_name(type(dataset))
    if name == "torch.utils.data.dataset.Subset":
        return is_annotated(dataset.dataset)
    if name == "torch.utils.data.dataset.ConcatDataset":
        return all(map(is_annotated, dataset.datasets))
    return isinstance(dataset, ImageList) and dataset._is_annotated
