"""Reads the `fill` argument, the colour of what a geometric transform uncovers."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from .._base.dtypes import DType
from .._base.recognition import public_name
from ._lowering import Builder, ImageType
from ._replay import Step

Fill = float | Sequence[float] | Mapping[Any, Any] | None
_KEYS = {
    ImageType.PIL: "PIL.Image.Image",
    ImageType.IMAGE: "torchvision.tv_tensors.Image",
    ImageType.TENSOR: "torch.Tensor",
}


def checked_fill(fill: Fill) -> Fill:
    for value in fill.values() if isinstance(fill, Mapping) else [fill]:
        values = value if isinstance(value, tuple | list) else [value]
        if value is not None and not all(isinstance(v, numbers.Real) for v in values):
            raise TypeError(f"fill must be a number, a number a channel, or a dict, not {fill!r}")
    return fill


def _entry(fill: Any, name: str, class_name: str) -> Any:
    """Looks up a dict by type, as torchvision does, or by the name "image" or "mask"."""
    if not isinstance(fill, Mapping):
        return fill
    for key, value in fill.items():
        if key == name or (isinstance(key, type) and public_name(key) == class_name):
            return value
    return fill.get("others")


def image_fill(builder: Builder, fill: Any) -> Any:
    return _entry(fill, "image", _KEYS.get(builder.spec.kind, ""))


def fill_args(builder: Builder, fill: Any) -> dict[str, float]:
    """Returns FL_FILL_PARAMS. On uint8 images fractions are cut off, as in Pillow and torch."""
    spec = builder.spec
    colour = image_fill(builder, fill)
    values = [float(v) for v in colour] if isinstance(colour, Sequence) else [float(colour or 0)]
    builder.require(len(values) in (1, spec.channels), "its fill does not match the channels")
    if spec.dtype is DType.UINT8:
        builder.require(all(0 <= v <= 255 for v in values), "its fill is not from 0 to 255")
    args = {f"fill{c}": values[c % len(values)] for c in range(3)}
    mask_fill = _entry(fill, "mask", "torchvision.tv_tensors.Mask") if spec.has_mask else 0
    builder.require(
        not isinstance(mask_fill, Sequence) and abs(mask_fill or 0) < 2**31,
        'a mask needs one number as its fill, as in fill={"image": (9, 9, 9), "mask": 255}',
    )
    return {**args, "mask_fill": float(mask_fill or 0)}


def replayed_fill(image: Any, step: Step) -> Any:
    """Returns a step's fill in the form that torchvision's functions take."""
    if step.on_mask:
        return int(step["mask_fill"])
    values = [step[f"fill{c}"] for c in range(step.channels(image))]
    return values[0] if len(set(values)) == 1 else values
