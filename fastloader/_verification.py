"""Checks the native route's pixels against the reference libraries."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ._collation import as_array
from ._dtypes import Array, widen
from ._errors import naming
from ._feeds import Feed, Rows
from ._images import source_name
from .transforms._apply import run_record
from .transforms._replay import planar, replay_trace


@dataclass(frozen=True)
class Verification:
    samples: int
    max_difference: float  # in the output's own units
    worst: str | None  # the file with that difference, if there is any

    def __str__(self) -> str:
        if self.samples == 0:
            return "nothing was compared: no sample is made natively"
        if self.worst is None:
            return f"{self.samples} samples are identical to the reference"
        return (
            f"{self.samples} samples differ from the reference by at most "
            f"{self.max_difference:.3g}, in {self.worst}"
        )


def _difference(ours: Array, reference: Any) -> float:
    expected = as_array(reference)
    if ours.size != expected.size or ours.shape[-2:] != expected.shape[-2:]:
        return float("inf")
    return float(np.nan_to_num(np.abs(widen(ours) - widen(expected)), nan=np.inf).max())


def _compare(rows: Rows, decoded: Rows, random_key: int) -> float:
    pipeline, pixels = rows.pipelines[0], decoded.images[0]
    record, decoded_record = rows.records([random_key])[0], decoded.records([random_key])[0]
    assert record and decoded_record and isinstance(pixels, np.ndarray)
    result = pipeline.program.result
    ours = run_record(record, result) or run_record(decoded_record, result) or []

    height, width, channels = pixels.shape
    steps, ends = pipeline.recipe.draw(
        random_key, (height, width, channels), False, False, None, True
    )
    results = replay_trace(steps, Image.fromarray(pixels[:, :, 0] if channels == 1 else pixels))
    expected = [
        planar(results[end]) if view.on_tensor else results[end]
        for end, view in zip(ends, result.images, strict=True)
    ]
    return max(map(_difference, ours, expected))


def verify(feed: Feed, keys: Iterable[tuple[int, int]], passes_over_bad: bool) -> Verification:
    """`keys` are pairs of a sample's index and its random key."""
    count, largest, worst = 0, 0.0, None
    for index, random_key in keys:
        rows = feed([index])
        name = source_name(rows.images[0])
        try:
            decoded = rows.decoded()
        except Exception as error:
            if passes_over_bad:
                continue
            raise naming(name, error) from None
        count += 1
        if (difference := _compare(rows, decoded, random_key)) > largest:
            largest, worst = difference, name
    return Verification(count, largest, worst)
