"""Predicts what the originals' results have besides pixels: an `info`, or an order in memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from PIL import Image, ImageEnhance, ImageOps

from .._base.recognition import known_class
from ._lowering import Layout, Node, Program
from ._replay import DROP_INFO

if TYPE_CHECKING:
    from .._core import _Step

# Pillow does these for the steps that change a transparent colour, or may keep only that.
_TOUCH_TRANSPARENCY: dict[str, Callable[[Image.Image], Image.Image]] = {
    "grayscale": lambda image: image.convert("L"),
    "saturation": lambda image: ImageEnhance.Color(image).enhance(0.5),
    "pad": lambda image: ImageOps.expand(image, 1),
}
# Each conversion to a tensor maps to whether it leaves channels interleaved. Adapters add theirs.
CONVERSIONS = {
    f"torchvision.transforms.{module}.{name}": name != "ToTensor"
    for module in ("transforms", "v2")
    for name in ("ToTensor", "PILToTensor", "ToImage")
}
_BRANCHING = {"random_apply", "random_choice"}


def _makes_new_image(step: str, channels: float | None) -> bool:
    return step in DROP_INFO or (step == "grayscale" and channels == 3)


def info_after(steps: Sequence[tuple[str, int]], info: dict[Any, Any]) -> dict[Any, Any]:
    """Takes each step's name and count of channels, and an `info` with no transparent colour."""
    for step, channels in steps:
        if _makes_new_image(step, channels):
            return {}
    return info.copy()


def infos_after(
    steps: Sequence[_Step], ends: Sequence[int], info: dict[Any, Any]
) -> list[dict[Any, Any]]:
    """Returns the `info` of each view of a trace, for a source with this `info`."""
    infos: list[dict[Any, Any]] = []
    for name, args, inputs, *_ in steps:
        kept = infos[inputs[0]] if inputs else info
        if "transparency" in kept and (redo := _TOUCH_TRANSPARENCY.get(name)):
            stand_in = Image.new("RGB" if isinstance(kept["transparency"], tuple) else "L", (1, 1))
            stand_in.info = kept
            kept = redo(stand_in).info
        is_expanded = name == "pad" and args["mode"] == 0 and kept.keys() == {"transparency"}
        if not is_expanded and _makes_new_image(name, args.get("channels")):
            kept = {}
        infos.append(kept)
    return [infos[end].copy() for end in ends]


def converts_to_interleaved(transforms: Sequence[Any]) -> bool:
    """Whether they turn a PIL image into a tensor whose channels lie together."""
    names = (known_class(transform, CONVERSIONS) for transform in transforms)
    return CONVERSIONS.get(next(filter(None, names), ""), False)


def ends_interleaved(program: Program, starts_interleaved: bool) -> bool:
    """Whether the channels of a pixel lie together in the tensors that the originals give.

    Where that depends on a draw, no code can count on either order.
    """
    interleaved, is_view = starts_interleaved, False
    nodes = [program.root]
    while nodes:
        node = nodes.pop()
        if node.op not in _BRANCHING:
            nodes += reversed(node.children)
        if not node.on_tensor or node.children:
            continue
        layout = program.layouts.get(node.op)
        if node.op == "color_jitter" and not math.isnan(node.args["hue_min"]):
            interleaved = node.version == 1
        elif layout is Layout.RESIZED:
            interleaved &= node.version == 2 and not is_view
        elif layout is Layout.PLANAR or _pads(node):
            interleaved = False
        is_view = layout is Layout.VIEW
    return interleaved


def _pads(node: Node) -> bool:
    sides = "left", "top", "right", "bottom"
    return node.op == "random_crop" and any(node.args[side] for side in sides)
