"""Makes a dataset give images that are decoded only once a transform says which part it needs."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PIL import Image

from .. import _core
from .._base.frameworks import loaded
from .._base.patches import reading_patch
from .._io.images import Decoding
from ..datasets._image_dataset import ImageDataset
from ..datasets._tables.hugging_face import is_hugging_face
from ..transforms._lazy_images import defer, open_with
from .hugging_face.images import read_images_lazily


def _load_rgb(
    store: _core.Store | None, original: Callable[[Any], Image.Image], path: Any
) -> Image.Image:
    if reading_patch():
        return original(path)
    return open_with(store, os.fsdecode(path)).convert("RGB")


def deferring(dataset: ImageDataset, store: _core.Store | None) -> Decoding:
    decoding = Decoding(dataset.mode, dataset.exif, dataset.draft)
    return replace(decoding, defer=functools.partial(defer, store))


def can_read_lazily(dataset: Any) -> bool:
    folder = loaded("torchvision.datasets.folder")
    loaders = (folder.default_loader, folder.pil_loader) if folder else ()
    if isinstance(dataset, ImageDataset) or is_hugging_face(dataset):
        return True
    return vars(dataset).get("loader") in loaders


def read_lazily(store: _core.Store | None, dataset: Any) -> None:
    if isinstance(dataset, ImageDataset):
        vars(dataset)["_decoding"] = functools.partial(deferring, copy.copy(dataset), store)
    elif is_hugging_face(dataset):
        read_images_lazily(store, dataset)
    elif can_read_lazily(dataset):
        dataset.loader = functools.partial(_load_rgb, store, dataset.loader)
