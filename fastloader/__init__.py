"""A drop-in DataLoader whose C threads read, decode and augment images."""

import typing as _typing

from . import (
    _adapters,  # noqa: F401 (each adapter registers itself with the layers below it)
    collate,
    datasets,
    integrations,  # noqa: F401 (so do the hooks for Lightning and Accelerate)
    samplers,
    transforms,
)
from ._adapters.pillow.opening import open_image
from ._base.release import VERSION as _VERSION
from ._inspect.features import features
from ._loader.install import install
from ._loader.loader import Loader

# It renames what the lines above define, so it comes last.
from . import pickling as pickling  # isort: skip

if _typing.TYPE_CHECKING:
    from ._loader.data_loader import DataLoader

__all__ = [
    "DataLoader",
    "Loader",
    "collate",
    "datasets",
    "features",
    "install",
    "open_image",
    "samplers",
    "transforms",
]
__version__ = _VERSION


def __getattr__(name: str) -> _typing.Any:
    if name != "DataLoader":
        raise AttributeError(f"module 'fastloader' has no attribute {name!r}")
    try:
        # Under `fastloader run`, importing torch imports our loader, so torch must come first.
        import torch  # noqa: F401

        from ._loader.data_loader import DataLoader
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ImportError(
            "fastloader.DataLoader needs PyTorch, which is not installed. "
            "fastloader.Loader takes the same arguments and needs no framework."
        ) from error
    return DataLoader
