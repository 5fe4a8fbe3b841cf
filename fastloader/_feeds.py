"""Feeds: what turns a known dataset's keys into rows for the engine, a batch at a time.

A feed reads its dataset afresh for each batch, so it has no table to build or to go stale.
"""

from __future__ import annotations

import bisect
import itertools
import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._dtypes import Array
from ._errors import reading
from ._frameworks import loaded
from ._images import Decoding, load_image, load_mask, pixels_of, source_name
from ._recognition import Unsupported, known_class, qualified_name
from .datasets import ImageList
from .datasets._paths import PathTable
from .transforms._apply import make_recipe
from .transforms._lowering import Form, Kind, Program, lower

if TYPE_CHECKING:
    from ._core import _Field, _Record


@dataclass(frozen=True)
class Pipeline:
    """What happens to the samples of one dataset."""

    decoding: Decoding
    program: Program
    recipe: _core.Recipe
    has_targets: bool
    target_transform: Callable[[Any], Any] | None


@dataclass
class Rows:
    """Samples, by column. A column that the dataset lacks is empty."""

    pipelines: list[Pipeline]
    images: list[_Field]
    targets: Sequence[Any] | Array  # labels, before any target_transform; or those of the boxes
    masks: Sequence[_Field] = ()
    boxes: Sequence[Array] = ()

    @staticmethod
    def joined(parts: Sequence[Rows]) -> Rows:
        return Rows(
            [pipeline for part in parts for pipeline in part.pipelines],
            [image for part in parts for image in part.images],
            [target for part in parts for target in part.target_list()],
            [mask for part in parts for mask in part.masks],
            [boxes for part in parts for boxes in part.boxes],
        )

    def row(self, index: int) -> Rows:
        return Rows(*(column[index : index + 1] for column in vars(self).values()))

    def decoded(self) -> Rows:
        """One row, with pixels from Pillow in place of files."""
        decoding, (image,), masks = self.pipelines[0].decoding, self.images, list(self.masks)
        if not isinstance(image, np.ndarray):
            with reading(source_name(image)):
                image = pixels_of(load_image(image, decoding))
        if masks and not isinstance(masks[0], np.ndarray):
            with reading(source_name(masks[0])):
                masks = [load_mask(masks[0], decoding.exif)]
        return replace(self, images=[image], masks=masks)

    def records(self, random_keys: Sequence[int]) -> list[_Record | None]:
        recipes = map(operator.attrgetter("recipe"), self.pipelines)
        masks, boxes = self.masks or itertools.repeat(None), self.boxes or itertools.repeat(None)
        return list(zip(recipes, random_keys, self.images, masks, boxes, strict=False))

    def target_list(self) -> list[Any]:
        """As the dataset's __getitem__ gives them."""
        targets = self.targets
        if isinstance(targets, np.ndarray) and targets.ndim == 1 and targets.dtype in _PLAIN_TYPES:
            return list(targets.tolist())
        return list(targets)


_PLAIN_TYPES = (np.dtype(np.int64), np.dtype(np.float64), np.dtype(np.bool_))
Feed = Callable[[Sequence[Any]], Rows]


class FeedBuilder:
    """Recognises a dataset, and collects the pipelines of its parts."""

    def __init__(self, jpeg_index: _core.Store | None) -> None:
        self.pipelines: list[Pipeline] = []
        self._jpeg_index = jpeg_index

    def feed(self, dataset: Any) -> Feed:
        name = known_class(dataset, _FEEDS, may_override=_LISTING_METHODS)
        if not name:
            raise Unsupported(f"{type(dataset).__name__} is not a dataset that fastloader knows")
        return _FEEDS[name](self, dataset)

    def pipeline(
        self, dataset: Any, decoding: Decoding, has_targets: bool = True, **annotations: Any
    ) -> Pipeline:
        if decoding.mode not in ("RGB", "L"):
            raise Unsupported(f'mode="{decoding.mode}" is not native; "RGB" and "L" are')
        program = lower(dataset.transform, Form(Kind.PIL, decoding.channels, **annotations))
        recipe = make_recipe(program, decoding, self._jpeg_index)
        pipeline = Pipeline(decoding, program, recipe, has_targets, dataset.target_transform)
        self.pipelines.append(pipeline)
        return pipeline


def _indices(keys: Sequence[Any]) -> Array:
    return np.fromiter(map(operator.index, keys), np.int64, len(keys))


def _image_list(builder: FeedBuilder, dataset: ImageList) -> Feed:
    paths, targets, masks, boxes = dataset.paths, dataset.targets, dataset._masks, dataset._boxes
    if not isinstance(paths, PathTable):
        raise Unsupported("the dataset's paths were replaced; make a new ImageList of them")
    pipeline = builder.pipeline(
        dataset,
        dataset._decoding(),
        has_targets=targets is not None,
        has_mask=masks is not None,
        has_boxes=boxes is not None,
        has_box_labels=boxes is not None and boxes.has_labels,
    )

    def rows(keys: Sequence[Any]) -> Rows:
        indices = _indices(keys)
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
    if (
        dataset.loader not in loaders
        or any(loader.__module__ != folder.__name__ for loader in loaders)
        or loaded("torchvision").get_image_backend() != "PIL"
    ):
        raise Unsupported(f"{type(dataset).__name__} has a loader of its own, not Pillow's")
    pipeline = builder.pipeline(dataset, Decoding(scales_16_bit=False))
    samples = dataset.samples

    def rows(keys: Sequence[Any]) -> Rows:
        paths, labels = zip(*map(samples.__getitem__, keys), strict=True)
        return Rows([pipeline] * len(keys), list(map(os.fsdecode, paths)), labels)

    return rows


def _subset(builder: FeedBuilder, subset: Any) -> Feed:
    inner, indices = builder.feed(subset.dataset), subset.indices
    return lambda keys: inner(list(map(indices.__getitem__, keys)))


def _concatenation(builder: FeedBuilder, dataset: Any) -> Feed:
    feeds = [builder.feed(part) for part in dataset.datasets]
    starts, every = [0, *dataset.cumulative_sizes], range(len(dataset))

    def rows(keys: Sequence[Any]) -> Rows:
        runs = itertools.groupby(
            map(every.__getitem__, keys), lambda index: bisect.bisect_right(starts, index) - 1
        )
        return Rows.joined([feeds[part]([i - starts[part] for i in run]) for part, run in runs])

    return rows


_FEEDS: dict[str, Callable[[FeedBuilder, Any], Feed]] = {
    qualified_name(ImageList): _image_list,
    "torchvision.datasets.folder.DatasetFolder": _torchvision_folder,
    "torch.utils.data.dataset.Subset": _subset,
    "torch.utils.data.dataset.ConcatDataset": _concatenation,
}
# These decide which samples there are, and never touch one.
_LISTING_METHODS = ("find_classes", "make_dataset")


def is_annotated(dataset: Any) -> bool:
    """Whether it is, or is made of, an ImageList with masks or boxes."""
    name = qualified_name(type(dataset))
    if name == "torch.utils.data.dataset.Subset":
        return is_annotated(dataset.dataset)
    if name == "torch.utils.data.dataset.ConcatDataset":
        return all(map(is_annotated, dataset.datasets))
    return isinstance(dataset, ImageList) and dataset._is_annotated
