"""A batch as an element of a `tf.data.Dataset`, and what is certain of all such elements."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.frameworks import required
from ..._batch.collation import as_array, is_array, map_leaves
from ..._batch.delivery import CHANNEL_COUNTS, convert
from ..._batch.padding import Padded
from ..._plan.plan import NativePlan, RowPlan
from .passes import with_tuples

if TYPE_CHECKING:
    from ..base_loader import BaseLoader

tf = required("tensorflow")


def _joined(column: Any) -> Any:
    """A part of a batch with masks or boxes, which may be a list with an entry for each sample."""
    if isinstance(column, list) and isinstance(column[0], Mapping):
        return {name: _target(name, [as_array(t[name]) for t in column]) for name in column[0]}
    if isinstance(column, list) and is_array(column[0]):
        return _target("mask", list(map(as_array, column)))
    return column


def _target(name: str, arrays: list[Any]) -> Any:
    if name != "mask":
        return tf.RaggedTensor.from_row_lengths(np.concatenate(arrays), list(map(len, arrays)))
    if len({array.shape for array in arrays}) > 1:
        raise ValueError(
            "images of different sizes cannot be an element of a tf.data.Dataset. End the "
            "transform with a crop or a Resize((height, width))"
        )
    return np.stack(arrays)


def _as_tensor(leaf: Any) -> Any:
    if isinstance(leaf, tf.Tensor | tf.RaggedTensor | tf.SparseTensor):
        return leaf
    if isinstance(leaf, str | bytes):
        return tf.constant(leaf)
    if isinstance(leaf, int | float | np.generic):
        return tf.constant(np.asarray(leaf))
    raise TypeError(
        "a tf.data.Dataset holds arrays, numbers and strings in tuples and dicts, "
        f"but the batch has a {type(leaf).__name__}"
    )


def to_element(loader: BaseLoader, batch: Any) -> Any:
    if _is_collated_by_us(loader) and loader._dataset_source.is_annotated:
        batch = list(map(_joined, batch))
    tensors = convert(with_tuples(batch), "tensorflow", loader._running_parts.pool)
    return map_leaves(_as_tensor, tensors)


def _is_collated_by_us(loader: BaseLoader) -> bool:
    return (
        loader.batch_sampler is not None
        and loader.collate_fn is type(loader)._stock_collate
        and loader._added_options.batch_transform is None
    )


def element_spec(loader: BaseLoader, first: Any) -> Any:
    """Sizes are None wherever another batch might differ from the first."""
    options, plan, is_stacked = (
        loader._added_options,
        loader._plan_route(),
        loader.batch_sampler is not None,
    )
    images_vary = False
    if isinstance(plan, RowPlan):
        runs_users_code = options.batch_transform is not None
    elif isinstance(plan, NativePlan):
        runs_users_code = options.batch_transform is not None and plan.mixer is None
        images_vary = any(view.size is None for view in plan.result.images)
    else:
        runs_users_code = not _is_collated_by_us(loader)
    # Under shuffling any two samples may meet in a batch, where they must be of one shape.
    must_agree = loader._was_told_to_shuffle and (loader.batch_size or 1) > 1
    are_known = isinstance(plan, RowPlan) or (
        isinstance(plan, NativePlan) and not plan.transforms_targets
    )
    samples_agree = (are_known or must_agree) and not runs_users_code
    is_full = loader.drop_last and options.on_error != "skip" and not runs_users_code
    channels = -3 if options.layout == "NCHW" else -1

    def spec_of(value: Any) -> Any:
        if isinstance(value, Padded):
            return Padded(*(without_length(spec_of(part)) for part in value))
        if isinstance(value, tf.SparseTensor):
            return tf.SparseTensorSpec([None] * value.shape.rank, value.dtype)
        shape = value.shape.as_list()
        if not samples_agree or (images_vary and len(shape) > 2):
            seen, shape = shape, [None] * len(shape)
            if len(shape) == 3 + is_stacked and seen[channels] in CHANNEL_COUNTS:
                shape[channels] = seen[channels]
        if is_stacked and shape:
            shape[0] = loader.batch_size if is_full else None
        if isinstance(value, tf.RaggedTensor):
            return tf.RaggedTensorSpec(
                shape, value.dtype, value.ragged_rank, value.row_splits.dtype
            )
        return tf.TensorSpec(shape, value.dtype)

    def without_length(spec: Any) -> Any:
        return tf.TensorSpec([spec.shape[0], None, *spec.shape[2:]], spec.dtype)

    return map_leaves(spec_of, first, lambda nest: isinstance(nest, Padded))
