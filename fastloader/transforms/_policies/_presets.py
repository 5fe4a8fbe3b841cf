"""What `weights.transforms()` gives in torchvision."""

from __future__ import annotations

from typing import Any

from .._crop import add_center_crop
from .._lowering import Builder, ImageType, lowers
from .._resize import add_resize, resize_style
from .._values import add_normalize, add_scaled_conversion


def _add_resize(builder: Builder, preset: Any) -> None:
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


@lowers(v1="_presets.ObjectDetection")
def _lower_detection(builder: Builder, _: Any) -> None:
    _add_float_tensor(builder)


@lowers(v1="_presets.ImageClassification")
def _lower_classification(builder: Builder, preset: Any) -> None:
    _add_resize(builder, preset)
    add_center_crop(builder, preset.crop_size)
    _add_normalized_tensor(builder, preset)


@lowers(v1="_presets.SemanticSegmentation")
def _lower_segmentation(builder: Builder, preset: Any) -> None:
    if isinstance(preset.resize_size, list):
        _add_resize(builder, preset)
    _add_normalized_tensor(builder, preset)
