"""Gives lazy images to torchvision's datasets that use its default loader."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from PIL import Image

from ... import _core
from ..._base.frameworks import loaded
from ..._base.patches import reading_patch
from ..pillow import open_with

reading_patch.places.append("torchvision.datasets.folder:pil_loader default_loader")


def has_default_loader(dataset: Any) -> bool:
    folder = loaded("torchvision.datasets.folder")
    return bool(folder) and vars(dataset).get("loader") in (
        folder.default_loader,
        folder.pil_loader,
    )


def load_rgb(
    store: _core.Store | None, original: Callable[[Any], Image.Image], path: Any
) -> Image.Image:
    if reading_patch():
        return original(path)
    return open_with(store, os.fsdecode(path)).convert("RGB")
