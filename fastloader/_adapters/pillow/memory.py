"""Moves pixels between Pillow's real cores, the objects in `Image.im`, and traces."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from PIL import Image

from ..._base.dtypes import Array
from ...transforms._trace import Trace

imaging: Any = vars(Image)["core"]
RealCore = Any  # Pillow does not export this type.
REAL_CORE = type(imaging.new("L", (1, 1)))
MODES = "RGB", "L", "P"
# Pillow keeps four bytes for a colour pixel, so these layouts are copied without shuffling.
_LAYOUTS = {"RGB": "RGBX", "L": "L", "P": "P"}


def read(core: RealCore) -> Array:
    """Returns a copy of a core's pixels, with the axes (height, width, channels)."""
    (width, height), layout = core.size, _LAYOUTS[core.mode]
    encoder = imaging.raw_encoder(core.mode, layout)
    encoder.setimage(core, (0, 0, width, height))
    data = encoder.encode(width * height * len(layout))[2]
    return np.ndarray((height, width, len(layout)), np.uint8, data)[:, :, :3]


def write(pixels: Array, like: RealCore) -> RealCore:
    """Returns a new core with these contiguous pixels, and with the mode and palette of `like`."""
    height, width, _ = pixels.shape
    box = 0, 0, width, height
    core = like.crop(box) if like.mode == "P" else imaging.new(like.mode, (width, height))
    decoder = imaging.raw_decoder(like.mode, like.mode)
    decoder.setimage(core, box)
    decoder.decode(pixels)
    return core


def copy_to_trace(core: RealCore) -> Trace | None:
    """Returns a trace of a copy of the pixels, or None if no trace can hold them."""
    if core.mode not in MODES or 0 in core.size:
        return None
    if core.mode == "L":
        with contextlib.suppress(ValueError):
            core.getpalettemode()
            return None  # `point` can leave a palette on it, which only some calls pass on.
    return Trace.of_pixels(read(core))


_LEVELS = np.arange(256, dtype=np.uint8).reshape(1, 256, 1)
_RAMPS = {1: _LEVELS, 3: _LEVELS.repeat(3, axis=2)}


def ramp(like: RealCore) -> RealCore:
    """Returns a row of all 256 levels. What Pillow makes of it is the table of that operation."""
    return write(_RAMPS[like.bands], like)


def table_of(changed_ramp: RealCore) -> bytes:
    return bytes(read(changed_ramp)[0].T.tobytes())


def levels_of(core: RealCore) -> tuple[int, ...]:
    """Returns the first pixel."""
    pixel = core.getpixel((0, 0))
    return pixel if isinstance(pixel, tuple) else (pixel,)
