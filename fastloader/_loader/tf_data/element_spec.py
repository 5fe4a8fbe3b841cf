"""A batch as an element of a `tf.data.Dataset`, and what is certain of all such elements."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._base.config import Config
from ..._base.frameworks import required
from ..._batch.collation import as_array, is_array, map_leaves
from ..._batch.delivery import CHANNEL_COUNTS, convert
from ..._batch.padding import Padded
from ..runtime import runtime_of
from .passes import with_tuples

tf = required("tensorflow")


def _joined(column: Any) -> Any:
    """Joins the entries of an annotated batch's part, if it has one for each sample."""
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


def converter(loader: Any) -> Callable[[Any], Any]:
    """Returns the function that turns one of the loader's batches into an element."""
    runtime = runtime_of(loader)
    source, order = runtime.view(loader)
    is_annotated = _is_collated_by_us(order.config) and source.is_annotated

    def to_element(batch: Any) -> Any:
        batch = list(map(_joined, batch)) if is_annotated else batch
        return map_leaves(_as_tensor, convert(with_tuples(batch), "tensorflow", runtime.pool))

    return to_element


def _is_collated_by_us(config: Config) -> bool:
    return config.is_batched and config.has_default_collate and config.batch_transform is None


def element_spec(loader: Any, first: Any) -> Any:
    """Returns the spec of `first`, with None for each size in which another batch might differ."""
    source, order = runtime_of(loader).view(loader)
    config, is_stacked = order.config, order.config.is_batched
    plan = runtime_of(loader).plan(config, source)
    engine, runs_users_code = plan.engine, not _is_collated_by_us(config)
    if plan.is_native:
        runs_users_code = config.batch_transform is not None and not (engine and engine.mixer)
    images_vary = engine is not None and any(view.size is None for view in engine.result.images)
    # Under shuffling any two samples may meet in a batch, where they must be of one shape.
    must_agree = config.shuffle and (config.batch_size or 1) > 1
    are_known = plan.is_native and not (engine and engine.transforms_targets)
    samples_agree = (are_known or must_agree) and not runs_users_code
    is_full = config.drop_last and config.on_error != "skip" and not runs_users_code
    channels = -3 if config.layout == "NCHW" else -1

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
            shape[0] = config.batch_size if is_full else None
        if isinstance(value, tf.RaggedTensor):
            return tf.RaggedTensorSpec(
                shape, value.dtype, value.ragged_rank, value.row_splits.dtype
            )
        return tf.TensorSpec(shape, value.dtype)

    def without_length(spec: Any) -> Any:
        return tf.TensorSpec([spec.shape[0], None, *spec.shape[2:]], spec.dtype)

    return map_leaves(spec_of, first, lambda nest: isinstance(nest, Padded))
