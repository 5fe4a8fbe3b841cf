"""The types of a feed, which looks up a batch's samples and makes the engine's records of them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ... import _core
from ..._base.dtypes import Array
from ..._base.errors import reading
from ..._batch.values import plain_labels
from ..._io.images import Decoding, as_bytes, load_image, load_mask, pixels_of, source_name
from ...transforms._lowering import Program, SampleSpec
from .._schema import Nest

if TYPE_CHECKING:
    from ..._core import _Field, _Record


class Arrangement(NamedTuple):
    """The form of a sample that is more than (image, label). Its target is its other fields."""

    nest: Nest
    image: int  # This is the image's position among the fields.
    field_count: int


@dataclass(frozen=True)
class Pipeline:
    """What happens to the samples of one dataset."""

    decoding: Decoding
    source: SampleSpec  # It has a size if the images are the rows of an array.
    program: Program
    recipe: _core.Recipe
    has_targets: bool
    target_transform: Callable[[Any], Any] | None
    # A dataset may skip a file that raises OSError. Given its key, the error and how many files
    # have been tried, this returns the sample that takes its place.
    stand_in: Callable[[Any, OSError, int], Rows] | None = None
    # Only record datasets set the following fields.
    arrangement: Arrangement | None = None
    name_of: Callable[[Any], str] | None = None  # It names a sample, given its key.
    may_block: bool = False  # A feed that may be slow runs ahead on threads.
    notes: tuple[str, ...] = ()  # The loader's explain() shows these.


@dataclass
class Rows:
    """Samples, by column. A column that the dataset lacks is empty."""

    pipelines: list[Pipeline]
    images: list[_Field]
    targets: Sequence[Any] | Array  # These are the images' or the boxes' labels, untransformed.
    masks: Sequence[_Field] = ()
    boxes: Sequence[Array] = ()
    keys: Sequence[Any] = ()  # These are the keys within the dataset that holds each sample.

    @staticmethod
    def joined(parts: Sequence[Rows]) -> Rows:
        return Rows(
            [pipeline for part in parts for pipeline in part.pipelines],
            [image for part in parts for image in part.images],
            [target for part in parts for target in part.target_list()],
            [mask for part in parts for mask in part.masks],
            [boxes for part in parts for boxes in part.boxes],
            [key for part in parts for key in part.keys or [None] * len(part.images)],
        )

    def name(self, index: int) -> str:
        name_of = self.pipelines[index].name_of
        return source_name(self.images[index]) if name_of is None else name_of(self.keys[index])

    def row(self, index: int) -> Rows:
        return Rows(*(column[index : index + 1] for column in vars(self).values()))

    def picked(self, indices: Sequence[int]) -> Rows:
        columns = vars(self).values()
        return Rows(*([column[i] for i in indices] if len(column) else [] for column in columns))

    def decoded(self) -> Rows:
        """Returns this single row with its files decoded by Pillow."""
        decoding, (image,), masks = self.pipelines[0].decoding, self.images, list(self.masks)
        if not isinstance(image, np.ndarray):
            with reading(self.name(0)):
                image = pixels_of(load_image(as_bytes(image), decoding))
        if masks and not isinstance(masks[0], np.ndarray):
            with reading(source_name(masks[0])):
                masks = [load_mask(as_bytes(masks[0]), decoding.exif)]
        return replace(self, images=[image], masks=masks)

    def records(self, random_keys: Sequence[int]) -> list[_Record | None]:
        recipes = map(operator.attrgetter("recipe"), self.pipelines)
        masks, boxes = self.masks or itertools.repeat(None), self.boxes or itertools.repeat(None)
        return list(zip(recipes, random_keys, self.images, masks, boxes, strict=False))

    def target_list(self) -> list[Any]:
        """Returns the labels as the dataset's `__getitem__` gives them."""
        return plain_labels(self.targets)


Feed = Callable[[Sequence[Any]], Rows]
