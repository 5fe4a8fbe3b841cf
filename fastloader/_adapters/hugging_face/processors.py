"""Lets Hugging Face's image processors keep their images deferred, or do their arithmetic in C."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from ..._base import deferring
from ..._base.dtypes import Array
from ..._base.patches import transforming_patch
from ..._base.recognition import Unsupported
from ...transforms._lowering import ImageType
from ...transforms._trace import DEFERRERS, Trace, Traced
from ..hooks import hook
from ..pillow.images import trace_of

_Function = Callable[..., Any]
_BACKENDS = "transformers.image_processing_backends"
_ARRAYS = "transformers.image_transforms"
_CHANNEL_AXES = {"channels_first": 0, "channels_last": 2}

_strides: weakref.WeakKeyDictionary[type, dict[Any, Any]] = weakref.WeakKeyDictionary()


def _small_strides(original: _Function, processor: Any, mode: str, *settings: Any) -> Any:
    """Returns the strides of what the original makes of a 5 by 4 image. Releases differ in them."""
    known, key = _strides.setdefault(type(processor), {}), (mode, *settings)
    if key not in known:
        with deferring.suspended():
            tensor = original(processor, Image.new(mode, (5, 4)), *settings)
        known[key] = tensor.shape == (3, 4, 5) and tensor.stride()
    return known[key]


@hook(f"{_BACKENDS}:TorchvisionBackend.process_image", unless=transforming_patch)
def _process_image(
    original: _Function,
    processor: Any,
    image: Any,
    do_convert_rgb: Any,
    input_data_format: Any,
    device: Any,
    **options: Any,
) -> Any:
    """The original goes through NumPy. What follows it is recorded without further hooks."""
    settings = do_convert_rgb, input_data_format, device
    if (
        isinstance(image, Image.Image)
        and image.mode in ("RGB", "L", "CMYK")
        and "transparency" not in image.info
        and min(image.size) > 1
        and (input_data_format, device) == (None, None)
        and ImageType.TENSOR in DEFERRERS
    ):
        strides = _small_strides(original, processor, image.mode, bool(do_convert_rgb), None, None)
        if strides in ((20, 5, 1), (1, 15, 3)):
            trace = trace_of(image if image.mode == "RGB" else image.convert("RGB"))
            if trace is not None:
                deferring.ran_in_c("transformers' process_image")
                traced = Traced(trace, ImageType.TENSOR, interleaved=strides[0] == 1)
                return DEFERRERS[ImageType.TENSOR](traced)
    return original(processor, image, *settings, **options)


def _map_values(image: Any, axis: int, step: Callable[[Trace], Trace]) -> Array:
    """Returns float32 values in the image's own order in memory, as NumPy's arithmetic does."""
    if type(image) is not np.ndarray or image.ndim != 3 or min(image.shape) < 3:
        raise Unsupported("it is no colour image")
    if min(image.strides) <= 0:
        raise Unsupported("it is flipped, or repeats values")
    trace = step(Trace.of_pixels(np.moveaxis(image, axis, 2)))
    result = np.empty_like(image, np.float32)
    trace.compute_into(np.moveaxis(result, axis, 0), is_read_next=True)
    return result


@hook(f"{_ARRAYS}:rescale")
def _rescale(
    original: _Function, image: Any, scale: Any, data_format: Any, dtype: Any, input_format: Any
) -> Any:
    is_plain = dtype is np.float32 and isinstance(scale, float) and abs(scale) < 1e30
    if (
        is_plain
        and data_format in (None, input_format)
        and getattr(image, "dtype", None) == "uint8"
    ):
        table = original(np.arange(256, dtype=np.uint8), scale)
        with contextlib.suppress(Unsupported):
            axis = 0 if image.shape[:1] == (3,) else 2
            result = _map_values(image, axis, lambda trace: trace.look_up(table))
            deferring.ran_in_c("transformers' rescale")
            return result
    return original(image, scale, data_format, dtype, input_format)


def _is_three_floats(values: Any) -> bool:
    is_three = isinstance(values, list | tuple) and len(values) == 3
    return is_three and all(isinstance(value, float) and abs(value) < 1e4 for value in values)


@hook(f"{_ARRAYS}:normalize")
def _normalize(
    original: _Function, image: Any, mean: Any, std: Any, data_format: Any, input_format: Any
) -> Any:
    axis = _CHANNEL_AXES.get(input_format) if isinstance(input_format, str) else None
    is_plain = _is_three_floats(mean) and _is_three_floats(std) and min(std) > 1e-4
    if is_plain and axis is not None and data_format in (None, input_format):
        with contextlib.suppress(Unsupported):
            if getattr(image, "dtype", None) == "float32":
                result = _map_values(image, axis, lambda trace: trace.normalize(mean, std))
                deferring.ran_in_c("transformers' normalize")
                return result
    return original(image, mean, std, data_format, input_format)
