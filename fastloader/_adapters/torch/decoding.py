"""Gives deferred tensors in place of those from torchvision's and torchcodec's decoders."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import torch

from ..._base import deferring
from ..._base.recognition import Unsupported
from ..._io.images import jpeg_segments, stored_mode
from ...transforms._trace import Trace
from ..hooks import hook
from .deferred import tensor_patch
from .images import defer, defer_images
from .operations import is_ordinary

# Both libraries number their modes alike.
_UNCHANGED, _GREY, _RGB = 0, 1, 3
_EXIF, _START_OF_SCAN = 0xE1, b"\xff\xda"
# This finds the orientation's entry in either byte order, unless it plainly says "upright".
_TURNED = re.compile(
    rb"\x01\x12\x00(?!\x03\x00\x00\x00\x01\x00\x01)|\x12\x01(?!\x03\x00\x01\x00\x00\x00\x01\x00).\x00",
    re.DOTALL,
)


def _may_be_turned(data: bytes) -> bool:
    end = 0
    for marker, start in jpeg_segments(data):
        end = start - 2 + int.from_bytes(data[start - 2 : start], "big")
        if marker == _EXIF and _TURNED.search(data, start, end):
            return True
    return not data.startswith(_START_OF_SCAN, end)  # The search may have been cut short.


def _open_jpeg(file: Any, mode: Any, turns_upright: bool) -> Trace | None:
    """Returns None unless libjpeg-turbo would give the library the pixels that it gives Pillow."""
    if not is_ordinary(file) or file.dtype is not torch.uint8 or file.stride() != (1,):
        return None
    data = file.clone().numpy().tobytes()
    stored = stored_mode(memoryview(data)) if data.startswith(b"\xff\xd8\xff") else None
    if stored is None or mode not in (_UNCHANGED, _RGB, _GREY if stored == "L" else _RGB):
        return None
    if turns_upright and _may_be_turned(data):
        return None
    assert deferring.state.fetch is not None
    return Trace.open(data, "RGB" if mode == _RGB else None, store=deferring.state.fetch.store)


def _adopt(pixels: Any) -> Any:
    """Starts a trace from what the library has decoded, so that later calls are recorded."""
    if is_ordinary(pixels) and pixels.dtype is torch.uint8 and pixels.ndim == 3:
        with contextlib.suppress(Unsupported):
            trace = Trace.of_pixels(pixels.numpy().transpose(1, 2, 0))
            if pixels.untyped_storage().nbytes() == pixels.nbytes:
                return defer_images([trace], "cyx", pixels.shape, pixels.stride(), torch.uint8)
    return pixels


def _decode(title: str, trace: Trace | None, decode: Callable[[], Any]) -> Any:
    if trace is None:
        deferring.declined(title, "only an upright JPEG in its own colours or RGB is decoded in C")
        return _adopt(decode())
    deferring.ran_in_c(title)
    return defer(trace, interleaved=True)


@functools.cache
def _torchvision_has_turbo() -> bool:
    """Plain libjpeg, which some builds use, gives other pixels."""
    return bool(getattr(torch.ops.image, "_is_compiled_against_turbo", bool)())


# The operators are hooked, so that the functions around them give their warnings as ever.
@hook("torch:ops.image.decode_image", "torch:ops.image.decode_jpeg", unless=tensor_patch)
def _decode_any(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    trace = None
    if len(arguments) == 3 and not options and _torchvision_has_turbo():
        trace = _open_jpeg(*arguments)
    return _decode("torchvision's decode_image", trace, lambda: original(*arguments, **options))


@hook("torch:ops.image.decode_png", "torch:ops.image.decode_webp", unless=tensor_patch)
def _decode_other(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return _adopt(original(*arguments, **options))


@hook("torchcodec.decoders._image_decoders:_decode_to_mode", unless=tensor_patch)
def _decode_to_mode(
    original: Callable[..., Any], decode: Any, file: Any, mode: Any, native_modes: Any
) -> Any:
    is_jpeg = decode is original.__globals__.get("_decode_jpeg")
    trace = _open_jpeg(file, mode.value, True) if is_jpeg else None
    return _decode(
        "torchcodec's decode_image", trace, lambda: original(decode, file, mode, native_modes)
    )
