"""Lowers the transforms of torchvision whose settings are private or differ from ours.

Each of the others is lowered by the `_lower` method of our class with the same name.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._base.frameworks import loaded
from ..._base.patches import transforming_patch
from ..._base.recognition import Unsupported
from ..._base.versions import reading_private_names
from ...transforms import RandomCrop, RandomErasing, RandomIoUCrop, RandomResizedCrop
from ...transforms._crop import add_center_crop
from ...transforms._lowering import Builder, ImageType, lowers
from ...transforms._mixing import MIXERS, MixKind
from ...transforms._resize import add_resize, resize_style
from ...transforms._values import add_normalize, add_scaled_conversion

V2 = "torchvision.transforms.v2"
# The presets are what `weights.transforms()` returns.
_PRESETS = "torchvision.transforms._presets"


def with_settings(transform: Any, **settings: Any) -> Any:
    """Returns a shallow copy of a transform, with some attributes as our class would hold them."""
    changed = object.__new__(type(transform))
    vars(changed).update(vars(transform), **settings)
    return changed


@lowers(f"{V2}.RandomCrop")
def _lower_random_crop(builder: Builder, crop: Any) -> None:
    left, right, top, bottom = crop.padding or (0, 0, 0, 0)  # v2 keeps them in torch's order.
    RandomCrop._lower(with_settings(crop, padding=(left, top, right, bottom)), builder)


@lowers(f"{V2}.RandomResizedCrop")
def _lower_random_resized_crop(builder: Builder, crop: Any) -> None:
    RandomResizedCrop._lower(crop, builder)
    kept = np.exp(crop._log_ratio.tolist())
    builder.require(np.allclose(kept, crop.ratio), "its ratio was changed after it was built")


@lowers(f"{V2}.RandomIoUCrop")
def _lower_iou_crop(builder: Builder, crop: Any) -> None:
    RandomIoUCrop._lower(with_settings(crop, sampler_options=crop.options), builder)


@lowers(f"{V2}.RandomErasing")
def _lower_random_erasing(builder: Builder, erasing: Any) -> None:
    value = "random" if erasing.value is None else erasing.value
    RandomErasing._lower(with_settings(erasing, value=value), builder, erasing._log_ratio.tolist())


def _add_preset_resize(builder: Builder, preset: Any) -> None:
    style = resize_style(builder, preset.interpolation, preset.antialias)
    add_resize(builder, preset.resize_size, style)


def _add_float_tensor(builder: Builder) -> None:
    builder.require_image()
    builder.require_single_image()
    builder.update(kind=ImageType.TENSOR)
    add_scaled_conversion(builder, "float32")


def _add_normalized_tensor(builder: Builder, preset: Any) -> None:
    _add_float_tensor(builder)
    add_normalize(builder, preset.mean, preset.std)


@lowers(f"{_PRESETS}.ObjectDetection")
def _lower_detection(builder: Builder, _: Any) -> None:
    _add_float_tensor(builder)


@lowers(f"{_PRESETS}.ImageClassification")
def _lower_classification(builder: Builder, preset: Any) -> None:
    _add_preset_resize(builder, preset)
    add_center_crop(builder, preset.crop_size)
    _add_normalized_tensor(builder, preset)


@lowers(f"{_PRESETS}.SemanticSegmentation")
def _lower_segmentation(builder: Builder, preset: Any) -> None:
    if isinstance(preset.resize_size, list):
        _add_preset_resize(builder, preset)
    _add_normalized_tensor(builder, preset)


def _read_alpha(mixer: Any) -> float:
    with reading_private_names("torchvision"):
        if mixer._labels_getter is not loaded(f"{V2}._utils")._find_labels_default_heuristic:
            raise Unsupported("it has a labels_getter")
        return float(mixer._dist.concentration0)


MIXERS[f"{V2}.MixUp"] = MixKind.BLEND, _read_alpha
MIXERS[f"{V2}.CutMix"] = MixKind.PATCH, _read_alpha
transforming_patch.places.append("torchvision.transforms*")
