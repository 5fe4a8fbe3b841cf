"""Transforms with the names, arguments and pixels of torchvision.transforms.v2.

They need no framework, mix freely with torchvision's, and release the GIL when called.
"""

import typing as _typing

from ._blur import GaussianBlur as GaussianBlur
from ._blur import PILGaussianBlur as PILGaussianBlur
from ._color._channels import RGB as RGB
from ._color._channels import Grayscale as Grayscale
from ._color._channels import RandomChannelPermutation as RandomChannelPermutation
from ._color._channels import RandomGrayscale as RandomGrayscale
from ._color._jitter import ColorJitter as ColorJitter
from ._color._jitter import RandomPhotometricDistort as RandomPhotometricDistort
from ._color._tones import RandomAdjustSharpness as RandomAdjustSharpness
from ._color._tones import RandomAutocontrast as RandomAutocontrast
from ._color._tones import RandomEqualize as RandomEqualize
from ._color._tones import RandomInvert as RandomInvert
from ._color._tones import RandomPosterize as RandomPosterize
from ._color._tones import RandomSolarize as RandomSolarize
from ._compose import Compose as Compose
from ._containers import Identity as Identity
from ._containers import Lambda as Lambda
from ._containers import MultiView as MultiView
from ._containers import RandomApply as RandomApply
from ._containers import RandomChoice as RandomChoice
from ._containers import RandomOrder as RandomOrder
from ._crop import CenterCrop as CenterCrop
from ._crop import RandomCrop as RandomCrop
from ._detection import ClampBoundingBoxes as ClampBoundingBoxes
from ._detection import RandomIoUCrop as RandomIoUCrop
from ._detection import RandomResize as RandomResize
from ._detection import RandomShortestSize as RandomShortestSize
from ._detection import RandomZoomOut as RandomZoomOut
from ._detection import SanitizeBoundingBoxes as SanitizeBoundingBoxes
from ._detection import ScaleJitter as ScaleJitter
from ._flip import RandomHorizontalFlip as RandomHorizontalFlip
from ._flip import RandomVerticalFlip as RandomVerticalFlip
from ._interpolation import InterpolationMode as InterpolationMode
from ._mixing import CutMix as CutMix
from ._mixing import MixUp as MixUp
from ._padding import Pad as Pad
from ._policies._augments import AugMix as AugMix
from ._policies._augments import AutoAugment as AutoAugment
from ._policies._augments import RandAugment as RandAugment
from ._policies._augments import TrivialAugmentWide as TrivialAugmentWide
from ._policies._erasing import RandomErasing as RandomErasing
from ._policies._learned import AutoAugmentPolicy as AutoAugmentPolicy
from ._resize import RandomResizedCrop as RandomResizedCrop
from ._resize import Resize as Resize
from ._several_crops import FiveCrop as FiveCrop
from ._several_crops import TenCrop as TenCrop
from ._substitute import native as native
from ._values import ConvertImageDtype as ConvertImageDtype
from ._values import Normalize as Normalize
from ._values import PILToTensor as PILToTensor
from ._values import ToDtype as ToDtype
from ._values import ToImage as ToImage
from ._values import ToPureTensor as ToPureTensor
from ._values import ToTensor as ToTensor
from ._warps._transforms import RandomAffine as RandomAffine
from ._warps._transforms import RandomPerspective as RandomPerspective
from ._warps._transforms import RandomRotation as RandomRotation

if not _typing.TYPE_CHECKING:
    __all__ = [name for name in dir() if not name.startswith("_")]

    def __getattr__(name: str) -> _typing.NoReturn:
        message = f"module 'fastloader.transforms' has no attribute {name!r}"
        if name[:1].isupper() or name == "functional":
            message += (
                f". Use torchvision.transforms.v2.{name} if there is one: the two libraries' "
                "transforms mix freely, and loader.explain() says which of them run natively"
            )
        raise AttributeError(message)
