"""Checks the pixels and rows that the C makes against the reference libraries."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from .. import _core
from .._base.dtypes import Array, widen
from .._base.errors import with_source
from .._base.frameworks import to_tensor
from .._base.recognition import is_ours
from .._base.reseeding import seeded
from .._batch.collation import as_array
from .._batch.padding import Padded
from .._execute.gathering import Gatherer, pooled_arrays
from ..datasets._native.feeds import Feed, Rows
from ..datasets._native.row_table import Table
from ..transforms._apply import Compiled, read_input, run_record
from ..transforms._replay import planar, replay_boxes, replay_trace
from ..transforms._substitute import steps_of


@dataclass(frozen=True)
class Verification:
    """The result of `loader.verify()`.

    Attributes:
        samples: How many samples were compared.
        max_difference: The largest difference of any value, in the output's own units.
        worst: The file or row that has this difference, or None if nothing differs.
    """

    samples: int
    max_difference: float
    worst: str | None

    def __str__(self) -> str:
        if self.samples == 0:
            return "nothing was compared: no sample is made natively"
        if self.worst is None:
            return f"{self.samples} samples are identical to the reference"
        return (
            f"{self.samples} samples differ from the reference by at most "
            f"{self.max_difference:.3g}, in {self.worst}"
        )


def summarize(differences: Iterable[tuple[str, float]]) -> Verification:
    """Takes the name and the difference of each sample, and finds the first of the worst."""
    found = list(differences)
    worst, largest = max([(None, 0.0), *found], key=lambda each: each[1])
    return Verification(len(found), largest, worst)


def difference(ours: Array, reference: Any) -> float:
    """Returns the largest difference of any value. A NaN on one side only counts as infinite."""
    expected = as_array(reference)
    if ours.size != expected.size or ours.shape[-2:] != expected.shape[-2:]:
        return float("inf")
    a, b = widen(ours), widen(expected)
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    gaps = np.subtract(a, b, out=np.zeros(differs.shape, np.float32), where=differs)
    return float(np.where(np.isnan(gaps), np.inf, np.abs(gaps)).max(initial=0))


def _expected(decoded: Rows, random_key: int) -> list[Any]:
    """Returns the outputs of one sample, which the reference libraries compute from its trace."""
    pipeline, pixels = decoded.pipelines[0], np.asarray(decoded.images[0])
    result, (height, width, channels) = pipeline.program.result, pixels.shape
    boxes = decoded.boxes[0] if decoded.boxes else None

    def draw(with_mask: bool) -> Any:
        return pipeline.recipe.draw(
            random_key, (height, width, channels), pixels.dtype != np.uint8, with_mask, boxes, True
        )

    steps, ends = draw(result.has_mask)
    image: Any = pixels.transpose(2, 0, 1)
    if not pipeline.source.on_tensor:
        image = Image.fromarray(pixels[:, :, 0] if channels == 1 else pixels)
    mask = (
        np.asarray(decoded.masks[0]).transpose(2, 0, 1).astype(np.int64) if decoded.masks else None
    )
    results = replay_trace(steps, image, mask)
    expected = [results[end] for end in ends]
    for i, view in enumerate(result.images):
        expected[i] = planar(expected[i]) if view.on_tensor else expected[i]
    if boxes is not None:
        expected += replay_boxes(draw(with_mask=True)[0], boxes, (height, width))
    return expected


def _views(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


def _difference_from_originals(decoded: Rows, seed: int) -> float:
    """Compares our result with that of the user's own transforms.

    A replay takes its arguments from the program, so it cannot show that one of them was misread.
    """
    pipeline, pixels = decoded.pipelines[0], np.asarray(decoded.images[0])
    program, source = pipeline.program, pipeline.source
    steps = [step for transform in program.originals for step in steps_of(transform)]
    is_foreign = not all(map(is_ours, steps))
    if not (is_foreign and program.draws_exactly) or source.has_mask or source.has_boxes:
        return 0.0
    if source.on_tensor:
        image = to_tensor(pixels.transpose(2, 0, 1).copy())
    else:
        image = Image.fromarray(pixels[:, :, 0] if source.channels == 1 else pixels)
    with seeded(seed):
        ours = Compiled(program)(read_input(image))
    with seeded(seed):
        for step in steps:
            image = step(image)
    pairs = zip(_views(ours), _views(image), strict=True)
    return max(difference(as_array(view), expected) for view, expected in pairs)


def _compare(rows: Rows, decoded: Rows, random_key: int) -> float:
    result = rows.pipelines[0].program.result
    record, decoded_record = rows.records([random_key])[0], decoded.records([random_key])[0]
    assert record is not None and decoded_record is not None
    ours = run_record(record, result) or run_record(decoded_record, result)
    assert ours is not None, "pixels are never declined"
    replayed = zip(ours, _expected(decoded, random_key), strict=True)
    from_replay = max(difference(a, b) for a, b in replayed)
    return max(from_replay, _difference_from_originals(decoded, random_key % 2**32))


def verify(feed: Feed, keys: Iterable[tuple[Any, int]], passes_over_bad: bool) -> Verification:
    """Compares samples with the reference. `keys` pairs each sample's key with its random key."""
    differences = []
    for index, random_key in keys:
        name = f"row {index}"
        try:
            rows = feed([index])
            if rows.pipelines[0].name_of or isinstance(rows.images[0], str):
                name = rows.name(0)
            decoded = rows.decoded()
        except Exception as error:
            if passes_over_bad:
                continue
            raise with_source(name, error) from None
        differences.append((name, _compare(rows, decoded, random_key)))
    return summarize(differences)


def _row_difference(ours: Any, reference: Any) -> float:
    """Compares one field of a batch of one row with that field of the dataset's sample."""
    if isinstance(ours, Padded):
        ours = ours.values[ours.mask][None]
    if not isinstance(ours, np.ndarray):
        return 0.0  # Python made this field, so there is nothing to check.
    expected = np.asarray(as_array(reference))
    is_same = ours.shape[1:] == expected.shape and ours.tobytes() == expected.tobytes()
    return 0.0 if is_same else float("inf")


def verify_rows(
    table: Table, dataset: Any, indices: Iterable[int], passes_over_bad: bool
) -> Verification:
    """Compares rows, bit for bit, with those that indexing the dataset gives."""
    gather = Gatherer(table, pooled_arrays(_core.Pool()), list)
    differences = []
    for index in indices:
        try:
            sample = dataset[index]
        except Exception:
            if passes_over_bad:
                continue
            raise
        try:
            fields = gather(np.array([index], np.int64))
        except OSError:
            continue  # The loader leaves such an unusual file to the dataset too.
        expected = [sample] if table.nest.is_bare else [sample[f] for f in table.fields]
        differences.append((f"row {index}", max(map(_row_difference, fields, expected))))
    return summarize(differences)
