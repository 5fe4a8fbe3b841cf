"""Hooks the calls of Pillow that hand a core to a function of its C, or that start a trace."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from ..._base import deferring
from ..._base.patches import Watch
from ...transforms._trace import Trace
from ..hooks import hook
from .access import lease, stored_core
from .core import DECLINED, DeferredCore
from .images import deferred_trace, image_of, loaded_core
from .memory import MODES, imaging, levels_of

Original = Callable[..., Any]
_FILTERS = ImageFilter.GaussianBlur, ImageFilter.BoxBlur, ImageFilter.SMOOTH


@hook("PIL.Image:Image.resize")
def _let_trace_start(original: Original, *arguments: Any) -> Any:
    """Resizing is worth a trace even if no image has been deferred before."""
    held = lease()  # noqa: F841
    return original(*arguments)


def _is_size(size: Any) -> bool:
    is_pair = type(size) in (tuple, list) and len(size) == 2
    return is_pair and type(size[0]) is type(size[1]) is int and min(size) > 0


@hook("PIL.Image:new")
def _new(original: Original, mode: Any, size: Any, color: Any) -> Any:
    if mode in MODES and _is_size(size) and size != (1, 1):
        with contextlib.suppress(*DECLINED):
            image = original(mode, (1, 1), color)
            swatch = stored_core(image)
            colour = levels_of(swatch)
            trace = Trace.plain(size[0], size[1], colour)
            image.im = core = DeferredCore(trace, swatch, lease(), colour)
            image._size = core.size
            return image
    return original(mode, size, color)


@hook("PIL.Image:frombytes", unless=Watch("PIL.Image:new _getdecoder Image.frombytes"))
def _frombytes(
    original: Original, mode: Any, size: Any, data: Any, decoder: Any, *layout: Any
) -> Any:
    """This is where `Image.fromarray` copies a colour image."""
    given = layout[0] if len(layout) == 1 and type(layout[0]) is tuple else layout
    is_plain = decoder == "raw" and given in ((), (mode,), (mode, 0, 1))
    if is_plain and mode in ("RGB", "L") and _is_size(size) and "raw" not in Image.DECODERS:
        with contextlib.suppress(*DECLINED, BufferError):
            if memoryview(data).c_contiguous:
                pixels = np.ndarray((size[1], size[0], len(mode)), np.uint8, data)
                return image_of(Trace.of_pixels(pixels if type(data) is bytes else pixels.copy()))
    return original(mode, size, data, decoder, *layout)


@hook("PIL.Image:Image.tobytes")
def _tobytes(original: Original, image: Any, encoder: Any, *layout: Any) -> Any:
    """This is also how NumPy and pickle get the pixels."""
    is_plain = encoder == "raw" and layout in ((), (image.mode,))
    if not is_plain or (trace := deferred_trace(image)) is None:
        return original(image, encoder, *layout)
    deferring.ran_in_c("Image.tobytes")
    deferring.forced("numpy.array(image) or Image.tobytes")
    pixels = trace.compute(True)
    loaded_core(image).keep(Trace.of_pixels(pixels), trace)
    return pixels.tobytes()


@hook("PIL.Image:Image.filter", unless=Watch("PIL.ImageFilter"))
def _filter(original: Original, image: Any, kind: Any) -> Any:
    """Any other filter may be the user's, and so must get a real core."""
    instance = kind() if kind is ImageFilter.GaussianBlur or kind is ImageFilter.SMOOTH else kind
    if type(instance) not in _FILTERS or "filter" in vars(instance):
        return original(image, kind)
    core: Any = loaded_core(image)
    return image._new(instance.filter(core))


def _cores_alike(images: Any, modes: tuple[str, ...]) -> list[DeferredCore]:
    """Returns the images' cores if they have one size and one of `modes`, and any is deferred."""
    if not all(isinstance(image, Image.Image) for image in images):
        return []
    if len({(image.mode, image.size) for image in images}) != 1 or images[0].mode not in modes:
        return []
    cores = [loaded_core(image) for image in images]
    return cores if any(core.trace is not None for core in cores) else []


@hook("PIL.Image:blend")
def _blend(original: Original, first: Any, second: Any, alpha: Any) -> Any:
    """ImageEnhance ends here."""
    if isinstance(alpha, int | float) and (cores := _cores_alike((first, second), ("RGB", "L"))):
        under, over = cores
        with contextlib.suppress(*DECLINED):
            if under.colour is not None and over.trace is not None:
                row = imaging.fill(first.mode, (256, 1), under.colour)
                core = over.through_table(lambda ramp: imaging.blend(row, ramp, alpha))
            else:
                core = under.then(under.traced().blend(over.traced(), alpha))
            deferring.ran_in_c("Image.blend")
            return first._new(core)
    return original(first, second, alpha)


@hook("PIL.Image:merge")
def _merge(original: Original, mode: Any, bands: Any) -> Any:
    is_triple = mode == "RGB" and type(bands) in (tuple, list) and len(bands) == 3
    if is_triple and (cores := _cores_alike(bands, ("L",))):
        with contextlib.suppress(*DECLINED):
            trace = Trace.merge(*(core.traced() for core in cores))
            deferring.ran_in_c("Image.merge")
            return bands[0]._new(cores[0].then(trace, "RGB"))
    return original(mode, bands)


def _with_tones(image: Any, call: str, step: Callable[[Trace], Trace]) -> Image.Image | None:
    """Pillow would take the histogram at once, and make a table of it in slow Python."""
    if not isinstance(image, Image.Image) or image.mode not in ("RGB", "L"):
        return None
    core = loaded_core(image)
    if (trace := core.trace) is None:
        return None
    deferring.ran_in_c(call)
    return image._new(core.then(step(trace)))  # type: ignore[arg-type]


_tone_patch = Watch("PIL.Image:Image.histogram Image.point", "PIL.ImageOps:_lut")


@hook("PIL.ImageOps:autocontrast", unless=_tone_patch)
def _autocontrast(original: Original, image: Any, *options: Any) -> Any:
    is_plain = tuple(map(type, options)) == (int, type(None), type(None), bool) and not any(options)
    result = _with_tones(image, "ImageOps.autocontrast", Trace.autocontrast) if is_plain else None
    return result or original(image, *options)


@hook("PIL.ImageOps:equalize", unless=_tone_patch)
def _equalize(original: Original, image: Any, mask: Any) -> Any:
    result = None if mask is not None else _with_tones(image, "ImageOps.equalize", Trace.equalize)
    return result or original(image, mask)
