"""The transforms of torchvision's detection and segmentation recipes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._arguments import interval, probability, side
from ._base import Transform
from ._fill import Fill, checked_fill, fill_args
from ._generators import Generator
from ._interpolation import InterpolationMode
from ._lowering import Builder, Family, lowers
from ._replay import BoxSet, Step, always_replays, replays_on_boxes
from ._resize import Resizing, resize_style


class ScaleJitter(Resizing):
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


class RandomResize(Resizing):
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


class RandomShortestSize(Resizing):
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


def _sides(sizes: Any) -> list[int]:
    sides = [side(size, "min_size") for size in (sizes if isinstance(sizes, Sequence) else [sizes])]
    if not sides:
        raise ValueError("min_size must not be empty")
    return sides


class RandomZoomOut(Transform):
    """With probability `p`, places the image anywhere on a larger canvas."""

    def __init__(
        self, fill: Fill = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> None:
        self.fill = checked_fill(fill)
        self.side_range = interval(side_range, "side_range", least=1)
        self.p = probability(p)


class RandomIoUCrop(Transform):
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


class SanitizeBoundingBoxes(Transform):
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


class ClampBoundingBoxes(Transform):
    """Cuts boxes down to the image."""


@lowers(ScaleJitter, v2="_geometry.ScaleJitter")
def _lower_scale_jitter(builder: Builder, jitter: Any) -> None:
    low, high = interval(jitter.scale_range, "scale_range", least=0)
    width, height = (side(value, "target_size") for value in jitter.target_size)
    style = resize_style(builder, jitter.interpolation, jitter.antialias)
    builder.draws_from(Generator.TORCH)
    builder.add("scale_jitter", width=width, height=height, min_scale=low, max_scale=high, **style)
    builder.update(size=None)


@lowers(RandomResize, v2="_geometry.RandomResize")
def _lower_random_resize(builder: Builder, resize: Any) -> None:
    least = side(resize.min_size, "min_size")
    limit = side(resize.max_size, "max_size", least=least + 1)
    style = resize_style(builder, resize.interpolation, resize.antialias)
    builder.draws_from(Generator.TORCH)
    builder.add("random_resize", min_size=least, max_size=limit, **style)
    builder.update(size=None)


@lowers(RandomShortestSize, v2="_geometry.RandomShortestSize")
def _lower_random_shortest_size(builder: Builder, resize: Any) -> None:
    limit = 0 if resize.max_size is None else side(resize.max_size, "max_size")
    style = resize_style(builder, resize.interpolation, resize.antialias)
    builder.draws_from(Generator.TORCH)
    builder.add("random_shortest_size", values=_sides(resize.min_size), max_size=limit, **style)
    builder.update(size=None)


@lowers(RandomZoomOut, v2="_geometry.RandomZoomOut")
def _lower_zoom_out(builder: Builder, zoom: Any) -> None:
    builder.require_image()
    low, high = interval(zoom.side_range, "side_range", least=1)
    fill: dict[str, Any] = fill_args(builder, zoom.fill)
    child = builder.node("zoom_out", min_side=low, max_side=high, mode=0, **fill)
    builder.draws_from(Generator.TORCH)
    builder.add("random_apply", p=float(zoom.p), children=[child])
    builder.update(size=None)


@lowers(RandomIoUCrop, v2="_geometry.RandomIoUCrop")
def _lower_iou_crop(builder: Builder, crop: Any) -> None:
    builder.require(builder.spec.has_boxes, "it needs boxes")
    options = crop.options if builder.family is Family.V2 else crop.sampler_options
    builder.require(options, "it has no sampler_options")
    low, high = interval((crop.min_scale, crop.max_scale), "the scales", 0, 1)
    builder.draws_from(Generator.TORCH)
    builder.add(
        "iou_crop",
        values=map(float, options),
        min_scale=low,
        max_scale=high,
        min_aspect=float(crop.min_aspect_ratio),
        max_aspect=float(crop.max_aspect_ratio),
        trials=side(crop.trials, "trials"),
    )
    builder.update(size=None)


@lowers(SanitizeBoundingBoxes, v2="_misc.SanitizeBoundingBoxes")
def _lower_sanitize(builder: Builder, sanitize: Any) -> None:
    spec = builder.spec
    builder.require(spec.has_boxes, "it needs boxes")
    getters: list[str | None] = ["default"] if spec.has_box_labels else [None]
    if builder.family is Family.OURS:
        getters.append("default")
    builder.require(sanitize.labels_getter in getters, f"it needs labels_getter={getters[0]!r}")
    builder.add(
        "sanitize_boxes", min_size=float(sanitize.min_size), min_area=float(sanitize.min_area)
    )


@lowers(ClampBoundingBoxes, v2="_meta.ClampBoundingBoxes")
def _lower_clamp(builder: Builder, clamp: Any) -> None:
    if builder.spec.has_boxes and getattr(clamp, "clamping_mode", "auto") is not None:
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
