"""The references for the steps that mix several chains of operations."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from ..._common.frameworks import is_tensor, to_tensor
from .._replay import Step, planar, replays, through_numpy

MAX_SUMMANDS = 16  # FL_MAX_SUMMANDS


def _sum_arrays(first: Any, step: Step) -> Any:
    total = np.zeros(first.shape, np.float32)
    for i, image in enumerate([first, *step.others]):
        total += np.float32(step[f"w{i}"]) * np.asarray(planar(image))
    levels = total.clip(0, 255).astype(np.uint8)
    return to_tensor(levels) if is_tensor(first) else levels


def _cross_fade(image: Image.Image, step: Step) -> Image.Image:
    return Image.blend(image, step.others[0], step["weight"])


_weighted_sum = through_numpy(_sum_arrays)
replays("weighted_sum", without_torchvision=_weighted_sum)(_weighted_sum)
replays("cross_fade", without_torchvision=_cross_fade)(_cross_fade)
