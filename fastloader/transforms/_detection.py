"""Defines the transforms of torchvision's detection and segmentation recipes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._arguments import interval, probability, side
from ._base import Transform
from ._fill import Fill, checked_fill, fill_args
from ._interpolation import InterpolationMode
from ._lowering import Builder, Family, Layout
from ._replay import BoxSet, Step, always_replays, replays_on_boxes
from ._resize import Resizing, resize_style


class ScaleJitter(Resizing, torchvision=["v2"]):
    """Fits the image into `target_size`, (width, height), times a scale from `scale_range`.

    `interpolation` and `antialias` are as in Resize.
    """

    def __init__(
        self,
        target_size: Sequence[int],
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: InterpolationMode | str | int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        width, height = target_size
        self.target_size = side(width, "target_size"), side(height, "target_size")
        self.scale_range = interval(scale_range, "scale_range", least=0)
        self._set_filter(interpolation, antialias)

    def _lower(self, builder: Builder) -> None:
        low, high = interval(self.scale_range, "scale_range", least=0)
        width, height = (side(value, "target_size") for value in self.target_size)
        _add_resize(
            builder, self, "scale_jitter", width=width, height=height, min_scale=low, max_scale=high
        )


class RandomResize(Resizing, torchvision=["v2"]):
    """Makes the shorter side any length from `min_size` up to, but not including, `max_size`.

    `interpolation` and `antialias` are as in Resize.
    """

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: InterpolationMode | str | int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self.min_size = side(min_size, "min_size")
        self.max_size = side(max_size, "max_size", least=min_size + 1)
        self._set_filter(interpolation, antialias)

    def _lower(self, builder: Builder) -> None:
        least = side(self.min_size, "min_size")
        limit = side(self.max_size, "max_size", least=least + 1)
        _add_resize(builder, self, "random_resize", min_size=least, max_size=limit)


class RandomShortestSize(Resizing, torchvision=["v2"]):
    """Makes the shorter side one of `min_size`, or less if the longer would pass `max_size`.

    `interpolation` and `antialias` are as in Resize.
    """

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: InterpolationMode | str | int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self.min_size = _sides(min_size)
        self.max_size = None if max_size is None else side(max_size, "max_size")
        self._set_filter(interpolation, antialias)

    def _lower(self, builder: Builder) -> None:
        limit = 0 if self.max_size is None else side(self.max_size, "max_size")
        sides = _sides(self.min_size)
        _add_resize(builder, self, "random_shortest_size", values=sides, max_size=limit)


def _add_resize(builder: Builder, resize: Resizing, op: str, **args: Any) -> None:
    style = resize_style(builder, resize.interpolation, resize.antialias)
    builder.add_random(op, layout=Layout.RESIZED, **args, **style)
    builder.update(size=None)


def _sides(sizes: Any) -> list[int]:
    sides = [side(size, "min_size") for size in (sizes if isinstance(sizes, Sequence) else [sizes])]
    if not sides:
        raise ValueError("min_size must not be empty")
    return sides


class RandomZoomOut(Transform, torchvision=["v2"]):
    """With probability `p`, places the image anywhere on a larger canvas of the colour `fill`.

    `side_range` is the range (min, max) of the factor by which the sides grow.
    """

    def __init__(
        self, fill: Fill = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> None:
        self.fill = checked_fill(fill)
        self.side_range = interval(side_range, "side_range", least=1)
        self.p = probability(p)

    def _lower(self, builder: Builder) -> None:
        builder.require_image()
        low, high = interval(self.side_range, "side_range", least=1)
        fill: dict[str, Any] = fill_args(builder, self.fill)
        child = builder.node("zoom_out", min_side=low, max_side=high, mode=0, **fill)
        builder.add_random("random_apply", p=float(self.p), children=[child])
        builder.update(size=None)


class RandomIoUCrop(Transform, torchvision=[]):
    """Crops as SSD does. Boxes whose centre is cut off become zeros, for SanitizeBoundingBoxes.

    Args:
        min_scale: The shortest side of the crop, as a fraction of the image's.
        max_scale: The longest side of the crop, as a fraction of the image's.
        min_aspect_ratio: The crop's lowest ratio of width to height.
        max_aspect_ratio: The crop's highest ratio of width to height.
        sampler_options: The thresholds to choose from for the crop's overlap (IoU) with a box.
            A threshold of 1 or more keeps the whole image.
        trials: How many crops to try before choosing a threshold again.
    """

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        self.min_scale, self.max_scale = interval((min_scale, max_scale), "the scales", 0, 1)
        self.min_aspect_ratio, self.max_aspect_ratio = interval(
            (min_aspect_ratio, max_aspect_ratio), "the aspect ratios", least=0
        )
        default = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
        self.sampler_options = list(default if sampler_options is None else sampler_options)
        self.trials = side(trials, "trials")
        if not self.sampler_options:
            raise ValueError("sampler_options must not be empty")

    def _lower(self, builder: Builder) -> None:
        builder.require(builder.spec.has_boxes, "it needs boxes")
        builder.require(self.sampler_options, "it has no sampler_options")
        low, high = interval((self.min_scale, self.max_scale), "the scales", 0, 1)
        builder.add_random(
            "iou_crop",
            values=map(float, self.sampler_options),
            min_scale=low,
            max_scale=high,
            min_aspect=float(self.min_aspect_ratio),
            max_aspect=float(self.max_aspect_ratio),
            trials=side(self.trials, "trials"),
        )
        builder.update(size=None)


class SanitizeBoundingBoxes(Transform, torchvision=["v2"]):
    """Removes the boxes that are too small or reach outside the image, and their labels.

    Args:
        min_size: The shortest side that a box may have, in pixels.
        min_area: The smallest area that a box may have, in pixels.
        labels_getter: "default" finds the target's "labels", and None means that there are none.
            A function of the sample may return them instead, and then this runs in Python.
    """

    def __init__(
        self, min_size: float = 1.0, min_area: float = 1.0, labels_getter: Any = "default"
    ) -> None:
        if min_size < 1 or min_area < 1:
            raise ValueError(
                f"min_size and min_area must be at least 1, not {min_size}, {min_area}"
            )
        if labels_getter not in ("default", None) and not callable(labels_getter):
            raise ValueError(
                f'labels_getter must be "default", None or callable: {labels_getter!r}'
            )
        self.min_size = min_size
        self.min_area = min_area
        self.labels_getter = labels_getter

    def _lower(self, builder: Builder) -> None:
        spec = builder.spec
        builder.require(spec.has_boxes, "it needs boxes")
        getters: list[str | None] = ["default"] if spec.has_box_labels else [None]
        if builder.family is Family.OURS:
            getters.append("default")
        builder.require(self.labels_getter in getters, f"it needs labels_getter={getters[0]!r}")
        builder.add("sanitize_boxes", min_size=float(self.min_size), min_area=float(self.min_area))


class ClampBoundingBoxes(Transform, torchvision=["v2"]):
    """Clips the boxes to the image."""

    def _lower(self, builder: Builder) -> None:
        if builder.spec.has_boxes and getattr(self, "clamping_mode", "auto") is not None:
            builder.add("clamp_boxes")


@always_replays("zero_boxes_outside")
@always_replays("sanitize_boxes")
def _unchanged(image: Any, _: Step) -> Any:
    return image


@replays_on_boxes("zero_boxes_outside")
def _replay_zero_boxes(boxes: BoxSet, step: Step) -> BoxSet:
    top, left, height, width = step.ints("top left height width")
    corners = boxes.corners.clone()
    x, y = (0.5 * (corners[:, :2] + corners[:, 2:])).unbind(1)
    corners[~((left < x) & (x < left + width) & (top < y) & (y < top + height))] = 0
    return BoxSet(corners, boxes.origins)


@replays_on_boxes("sanitize_boxes")
def _replay_sanitize(boxes: BoxSet, step: Step) -> BoxSet:
    corners, kept = step.functional.sanitize_bounding_boxes(boxes.corners, **step.args)
    return BoxSet(corners, boxes.origins[kept])
