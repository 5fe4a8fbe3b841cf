"""Lowers timm's transforms. Its policies are read from the operations that they hold."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PIL import Image

from ..._base.dtypes import DType
from ..._base.patches import transforming_patch
from ..._base.recognition import Unsupported
from ...transforms import PILGaussianBlur, ToDtype
from ...transforms._arguments import height_and_width, interval, side, whole_number
from ...transforms._generators import Generator
from ...transforms._lowering import Builder, ImageType, Layout, Lowering, Node, lowers
from ...transforms._padding import pad_style
from ...transforms._policies._augments import MAX_REPEATS, MAX_SUMMANDS, chain_length, concentration
from ...transforms._policies._erasing import Filling, shape_args
from ...transforms._replay import Step, always_replays
from ...transforms._resize import resize_style
from ...transforms._traits import CONVERSIONS
from ...transforms._values import add_to_tensor
from ...transforms._warps._style import warp_style

_MODULE = "timm.data.auto_augment"
# These are in the order of Function in csrc/ops/transforms/timm_policies.c.
_WARPS = (
    *("shear_x", "shear_y", "translate_x_abs", "translate_y_abs"),
    *("translate_x_rel", "translate_y_rel", "rotate"),
)
_BLURS = ("gaussian_blur", "gaussian_blur_rand")
_FUNCTIONS = (
    *_WARPS,
    *("brightness", "color", "desaturate", "contrast", "sharpness"),
    *("posterize", "solarize", "solarize_add", "auto_contrast", "equalize", "invert"),
    *_BLURS,
)

transforming_patch.places += "timm.data.transforms", _MODULE, "timm.data.random_erasing"
for _name in "MaybeToTensor", "MaybePILToTensor", "ToTensor":
    CONVERSIONS[f"timm.data.transforms.{_name}"] = _name != "MaybeToTensor"


def _lowers(name: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        def lower_on_one_image(builder: Builder, transform: Any) -> None:
            builder.require_single_image()
            lowering(builder, transform)

        return lowers(f"timm.data.transforms.{name}")(lower_on_one_image)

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
    """Returns the arguments that RESIZE_PARAMS names, and the filters to choose from."""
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
    builder.add(
        "timm_resized_crop",
        layout=Layout.PLANAR,
        **_resize_args(builder, crop, crop.scale, crop.ratio),
    )
    builder.update(size=height_and_width(crop.size))


@_lowers("ResizeKeepRatio")
def _lower_resize_keep_ratio(builder: Builder, resize: Any) -> None:
    builder.require(0 <= resize.longest <= 1, "its `longest` is not from 0 to 1")
    if resize.random_scale_prob > 0 or resize.random_aspect_prob > 0:
        builder.draws_from(Generator.PYTHON)
    builder.add(
        "timm_resize_keep_ratio",
        layout=Layout.PLANAR,
        **_resize_args(builder, resize, resize.random_scale_range, resize.random_aspect_range),
        longest=float(resize.longest),
        scale_p=float(resize.random_scale_prob),
        scales_area=bool(getattr(resize, "random_scale_area", False)),
        ratio_p=float(resize.random_aspect_prob),
    )
    builder.update(size=None)


def _add_crop_or_pad(
    builder: Builder,
    op: str,
    size: Any,
    padding_mode: Any,
    fill: Any,
    layout: Layout = Layout.UNCHANGED,
) -> tuple[int, int]:
    builder.require_image()
    height, width = height_and_width(size)
    builder.add(
        op, layout=layout, height=height, width=width, **pad_style(builder, padding_mode, fill)
    )
    return height, width


@_lowers("CenterCropOrPad")
def _lower_center_crop_or_pad(builder: Builder, crop: Any) -> None:
    size = _add_crop_or_pad(
        builder, "timm_center_crop_or_pad", crop.size, crop.padding_mode, crop.fill
    )
    builder.update(size=size)


@_lowers("RandomCropOrPad")
def _lower_random_crop_or_pad(builder: Builder, crop: Any) -> None:
    builder.draws_from(Generator.PYTHON)
    size = _add_crop_or_pad(
        builder, "timm_random_crop_or_pad", crop.size, crop.padding_mode, crop.fill
    )
    builder.update(size=size)


@_lowers("RandomPad")
def _lower_random_pad(builder: Builder, pad: Any) -> None:
    builder.draws_from(Generator.PYTHON)
    height, width = _add_crop_or_pad(
        builder, "timm_random_pad", pad.input_size, "constant", pad.fill, Layout.PLANAR
    )
    if size := builder.spec.size:
        builder.update(size=(max(size[0], height), max(size[1], width)))


@_lowers("TrimBorder")
def _lower_trim_border(builder: Builder, trim: Any) -> None:
    builder.require_image()
    border = side(trim.border_size, "border_size", least=0)
    builder.add("timm_trim_border", layout=Layout.VIEW, border=border)
    if size := builder.spec.size:
        builder.require(min(size) > 2 * border, "it leaves nothing of the image")
        builder.update(size=(size[0] - 2 * border, size[1] - 2 * border))


@lowers("timm.data.random_erasing.RandomErasing")
def _lower_timm_erasing(builder: Builder, erasing: Any) -> None:
    spec = builder.spec
    builder.works_in_place()
    builder.require_single_image()
    builder.require(spec.on_tensor, "it needs a tensor; put ToTensor before it")
    builder.require(str(erasing.device) == "cpu", 'it erases on a GPU; pass device="cpu"')
    filling = Filling.RANDOM_COLOR if erasing.rand_color else Filling.CONSTANT
    filling = Filling.NOISE if erasing.per_pixel else filling
    if filling is not Filling.CONSTANT:
        builder.require(spec.dtype is not DType.UINT8, "random values need an image of floats")
        # torch uses other words for narrow floats.
        builder.draws_from(Generator.TORCH, exactly=spec.dtype is DType.FLOAT32)
    builder.draws_from(Generator.PYTHON)
    least = whole_number(erasing.min_count, "min_count", 0, MAX_REPEATS)
    builder.add(
        "timm_erasing",
        p=float(erasing.probability),
        **shape_args((erasing.min_area, erasing.max_area), erasing.log_aspect_ratio),
        filling=filling,
        min_count=least,
        max_count=whole_number(erasing.max_count, "max_count", least, MAX_REPEATS),
    )


class _Level(NamedTuple):
    """An operation's argument is `base + reach * magnitude / 10`, from `least` to `most`."""

    base: float = 0
    reach: float = 0
    is_whole: bool = False  # The second term is rounded toward zero.
    is_signed: bool = False  # The second term is negated half of the time.
    least: float = -math.inf
    most: float = math.inf


_ENHANCING = "brightness color contrast sharpness"
# Each of timm's level functions maps to its level, and to the functions that timm uses it for.
_LEVELS = {
    "": (_Level(), "auto_contrast equalize invert"),
    "rotate": (_Level(0, 30, is_signed=True), "rotate"),
    "shear": (_Level(0, 0.3, is_signed=True), "shear_x shear_y"),
    "translate_abs": (_Level(is_signed=True), "translate_x_abs translate_y_abs"),
    "translate_rel": (_Level(is_signed=True), "translate_x_rel translate_y_rel"),
    "enhance": (_Level(0.1, 1.8), _ENHANCING),
    "enhance_increasing": (_Level(1, 0.9, is_signed=True, least=0.1), _ENHANCING),
    "posterize": (_Level(0, 4, is_whole=True, most=8), "posterize"),
    "posterize_increasing": (_Level(4, -4, is_whole=True, least=0), "posterize"),
    "posterize_original": (_Level(4, 4, is_whole=True, most=8), "posterize"),
    "solarize": (_Level(0, 256, is_whole=True, most=256), "solarize"),
    "solarize_increasing": (_Level(256, -256, is_whole=True, least=0), "solarize"),
    "solarize_add": (_Level(0, 110, is_whole=True, most=128), "solarize_add"),
    "minmax": (_Level(), "desaturate gaussian_blur gaussian_blur_rand"),
}


def _own_name(function: Any) -> str:
    if getattr(function, "__globals__", {}).get("__name__") != _MODULE:
        raise Unsupported("it calls a function that is not timm's own")
    return str(function.__name__)


def _level_of(builder: Builder, op: Any, function: str) -> _Level:
    plain, options = op.level_fn, {}
    if isinstance(plain, functools.partial):
        builder.require(not plain.args, f"its {op.name} has been altered")
        options, plain = dict(plain.keywords), plain.func
    name = "" if plain is None else _own_name(plain).removesuffix("_level_to_arg").lstrip("_")
    level, functions = _LEVELS[name]
    if name == "translate_abs":
        level = level._replace(reach=float(op.hparams["translate_const"]))
    elif name == "translate_rel":
        level = level._replace(reach=float(op.hparams.get("translate_pct", 0.45)))
    elif name == "minmax":
        least, most = float(options.pop("min_val", 0)), float(options.pop("max_val", 1))
        builder.require(0 <= least <= most <= 100, f"its {op.name} has been altered")
        level = _Level(least, most - least, least=least, most=most)
    builder.require(
        function in functions.split() and not options and abs(level.reach) < 1e6,
        f"its {op.name} has been altered",
    )
    return level


def _warp_args(builder: Builder, op: Any, warps: bool) -> dict[str, Any]:
    """Returns the filter and the fill, and a list of the filters to choose from."""
    builder.require(set(op.kwargs) == {"fillcolor", "resample"}, f"its {op.name} has been altered")
    resample: Any = op.kwargs["resample"] if warps else 0
    fill = op.kwargs["fillcolor"] if warps else 0
    if isinstance(fill, Sequence):
        builder.require(len(fill) == builder.spec.channels, "its fill does not match the channels")
    else:  # Pillow reads one number as a packed colour.
        builder.require(not fill or builder.spec.channels == 1, "its fill is not a tuple")
    chooses = isinstance(resample, tuple | list)
    styles = [warp_style(builder, mode, fill) for mode in (resample if chooses else [resample])]
    return {"values": [style["filter"] for style in styles if chooses], **styles[0]}


def _require_pil_image(builder: Builder) -> None:
    builder.require_single_image()
    builder.require(builder.spec.kind is ImageType.PIL, "it takes PIL images only")


@lowers(f"{_MODULE}.AugmentOp")
def _lower_operation(builder: Builder, op: Any) -> None:
    _require_pil_image(builder)
    function = _own_name(op.aug_fn)
    builder.require(function in _FUNCTIONS, f"its {function} is not native")
    deviation = max(float(op.magnitude_std), 0)
    most = float(op.magnitude_max or 10)
    builder.require(abs(op.magnitude) < 1e6 and most < 1e6, "its magnitude is out of range")
    level = _level_of(builder, op, function)
    blurs = [PILGaussianBlur(radius=(0, 2 * level.most))] if function in _BLURS else []
    builder.draws_from(Generator.PYTHON)
    builder.add(
        "timm_operation",
        function=_FUNCTIONS.index(function),
        p=float(op.prob),
        magnitude=float(op.magnitude),
        deviation=deviation,
        max_magnitude=most,
        children=builder.branch(blurs)[0].children,
        **level._asdict(),
        **_warp_args(builder, op, function in _WARPS),
    )


def _operations(builder: Builder, ops: Any) -> Node:
    """Returns a node whose children are the operations."""
    _require_pil_image(builder)
    node, _ = builder.branch(list(ops))
    builder.require(
        [child.op for child in node.children] == ["timm_operation"] * len(ops)
        and not any(hasattr(op, "transforms") for op in ops),
        "it holds a transform that is not an AugmentOp",
    )
    return node


def _choices(builder: Builder, ops: Any) -> tuple[Node, ...]:
    builder.require(len(ops), "it has no operations")
    builder.draws_from(Generator.NUMPY)
    return _operations(builder, ops).children


@lowers(f"{_MODULE}.RandAugment")
def _lower_rand_augment(builder: Builder, augment: Any) -> None:
    children = _choices(builder, augment.ops)
    count = whole_number(augment.num_layers, "num_layers", 0, MAX_REPEATS)
    weights = []
    if augment.choice_weights is not None:
        weights = [float(weight) for weight in augment.choice_weights]
        builder.require(
            len(weights) == len(children) and min(weights) >= 0 and abs(sum(weights) - 1) < 1e-6,
            "its weights are not a probability for each operation",
        )
        builder.require(sum(w > 0 for w in weights) >= count, "it has too few operations")
    builder.add("timm_rand_augment", count=count, values=weights, children=children)


@lowers(f"{_MODULE}.AutoAugment")
def _lower_auto_augment(builder: Builder, augment: Any) -> None:
    builder.require(len(augment.policy), "its policy is empty")
    builder.draws_from(Generator.PYTHON)
    builder.add("timm_auto_augment", children=[_operations(builder, ops) for ops in augment.policy])


@lowers(f"{_MODULE}.AugMixAugment")
def _lower_aug_mix(builder: Builder, mix: Any) -> None:
    alpha = concentration(mix.alpha)
    # Other weights take normal numbers, of which NumPy keeps a spare one from call to call.
    builder.draws_from(Generator.NUMPY, exactly=alpha == 1)
    builder.add(
        "timm_aug_mix",
        children=_choices(builder, mix.ops),
        width=whole_number(mix.width, "width", 1, MAX_SUMMANDS),
        depth=chain_length(mix.depth),
        alpha=alpha,
        blends_in_turn=bool(mix.blended),
    )


@always_replays("solarize_add")
def _solarize_add(image: Image.Image, step: Step) -> Image.Image:
    amount = int(step["amount"])
    return image.point(lambda level: min(level + amount, 255) if level < 128 else level)
