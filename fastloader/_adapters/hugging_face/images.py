"""Gives lazy images to the function of a `datasets.Dataset.with_transform`."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable
from typing import Any

from PIL import ExifTags

from ... import _core
from ..._base.frameworks import loaded
from ..._base.patches import reading_patch
from ..._base.versions import too_old
from ..._io.images import jpeg_segments
from ...datasets._tables.hugging_face import is_image_feature
from ...transforms._lazy_images import check_jpeg, jpeg_header
from ..pillow import LazyJpegFile, make_lazy
from .datasets import release_obstacle

HUGGING_FACE_DATASET = "datasets.arrow_dataset.Dataset"
_EXIF_OR_XMP = 0xE1

reading_patch.places.append("datasets.features.image:Image.decode_example")


def transform_function(dataset: Any) -> Any:
    """Returns the function that was given to `with_transform`, or None."""
    return dataset._format_kwargs.get("transform")


def _is_upright(data: bytes) -> bool:
    if all(marker != _EXIF_OR_XMP for marker, _ in jpeg_segments(data)):
        return True
    return jpeg_header(data).getexif().get(ExifTags.Base.Orientation) in (None, 1)


def _decode_lazily(
    store: _core.Store | None,
    original: Callable[..., Any],
    feature: Any,
    value: Any,
    **options: Any,
) -> Any:
    """The library loads every image, which is all that this leaves out."""
    if feature.decode and isinstance(value, dict):
        data, name = value["bytes"], ""
        if data is None and value["path"] and os.path.isfile(name := value["path"]):
            data = _core.read_file(name)
        if data and (encoded := check_jpeg(data, store)) and _is_upright(data):
            image = make_lazy(LazyJpegFile, encoded, filename=name)
            return image if feature.mode in (None, image.mode) else image.convert(feature.mode)
    return original(feature, value, **options)


def patch_image_feature(store: _core.Store | None) -> None:
    """For a worker process."""
    if (module := loaded("datasets.features.image")) and not too_old("datasets"):
        original = module.Image.decode_example

        def decode_example(self: Any, value: Any, token_per_repo_id: Any = None) -> Any:
            return _decode_lazily(store, original, self, value, token_per_repo_id=token_per_repo_id)

        module.Image.decode_example = decode_example


def read_images_lazily(store: _core.Store | None, dataset: Any) -> None:
    """For a shallow copy of the user's dataset."""
    if release_obstacle(dataset):
        return
    dataset._info = copy.copy(dataset._info)
    dataset._info.features = features = dataset.features  # a deep copy
    for feature in filter(is_image_feature, features.values()):
        original = type(feature).decode_example
        feature.decode_example = functools.partial(_decode_lazily, store, original, feature)
