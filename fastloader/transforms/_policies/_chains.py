"""The references for the steps that mix several chains of operations."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from ..._base.frameworks import is_tensor, to_tensor
from .._replay import Step, always_replays, planar, through_numpy

MAX_SUMMANDS = 16  # FL_MAX_SUMMANDS


@always_replays("weighted_sum")
@through_numpy
def _weighted_sum(first: Any, step: Step) -> Any:
    total = np.zeros(first.shape, np.float32)
    for i, image in enumerate([first, *step.others]):
        total += np.float32(step[f"w{i}"]) * np.asarray(planar(image))
    levels = total.clip(0, 255).astype(np.uint8)
    return to_tensor(levels) if is_tensor(first) else levels


@always_replays("cross_fade")
def _cross_fade(image: Image.Image, step: Step) -> Image.Image:
    return Image.blend(image, step.others[0], step["weight"])
