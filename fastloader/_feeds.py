"""Feeds: what turns a known dataset's keys into rows for the engine, a batch at a time.

A feed reads its dataset afresh for each batch, so it has no table to build or to go stale.
"""

from __future__ import annotations

import bisect
import itertools
import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._dtypes import Array
from ._frameworks import loaded
from ._images import Decoding, load_image, pixels_of
from ._recognition import Unsupported, known_class, qualified_name
from .datasets import ImageList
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
    """Samples, by column."""

    pipelines: list[Pipeline]
    images: list[_Field]
    targets: Sequence[Any] | Array  # before any target_transform; empty if there are none

    @staticmethod
    def joined(parts: Sequence[Rows]) -> Rows:
        return Rows(
            [pipeline for part in parts for pipeline in part.pipelines],
            [image for part in parts for image in part.images],
            [target for part in parts for target in part.target_list()],
        )

    def row(self, index: int) -> Rows:
        one = slice(index, index + 1)
        return Rows(self.pipelines[one], self.images[one], self.targets[one])

    def decoded(self) -> Rows:
        """With pixels from Pillow in place of files."""
        images: list[_Field] = [
            image if isinstance(image, np.ndarray) else pixels_of(load_image(image, p.decoding))
            for p, image in zip(self.pipelines, self.images, strict=True)
        ]
        return Rows(self.pipelines, images, self.targets)

    def records(self, random_keys: Sequence[int]) -> list[_Record | None]:
        recipes = map(operator.attrgetter("recipe"), self.pipelines)
        absent = itertools.repeat(None)
        return list(zip(recipes, random_keys, self.images, absent, absent, strict=False))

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

    def pipeline(self, dataset: Any, decoding: Decoding, has_targets: bool = True) -> Pipeline:
        if decoding.mode not in ("RGB", "L"):
            raise Unsupported(f'mode="{decoding.mode}" is not native; "RGB" and "L" are')
        program = lower(dataset.transform, Form(Kind.PIL, decoding.channels))
        recipe = make_recipe(program, decoding, self._jpeg_index)
        pipeline = Pipeline(decoding, program, recipe, has_targets, dataset.target_transform)
        self.pipelines.append(pipeline)
        return pipeline


def _indices(keys: Sequence[Any]) -> Array:
    return np.fromiter(map(operator.index, keys), np.int64, len(keys))


def _image_list(builder: FeedBuilder, dataset: ImageList) -> Feed:
    paths, targets = dataset.paths, dataset.targets
    pipeline = builder.pipeline(dataset, dataset._decoding(), targets is not None)

    def rows(keys: Sequence[Any]) -> Rows:
        indices = _indices(keys)
        if isinstance(targets, np.ndarray):
            labels: Sequence[Any] | Array = targets[indices]
        else:
            labels = [] if targets is None else [targets[key] for key in keys]
        return Rows([pipeline] * len(keys), list(paths.take(indices)), labels)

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
