"""Gives a finished batch its layout and its framework's arrays, and calls `batch_transform`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._base.dtypes import Array
from .._base.frameworks import is_jax_array, is_tensor, is_tf_tensor, required, to_numpy, to_tensor
from .._base.options import Layout, Options, OutputKind
from . import jax_arrays
from .collation import as_array, is_array, map_leaves
from .cuda.array import CudaArray
from .dlpack import DLPackArray, row_major

CHANNEL_COUNTS = (1, 3, 4)
_IS_NATIVE_TO = {"torch": is_tensor, "tensorflow": is_tf_tensor, "jax": is_jax_array}


def channel_axis(shape: Sequence[int]) -> int | None:
    """Returns the axis, -3 or -1, that looks like images' channels. If both do, it is -3."""
    return next((axis for axis in (-3, -1) if shape[axis] in CHANNEL_COUNTS), None)


def _permuted(array: Any, axes: tuple[int, ...]) -> Any:
    return array.permute(axes) if is_tensor(array) else array.transpose(axes)


def _contiguous(array: Any) -> Any:
    return array.contiguous() if is_tensor(array) else array.copy(order="C")


def channels_first(images: Any) -> Any:
    """Returns a view of interleaved images, one or a batch, with the channels before the rows."""
    return _permuted(images, (0, 3, 1, 2) if images.ndim == 4 else (2, 0, 1))


def _channels_last(images: Any) -> Any:
    return _permuted(images, (0, 2, 3, 1) if images.ndim == 4 else (1, 2, 0))


def _has_rank_of_images(leaf: Any, is_stacked: bool) -> bool:
    return is_array(leaf) and len(leaf.shape) == (4 if is_stacked else 3)


def lay_out(batch: Any, layout: Layout, is_stacked: bool) -> Any:
    """Gives `layout` to the images of a batch that Python made. It knows them by their shapes."""
    found = False

    def rearrange(leaf: Any) -> Any:
        nonlocal found
        if not _has_rank_of_images(leaf, is_stacked) or not (axis := channel_axis(leaf.shape)):
            return leaf
        found, is_planar = True, axis == -3
        if is_planar and layout == "NCHW":
            return leaf
        images = leaf if is_tensor(leaf) else as_array(leaf)
        if layout == "NCHW":
            return _contiguous(channels_first(images))
        interleaved = _contiguous(_channels_last(images) if is_planar else images)
        return interleaved if layout == "NHWC" else channels_first(interleaved)

    batch = map_leaves(rearrange, batch)
    if not found:
        raise ValueError(f'layout="{layout}" needs images, but the batch has none')
    return batch


def _interleaved_if_planar(leaf: Any, is_stacked: bool) -> Any:
    """Moves the channels last, unless the array could already be NHWC."""
    if not _has_rank_of_images(leaf, is_stacked) or leaf.shape[-1] in CHANNEL_COUNTS:
        return leaf
    return _channels_last(as_array(leaf)) if channel_axis(leaf.shape) else leaf


def _ready_for_jax_on_a_gpu(leaf: Any) -> Any:
    """Narrows the type and makes the array row-major, since an upload changes neither."""
    return np.asanyarray(jax_arrays.narrowed(as_array(leaf)), order="C") if is_array(leaf) else leaf


def arranger(
    options: Options, is_stacked: bool, *, is_native: bool, has_engine: bool
) -> Callable[[Any], Any] | None:
    """Returns a function that arranges a batch's memory where its executor has not, or None."""
    steps: list[Callable[[Any], Any]] = []
    if options.layout is not None and not is_native:
        steps.append(functools.partial(lay_out, layout=options.layout, is_stacked=is_stacked))
    if options.implies_nhwc and not has_engine:
        interleave = functools.partial(_interleaved_if_planar, is_stacked=is_stacked)
        steps.append(functools.partial(map_leaves, interleave))
    if options.on_gpu and options.output == "jax":
        steps.append(functools.partial(map_leaves, _ready_for_jax_on_a_gpu))

    def arrange(batch: Any) -> Any:
        for step in steps:
            batch = step(batch)
        return batch

    return arrange if steps else None


def is_text(nest: Any) -> bool:
    """Returns whether this is a collated field of strings."""
    if isinstance(nest, np.ndarray):
        return nest.dtype.kind in "SUTO" and all(isinstance(x, str | bytes) for x in nest.flat)
    return type(nest) in (list, tuple) and {isinstance(x, str | bytes) for x in nest} == {True}


def _text_tensor(text: Any) -> Any:
    tf, items = required("tensorflow"), np.array(text, object)
    # A file's name that is not UTF-8 gets its own bytes back.
    encoded = [x.encode(errors="surrogateescape") if isinstance(x, str) else x for x in items.flat]
    return tf.constant(encoded, tf.string, items.shape)


def _converted(array: Array, output: OutputKind, pool: _core.Pool) -> Any:
    if output == "torch":
        return to_tensor(array)
    if output == "jax":
        return jax_arrays.from_host(array, pool)
    if output == "tensorflow":
        capsule = DLPackArray(row_major(array, pool), pool).__dlpack__()
        return required("tensorflow").experimental.dlpack.from_dlpack(capsule)
    return to_numpy(array) if output == "numpy" else DLPackArray(array, pool)


def convert(batch: Any, output: OutputKind, pool: _core.Pool) -> Any:
    """Turns each array of a batch into the type that `output` names. Any copy comes from `pool`."""
    is_done = _IS_NATIVE_TO.get(output, lambda _: False)

    def convert_leaf(leaf: Any) -> Any:
        if is_array(leaf):
            return leaf if is_done(leaf) else _converted(as_array(leaf), output, pool)
        if output == "tensorflow" and is_text(leaf):
            return _text_tensor(leaf)
        if output == "jax" and isinstance(leaf, CudaArray):
            return jax_arrays.from_gpu(leaf)
        return leaf

    return map_leaves(convert_leaf, batch, is_text if output == "tensorflow" else None)


def convert_like(original: Any, array: Array) -> Any:
    """Converts the array to the framework that `original` belongs to."""
    outputs: dict[Any, Any] = {**_IS_NATIVE_TO, "dlpack": lambda x: isinstance(x, DLPackArray)}
    output: Any = next((name for name, is_its in outputs.items() if is_its(original)), "numpy")
    return _converted(array, output, _core.Pool())


def transform_batch(transform: Callable[..., Any], batch: Any) -> Any:
    """Calls a `batch_transform`, with the fields of a list or tuple as separate arguments."""
    return transform(*batch) if isinstance(batch, list | tuple) else transform(batch)
