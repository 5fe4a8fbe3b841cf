"""Speeds up v2's transforms on an image with boxes, where most time goes to tiny tensors.

C makes each transform's draws. The image then goes through torchvision's own functions, which
defer it, and the boxes move in NumPy with the same roundings.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from ... import _core
from ..._base.deferring import ran_in_c
from ..._base.dtypes import Array, DType
from ..._base.patches import transforming_patch
from ..._base.recognition import Unsupported
from ...transforms._apply import make_recipe
from ...transforms._generators import WORDS, Generator, States, drawing
from ...transforms._lowering import ImageType, Program, SampleSpec
from ...transforms._replay import Step, replay_step
from ...transforms._substitute import Prepared, lower_exactly, prepare
from ..hooks import hook
from ..known_transforms import may_last
from ..torch.deferred import class_of
from ..torch.operations import is_ordinary, require

_V2 = "torchvision.transforms.v2"
# Each of these makes just the calls of torchvision's functions that C's steps stand for.
_CLASSES = {
    getattr(v2, name)
    for name in """ColorJitter Normalize RandomHorizontalFlip RandomIoUCrop RandomPhotometricDistort
    RandomResize RandomResizedCrop RandomShortestSize RandomVerticalFlip RandomZoomOut Resize
    SanitizeBoundingBoxes ScaleJitter ToDtype ToImage""".split()  # noqa: SIM905
}
_BOX_TYPES = {torch.float32: np.float32, torch.int32: np.int32, torch.int64: np.int64}
_IMAGE_TYPES = {torch.uint8: DType.UINT8, torch.float32: DType.FLOAT32}
# Up to here float32 holds every integer. torch takes integer boxes through it, and C does too.
_EXACT = 1 << 24
_ON_BOXES_ONLY = "zero_boxes_outside", "sanitize_boxes"

_Drawn = list[tuple[str, dict[str, float]]]
_programs: weakref.WeakKeyDictionary[
    Prepared, dict[tuple[ImageType, DType], tuple[Program, _core.Recipe] | None]
] = weakref.WeakKeyDictionary()


def _compiled(transform: Any, kind: ImageType, dtype: DType) -> tuple[Program, _core.Recipe]:
    require(type(transform) in _CLASSES)
    known = _programs.setdefault(prepare(transform), {})
    if (kind, dtype) not in known:
        known[kind, dtype] = None
        require(not vars(transform).get("inplace"))
        require(not isinstance(vars(transform).get("dtype"), dict))  # It may convert the target.
        spec = SampleSpec(kind, 3, dtype, has_boxes=True, has_box_labels=True)
        program = lower_exactly([transform], spec)
        known[kind, dtype] = program, make_recipe(program)
    if (compiled := known[kind, dtype]) is None:
        raise Unsupported("it has no exact program")
    return compiled


def _draw(
    transform: Any, compiled: tuple[Program, _core.Recipe], corners: Array, size: tuple[int, int]
) -> _Drawn:
    """Returns a transform's steps. If it raises Unsupported, the generator has not moved."""
    (program, recipe), (height, width), cls = compiled, size, type(transform)
    drawn: _Drawn = []
    if cls is v2.RandomIoUCrop:
        # torchvision would divide by zero for an empty crop, and might for a box inside out.
        sides = (corners[:, 2:] - corners[:, :2]).astype(np.float64)
        require(transform.min_scale * height >= 2 and sides.min(initial=0) >= 0)
        largest = sides.prod(1).max(initial=0) + width * height
        require(largest < (1e30 if corners.dtype == np.float32 else _EXACT))

    def draw(states: States | int) -> None:
        start = _position(states)
        try:
            steps, _ = recipe.draw(states, (height, width, 3), False, False, as_floats, True)
        except ValueError as error:
            raise Unsupported(str(error)) from None
        drawn.extend((name, arguments) for name, arguments, inputs, *_ in steps if inputs)
        # C leaves out a padding with no margins, for which torchvision still copies and clamps.
        require(cls is not v2.RandomZoomOut or drawn or (_position(states) - start) % WORDS == 1)

    as_floats = corners.astype(np.float32)
    drawing(program.generators, True, False, draw)
    return drawn


def _position(states: States | int) -> int:
    return 0 if isinstance(states, int) else int(states[Generator.TORCH, WORDS])


def _corners_of(boxes: torch.Tensor) -> Array:
    require(is_ordinary(boxes) and boxes.dtype in _BOX_TYPES and boxes.shape[1:] == (4,))
    corners = np.array(boxes.tolist(), _BOX_TYPES[boxes.dtype]).reshape(-1, 4)
    require(abs(corners.astype(np.float64)).max(initial=0) < _EXACT // 4)
    return corners


def _centres_within(corners: Array, crop: dict[str, float]) -> Array:
    left, top = crop["left"], crop["top"]
    x, y = (0.5 * (corners[:, :2] + corners[:, 2:])).T
    inside: Array = (left < x) & (x < left + crop["width"]) & (top < y) & (y < top + crop["height"])
    return inside


@hook(
    f"{_V2}:RandomIoUCrop.make_params",
    f"{_V2}:RandomIoUCrop._get_params",
    unless=transforming_patch,
)
def _iou_crop_parameters(original: Callable[..., Any], crop: Any, inputs: Any) -> Any:
    """The original tries hundreds of crops, each with a dozen calls of torch."""
    size, boxes = v2._utils.query_size(inputs), v2._utils.get_bounding_boxes(inputs)
    with contextlib.suppress(Unsupported):
        require(boxes.shape[1:] == (4,) and may_last(crop))
        compiled = _compiled(crop, ImageType.IMAGE, DType.UINT8)
        formats = boxes.format, tv_tensors.BoundingBoxFormat.XYXY
        plain = boxes.as_subclass(torch.Tensor)
        corners = _corners_of(v2.functional.convert_bounding_box_format(plain, *formats))
        drawn = dict(_draw(crop, compiled, corners, size))
        ran_in_c("RandomIoUCrop")
        if (box := drawn.get("zero_boxes_outside")) is None:
            return {}
        inside = torch.from_numpy(_centres_within(corners, box))
        return {**{key: int(value) for key, value in box.items()}, "is_within_crop_area": inside}
    return original(crop, inputs)


class _Sample:
    """Holds an image and its target while transforms change them, without tv_tensors' overhead."""

    def __init__(self, image: Any, target: Any) -> None:
        """Raises Unsupported unless the target is a flat dict with XYXY boxes and their labels."""
        require(type(target) is dict and type(target.get("boxes")) is tv_tensors.BoundingBoxes)
        boxes, labels = target["boxes"], target.get("labels")
        others = [value for key, value in target.items() if key not in ("boxes", "labels")]
        require(all(type(key) is str and key.islower() for key in target))
        require(all(type(it) in (int, float, str, torch.Tensor) for it in others))
        require(is_ordinary(labels) and labels.ndim and all(it is not labels for it in others))
        require(boxes.format is tv_tensors.BoundingBoxFormat.XYXY)
        require(getattr(boxes, "clamping_mode", "soft") is not None)
        require(torch.get_default_dtype() is torch.float32)
        self._image = self._given = image
        if isinstance(image, Image.Image):
            require(image.mode == "RGB")
            self._size = image.height, image.width
        else:
            require(class_of(image) is tv_tensors.Image and image.shape[:-2] == (3,))
            self._image = image.as_subclass(torch.Tensor)
            self._size = image.shape[1], image.shape[2]
        plain = boxes.as_subclass(torch.Tensor)
        require(tuple(boxes.canvas_size) == self._size and min(self._size) > 0)
        require(plain.is_contiguous() and len(plain) == len(labels) > 0)
        self._target, self._labels = target, labels
        self._corners = self._given_corners = _corners_of(plain)
        self._unwrapped = self._image

    def apply(self, transform: Any) -> None:
        """Raises Unsupported, with nothing changed, if the transform must run as it is."""
        image = self._image
        on_tensor = not isinstance(image, Image.Image)
        if (dtype := _IMAGE_TYPES.get(image.dtype) if on_tensor else DType.UINT8) is None:
            raise Unsupported("the image has another type")
        compiled = _compiled(transform, ImageType.IMAGE if on_tensor else ImageType.PIL, dtype)
        require(len(self._corners) and max(self._size) < _EXACT // 64)
        if type(transform) is v2.ToImage:
            self._image = image if on_tensor else v2.functional.pil_to_tensor(image)
        for name, arguments in _draw(transform, compiled, self._corners, self._size):
            if name not in _ON_BOXES_ONLY:
                self._image = replay_step(
                    name, self._image, Step(arguments, 2, on_tensor, False, [])
                )
            self._move_boxes(name, arguments)
        ran_in_c(type(transform).__name__)

    def _move_boxes(self, step: str, it: dict[str, float]) -> None:
        corners, (height, width) = self._corners, self._size
        if step in ("crop", "pad"):
            corner = np.array([it["left"], it["top"]] * 2).astype(corners.dtype)
            if step == "crop":
                corners, height, width = corners - corner, int(it["height"]), int(it["width"])
            else:
                corners = corners + corner
                height += int(it["top"] + it["bottom"])
                width += int(it["left"] + it["right"])
            limits = np.array([width, height] * 2, corners.dtype)
            corners[corners < 0] = 0  # This keeps a negative zero, as torch does.
            corners = np.where(corners > limits, limits, corners)
        elif step in ("horizontal_flip", "vertical_flip"):
            axis, side = (0, width) if step == "horizontal_flip" else (1, height)
            corners = corners.copy()
            corners[:, axis::2] = -(corners[:, axis::2][:, ::-1] - corners.dtype.type(side))
        elif step == "resize":
            ratios = np.array([it["width"] / width, it["height"] / height] * 2, np.float32)
            corners = (corners.astype(np.float32) * ratios).astype(corners.dtype)
            height, width = int(it["height"]), int(it["width"])
        elif step == "zero_boxes_outside":
            # The crop that follows leaves these at zero.
            corners = np.where(
                _centres_within(corners, it)[:, None], corners, corners.dtype.type(0)
            )
        elif step == "sanitize_boxes":
            sides = corners[:, 2:] - corners[:, :2]
            valid = (sides >= np.float32(it["min_size"])).all(1)
            valid &= (sides[:, 0] * sides[:, 1]).astype(np.float32) >= np.float32(it["min_area"])
            valid &= ((corners >= 0) & (corners <= [width, height] * 2)).all(1)
            corners, self._labels = corners[valid], self._labels[torch.from_numpy(valid)]
        self._corners, self._size = corners, (height, width)

    def result(self) -> tuple[Any, dict[str, Any]]:
        image, boxes = self._image, self._target["boxes"]
        if image is self._unwrapped:
            image = self._given
        elif not isinstance(image, Image.Image):
            image = image.as_subclass(tv_tensors.Image)
        if self._corners is not self._given_corners:
            moved = torch.tensor(self._corners.ravel(), device="cpu").view(len(self._corners), 4)
            boxes = tv_tensors.wrap(moved, like=boxes, canvas_size=self._size)
        return image, {**self._target, "boxes": boxes, "labels": self._labels}


@hook(f"{_V2}:Compose.forward", unless=transforming_patch)
def _compose(original: Callable[..., Any], compose: Any, *inputs: Any) -> Any:
    if len(inputs) != 2 or type(inputs[1]) is not dict or not may_last(compose):
        return original(compose, *inputs)
    sample = None
    for transform in compose.transforms:
        with contextlib.suppress(Unsupported):
            require(type(transform) in _CLASSES and type(inputs) is tuple and len(inputs) == 2)
            sample = sample or _Sample(*inputs)
            sample.apply(transform)
            continue
        inputs, sample = transform(*(sample.result() if sample else inputs)), None
    return sample.result() if sample else inputs
