"""The Sources of torchvision's datasets. None of them imports torchvision."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.dtypes import Array
from ..._base.frameworks import from_tensor, is_tensor, loaded
from ..._base.recognition import Unsupported
from ..._batch.columns import Column
from ..._io.images import Decoding
from ...datasets._native.feed_builder import FeedBuilder, array_feed
from ...datasets._native.feeds import Feed, Rows
from ...datasets._schema import Schema
from ...datasets._source import Source

# A subclass may override these methods, which decide what samples there are but never touch one.
_LISTING_METHODS = (
    *("find_classes", "make_dataset", "class_to_idx", "download", "raw_folder", "processed_folder"),
    *("_check_exists", "_check_integrity", "_load_data", "_load_meta"),
)


def _is_torchvisions(definition: Any) -> bool:
    return str(definition.__module__).startswith("torchvision.")


class VisionSource(Source, of="torchvision.datasets.vision.VisionDataset"):
    @property
    def has_uint8_images(self) -> bool:
        kind = type(self.dataset)
        return all(map(_is_torchvisions, (kind, getattr(self.dataset, "loader", None) or kind)))


class _LabelledSource(VisionSource):
    @property
    def schema(self) -> Schema:
        """A subclass may give samples of any form, so it has no fields."""
        names = ("image", "label") if _is_torchvisions(type(self.dataset)) else ()
        return Schema.of(names, image=0, label=1)


class FolderSource(_LabelledSource, of="torchvision.datasets.folder.DatasetFolder"):
    def feed(self, builder: FeedBuilder) -> Feed:
        self._require_unchanged(_LISTING_METHODS)
        folder = loaded("torchvision.datasets.folder")
        is_pillows = self.dataset.loader in (folder.default_loader, folder.pil_loader)
        if not is_pillows or loaded("torchvision").get_image_backend() != "PIL":
            raise Unsupported(f"{self.name} has a loader of its own, not Pillow's")
        pipeline = builder.pipeline(self.dataset, Decoding(scales_16_bit=False))
        samples = self.dataset.samples

        def rows(keys: Sequence[Any]) -> Rows:
            paths, labels = zip(*map(samples.__getitem__, keys), strict=True)
            return Rows([pipeline] * len(keys), list(map(os.fsdecode, paths)), labels)

        return rows


class CifarSource(_LabelledSource, of="torchvision.datasets.cifar.CIFAR10"):
    def feed(self, builder: FeedBuilder) -> Feed:
        self._require_unchanged(_LISTING_METHODS)
        images, targets = self.dataset.data, self.dataset.targets
        if (
            not isinstance(images, np.ndarray)
            or images.ndim < 3
            or images.shape[3:] not in ((), (3,))
        ):
            raise Unsupported("the dataset's data is not an array of images")

        def labels(indices: Array) -> Sequence[Any]:
            return list(map(targets.__getitem__, indices.tolist()))

        return array_feed(builder, self.dataset, Column(images, "data"), labels, as_tensors=False)


class MnistSource(_LabelledSource, of="torchvision.datasets.mnist.MNIST"):
    def feed(self, builder: FeedBuilder) -> Feed:
        self._require_unchanged(_LISTING_METHODS)
        images, targets = self.dataset.data, self.dataset.targets
        if not is_tensor(images) or not images.is_cpu or images.ndim != 3:
            raise Unsupported("the dataset's data is not a CPU tensor of grey images")
        if is_tensor(targets) and targets.is_cpu:
            targets = from_tensor(targets)

        def labels(indices: Array) -> Sequence[Any] | Array:
            if (
                isinstance(targets, np.ndarray)
                and targets.ndim == 1
                and targets.dtype.kind in "biu"
            ):
                return np.asarray(targets[indices], np.int64)
            return [int(targets[index]) for index in indices.tolist()]

        return array_feed(builder, self.dataset, Column(images, "data"), labels, as_tensors=False)
