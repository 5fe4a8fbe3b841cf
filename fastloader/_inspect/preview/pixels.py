"""Turns any framework's array, in any layout and range of values, into a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ..._base.dtypes import Array, Bfloat16Bits, widen
from ..._batch.collation import as_array
from ..._batch.cuda.array import CudaArray
from ..._batch.delivery import CHANNEL_COUNTS
from .inspection import Normalization

_UNCHANGED = Normalization(np.zeros(1, "f4"), np.ones(1, "f4"))
# These are tried for code that normalises by plain arithmetic, which the search cannot see.
_CUSTOMARY = [
    Normalization(np.array([0.485, 0.456, 0.406], "f4"), np.array([0.229, 0.224, 0.225], "f4")),
    Normalization(np.full(1, 0.5, "f4"), np.full(1, 0.5, "f4")),
]
_VALUES_TO_TRY = 4096


def to_numpy(value: Any) -> Array:
    """Returns any array, even one on a GPU, as a NumPy array, with float32 for bfloat16."""
    if isinstance(value, CudaArray):
        value = value._downloaded()
    value = as_array(value)
    if isinstance(value, Bfloat16Bits):
        return widen(value)
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def interleaved(array: Array) -> Array:
    """Returns an image with the axes (height, width, channels)."""
    if array.ndim == 2:
        return array[:, :, None]
    return array.transpose(1, 2, 0) if array.shape[0] in CHANNEL_COUNTS else array


def _levels(values: Array, found: Sequence[Normalization]) -> Array:
    """Undoes the normalisation, and returns levels from 0 to 255.

    One pipeline may normalise its views in several ways, or not at all, so each way is tried. The
    right one gives whole levels, except in erased patches.
    """
    channels = values.shape[2]
    fitting = [
        [way for way in ways if {len(way.mean), len(way.std)} <= {1, channels}]
        for ways in (found, [_UNCHANGED], _CUSTOMARY)
    ]
    ways = [(way, scale) for group in fitting for way in group for scale in (255, 1)]
    some = values.reshape(-1, channels)[:: 1 + values.size // _VALUES_TO_TRY]
    whole, within = [], []
    for way, scale in ways:
        levels = (some * way.std + way.mean) * scale
        inside = (levels > -3) & (levels < 258)
        whole.append(np.mean(inside & (np.abs(levels - levels.round()) < 0.01)))
        within.append(np.mean(inside) > 0.7 and (scale == 255 or levels.max() > 8))
    # Narrow floats, and steps that work on floats, leave no whole levels.
    if max(whole) > 0.6 and (within[int(np.argmax(whole))] or not any(within)):
        way, scale = ways[int(np.argmax(whole))]
    elif any(within):
        way, scale = ways[within.index(True)]
    else:
        return np.asarray((values - values.min()) * (255 / (np.ptp(values) or 1)))
    return np.asarray((values * way.std + way.mean) * scale)


def to_picture(value: Any, found: Sequence[Normalization]) -> Image.Image:
    """Returns an image or array as an RGB image. `found` lists how it may have been normalised."""
    if isinstance(value, Image.Image) and not value.mode.startswith(("I", "F")):
        return value.convert("RGB")
    pixels = interleaved(to_numpy(value))
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        pixels = _levels(values, found).round().clip(0, 255).astype(np.uint8)
    shown = pixels[:, :, 0] if pixels.shape[2] < 3 else pixels[:, :, :3]
    return Image.fromarray(np.ascontiguousarray(shown)).convert("RGB")
