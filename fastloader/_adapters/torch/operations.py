"""Records the calls on deferred tensors that have an exact native step.

torchvision's functions, Hugging Face's processors and hand-written code all end in these calls.
Each handler takes only the plain forms of its arguments, and leaves all others, and so all errors,
to torch.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..._base.dtypes import DType
from ..._base.recognition import Unsupported
from ...transforms._trace import Math, Scaling, Trace
from .deferred import DTYPES, HANDLERS, STORAGE_TYPES, Handler, are_mostly_unwritten, is_deferred
from .images import (
    Images,
    can_write_to,
    defer_images,
    images_of,
    unwritten,
    update,
    view_of,
    write_into,
)
from .layouts import LONGEST_SIDE, Miniature, Outcome, miniature, predict

_Arguments = tuple[Any, ...]
_Options = dict[str, Any]
_NATIVE_TYPES = {dtype: native for native, dtype in DTYPES.items()}
_HORIZONTAL, _VERTICAL = 0, 1  # These are Pillow's codes for the flips.
_BASIC_INDICES = {int, np.int32, np.int64, slice, type(None), type(...)}
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}


def _handles(names: str, owners: Sequence[Any] = (torch.Tensor, torch)) -> Callable[..., Handler]:
    def register(handler: Handler) -> Handler:
        for name in names.split():
            for found in filter(None, (getattr(owner, name, None) for owner in owners)):
                HANDLERS[found if callable(found) else found.__get__] = handler
        return handler

    return register


def require(condition: object) -> None:
    if not condition:
        raise Unsupported("no native step takes these arguments")


def _named(arguments: _Arguments, options: _Options, **defaults: Any) -> list[Any]:
    """Returns the values of the parameters after the first, which `defaults` lists in order."""
    given = dict(zip(defaults, arguments[1:], strict=False))
    require(len(arguments) <= 1 + len(defaults) and options.keys() <= defaults.keys() - given)
    return list({**defaults, **given, **options}.values())


def _is_integer(value: Any) -> bool:
    return type(value) is int or isinstance(value, np.integer)


def integers(values: Any) -> list[int]:
    require(isinstance(values, list | tuple) and all(map(_is_integer, values)))
    return list(map(operator.index, values))


def _integers_after_first(arguments: _Arguments, options: _Options) -> list[int]:
    """Reads dimensions or sizes, which may be given one by one or in a sequence."""
    values = *arguments[1:], *options.values()
    return integers(values[0] if len(values) == 1 and not _is_integer(values[0]) else values)


def number(value: Any) -> float:
    """Reads a number that float32 holds without overflow, and rounds to only once."""
    require(
        (isinstance(value, float) and abs(value) < 1e30)
        or (type(value) is int and abs(value) < 1 << 53)
    )
    return float(value)


def is_ordinary(tensor: Any) -> bool:
    if type(tensor) is not torch.Tensor or not tensor.is_cpu or tensor.requires_grad:
        return False
    is_special = tensor.is_nested or tensor.is_neg() or tensor.layout is not torch.strided
    return not is_special and torch._C._has_storage(tensor)


def copied_images(tensor: Any) -> Images:
    """Starts a trace from a copy of an ordinary tensor (channels, height, width)."""
    require(is_ordinary(tensor) and tensor.ndim == 3 and tensor.shape[0] in (1, 3))
    require(tensor.dtype in (torch.uint8, torch.float32))
    small = miniature(tensor.shape, tensor.stride(), tensor.dtype)
    trace = Trace.of_pixels(tensor.clone().numpy().transpose(1, 2, 0))
    return Images([trace], "cyx", tensor.shape, small)


def fresh(outcome: Outcome | None) -> Outcome:
    """Requires a call that does not return its input."""
    if outcome is None:
        raise Unsupported("it returns its input")
    return outcome


# Views, which torch makes of the unwritten memory


@_handles(
    "view reshape permute transpose swapaxes movedim moveaxis squeeze unsqueeze expand narrow "
    "select unbind chunk as_strided T mT"
)
def _view(function: Any, arguments: _Arguments, options: _Options) -> Any:
    return view_of(arguments[0], function, *arguments[1:], **options)


@_handles("empty_like zeros_like ones_like rand_like randn_like new_empty new_zeros new_ones")
def _make_alike(function: Any, arguments: _Arguments, options: _Options) -> Any:
    return function(unwritten(arguments[0]), *arguments[1:], **options)


@_handles("requires_grad_")
def _forbid_gradients(_: Any, arguments: _Arguments, options: _Options) -> Any:
    """Every tv_tensor's constructor calls this."""
    unwritten(arguments[0])
    require(_named(arguments, options, requires_grad=True)[0] is False)
    return arguments[0]


def _is_basic(index: Any) -> bool:
    return _BASIC_INDICES.issuperset(map(type, index if type(index) is tuple else (index,)))


@_handles("__getitem__", [torch.Tensor])
def _index(function: Any, arguments: _Arguments, _: _Options) -> Any:
    tensor, index = arguments
    if _is_basic(index):
        return view_of(tensor, function, index)
    images, items = images_of(tensor, may_copy=True), index if type(index) is tuple else (index,)
    ((at, order), *others) = ((at, i) for at, i in enumerate(items) if not _selects_all(i))
    is_after_ellipsis = any(item is ... for item in items[:at])
    require(not others and len(items) <= len(images.axes))
    require(images.axes[at - len(items) if is_after_ellipsis else at] == "c")
    require(type(order) is list or (is_ordinary(order) and order.dtype is torch.int64))
    order = integers(order if type(order) is list else order.tolist())
    require(sorted(order) == [0, 1, 2] and images.traces[0].channels == 3)
    pattern = "".join("." if item is ... else ":" for item in items)
    outcome = fresh(predict(_reorder_channels, images.miniature, pattern, at))
    return images.result(outcome, [trace.permute_channels(*order) for trace in images.traces])


def _selects_all(item: Any) -> bool:
    return item is ... or (type(item) is slice and item.start is item.stop is item.step is None)


def _reorder_channels(tensor: torch.Tensor, pattern: str, at: int) -> torch.Tensor:
    index: list[Any] = [... if item == "." else slice(None) for item in pattern]
    index[at] = [2, 1, 0]
    return tensor[tuple(index)]


# Values


def converted(trace: Trace, dtype: torch.dtype) -> Trace:
    require(dtype in STORAGE_TYPES)
    if (native := _NATIVE_TYPES.get(dtype)) is None:
        require(trace.dtype is DType.UINT8)
        return trace
    if native is trace.dtype:
        return trace
    if native is DType.UINT8:
        return trace.to_uint8(False)
    return trace.to_float(native, Scaling.UNSCALED)


@_handles("to type float half bfloat16 byte int long cpu contiguous", [torch.Tensor])
@_handles("clone")
def _convert(function: Any, arguments: _Arguments, options: _Options) -> Any:
    images, rest = images_of(arguments[0], may_copy=True), arguments[1:]
    require(not any(isinstance(item, torch.Tensor) for item in (*rest, *options.values())))
    if (outcome := predict(function, images.miniature, *rest, **options)) is None:
        return arguments[0]
    return images.result(outcome, [converted(trace, outcome.dtype) for trace in images.traces])


def per_channel(operand: Any, axes: str, channels: int) -> list[float]:
    """Reads a tensor that has one number, or one for each channel."""
    require(is_ordinary(operand) and operand.ndim <= len(axes))
    sizes = zip(reversed(operand.shape), reversed(axes), strict=False)
    require(all(size == 1 or (axis, size) == ("c", channels) for size, axis in sizes))
    return list(map(number, operand.flatten().tolist()))


def _arithmetic(symbol: str, in_place: bool) -> Handler:
    def handle(function: Any, arguments: _Arguments, options: _Options) -> Any:
        require(len(arguments) == 2 and not options)
        images, operand = images_of(arguments[0], may_copy=not in_place), arguments[1]
        dtype = images.dtype
        small: Miniature | float = 1.0
        if isinstance(operand, torch.Tensor):
            values = per_channel(operand, images.axes, images.traces[0].channels)
            small, dtype = miniature(operand.shape, operand.stride(), operand.dtype), operand.dtype
        else:
            values = [number(operand)]
            if dtype is torch.uint8 and (symbol == "/" or isinstance(operand, float)):
                dtype = torch.get_default_dtype()
        require(dtype is torch.float32 and images.dtype in (dtype, torch.uint8))
        require(all(values) or symbol != "/")

        def step(trace: Trace, _: object = None) -> Trace:
            return converted(trace, dtype).arithmetic(symbol, values)

        if in_place:
            require(dtype is images.dtype)
            update(arguments[0], step)
            return arguments[0]
        outcome = fresh(predict(function, images.miniature, small))._replace(dtype=dtype)
        return images.result(outcome, list(map(step, images.traces)))

    return handle


for _names, _symbol in ("add", "+"), ("sub", "-"), ("mul", "*"), ("div true_divide", "/"):
    _handles(_names)(_arithmetic(_symbol, in_place=False))
    _handles(" ".join(f"{name}_" for name in _names.split()))(_arithmetic(_symbol, in_place=True))


@_handles("__rsub__", [torch.Tensor])
def _subtract_from(function: Any, arguments: _Arguments, _: _Options) -> Any:
    images, value = images_of(arguments[0]), number(arguments[1])
    require(images.dtype is torch.float32)
    traces = [trace.arithmetic("*", [-1]).arithmetic("+", [value]) for trace in images.traces]
    return images.result(fresh(predict(function, images.miniature, 1.0)), traces)


# Geometry


def _axis(images: Images, dim: int) -> str:
    require(-len(images.axes) <= dim < len(images.axes))
    return images.axes[dim]


@_handles("flip")
def _flip(_: Any, arguments: _Arguments, options: _Options) -> Any:
    images = images_of(arguments[0], may_copy=True)
    dims = _integers_after_first(arguments, options)
    traces = images.traces
    for axis in (_axis(images, dim) for dim in dims):
        require(axis != "n")
        if axis in "xy":
            method = _HORIZONTAL if axis == "x" else _VERTICAL
            traces = [trace.transpose(method) for trace in traces]
        elif axis == "c" and traces[0].channels == 3:
            traces = [trace.permute_channels(2, 1, 0) for trace in traces]
    return images.result(fresh(predict(torch.flip, images.miniature, tuple(dims))), traces)


@_handles("repeat")
def _repeat(function: Any, arguments: _Arguments, options: _Options) -> Any:
    images, times = images_of(arguments[0]), _integers_after_first(arguments, options)
    require(times == [3 if axis == "c" else 1 for axis in images.axes] and 3 in times)
    require(images.traces[0].channels == 1)
    outcome = fresh(predict(function, images.miniature, *times))
    return images.result(outcome, [trace.grayscale(3) for trace in images.traces])


def small_size(height: int, width: int) -> tuple[int, int]:
    """Returns the size to which a miniature is resized, which differs from any that it has."""
    return 1 if height == 1 else LONGEST_SIDE + 1, 1 if width == 1 else LONGEST_SIDE + 1


@functools.cache
def _rounds_as_we_do() -> bool:
    """Whether this build of torch resizes floats as C does. Its compiler has a say in that."""
    noise = np.random.default_rng(0).random((29, 61, 3), np.float32)
    interleaved = torch.tensor(noise, device="cpu")[None].permute(0, 3, 1, 2)
    for mode, size in itertools.product(("bilinear", "bicubic"), ((40, 7), (6, 40))):
        ours = Trace.of_pixels(noise).resize_tensor(size[1], size[0], mode, True, Math.V2).compute()
        for images in interleaved, interleaved.contiguous():
            theirs = functional.interpolate(images, size, mode=mode, antialias=True)
            if not np.array_equal(theirs[0].numpy(), ours):
                return False
    return True


def resized(trace: Trace, size: Sequence[int], mode: Any, antialias: Any, math: Math) -> Trace:
    result = trace.resize_tensor(size[1], size[0], mode, antialias, math)
    is_fixed_point = math is Math.V2 and trace.dtype is DType.UINT8
    require(is_fixed_point or mode in ("nearest", "nearest-exact") or _rounds_as_we_do())
    return result


@_handles("interpolate", [functional])
def _interpolate(function: Any, arguments: _Arguments, options: _Options) -> Any:
    images = images_of(arguments[0], may_copy=True)
    unused = dict.fromkeys(["scale_factor", "recompute_scale_factor"])
    size, mode, aligned, antialias, *scaling = _named(
        arguments[:1], options, size=None, mode="", align_corners=None, antialias=False, **unused
    )
    size = integers([size] * 2 if _is_integer(size) else size)
    require(len(arguments) == 1 and images.axes[2:] == "yx" and len(size) == 2 and min(size) > 0)
    require(images.dtype in (torch.uint8, torch.float32) and not aligned and scaling == [None] * 2)
    require(mode != "area")
    outcome = fresh(predict(function, images.miniature, **{**options, "size": small_size(*size)}))
    traces = [resized(trace, size, mode, antialias, Math.V2) for trace in images.traces]
    return images.result(outcome, traces)


def fill_for(dtype: torch.dtype, values: Sequence[Any]) -> tuple[float, ...]:
    """Reads a colour that needs no rounding beyond that to float32."""
    colour = tuple(map(number, values))
    require(dtype is torch.float32 or all(level in range(256) for level in colour))
    return colour


def small_margins(margins: Sequence[int]) -> tuple[int, ...]:
    require(min(margins) >= 0)
    return tuple(min(margin, 1) for margin in margins)


@_handles("pad", [functional])
def _pad(function: Any, arguments: _Arguments, options: _Options) -> Any:
    images = images_of(arguments[0])
    margins, mode, value = _named(arguments, options, pad=None, mode="constant", value=None)
    margins = integers(margins)
    require(len(margins) in (2, 4) and images.axes.endswith("yx") and mode in list(_PAD_MODES))
    left, right, top, bottom = (*margins, 0, 0)[:4]
    height, width = images.shape[-2:]
    if mode != "constant":
        require(not value and images.dtype in (torch.uint8, torch.float32))
        require(mode != "reflect" or (max(left, right) < width and max(top, bottom) < height))
    fill = fill_for(images.dtype, [0 if value is None else value])
    outcome = fresh(predict(function, images.miniature, small_margins(margins), mode))
    traces = [
        t.pad(left, top, right, bottom, fill, _PAD_MODES[mode], Math.V2) for t in images.traces
    ]
    return images.result(outcome, traces)


# Batches


def _call_join(first: torch.Tensor, function: Any, dim: int, *rest: torch.Tensor) -> Any:
    return function((first, *rest), dim)


def join(function: Any, tensors: Any, dim: int = 0, contiguous: bool = False) -> torch.Tensor:
    """Records `torch.stack` or `torch.cat` along a dimension that counts images."""
    require(isinstance(tensors, list | tuple) and are_mostly_unwritten(tensors))
    # A few images may have been computed early, such as those of an unusual mode.
    parts = [
        images_of(item, True) if is_deferred(item) else copied_images(item) for item in tensors
    ]
    is_stack = function is torch.stack
    ndim = len(parts[0].shape) + is_stack
    require(_is_integer(dim) and -ndim <= dim < ndim)
    dim = operator.index(dim) % ndim
    after = dim if is_stack else dim + 1
    kinds = {(p.axes[:dim], p.axes[after:], p.shape[:dim], p.shape[after:], p.dtype) for p in parts}
    require(len(kinds) == 1 and all(len(part.shape) + is_stack == ndim for part in parts))
    ((outer_axes, inner_axes, outer_shape, inner_shape, dtype),) = kinds
    require(is_stack or all(part.axes[dim] == "n" or part.shape[dim] == 1 for part in parts))
    count = len(parts) if is_stack else sum(part.shape[dim] for part in parts)
    shape = (*outer_shape, count, *inner_shape)
    if contiguous:
        strides = tuple(math.prod(shape[i + 1 :]) for i in range(ndim))
    else:
        # The result's layout depends on which layouts are there, and not on how many of each.
        first, *rest = (part.miniature for part in parts)
        others: Sequence[Miniature] = tuple(dict.fromkeys(rest))
        strides = fresh(predict(_call_join, first, function, dim, *others)).strides(shape)
    turns = math.prod(
        size for axis, size in zip(outer_axes, outer_shape, strict=True) if axis == "n"
    )
    traces: list[Trace] = []
    for turn, part in itertools.product(range(turns), parts):
        each = len(part.traces) // turns
        traces += part.traces[turn * each : (turn + 1) * each]
    return defer_images(traces, f"{outer_axes}n{inner_axes}", shape, strides, dtype)


@_handles("stack cat concat", [torch])
def _stack_or_cat(function: Any, arguments: _Arguments, options: _Options) -> Any:
    dim, out = _named(arguments, options, dim=0, out=None)
    require(out is None)
    return join(function, arguments[0], dim)


@_handles("copy_")
def _copy(_: Any, arguments: _Arguments, options: _Options) -> Any:
    """Computes into a batch that the user has allocated, such as one with padding."""
    target, images = arguments[0], images_of(_named(arguments, options, src=None)[0])
    require(is_ordinary(target) and can_write_to(target))
    require((target.shape, target.dtype) == (images.shape, images.dtype))
    end = sum(
        (size - 1) * stride for size, stride in zip(target.shape, target.stride(), strict=True)
    )
    require(
        (target.storage_offset() + end + 1) * target.itemsize <= target.untyped_storage().nbytes()
    )
    write_into(target, images)
    torch.autograd.graph.increment_version(target)
    return target


@_handles("__setitem__", [torch.Tensor])
def _assign(function: Any, arguments: _Arguments, _: _Options) -> Any:
    tensor, index, value = arguments
    require(_is_basic(index))
    if is_ordinary(tensor):
        _copy(function, (tensor[index], value), {})
        return
    part = view_of(tensor, operator.getitem, index)
    images = images_of(part)
    if isinstance(value, torch.Tensor):
        require(value.dtype is images.dtype)
        fill = fill_for(images.dtype, per_channel(value, images.axes, images.traces[0].channels))
    else:
        fill = fill_for(images.dtype, [value])
    update(part, lambda trace, box: trace.erase(box[0], box[1], box[2], box[3], fill), in_part=True)
