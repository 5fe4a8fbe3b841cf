"""Transforms with the names, arguments and pixels of torchvision.transforms.v2.

They need no framework, mix freely with torchvision's, and release the GIL when called.
"""

import typing as _typing

from ._blur import GaussianBlur, PILGaussianBlur
from ._color import (
    RGB,
    ColorJitter,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomChannelPermutation,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPhotometricDistort,
    RandomPosterize,
    RandomSolarize,
)
from ._compose import Compose
from ._containers import Identity, Lambda, MultiView, RandomApply, RandomChoice, RandomOrder
from ._crop import CenterCrop, RandomCrop
from ._detection import (
    ClampBoundingBoxes,
    RandomIoUCrop,
    RandomResize,
    RandomShortestSize,
    RandomZoomOut,
    SanitizeBoundingBoxes,
    ScaleJitter,
)
from ._flip import RandomHorizontalFlip, RandomVerticalFlip
from ._interpolation import InterpolationMode
from ._mixing import CutMix, MixUp
from ._padding import Pad
from ._policies import (
    AugMix,
    AutoAugment,
    AutoAugmentPolicy,
    RandAugment,
    RandomErasing,
    TrivialAugmentWide,
)
from ._resize import RandomResizedCrop, Resize
from ._several_crops import FiveCrop, TenCrop
from ._substitute import native
from ._values import (
    ConvertImageDtype,
    Normalize,
    PILToTensor,
    ToDtype,
    ToImage,
    ToPureTensor,
    ToTensor,
)
from ._warps import RandomAffine, RandomPerspective, RandomRotation

__all__ = [
    "RGB",
    "AugMix",
    "AutoAugment",
    "AutoAugmentPolicy",
    "CenterCrop",
    "ClampBoundingBoxes",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "CutMix",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
    "Identity",
    "InterpolationMode",
    "Lambda",
    "MixUp",
    "MultiView",
    "Normalize",
    "PILGaussianBlur",
    "PILToTensor",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "TenCrop",
    "ToDtype",
    "ToImage",
    "ToPureTensor",
    "ToTensor",
    "TrivialAugmentWide",
    "native",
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
