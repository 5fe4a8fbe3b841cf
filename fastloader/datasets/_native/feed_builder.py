"""What a Source needs to build its feed, the function that turns keys into the engine's rows.

A feed reads its dataset afresh for each batch, so it has no table that could go stale.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _core
from ..._base.dtypes import Array, DType, native_dtype
from ..._base.patches import reading_patch
from ..._base.recognition import Unsupported
from ..._batch.columns import Column
from ..._io.images import Decoding
from ..._io.npy import image_axes
from ...transforms._apply import make_recipe
from ...transforms._lowering import ImageType, SampleSpec, lower
from .feeds import Feed, Pipeline, Rows
from .row_table import as_indices

if TYPE_CHECKING:
    from ..._core import _Field

DIFFERENT_KINDS = "the dataset's parts give samples of different kinds"
_TENSOR_TYPES = (DType.UINT8, DType.FLOAT32)

Labels = Callable[[Array], Sequence[Any] | Array]


class FeedBuilder:
    """Collects the pipeline of each part of a dataset."""

    def __init__(self, jpeg_index: _core.Store | None) -> None:
        self.pipelines: list[Pipeline] = []
        self.has_other_columns = False  # A Table gathers the columns besides images and labels.
        self._jpeg_index = jpeg_index

    def pipeline(
        self, dataset: Any, decoding: Decoding, has_targets: bool = True, **form: Any
    ) -> Pipeline:
        """Lowers a dataset's transform. `form` has the fields of its images' SampleSpec."""
        if decoding.mode not in ("RGB", "L"):
            raise Unsupported(f'mode="{decoding.mode}" is not native; "RGB" and "L" are')
        source = replace(SampleSpec(ImageType.PIL, decoding.channels), **form)
        if not source.on_tensor and (patch := reading_patch()):
            raise Unsupported(patch)
        program = lower(dataset.transform, source)
        recipe = make_recipe(program, decoding, self._jpeg_index)
        pipeline = Pipeline(
            decoding, source, program, recipe, has_targets, dataset.target_transform
        )
        self.pipelines.append(pipeline)
        return pipeline


def require_images(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    """Returns the axes of such arrays as images, or raises Unsupported if they are none."""
    axes = image_axes(shape, dtype)
    if axes is None:
        raise Unsupported(
            f"a transform is native on uint8 images, not on {dtype} arrays of shape {shape}; "
            "without one, or with a batch_transform, the rows are gathered in C"
        )
    return axes


def array_feed(
    builder: FeedBuilder, dataset: Any, images: Column, labels: Labels | None, as_tensors: bool
) -> Feed:
    """Returns a feed of an array's rows. They are copied only if they are on disk or may move."""
    shape, dtype = images.shape, native_dtype(images.dtype)
    if not as_tensors:
        axes = require_images(shape, images.dtype)
    elif dtype in _TENSOR_TYPES and len(shape) == 3 and shape[0] in (1, 3) and all(shape):
        axes = (1, 2, 0)
    else:
        raise Unsupported(
            "a transform is native on uint8 or float32 tensors of shape (1 or 3, height, width)"
        )

    def as_pixels(array: Array) -> Array:
        pixels = array.transpose(0, *(axis + 1 for axis in axes))
        return pixels if pixels.ndim == 4 else pixels[..., None]

    _, height, width, channels = as_pixels(np.empty((0, *shape), np.uint8)).shape
    pipeline = builder.pipeline(
        dataset,
        Decoding("RGB" if channels == 3 else "L"),
        has_targets=labels is not None,
        kind=ImageType.TENSOR if as_tensors else ImageType.PIL,
        dtype=dtype,
        size=(height, width),
    )

    def rows(keys: Sequence[Any]) -> Rows:
        indices = as_indices(keys)
        pixels: list[_Field]
        if isinstance(source := images.source, np.ndarray) and not images.may_move:
            pixels = list(map(as_pixels(source).__getitem__, indices.tolist()))
        else:
            pixels = list(as_pixels(images.take(indices)))
        return Rows([pipeline] * len(keys), pixels, () if labels is None else labels(indices))

    return rows
