"""Hooks the functions of torchvision that start a deferred tensor, or take many calls of torch.

All others need no hook, since the few calls that they make on a tensor are recorded.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..._base import deferring
from ..._base.dtypes import DType
from ..._base.frameworks import loaded
from ..._base.patches import transforming_patch
from ..._base.recognition import Unsupported
from ...transforms._trace import Math, Scaling, Trace
from ..hooks import hook
from ..pillow.images import deferred_trace, image_of, trace_of
from ..torch.deferred import class_of, is_deferred, tensor_patch
from ..torch.images import Images, defer, images_of, update
from ..torch.layouts import miniature, predict
from ..torch.operations import (
    copied_images,
    fill_for,
    fresh,
    integers,
    is_ordinary,
    number,
    require,
    resized,
    small_margins,
    small_size,
)

_V1 = "torchvision.transforms.functional"
_V1_KERNELS = "torchvision.transforms._functional_tensor"
_V2 = "torchvision.transforms.v2.functional"
_Function = Callable[..., Any]


def _obstacle() -> str:
    return transforming_patch() or tensor_patch()


def _records(*places: str) -> Callable[[_Function], _Function]:
    """Declares a hook that raises Unsupported for the calls that it leaves to torchvision."""

    def declare(record: _Function) -> _Function:
        title = "torchvision's " + places[0].partition(":")[2].strip("_").removesuffix("_image")

        @functools.wraps(record)
        def call(original: _Function, *arguments: Any) -> Any:
            try:
                result = record(original, *arguments)
            except Unsupported:
                pass
            else:
                deferring.ran_in_c(title)
                return result
            return original(*arguments)

        hook(*places, unless=_obstacle)(call)
        return record

    return declare


# Between Pillow and torch


def _interleaved(image: Any) -> Images:
    """Returns a PIL image as the tensor that torchvision makes of it first."""
    trace = trace_of(image) if isinstance(image, Image.Image) else None
    if trace is None:
        raise Unsupported("it is no PIL image of one or three channels")
    channels, _, width = shape = trace.channels, trace.height, trace.width
    return Images(
        [trace], "cyx", shape, miniature(shape, (1, width * channels, channels), torch.uint8)
    )


def _as_fractions(levels: torch.Tensor) -> torch.Tensor:
    return levels.contiguous().to(torch.float32).div(255)


@_records(f"{_V1}:to_tensor")
def _to_tensor(_: _Function, image: Any) -> Any:
    require(torch.get_default_dtype() is torch.float32)
    images = _interleaved(image)
    fractions = images.traces[0].to_float(DType.FLOAT32, Scaling.DIVIDED)
    return images.result(fresh(predict(_as_fractions, images.miniature)), [fractions])


@_records(f"{_V1}:pil_to_tensor")
def _pil_to_tensor(_: _Function, image: Any) -> Any:
    return defer(_interleaved(image).traces[0], interleaved=True)


@_records(f"{_V1}:to_pil_image")
def _to_pil_image(_: _Function, tensor: Any, mode: Any) -> Any:
    images = images_of(tensor)
    trace = images.traces[0]
    # A grey image may share the tensor's memory.
    require(images.axes == "cyx" and trace.channels == 3 and mode is None)
    require(images.dtype in (torch.uint8, torch.float32))
    is_float = images.dtype is torch.float32
    return image_of(trace.arithmetic("*", 255).to_uint8(False) if is_float else trace)


@_records("torchvision.transforms._functional_pil:adjust_hue")
def _adjust_pil_hue(_: _Function, image: Any, shift: Any) -> Any:
    require(abs(number(shift)) <= 0.5 and isinstance(image, Image.Image) and image.mode == "RGB")
    trace = deferred_trace(image) or _interleaved(image).traces[0]
    return image_of(trace.hue(shift))


# Kernels on tensors


def _images(tensor: Any) -> Images:
    """Reads a deferred tensor whose last dimensions are those of an image."""
    require(class_of(tensor) is torch.Tensor)
    images = images_of(tensor, may_copy=True)
    require(images.axes.endswith("cyx"))
    return images


def _levels(tensor: Any) -> Images:
    """Reads uint8 images. A real one is copied, which costs little beside torch's colour work."""
    require(isinstance(tensor, torch.Tensor) and tensor.dtype is torch.uint8)
    return _images(tensor) if is_deferred(tensor) else copied_images(tensor)


def _apply(
    tensor: Any, images: Images, step: Callable[[Trace], Trace], kernel: _Function, *typical: Any
) -> Any:
    """Adds a step to each image, and lays the result out as `kernel(tensor, *typical)` would."""
    outcome = predict(kernel, images.miniature, *typical)
    return tensor if outcome is None else images.result(outcome, list(map(step, images.traces)))


def _contrast(trace: Trace, factor: float, math: Math) -> Trace:
    if 255 * trace.width * trace.height < 1 << 24:
        return trace.contrast(factor, math)
    # The sum may be too large for float32, and then torch's order of addition decides its rounding.
    grey = torch.from_numpy(trace.grayscale(1, math).keep().to_float().compute())
    blend = loaded(_V1_KERNELS if math is Math.V1 else f"{_V2}._color")._blend
    levels = torch.arange(256, dtype=torch.uint8, device="cpu").view(1, 1, 256)
    table = blend(levels, grey.mean(dim=(-3, -2, -1), keepdim=True), factor)
    return trace.point(table.numpy().tobytes())


def _hook_colours(math: Math, place: str) -> None:
    def adjustment(name: str, step: _Function, least: float, most: float) -> None:
        @_records(place.format(name))
        def adjust(kernel: _Function, tensor: Any, amount: Any) -> Any:
            require(least <= number(amount) <= most)
            # v2 multiplies levels by an integer without widening them first.
            require(step is not Trace.brightness or isinstance(amount, float))
            images = _levels(tensor)
            if step is _contrast:
                strides = images.miniature.strides
                require(len(images.traces) == 1 and strides[-1] < strides[-2])
            return _apply(tensor, images, lambda trace: step(trace, amount, math), kernel, 0.25)

    adjustment("adjust_brightness", Trace.brightness, 0, 1e6)
    adjustment("adjust_contrast", _contrast, 0, 1e6)
    adjustment("adjust_saturation", Trace.saturation, 0, 1e6)
    adjustment("adjust_hue", Trace.hue, -0.5, 0.5)
    adjustment("adjust_sharpness", Trace.sharpness, 0, 1e6)
    adjustment("solarize", Trace.solarize, 0, 255)

    def without_amount(name: str, step: Callable[[Trace], Trace]) -> None:
        @_records(place.format(name))
        def change(kernel: _Function, tensor: Any) -> Any:
            return _apply(tensor, _levels(tensor), step, kernel)

    without_amount("invert", Trace.invert)
    without_amount("equalize", Trace.equalize)
    without_amount("autocontrast", lambda trace: trace.autocontrast(math))

    @_records(place.format("posterize"))
    def posterize(kernel: _Function, tensor: Any, bits: Any) -> Any:
        require(type(bits) is int and 1 <= bits <= 8)
        return _apply(tensor, _levels(tensor), lambda trace: trace.posterize(bits), kernel, bits)

    @_records(place.format("rgb_to_grayscale"))
    def to_grey(kernel: _Function, tensor: Any, channels: Any) -> Any:
        images = _levels(tensor)
        require(type(channels) is int and channels in (1, 3) and images.traces[0].channels == 3)
        grey = _apply(tensor, images, lambda trace: trace.grayscale(1, math), kernel, 1)
        return grey if channels == 1 else grey.expand(images.shape)


_hook_colours(Math.V1, _V1_KERNELS + ":{}")
_hook_colours(Math.V2, _V2 + ":{}_image")


def _statistics(values: Any, channels: int) -> list[float]:
    if isinstance(values, np.ndarray) or is_ordinary(values):
        require(values.ndim == 1)
        values = values.tolist()
    require(isinstance(values, list | tuple) and len(values) in (1, channels))
    return list(map(number, values))


@_records(f"{_V1_KERNELS}:normalize", f"{_V2}:normalize_image")
def _normalize(kernel: _Function, tensor: Any, mean: Any, std: Any, inplace: Any) -> Any:
    images = _images(tensor)
    mean, std = (_statistics(values, images.traces[0].channels) for values in (mean, std))
    require(images.dtype.is_floating_point and type(inplace) is bool)
    require(all(1e-4 < abs(value) < 1e4 for value in std))  # Even 16 bits hold these.

    def step(trace: Trace, _: object = None) -> Trace:
        return trace.normalize(mean, std)

    if inplace:
        update(tensor, step)
        return tensor
    return _apply(tensor, images, step, kernel, (1.0,) * len(mean), (1.0,) * len(std))


@_records(f"{_V1_KERNELS}:resize")
def _resize_v1(kernel: _Function, tensor: Any, size: Any, mode: Any, antialias: Any) -> Any:
    """v1 takes levels through floats and rounds them, which is one step."""
    images, size = _images(tensor), integers(size)
    require(images.dtype in (torch.uint8, torch.float32) and len(size) == 2 and min(size) > 0)

    def step(trace: Trace) -> Trace:
        return resized(trace, size, mode, bool(antialias), Math.V1)

    return _apply(tensor, images, step, kernel, small_size(*size), mode, antialias)


@_records(f"{_V2}:resize_image")
def _resize_v2(
    kernel: _Function, tensor: Any, size: Any, mode: Any, max_size: Any, antialias: Any
) -> Any:
    """The original's four calls would be recorded too, but one takes less time to record."""
    images, geometry = _images(tensor), loaded(f"{_V2}._geometry")
    # Other releases and processors take levels through floats.
    in_levels = getattr(geometry, "_do_native_uint8_resize_on_cpu", None)
    require(images.dtype is torch.uint8 and isinstance(mode, geometry.InterpolationMode))
    require(in_levels and in_levels(mode) and type(antialias) is bool)
    old_size = images.shape[-2:]
    height, width = integers(geometry._compute_resized_output_size(old_size, size, max_size))
    require((height, width) != old_size and min(height, width) > 0)

    def step(trace: Trace) -> Trace:
        return trace.resize_tensor(width, height, mode, antialias, Math.V2)

    return _apply(tensor, images, step, kernel, small_size(height, width), mode, None, antialias)


@_records(f"{_V2}._geometry:_pad_with_vector_fill")
def _pad_with_colour(kernel: _Function, tensor: Any, margins: Any, fill: Any, mode: Any) -> Any:
    images = _images(tensor)
    left, right, top, bottom = margins = integers(margins)
    require(mode == "constant" and isinstance(fill, list | tuple))
    require(len(fill) == images.traces[0].channels)
    colour = fill_for(images.dtype, fill)

    def step(trace: Trace) -> Trace:
        return trace.pad(left, top, right, bottom, colour, mode, Math.V2)

    return _apply(tensor, images, step, kernel, small_margins(margins), (0,) * len(fill), mode)
