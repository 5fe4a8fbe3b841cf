"""Samples with a mask or boxes: how they nest, alone and in a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


def detection_target(boxes: Any, labels: Any, mask: Any) -> dict[str, Any]:
    entries = {"boxes": boxes, "labels": labels, "mask": mask}
    return {name: value for name, value in entries.items() if value is not None}


def collate_annotated(collate: Callable[[Any], Any], samples: Sequence[Any]) -> list[Any]:
    """Like `collate`, but detection targets, and arrays of different shapes, stay lists."""

    def combine(column: Sequence[Any]) -> Any:
        shapes = {getattr(item, "shape", None) or getattr(item, "size", None) for item in column}
        is_ragged = isinstance(column[0], dict) or len(shapes) > 1
        return list(column) if is_ragged else collate(column)

    return [combine(column) for column in zip(*samples, strict=True)]
