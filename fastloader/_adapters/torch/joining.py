"""Has `torch.stack`, `torch.cat` and `pad_sequence` in a worker's collate_fn write into the batch.

Elsewhere in a dataset their results are seldom the batch, and are left in torch's own memory.
So `stack` and `cat` get no hook, but are replaced only for as long as the collate_fn runs.
"""

from __future__ import annotations

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._base.deferring import state
from ..hooks import hook
from .deferred import are_mostly_unwritten
from .segments import SMALL_BYTES
from .shared_batches import empty, is_plain

_STACK, _CAT = torch._C._VariableFunctions.stack, torch._C._VariableFunctions.cat
_NAMESPACE = vars(torch)
_collating_thread: int | None = None


def _are_alike(tensors: Any) -> bool:
    """Whether this thread is collating, and these are plain tensors of one dtype and rank."""
    if _collating_thread != threading.get_ident() or state.fetch is None:
        return False
    if type(tensors) not in (list, tuple) or set(map(type, tensors)) != {torch.Tensor}:
        return False
    if are_mostly_unwritten(tensors):  # They stay deferred, and are computed into the batch.
        return False
    kinds = {(each.dtype, each.ndim, each.requires_grad, each.is_cpu) for each in tensors}
    return len(kinds) == 1 and is_plain(tensors[0])


def _batch_like(first: torch.Tensor, shape: Sequence[int]) -> torch.Tensor | None:
    if math.prod(shape) * first.itemsize < SMALL_BYTES:
        return None
    assert state.fetch is not None
    return empty(state.fetch.allocate, shape, first.dtype)


def _result_of(join: Any, tensors: Any = None, dim: Any = 0) -> torch.Tensor | None:
    """Returns memory for the result, if that is large and sure to be contiguous."""
    if type(dim) is not int or not _are_alike(tensors):
        return None
    first, shape = tensors[0], list(tensors[0].shape)
    rank = len(shape) + (join is _STACK)
    if not -rank <= dim < rank:
        return None
    # Only images and volumes can make torch choose a layout with the channels last.
    contiguous = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    if rank in (4, 5) and first.stride() != contiguous:
        return None
    if join is _STACK:
        shape.insert(dim % rank, len(tensors))
    else:
        shape[dim] = sum(tensor.size(dim) for tensor in tensors)
    return _batch_like(first, shape)


def _into_the_batch(join: Any) -> Callable[..., Any]:
    @functools.wraps(join)
    def joined(*arguments: Any, **options: Any) -> Any:
        is_usual = len(arguments) + len(options) <= 2 and options.keys() <= {"dim"}
        if is_usual and (out := _result_of(join, *arguments, **options)) is not None:
            with contextlib.suppress(RuntimeError):  # vmap, for one, refuses `out`.
                return join(*arguments, **options, out=out)
        if _collating_thread != threading.get_ident():
            return join(*arguments, **options)
        # A subclass of Tensor may ask whether the function that it is handed is `torch.stack`.
        replaced = _replace(_ORIGINALS, _OURS)
        try:
            return join(*arguments, **options)
        finally:
            _NAMESPACE.update(replaced)

    return joined


_ORIGINALS = {"stack": _STACK, "cat": _CAT}
_OURS = {name: _into_the_batch(join) for name, join in _ORIGINALS.items()}


def _replace(new: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """Replaces those of torch's functions that nobody else has, and returns what they were."""
    replaced = {name: value for name, value in old.items() if _NAMESPACE[name] is value}
    _NAMESPACE.update({name: new[name] for name in replaced})
    return replaced


def collate_into_the_batch(collate_fn: Callable[[Any], Any], samples: Any) -> Any:
    global _collating_thread
    outer, _collating_thread = _collating_thread, threading.get_ident()
    _replace(_OURS, _ORIGINALS)
    try:
        return collate_fn(samples)
    finally:
        _replace(_ORIGINALS, _OURS)
        _collating_thread = outer


@hook("torch.nn.utils.rnn:pad_sequence")
def _pad_sequence(original: Any, sequences: Any, *options: Any) -> Any:
    batch_first, value, side = options
    is_usual = (
        type(batch_first) is bool and type(value) in (int, float) and side in ("left", "right")
    )
    if not (is_usual and _are_alike(sequences) and (first := sequences[0]).ndim):
        return original(sequences, *options)
    shapes = [sequence.shape for sequence in sequences]
    sizes = len(shapes), max(shapes)[0]
    if len({shape[1:] for shape in shapes}) > 1:  # torch broadcasts them, or says why it cannot.
        return original(sequences, *options)
    padded = _batch_like(first, (*(sizes if batch_first else sizes[::-1]), *first.shape[1:]))
    if padded is None:
        return original(sequences, *options)
    try:
        rows = (padded if batch_first else padded.transpose(0, 1)).numpy()
        arrays = [sequence.numpy() for sequence in sequences]
        padding = torch.full((), float(value), dtype=first.dtype, device="cpu").numpy()
    except (TypeError, RuntimeError, OverflowError):  # NumPy lacks the dtype, or the value is bad.
        return original(sequences, *options)
    for row, array in zip(rows, arrays, strict=True):
        if side == "right":
            row[: len(array)], row[len(array) :] = array, padding
        else:
            row[: len(row) - len(array)], row[len(row) - len(array) :] = padding, array
    return padded
