"""Makes a dataset give images that are decoded only once a transform says which part it needs."""

from __future__ import annotations

import copy
import functools
from dataclasses import replace
from typing import Any

from .. import _core
from .._io.images import Decoding
from ..datasets._image_dataset import ImageDataset
from ..datasets._tables.hugging_face import is_hugging_face
from .hugging_face.images import read_images_lazily
from .pillow import defer
from .torchvision.images import has_default_loader, load_rgb


def deferring(dataset: ImageDataset, store: _core.Store | None) -> Decoding:
    decoding = Decoding(dataset.mode, dataset.exif, dataset.draft)
    return replace(decoding, defer=functools.partial(defer, store))


def can_read_lazily(dataset: Any) -> bool:
    return (
        isinstance(dataset, ImageDataset) or is_hugging_face(dataset) or has_default_loader(dataset)
    )


def read_lazily(store: _core.Store | None, dataset: Any) -> None:
    if isinstance(dataset, ImageDataset):
        vars(dataset)["_decoding"] = functools.partial(deferring, copy.copy(dataset), store)
    elif is_hugging_face(dataset):
        read_images_lazily(store, dataset)
    elif has_default_loader(dataset):
        dataset.loader = functools.partial(load_rgb, store, dataset.loader)
