"""Lowers colour operations, and registers the references for the colour steps of C."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from PIL import Image, ImageEnhance, ImageOps

from ..._base.dtypes import DType
from .._lowering import Builder, Layout
from .._replay import Step, replays, through_numpy, through_pillow

MAX_FACTOR = 1e6  # Every value saturates long before this, and C can convert it to an integer.


def add_color_op(builder: Builder, op: str, layout: Any = Layout.UNCHANGED, **args: float) -> None:
    builder.require_image(DType.UINT8, DType.FLOAT32)
    builder.add_random(op, layout=layout, **{name: float(value) for name, value in args.items()})


def _register(
    primitive: str,
    function: str,
    pillow: Callable[..., Image.Image],
    *names: str,
    keeps_info: bool = True,
) -> None:
    """Registers a torchvision `function` and a `pillow` fallback, which take these arguments."""

    def with_pillow(image: Image.Image, step: Step) -> Image.Image:
        return pillow(image, *(step[name] for name in names))

    @replays(primitive, without_torchvision=through_pillow(with_pillow), keeps_info=keeps_info)
    def replay(image: Any, step: Step) -> Any:
        return getattr(step.functional, function)(image, *(step[name] for name in names))


def _enhance(enhancer: Any) -> Callable[[Image.Image, float], Image.Image]:
    return lambda image, factor: enhancer(image).enhance(factor)


def _shift_hue(image: Image.Image, shift: float) -> Image.Image:
    hue, *others = image.convert("HSV").split()
    hue = hue.point([(level + int(shift * 255)) % 256 for level in range(256)])
    return Image.merge("HSV", (hue, *others)).convert("RGB")


_register(
    "brightness", "adjust_brightness", _enhance(ImageEnhance.Brightness), "factor", keeps_info=False
)
_register(
    "contrast", "adjust_contrast", _enhance(ImageEnhance.Contrast), "factor", keeps_info=False
)
_register("saturation", "adjust_saturation", _enhance(ImageEnhance.Color), "factor")
_register("sharpness", "adjust_sharpness", _enhance(ImageEnhance.Sharpness), "factor")
_register("hue", "adjust_hue", _shift_hue, "shift", keeps_info=False)
_register("solarize", "solarize", ImageOps.solarize, "threshold")
_register("invert", "invert", ImageOps.invert)
_register("autocontrast", "autocontrast", ImageOps.autocontrast)
_register("equalize", "equalize", ImageOps.equalize)


def _posterize_with_pillow(image: Image.Image, step: Step) -> Image.Image:
    # Pillow 13 refuses the 0 bits that earlier versions and tensors turn to black.
    bits = int(step["bits"])
    return ImageOps.posterize(image, bits) if bits else Image.new(image.mode, image.size)


@replays("posterize", without_torchvision=through_pillow(_posterize_with_pillow))
def _replay_posterize(image: Any, step: Step) -> Any:
    if not step.on_tensor:
        return _posterize_with_pillow(image, step)
    return step.functional.posterize(image, int(step["bits"]))


def _grayscale_with_pillow(image: Image.Image, step: Step) -> Image.Image:
    return image.convert("L").convert("RGB" if step["channels"] == 3 else "L")


@replays("grayscale", without_torchvision=through_pillow(_grayscale_with_pillow))
def _replay_grayscale(image: Any, step: Step) -> Any:
    return step.functional.rgb_to_grayscale(image, int(step["channels"]))


def _order(step: Step) -> list[int]:
    return step.ints("first second third")


@replays(
    "permute_channels",
    without_torchvision=through_numpy(lambda a, step: a[_order(step)]),
    keeps_info=False,
)
def _replay_permute_channels(image: Any, step: Step) -> Any:
    return step.functional.permute_channels(image, _order(step))
