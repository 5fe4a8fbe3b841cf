"""Reads the traces of a deferred tensor, and makes a deferred tensor of traces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ..._base import deferring
from ..._base.deferring import AllocateBytes, state
from ..._base.dtypes import Array
from ..._base.frameworks import loaded
from ..._base.recognition import Unsupported
from ...transforms._lowering import ImageType
from ...transforms._trace import DEFERRERS, READERS, Trace, Traced
from .deferred import (
    DTYPES,
    Alias,
    Deferred,
    Memory,
    class_of,
    finish,
    realise,
    tensor_patch,
    waiting,
    wrap,
    write_traces,
)
from .layouts import Miniature, Outcome, Sizes, miniature
from .placement import grid_of


class Images(NamedTuple):
    """Holds what a tensor shows: a trace for each image, and which dimension is which."""

    traces: Sequence[Trace]
    axes: str
    shape: Sizes
    miniature: Miniature

    @property
    def dtype(self) -> torch.dtype:
        return self.miniature.dtype

    def shape_for(self, trace: Trace) -> Sizes:
        """Returns the tensor's shape once its images have the size of `trace`."""
        sides = {"c": trace.channels, "y": trace.height, "x": trace.width}
        return tuple(map(sides.get, self.axes, self.shape))

    def result(self, outcome: Outcome, traces: Sequence[Trace]) -> torch.Tensor:
        """Returns a new deferred tensor with these axes, and with `traces` for its images."""
        shape = self.shape_for(traces[0])
        return defer_images(traces, self.axes, shape, outcome.strides(shape), outcome.dtype)


def images_of(tensor: Any, may_copy: bool = False) -> Images:
    """Raises Unsupported unless the tensor is deferred, and shows the same box of each image.

    `may_copy` says that the call saves more than a copy of the levels of a NumPy array costs.
    """
    alias, traces = waiting(tensor)
    axes, numbers, box, channel, repeats_channel = alias.locate()
    traces = [traces[number] for number in numbers]
    if (pixels := alias.memory.borrowed) is not None:
        if not may_copy:
            raise Unsupported("its values are those of a NumPy array")
        left, top, width, height = box or (0, 0, *traces[0].size)
        part = pixels[top : top + height, left : left + width]
        traces = [Trace.of_pixels(part.copy(order="K"))]
    elif box is not None:
        traces = [trace.crop(*box) for trace in traces]
    if channel is not None:
        traces = [trace.channel(channel) for trace in traces]
    if repeats_channel:
        traces = [trace.grayscale(3) for trace in traces]
    plain = alias.plain
    shape = plain.shape
    return Images(traces, axes, shape, miniature(shape, plain.stride(), plain.dtype))


def defer_images(
    traces: Sequence[Trace], axes: str, shape: Sizes, strides: Sizes, dtype: torch.dtype
) -> torch.Tensor:
    """Returns a deferred tensor with new memory. The strides leave no gaps."""
    grid, placement = grid_of(axes, shape, strides)
    first = traces[0]
    assert grid.sizes[-3:] == (first.channels, first.height, first.width)
    assert len(placement.numbers) == len(traces)
    memory = Memory(traces, torch.empty_strided(shape, strides, dtype=dtype, device="cpu"), grid)
    deferring.track(memory, finish)
    return wrap(memory, memory.whole, placement, is_base=True)


def defer(trace: Trace, interleaved: bool = False) -> torch.Tensor:
    """Returns a tensor (channels, height, width). It is real if this thread is not deferring."""
    channels, height, width = shape = trace.channels, trace.height, trace.width
    strides = (1, width * channels, channels) if interleaved else (height * width, width, 1)
    tensor = defer_images([trace], "cyx", shape, strides, DTYPES[trace.dtype])
    return realise(tensor) if state.fetch is None or tensor_patch() else tensor


def borrow(tensor: torch.Tensor, axes: str, pixels: Array) -> torch.Tensor:
    """Returns a stand-in for a tensor without gaps, whose memory is that of `pixels`."""
    grid, placement = grid_of(axes, tensor.shape, tensor.stride())
    memory = Memory([Trace.of_pixels(pixels)], tensor, grid)
    memory.borrowed = pixels
    deferring.track(memory, finish)
    return wrap(memory, tensor, placement, is_base=True)


def _read_traced(tensor: Any) -> Traced | None:
    try:
        images = images_of(tensor)
    except Unsupported:
        return None
    cls, trace = class_of(tensor), images.traces[0]
    is_plain = cls is torch.Tensor
    if images.axes != "cyx" or images.dtype is not DTYPES[trace.dtype]:
        return None
    if not is_plain and cls is not loaded("torchvision.tv_tensors").Image:
        return None
    strides = images.miniature.strides
    kind = ImageType.TENSOR if is_plain else ImageType.IMAGE
    return Traced(trace, kind, interleaved=trace.channels > 1 and strides[0] < strides[2])


def _defer_traced(image: Traced) -> torch.Tensor:
    tensor = defer(image.trace, image.interleaved)
    tv_tensors = loaded("torchvision.tv_tensors")
    return tensor.as_subclass(tv_tensors.Image) if image.kind is ImageType.IMAGE else tensor


READERS[Deferred] = _read_traced
DEFERRERS[ImageType.TENSOR] = DEFERRERS[ImageType.IMAGE] = _defer_traced


def mark_as_batch(tensor: torch.Tensor, allocate: AllocateBytes) -> None:
    """Has the tensor computed into memory from `allocate`, whenever that happens."""
    waiting(tensor)[0].memory.allocate = allocate


def view_of(tensor: Any, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Calls a function that gives a view of the tensor, or a tuple of views, and defers those."""
    alias, _ = waiting(tensor)
    result = function(alias.plain, *arguments, **options)
    if type(result) is tuple:
        return tuple(_deferred_view(alias, view) for view in result)
    return tensor if result is alias.plain else _deferred_view(alias, result)


def _deferred_view(alias: Alias, view: torch.Tensor) -> torch.Tensor:
    whole = alias.memory.whole
    if view.dtype is not whole.dtype or not 0 <= view.data_ptr() - whole.data_ptr() < whole.nbytes:
        raise Unsupported("it copies the values")
    return wrap(alias.memory, view, None)


def unwritten(tensor: Any) -> torch.Tensor:
    """Returns an ordinary tensor with the deferred one's shape and strides, but not its values."""
    return waiting(tensor)[0].plain


def update(tensor: Any, change: Callable[[Trace, Sizes], Trace], in_part: bool = False) -> None:
    """Changes the tensor's images in place, and so those of all its aliases.

    `change` gets the whole of each image, and the box of it that the tensor shows. That is all of
    it, unless `in_part` is true.
    """
    alias, _ = waiting(tensor)
    memory, (_, numbers, box, channel, repeats_channel) = alias.memory, alias.locate()
    if (box and not in_part) or channel is not None or repeats_channel:
        raise Unsupported("it changes only a part of an image")
    if memory.borrowed is not None:
        raise Unsupported("a NumPy array must show the change")
    if len(set(numbers)) < len(numbers) or not can_write_to(alias.plain):
        raise Unsupported("torch refuses to write to it")
    box = box or (0, 0, memory.grid.sizes[-1], memory.grid.sizes[-2])
    with memory.lock:
        traces = list(waiting(tensor)[1])
        for number in numbers:
            traces[number] = change(traces[number], box)
        memory.traces = traces


def can_write_to(tensor: torch.Tensor) -> bool:
    return not tensor.is_inference() or torch.is_inference_mode_enabled()


def write_into(target: torch.Tensor, images: Images) -> None:
    """Computes images straight into an ordinary tensor of their shape and type."""
    grid, _ = grid_of(images.axes, images.shape, target.stride())
    write_traces(images.traces, target, grid, is_batch=True)
