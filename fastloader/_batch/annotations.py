"""Nests the mask and the boxes of a sample, and collates such samples."""

from collections.abc import Callable, Sequence
from typing import Any


def detection_target(boxes: Any, labels: Any, mask: Any) -> dict[str, Any]:
    """Returns a sample's target as a dict of those parts that are not None."""
    entries = {"boxes": boxes, "labels": labels, "mask": mask}
    return {name: value for name, value in entries.items() if value is not None}


def collate_annotated(collate: Callable[[Any], Any], samples: Sequence[Any]) -> list[Any]:
    """Calls `collate` on each field, but leaves dicts, and arrays of different shapes, in lists."""

    def combine(column: Sequence[Any]) -> Any:
        shapes = {getattr(item, "shape", None) or getattr(item, "size", None) for item in column}
        is_ragged = isinstance(column[0], dict) or len(shapes) > 1
        return list(column) if is_ragged else collate(column)

    return [combine(column) for column in zip(*samples, strict=True)]
