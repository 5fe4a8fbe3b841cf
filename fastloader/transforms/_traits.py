"""What the original transforms' results have besides pixels: an `info`, or an order in memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from PIL import Image, ImageEnhance, ImageOps

from .._base.recognition import known_class
from ._lowering import Node

if TYPE_CHECKING:
    from .._core import _Step

# For these steps the originals make an image from nothing, or from an array.
_DROP_INFO = {
    *("pad", "brightness", "contrast", "hue", "permute_channels", "gaussian_blur"),
    *("erase", "erase_with_noise", "weighted_sum"),
}
# What Pillow does for the steps that change a transparent colour, or may keep only that.
_TOUCH_TRANSPARENCY: dict[str, Callable[[Image.Image], Image.Image]] = {
    "grayscale": lambda image: image.convert("L"),
    "saturation": lambda image: ImageEnhance.Color(image).enhance(0.5),
    "pad": lambda image: ImageOps.expand(image, 1),
}
# Whether each leaves the channels of a pixel together, as they are in a PIL image.
_CONVERSIONS = {
    "torchvision.transforms.transforms.ToTensor": False,
    "torchvision.transforms.v2._deprecated.ToTensor": False,
    "timm.data.transforms.MaybeToTensor": False,
    "torchvision.transforms.transforms.PILToTensor": True,
    "torchvision.transforms.v2._type_conversion.PILToTensor": True,
    "torchvision.transforms.v2._type_conversion.ToImage": True,
    "timm.data.transforms.MaybePILToTensor": True,
    "timm.data.transforms.ToTensor": True,
}
_CROPS = {"center_crop", "random_crop", "several_crops", "timm_trim_border"}
_RESIZES = {"resize", "resize_short_side", "random_resize", "random_shortest_size", "scale_jitter"}
_REARRANGING = {
    *("pad", "zoom_out", "random_resized_crop", "gaussian_blur", "grayscale", "random_equalize"),
    *("random_rotation", "random_affine", "random_perspective", "channel_permutation"),
    *("timm_resized_crop", "timm_resize_keep_ratio", "timm_random_pad"),
}
_SOMETIMES = {"random_apply", "random_choice"}


def infos_after(
    steps: Sequence[_Step], ends: Sequence[int], info: dict[Any, Any]
) -> list[dict[Any, Any]]:
    """The `info` of each view of a trace, for a source with this `info`."""
    infos: list[dict[Any, Any]] = []
    for name, args, inputs, *_ in steps:
        kept = infos[inputs[0]] if inputs else info
        if "transparency" in kept and (redo := _TOUCH_TRANSPARENCY.get(name)):
            stand_in = Image.new("RGB" if isinstance(kept["transparency"], tuple) else "L", (1, 1))
            stand_in.info = kept
            kept = redo(stand_in).info
        is_expanded = name == "pad" and args["mode"] == 0 and kept.keys() == {"transparency"}
        if not is_expanded and (
            name in _DROP_INFO or (name == "grayscale" and args["channels"] == 3)
        ):
            kept = {}
        infos.append(kept)
    return [infos[end].copy() for end in ends]


def converts_to_interleaved(transforms: Sequence[Any]) -> bool:
    """Whether they turn a PIL image into a tensor whose channels lie together."""
    names = (known_class(transform, _CONVERSIONS) for transform in transforms)
    return _CONVERSIONS.get(next(filter(None, names), ""), False)


def ends_interleaved(root: Node, starts_interleaved: bool) -> bool:
    """Whether the channels of a pixel lie together in the tensors that the originals give.

    Where that depends on a draw, no code can count on either order.
    """
    interleaved, is_view = starts_interleaved, False
    nodes = [root]
    while nodes:
        node = nodes.pop()
        if node.op not in _SOMETIMES:
            nodes += reversed(node.children)
        if not node.on_tensor or node.children:
            continue
        if node.op == "color_jitter" and not math.isnan(node.args["hue_min"]):
            interleaved = node.version == 1
        elif node.op in _RESIZES:
            interleaved &= node.version == 2 and not is_view
        elif node.op in _REARRANGING or _pads(node):
            interleaved = False
        is_view = node.op in _CROPS
    return interleaved


def _pads(node: Node) -> bool:
    sides = "left", "top", "right", "bottom"
    return node.op == "random_crop" and any(node.args[side] for side in sides)
