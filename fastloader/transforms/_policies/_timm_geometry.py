"""timm's crops, pads, resizes and conversions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._arguments import height_and_width, interval, side
from .._generators import Generator
from .._lowering import Builder, ImageType, Lowering, lowers
from .._padding import pad_style
from .._resize import resize_style
from .._values import ToDtype, add_to_tensor


def _lowers(name: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        def lower_on_one_image(builder: Builder, transform: Any) -> None:
            builder.require_single_image()
            lowering(builder, transform)

        return lowers(others=[f"timm.data.transforms.{name}"])(lower_on_one_image)

    return register


@_lowers("MaybeToTensor")
def _lower_maybe_to_tensor(builder: Builder, _: Any) -> None:
    if not builder.spec.on_tensor:
        add_to_tensor(builder)


@_lowers("MaybePILToTensor")
def _lower_maybe_pil_to_tensor(builder: Builder, _: Any) -> None:
    builder.require_image()
    builder.update(kind=ImageType.TENSOR)


@_lowers("ToTensor")
def _lower_unscaled_to_tensor(builder: Builder, convert: Any) -> None:
    builder.require(builder.spec.kind is ImageType.PIL, "it takes PIL images only")
    builder.update(kind=ImageType.TENSOR)
    builder.lower(ToDtype(convert.dtype))


def _resize_args(builder: Builder, resize: Any, scale: Any, ratio: Any) -> dict[str, Any]:
    """RESIZE_PARAMS, and a list of the filters to choose from."""
    chooses = isinstance(resize.interpolation, tuple | list)
    modes = resize.interpolation if chooses else [resize.interpolation]
    styles = [resize_style(builder, mode, antialias=True) for mode in modes]
    if chooses:
        builder.draws_from(Generator.PYTHON)
    height, width = height_and_width(resize.size)
    bounds = *interval(scale, "scale", least=0), *interval(ratio, "ratio", least=1e-30)
    return {
        "values": [style["filter"] for style in styles if chooses],
        "height": height,
        "width": width,
        **styles[0],
        **dict(zip(("min_scale", "max_scale", "min_ratio", "max_ratio"), bounds, strict=True)),
    }


@_lowers("RandomResizedCropAndInterpolation")
def _lower_resized_crop(builder: Builder, crop: Any) -> None:
    builder.draws_from(Generator.PYTHON)
    builder.add("timm_resized_crop", **_resize_args(builder, crop, crop.scale, crop.ratio))
    builder.update(size=height_and_width(crop.size))


@_lowers("ResizeKeepRatio")
def _lower_resize_keep_ratio(builder: Builder, resize: Any) -> None:
    builder.require(0 <= resize.longest <= 1, "its `longest` is not from 0 to 1")
    if resize.random_scale_prob > 0 or resize.random_aspect_prob > 0:
        builder.draws_from(Generator.PYTHON)
    builder.add(
        "timm_resize_keep_ratio",
        **_resize_args(builder, resize, resize.random_scale_range, resize.random_aspect_range),
        longest=float(resize.longest),
        scale_p=float(resize.random_scale_prob),
        scales_area=bool(getattr(resize, "random_scale_area", False)),
        ratio_p=float(resize.random_aspect_prob),
    )
    builder.update(size=None)


def _add_fitting(
    builder: Builder, op: str, size: Any, padding_mode: Any, fill: Any
) -> tuple[int, int]:
    builder.require_image()
    height, width = height_and_width(size)
    builder.add(op, height=height, width=width, **pad_style(builder, padding_mode, fill))
    return height, width


@_lowers("CenterCropOrPad")
def _lower_center_crop_or_pad(builder: Builder, crop: Any) -> None:
    size = _add_fitting(builder, "timm_center_crop_or_pad", crop.size, crop.padding_mode, crop.fill)
    builder.update(size=size)


@_lowers("RandomCropOrPad")
def _lower_random_crop_or_pad(builder: Builder, crop: Any) -> None:
    builder.draws_from(Generator.PYTHON)
    size = _add_fitting(builder, "timm_random_crop_or_pad", crop.size, crop.padding_mode, crop.fill)
    builder.update(size=size)


@_lowers("RandomPad")
def _lower_random_pad(builder: Builder, pad: Any) -> None:
    builder.draws_from(Generator.PYTHON)
    height, width = _add_fitting(builder, "timm_random_pad", pad.input_size, "constant", pad.fill)
    if size := builder.spec.size:
        builder.update(size=(max(size[0], height), max(size[1], width)))


@_lowers("TrimBorder")
def _lower_trim_border(builder: Builder, trim: Any) -> None:
    builder.require_image()
    border = side(trim.border_size, "border_size", least=0)
    builder.add("timm_trim_border", border=border)
    if size := builder.spec.size:
        builder.require(min(size) > 2 * border, "it leaves nothing of the image")
        builder.update(size=(size[0] - 2 * border, size[1] - 2 * border))
