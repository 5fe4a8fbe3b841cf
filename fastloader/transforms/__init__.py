"""Transforms with the names, arguments and pixels of torchvision.transforms.v2.

They need no framework, mix freely with torchvision's, and release the GIL when called.
"""

import typing as _typing

from ._compose import Compose
from ._crop import CenterCrop, RandomCrop
from ._flip import RandomHorizontalFlip, RandomVerticalFlip
from ._interpolation import InterpolationMode
from ._padding import Pad
from ._resize import RandomResizedCrop, Resize
from ._values import (
    ConvertImageDtype,
    Normalize,
    PILToTensor,
    ToDtype,
    ToImage,
    ToPureTensor,
    ToTensor,
)

__all__ = [
    "CenterCrop",
    "Compose",
    "ConvertImageDtype",
    "InterpolationMode",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "ToDtype",
    "ToImage",
    "ToPureTensor",
    "ToTensor",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.NoReturn:
        message = f"module 'fastloader.transforms' has no attribute {name!r}"
        if name[:1].isupper() or name == "functional":
            message += (
                f". Use torchvision.transforms.v2.{name} if there is one: the two libraries' "
                "transforms mix freely, and loader.explain() says which of them run natively"
            )
        raise AttributeError(message)
