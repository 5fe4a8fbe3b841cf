"""Replays a trace for verify() through its references: torchvision, or else Pillow and NumPy."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from .._io.images import pixels_of
from ._interpolation import InterpolationMode

if TYPE_CHECKING:
    from .._core import _Step


@dataclass(frozen=True)
class Step:
    """Holds one primitive step of a trace, with the arguments that were drawn for it."""

    args: dict[str, float]
    version: int
    on_tensor: bool
    on_mask: bool
    others: list[Any]  # These are the results of its further inputs.

    def __getitem__(self, name: str) -> float:
        return self.args[name]

    def channels(self, image: Any) -> int:
        return int(image.shape[-3]) if self.on_tensor else len(image.getbands())

    def floats(self, names: str) -> list[float]:
        return [self.args[name] for name in names.split()]

    def ints(self, names: str) -> list[int]:
        return [int(self.args[name]) for name in names.split()]

    @property
    def functional(self) -> Any:
        """Returns torchvision's functional module, of the version of the user's transform."""
        package = "torchvision.transforms.v2" if self.version == 2 else "torchvision.transforms"
        return importlib.import_module(f"{package}.functional")


def torchvision_mode(mode: InterpolationMode) -> Any:
    return importlib.import_module("torchvision.transforms").InterpolationMode(mode.value)


Replay = Callable[[Any, Step], Any]
_with_torchvision: dict[str, Replay] = {}
WITHOUT_TORCHVISION: dict[str, Replay] = {}
# For these steps the original makes a new PIL image, which has none of its input's `info`.
DROP_INFO: set[str] = set()


def replays(
    primitive: str, *, without_torchvision: Replay | None = None, keeps_info: bool = True
) -> Callable[[Replay], Replay]:
    """Registers the function that does a primitive step through torchvision.

    `without_torchvision` gets a PIL image, or for a tensor a NumPy array (channels, height, width).
    Pass `keeps_info=False` if the original's PIL result has none of its input's `info`.
    """

    def register(replay: Replay) -> Replay:
        _with_torchvision[primitive] = replay
        if without_torchvision is not None:
            WITHOUT_TORCHVISION[primitive] = without_torchvision
        if not keeps_info:
            DROP_INFO.add(primitive)
        return replay

    return register


def always_replays(primitive: str, keeps_info: bool = True) -> Callable[[Replay], Replay]:
    """Registers a reference that is the same with and without torchvision."""
    return lambda it: replays(primitive, without_torchvision=it, keeps_info=keeps_info)(it)


class BoxSet(NamedTuple):
    corners: Any  # This is a tv_tensors.BoundingBoxes.
    origins: Any  # This holds each box's row before the first step.


BoxReplay = Callable[[BoxSet, Step], BoxSet]
_on_boxes: dict[str, BoxReplay] = {}


def replays_on_boxes(primitive: str) -> Callable[[BoxReplay], BoxReplay]:
    """Registers a step that touches only boxes. Other steps move boxes as they move masks."""

    def register(replay: BoxReplay) -> BoxReplay:
        _on_boxes[primitive] = replay
        return replay

    return register


def through_pillow(function: Callable[[Image.Image, Step], Image.Image]) -> Replay:
    """Makes a reference, for use without torchvision, that takes only PIL images."""

    def replay(image: Any, step: Step) -> Any:
        if not isinstance(image, Image.Image):
            raise ImportError("verify() needs torchvision for masks and for steps on tensors")
        return function(image, step)

    return replay


def through_numpy(function: Callable[[Any, Step], Any]) -> Replay:
    """Makes a reference from a function of arrays with the axes (channels, height, width)."""

    def replay(image: Any, step: Step) -> Any:
        if not isinstance(image, Image.Image):
            return function(image, step)
        moved = function(planar(image), step).transpose(1, 2, 0)
        return Image.fromarray(moved[:, :, 0] if moved.shape[2] == 1 else moved)

    return replay


def planar(image: Any) -> Any:
    return pixels_of(image).transpose(2, 0, 1) if isinstance(image, Image.Image) else image


@functools.cache
def has_torchvision() -> bool:
    return importlib.util.find_spec("torchvision") is not None


def _as_tensor(image: Any) -> Any:
    if not has_torchvision() or not isinstance(image, Image.Image | np.ndarray):
        return planar(image)
    import torch

    return torch.from_numpy(np.array(planar(image)))


def replay_step(name: str, image: Any, step: Step) -> Any:
    """Does one step with torchvision's function."""
    return _with_torchvision[name](image, step)


def replay_trace(steps: Sequence[_Step], image: Image.Image, mask: Any = None) -> list[Any]:
    """Returns the result of every step."""
    table = _with_torchvision if has_torchvision() else WITHOUT_TORCHVISION
    results: list[Any] = []
    for name, args, inputs, version, on_tensor, on_mask in steps:
        if not inputs:
            results.append(mask if on_mask else image)
            continue
        if name not in table:
            raise ImportError(f"verify() needs torchvision as the reference for {name}")
        on_tensor |= on_mask
        first, *others = (_as_tensor(results[i]) if on_tensor else results[i] for i in inputs)
        if on_mask and has_torchvision():
            first = importlib.import_module("torchvision.tv_tensors").Mask(first)
        step = Step(args, 2 if on_mask else version, on_tensor, on_mask, others)
        results.append(table[name](first, step))
    return results


def replay_boxes(steps: Sequence[_Step], corners: Any, size: tuple[int, int]) -> BoxSet:
    """Replays steps on boxes. They must have been drawn with a mask, which moves as boxes do."""
    if not has_torchvision():
        raise ImportError("verify() needs torchvision as the reference for boxes")
    import torch
    from torchvision.tv_tensors import BoundingBoxes

    boxes = BoxSet(
        BoundingBoxes(corners, format="XYXY", canvas_size=size), torch.arange(len(corners))
    )
    for name, args, inputs, _, _, on_mask in steps:
        step = Step(args, 2, True, True, [])
        if name in _on_boxes:
            boxes = _on_boxes[name](boxes, step)
        elif on_mask and inputs:
            boxes = BoxSet(_with_torchvision[name](boxes.corners, step), boxes.origins)
    return boxes
