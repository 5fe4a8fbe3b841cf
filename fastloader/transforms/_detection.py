"""The transforms of torchvision's detection and segmentation recipes."""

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


class ScaleJitter(Resizing, twins=["v2"]):
    """Fits the image into `target_size`, which is (width, height), times a random scale."""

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
        style = resize_style(builder, self.interpolation, self.antialias)
        builder.add_random(
            "scale_jitter",
            layout=Layout.RESIZED,
            width=width,
            height=height,
            min_scale=low,
            max_scale=high,
            **style,
        )
        builder.update(size=None)


class RandomResize(Resizing, twins=["v2"]):
    """Makes the shorter side any length from `min_size` up to, but not including, `max_size`."""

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
        style = resize_style(builder, self.interpolation, self.antialias)
        builder.add_random(
            "random_resize", layout=Layout.RESIZED, min_size=least, max_size=limit, **style
        )
        builder.update(size=None)


class RandomShortestSize(Resizing, twins=["v2"]):
    """Makes the shorter side one of `min_size`, or less if the longer would pass `max_size`."""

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
        style = resize_style(builder, self.interpolation, self.antialias)
        builder.add_random(
            "random_shortest_size",
            layout=Layout.RESIZED,
            values=_sides(self.min_size),
            max_size=limit,
            **style,
        )
        builder.update(size=None)


def _sides(sizes: Any) -> list[int]:
    sides = [side(size, "min_size") for size in (sizes if isinstance(sizes, Sequence) else [sizes])]
    if not sides:
        raise ValueError("min_size must not be empty")
    return sides


class RandomZoomOut(Transform, twins=["v2"]):
    """With probability `p`, places the image anywhere on a larger canvas."""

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


class RandomIoUCrop(Transform, twins=[]):
    """SSD's crop. Boxes whose centre it cuts off become zeros, for SanitizeBoundingBoxes."""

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


class SanitizeBoundingBoxes(Transform, twins=["v2"]):
    """Removes the boxes that are too small or reach outside the image, and their labels."""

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


class ClampBoundingBoxes(Transform, twins=["v2"]):
    """Cuts boxes down to the image."""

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
