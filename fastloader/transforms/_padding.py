"""Defines Pad, and reads the arguments that crops with padding share with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arguments import side
from ._base import Transform
from ._fill import Fill, checked_fill, fill_args, image_fill, replayed_fill
from ._lowering import MAX_SIDE, Builder, Layout
from ._replay import Step, replays, through_numpy
from ._trace import PAD_MODES

_EDGES = ("left", "top", "right", "bottom")


def margins(padding: Any) -> dict[str, int]:
    """Reads one number, (left and right, top and bottom), or (left, top, right, bottom)."""
    values = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(values) not in (1, 2, 4):
        raise ValueError(f"padding must be 1, 2 or 4 integers, not {padding!r}")
    return {
        edge: side(values[i % len(values)], "padding", -MAX_SIDE) for i, edge in enumerate(_EDGES)
    }


def checked_mode(padding_mode: str) -> str:
    if padding_mode not in PAD_MODES:
        raise ValueError(
            f"padding_mode must be one of {', '.join(PAD_MODES)}, not {padding_mode!r}"
        )
    return padding_mode


def pad_style(builder: Builder, padding_mode: Any, fill: Any) -> dict[str, float]:
    """Returns the arguments that FL_PAD_STYLE_PARAMS names."""
    mode = PAD_MODES.index(checked_mode(padding_mode))
    builder.require(mode == 0 or not builder.spec.has_boxes, "boxes need padding_mode='constant'")
    colour = image_fill(builder, fill)
    if builder.spec.on_tensor and isinstance(colour, Sequence):
        builder.require(
            builder.version == 2 and (mode == 0 or len(colour) == 1),
            "torchvision refuses such a fill on tensors",
        )
    return {"mode": mode, **fill_args(builder, fill if mode == 0 else 0)}


def pad_args(builder: Builder, padding: Any, transform: Any) -> dict[str, float]:
    """Returns the margins, followed by the transform's padding mode and fill."""
    edges = margins(padding)
    builder.require(min(edges.values()) >= 0, "negative padding is not native; crop instead")
    return {**edges, **pad_style(builder, transform.padding_mode, transform.fill)}


class Pad(Transform):
    """Adds margins, of one colour or taken from the image.

    Args:
        padding: One margin for all edges, (horizontal, vertical), or (left, top, right, bottom).
        fill: The colour of constant padding: a number, a number for each channel, or a dict such
            as `{"image": 0, "mask": 255}`.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    def __init__(
        self, padding: int | Sequence[int], fill: Fill = 0, padding_mode: str = "constant"
    ) -> None:
        margins(padding)
        self.padding = padding
        self.fill = checked_fill(fill)
        self.padding_mode = checked_mode(padding_mode)

    def _lower(self, builder: Builder) -> None:
        builder.require_image()
        args = pad_args(builder, self.padding, self)
        builder.add("pad", layout=Layout.PLANAR, **args)
        if size := builder.spec.size:
            height = size[0] + args["top"] + args["bottom"]
            builder.update(size=(height, size[1] + args["left"] + args["right"]))


def _pad_array(image: Any, step: Step) -> Any:
    left, top, right, bottom = step.ints("left top right bottom")
    mode: Any = PAD_MODES[int(step["mode"])]
    fills = ["mask_fill"] if step.on_mask else ["fill0", "fill1", "fill2"]
    planes = []
    for plane, fill in zip(image, fills, strict=False):
        options: Any = {"constant_values": step[fill]} if mode == "constant" else {}
        planes.append(np.pad(plane, ((top, bottom), (left, right)), mode, **options))
    return np.stack(planes)


@replays("pad", without_torchvision=through_numpy(_pad_array), keeps_info=False)
def _replay_pad(image: Any, step: Step) -> Any:
    padding = step.ints("left top right bottom")
    return step.functional.pad(
        image, padding, replayed_fill(image, step), PAD_MODES[int(step["mode"])]
    )
