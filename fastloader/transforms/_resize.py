"""Defines Resize and RandomResizedCrop, and the filter settings that all resizes share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import deferring
from .._base.dtypes import DType
from .._base.frameworks import is_tensor, loaded, to_tensor
from .._base.recognition import Unsupported
from ._arguments import height_and_width, interval, side
from ._base import Transform
from ._interpolation import FILTERS, Dialect, InterpolationMode, interpolation_mode, pillow_code
from ._lowering import Builder, Family, Layout
from ._replay import Step, replays, through_numpy, through_pillow, torchvision_mode
from ._tensorflow_resize import resize_like_tensorflow

_NEAREST = (InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT)
_PILLOW_ONLY = (InterpolationMode.BOX, InterpolationMode.HAMMING)


class Resizing(Transform):
    """Holds `interpolation` and `antialias`. Without antialiasing it follows tf.image.resize."""

    def _set_filter(self, interpolation: Any, antialias: bool | None) -> None:
        self.interpolation = interpolation_mode(interpolation)
        self.antialias = antialias
        if antialias is False and self.interpolation in _PILLOW_ONLY:
            raise ValueError(f"{self.interpolation.value} interpolation needs antialias=True")

    def _call_in_python(self, inputs: tuple[Any, ...], reason: Unsupported) -> Any:
        if self.antialias is False:  # torchvision would give other pixels.
            raise TypeError(f"with antialias=False this sample cannot be resized: {reason}")
        return super()._call_in_python(inputs, reason)


class Resize(Resizing):
    """Resizes the image.

    Args:
        size: The result's (height, width), or its shorter side. None makes the longer `max_size`.
        interpolation: The filter, as an InterpolationMode, its name, or Pillow's constant.
        max_size: The limit on the longer side, unless `size` gives both sides.
        antialias: Whether to widen the filter when shrinking. False follows tf.image.resize.
    """

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: InterpolationMode | str | int = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        _size_args(size, max_size)
        self.size = size
        self.max_size = max_size
        self._set_filter(interpolation, antialias)

    def _lower(self, builder: Builder) -> None:
        style = resize_style(builder, self.interpolation, self.antialias)
        add_resize(builder, self.size, style, self.max_size)


class RandomResizedCrop(Resizing, torchvision=["v1"]):
    """Crops a part with a random area and aspect ratio, and resizes it.

    Args:
        size: The result's side, or its (height, width).
        scale: The range (min, max) of the crop's share of the area.
        ratio: The range (min, max) of the crop's ratio of width to height.
        interpolation: The filter, as in Resize.
        antialias: Whether to widen the filter when shrinking, as in Resize.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: InterpolationMode | str | int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self.size = height_and_width(size)
        self.scale = interval(scale, "scale", least=0)
        self.ratio = interval(ratio, "ratio", least=1e-30)
        self._set_filter(interpolation, antialias)

    def _lower(self, builder: Builder) -> None:
        height, width = height_and_width(self.size)
        min_scale, max_scale = interval(self.scale, "scale", least=0)
        min_ratio, max_ratio = interval(self.ratio, "ratio", least=1e-30)
        builder.add_random(
            "random_resized_crop",
            layout=Layout.PLANAR,
            height=height,
            width=width,
            **resize_style(builder, self.interpolation, self.antialias),
            min_scale=min_scale,
            max_scale=max_scale,
            min_ratio=min_ratio,
            max_ratio=max_ratio,
        )
        builder.update(size=(height, width))


def _size_args(size: Any, max_size: Any) -> dict[str, int]:
    sides = [] if size is None else list(size) if isinstance(size, Sequence) else [size]
    if len(sides) == 2 and max_size is None:
        return {"height": side(sides[0], "size"), "width": side(sides[1], "size")}
    if len(sides) > 1 or not (sides or max_size):
        raise ValueError(
            "size must be the shorter side, (height, width) without max_size, or None with "
            f"max_size, not {size!r} with max_size={max_size!r}"
        )
    short = side(sides[0], "size") if sides else 0
    return {
        "size": short,
        "max_size": 0 if max_size is None else side(max_size, "max_size", short + 1),
    }


def _tensor_dialect(builder: Builder, mode: InterpolationMode, antialias: bool) -> Dialect:
    builder.require(mode not in _PILLOW_ONLY, f"torch has no {mode.value} interpolation")
    if mode is InterpolationMode.LANCZOS:
        builder.require(builder.version == 2 and antialias, "torchvision refuses Lanczos here")
    if builder.version == 1 or builder.spec.dtype is not DType.UINT8:
        return Dialect.TORCH_FLOAT
    if builder.family is Family.V2 and mode is InterpolationMode.BILINEAR and _v2_takes_floats():
        return Dialect.TORCH_FLOAT
    return Dialect.TORCH_UINT8


@functools.cache
def _v2_takes_floats() -> bool:
    """Whether v2's bilinear resize of uint8 goes through floats, as it may without AVX2."""
    torch, resize = loaded("torch"), loaded("torchvision.transforms.v2.functional").resize
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    with deferring.suspended():
        levels = to_tensor((np.arange(3 * 16 * 16) ** 2).astype(np.uint8).reshape(3, 16, 16))
        in_floats = resize(levels.float(), [7, 9]).round().byte()
        return bool(torch.equal(resize(levels, [7, 9]), in_floats))


def _has_nearest_exact_masks() -> bool:
    """Whether masks follow the filter. Earlier torchvisions always use plain nearest for them."""
    resize_mask = loaded("torchvision.transforms.v2.functional").resize_mask
    return "interpolation" in inspect.signature(resize_mask).parameters


def resize_style(builder: Builder, interpolation: Any, antialias: Any) -> dict[str, int]:
    """Returns the arguments that FL_RESIZE_STYLE_PARAMS names."""
    mode, spec = interpolation_mode(interpolation), builder.spec
    builder.require_image(*([] if mode in _NEAREST else [DType.UINT8, DType.FLOAT32]))
    if spec.has_mask and builder.family is Family.V2 and mode is InterpolationMode.NEAREST_EXACT:
        builder.require(_has_nearest_exact_masks(), "this torchvision gives masks another filter")
    if builder.family is Family.OURS and antialias is False:
        dialect = Dialect.TENSORFLOW
        if spec.dtype is not DType.UINT8 and mode not in _NEAREST:
            builder.require(
                mode is InterpolationMode.BILINEAR, "resize before converting to floats"
            )
            dialect = Dialect.TORCH_FLOAT  # Its bilinear filter is the same as TensorFlow's.
    elif spec.on_tensor:
        # torchvision 0.16 takes its default of "warn" as off, and later releases take it as on.
        builder.require(
            builder.family is Family.OURS or not isinstance(antialias, str),
            f"the meaning of antialias={antialias!r} depends on torchvision's release; "
            "set it to True or False",
        )
        dialect = _tensor_dialect(builder, mode, bool(antialias))
    else:
        dialect, antialias = Dialect.PILLOW, True
    return {"dialect": dialect, "filter": FILTERS.index(mode), "antialias": bool(antialias)}


def add_resize(builder: Builder, size: Any, style: dict[str, int], max_size: Any = None) -> None:
    args = _size_args(size, max_size)
    is_fixed = "height" in args
    builder.add(
        "resize" if is_fixed else "resize_short_side", layout=Layout.RESIZED, **args, **style
    )
    builder.update(size=(args["height"], args["width"]) if is_fixed else None)


def _resize_array_like_tensorflow(image: Any, step: Step) -> Any:
    height, width = step.ints("height width")
    resized = resize_like_tensorflow(np.asarray(image), height, width, FILTERS[int(step["filter"])])
    return to_tensor(resized) if is_tensor(image) else resized


def _follows_tensorflow(step: Step) -> bool:
    return step["dialect"] == Dialect.TENSORFLOW and not step.on_mask


def _resize_without_torchvision(image: Any, step: Step) -> Any:
    if _follows_tensorflow(step):
        return through_numpy(_resize_array_like_tensorflow)(image, step)
    width, height = step.ints("width height")
    code = pillow_code(FILTERS[int(step["filter"])])
    return through_pillow(lambda image, _: image.resize((width, height), code))(image, step)


@replays("resize", without_torchvision=_resize_without_torchvision)
def _replay_resize(image: Any, step: Step) -> Any:
    if _follows_tensorflow(step):
        return _resize_without_torchvision(image, step)
    mode, size = torchvision_mode(FILTERS[int(step["filter"])]), step.ints("height width")
    return step.functional.resize(image, size, mode, antialias=bool(step["antialias"]))
