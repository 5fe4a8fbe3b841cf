"""Finds the Source of any dataset, ours or another library's."""

from __future__ import annotations

from typing import Any

from ..datasets._source import Source

# Importing these modules registers their Sources.
from .hugging_face import datasets as _hugging_face  # noqa: F401
from .timm import datasets as _timm  # noqa: F401
from .torch import datasets as _torch  # noqa: F401
from .torchvision import datasets as _torchvision  # noqa: F401


def source_of(dataset: Any, is_iterable: bool = False) -> Source:
    """Returns the dataset's Source. `is_iterable` says that it is iterated, not indexed."""
    return Source.of(dataset, is_iterable)
