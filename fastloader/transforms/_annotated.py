"""Transforms one image together with its mask and boxes, outside a loader."""

from __future__ import annotations

import contextlib
import importlib
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from .._base.dtypes import Array
from .._base.frameworks import loaded, to_tensor
from .._base.recognition import Unsupported
from .._batch.annotations import detection_target
from ._apply import Compiled, read_input, wrap_image
from ._lowering import lower
from ._replay import has_torchvision


def _target(mask: Array | None, boxes: Array | None, labels: Array | None, size: Any) -> Any:
    """Returns the target in the types that v2's transforms know, if the program has them."""
    if mask is not None:
        mask = mask.astype(np.int64, copy=False)
    items: list[Any] = [mask, boxes, labels]
    if loaded("torch") is not None:
        items = [None if item is None else to_tensor(item) for item in items]
        if has_torchvision():
            tv_tensors = importlib.import_module("torchvision.tv_tensors")
            if mask is not None:
                items[0] = tv_tensors.Mask(items[0])
            if boxes is not None:
                items[1] = tv_tensors.BoundingBoxes(items[1], format="XYXY", canvas_size=size)
    return items[0] if boxes is None else detection_target(items[1], items[2], items[0])


def run_natively(
    transform: Any, image: Any, mask: Array | None, boxes: Array | None, labels: Array | None
) -> tuple[Any, Any]:
    given = read_input(image)
    source = replace(
        given.spec,
        has_mask=mask is not None,
        has_boxes=boxes is not None,
        has_box_labels=labels is not None,
    )
    program = lower(transform, source)
    arrays = Compiled(program).with_annotations(given, mask, boxes)
    size = arrays[0].shape[1:] if program.result.on_tensor else arrays[0].shape[:2]
    target = _target(
        None if mask is None else arrays[1],
        None if boxes is None else arrays[-2],
        None if labels is None else labels[arrays[-1]],
        size,
    )
    return wrap_image(arrays[0], program.result), target


def run_in_python(
    transform: Any, image: Any, mask: Array | None, boxes: Array | None, labels: Array | None
) -> tuple[Any, Any]:
    size = image.size[::-1] if isinstance(image, Image.Image) else tuple(image.shape[-2:])
    target = _target(None if mask is None else mask[:, :, 0], boxes, labels, size)
    image, target = (image, target) if transform is None else transform(image, target)
    return image, target


def transform_annotated(
    transform: Any,
    image: Image.Image,
    mask: Array | None,
    boxes: Array | None,
    labels: Array | None,
) -> tuple[Any, Any]:
    """Runs ours and v1's transforms in C. Those of v2 and of users take (image, target)."""
    if type(transform).__module__.startswith(("fastloader.", "torchvision.transforms.transforms")):
        with contextlib.suppress(Unsupported):
            return run_natively(transform, image, mask, boxes, labels)
        if has_torchvision():
            importlib.import_module("torch")  # torchvision's classes need tensors as their inputs.
    return run_in_python(transform, image, mask, boxes, labels)
