"""Computes tf.image.resize without antialiasing in NumPy, as a reference for verify()."""

from __future__ import annotations

import numpy as np

from .._base.dtypes import Array
from ._interpolation import InterpolationMode


def _weights(old: int, new: int, mode: InterpolationMode) -> Array:
    centres = (np.arange(new, dtype=np.float32) + 0.5) * (np.float32(old) / np.float32(new))
    x = np.abs(np.arange(old) + 0.5 - centres[:, None].astype(np.float64))
    if mode is InterpolationMode.BILINEAR:
        weights = np.maximum(1 - x, 0)
    elif mode is InterpolationMode.BICUBIC:
        near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
        weights = np.where(x < 1, near, np.where(x < 2, far, 0))
    elif mode is InterpolationMode.LANCZOS:
        weights = np.where(x < 3, np.sinc(x) * np.sinc(x / 3), 0)
    else:
        weights = np.arange(old) == np.minimum(centres.astype(int), old - 1)[:, None]
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def resize_like_tensorflow(image: Array, height: int, width: int, mode: InterpolationMode) -> Array:
    """Resizes an image whose axes are (channels, height, width)."""
    resized = (
        _weights(image.shape[1], height, mode) @ image @ _weights(image.shape[2], width, mode).T
    )
    if image.dtype == np.uint8:
        resized = np.clip(np.rint(resized), 0, 255)
    return np.asarray(resized, dtype=image.dtype)
