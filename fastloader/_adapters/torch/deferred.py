"""Tensors whose values wait as traces until something reads them.

A deferred tensor has real memory that nothing has written yet, so torch itself makes its views and
answers for its strides. Python reaches it through `__torch_function__`, where a call either has a
handler that records it, or computes the memory and turns the object into an ordinary tensor. C++
reaches it through `__torch_dispatch__`, which torch consults even for its sizes, so an extension
finds the memory written by the time that it knows how much there is.
"""

from __future__ import annotations

import copyreg
import functools
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ..._base import deferring
from ..._base.deferring import AllocateBytes, state
from ..._base.dtypes import Array, DType
from ..._base.frameworks import loaded, to_tensor
from ..._base.patches import Watch
from ..._base.recognition import Unsupported
from ...transforms._trace import Trace
from ..hooks import hook
from .placement import Grid, Placement, locate

Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
# A handler takes one of torch's functions and its arguments. It records the call and returns its
# result, or raises Unsupported before it has changed anything.
HANDLERS: dict[Any, Handler] = {}

DTYPES = {dtype: getattr(torch, dtype.label) for dtype in DType}
# A uint8 trace can also be written as wider integers, which is what masks are converted to.
STORAGE_TYPES = {
    **{DTYPES[dtype]: dtype.storage for dtype in DType},
    torch.int32: np.dtype("int32"),
    torch.int64: np.dtype("int64"),
}

# torch hands `__torch_function__` the user's replacement of a function, which would then run twice.
tensor_patch = Watch("torch:Tensor", "torch.nn.functional")

_KEY = "_fastloader_alias"


def write_traces(traces: Sequence[Trace], tensor: torch.Tensor, grid: Grid, is_batch: bool) -> None:
    # Unlike numpy(), the array interface leaves the storage resizable.
    dtype = STORAGE_TYPES[tensor.dtype]
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "typestr": dtype.str,
        "shape": grid.sizes,
        "strides": tuple(stride * dtype.itemsize for stride in grid.strides),
    }
    images = np.asarray(SimpleNamespace(__array_interface__=interface))
    for trace, index in zip(traces, itertools.product(*map(range, grid.sizes[:-3])), strict=True):
        trace.compute_into(images[index], is_read_next=not is_batch and len(traces) == 1)


class Memory:
    """Holds one storage, and the traces that are still to be written to it.

    Attributes:
        traces: One for each image of the grid, or none once they have been written.
        whole: A plain tensor that covers the storage.
        tensors: The deferred tensors that share it. The first is the base of the others.
        allocate: Gives the memory to use instead, if this is known to be a batch.
        borrowed: The storage as (height, width, channels), if it is that of a NumPy array. Its
            values are there already, and may change at any time, so a step starts from a copy.
    """

    __slots__ = "__weakref__", "allocate", "borrowed", "grid", "lock", "tensors", "traces", "whole"

    def __init__(self, traces: Sequence[Trace], whole: torch.Tensor, grid: Grid) -> None:
        self.traces, self.whole, self.grid = traces, whole, grid
        self.tensors: list[weakref.ref[torch.Tensor]] = []
        self.allocate: AllocateBytes | None = None
        self.borrowed: Array | None = None
        self.lock = threading.RLock()

    @property
    def is_unwritten(self) -> bool:
        return bool(self.traces) and self.borrowed is None

    def write(self, may_move: bool = False) -> None:
        with self.lock:
            if not self.is_unwritten:
                self.traces = ()
                return
            target = self.whole
            if may_move and self.allocate is not None:
                with torch.inference_mode(target.is_inference()):
                    storage = to_tensor(self.allocate(target.nbytes)).untyped_storage()
                    target = target.new_empty(0).set_(storage, 0, target.shape, target.stride())
            write_traces(self.traces, target, self.grid, is_batch=self.allocate is not None)
            self.traces, self.whole = (), target

    def realise(self) -> None:
        """Writes the traces, and turns the objects into ordinary tensors."""
        with self.lock:
            self.write(may_move=True)
            if self.tensors:
                self._make_tensors_real()

    def _make_tensors_real(self) -> None:
        references, self.tensors, base = self.tensors, [], self.whole
        with torch.inference_mode(base.is_inference()), torch._C.DisableTorchFunctionSubclass():
            for reference in references:
                if (tensor := reference()) is None:
                    continue
                alias = vars(tensor)[_KEY]
                plain = alias.plain
                if alias.is_base:
                    base = _replace(tensor, self.whole.detach())
                else:
                    view = base.as_strided(plain.shape, plain.stride(), plain.storage_offset())
                    _replace(tensor, view)


class Alias:
    """Holds the state of one deferred tensor. `plain` is an ordinary tensor in the same place."""

    __slots__ = "is_base", "memory", "placement", "plain"

    def __init__(
        self, memory: Memory, plain: torch.Tensor, placement: Placement | None, is_base: bool
    ) -> None:
        self.memory, self.plain, self.placement, self.is_base = memory, plain, placement, is_base

    def locate(self) -> Placement:
        if self.placement is None:
            plain = self.plain
            where = plain.shape, plain.stride(), plain.storage_offset()
            self.placement = locate(self.memory.grid, *where)
        return self.placement


def finish(memories: list[Memory]) -> None:
    """Computes what has outlived a fetch. A stack of images is taken to be part of the batch."""
    for memory in memories:
        if len(memory.traces) > 1 and state.fetch is not None:
            memory.allocate = memory.allocate or state.fetch.allocate
        memory.realise()


def _is_ours(attribute: str) -> bool:
    """Whether it is there only because the tensor is deferred. torch adds copies of the sizes."""
    return attribute == _KEY or attribute.endswith(("_capsule", "_capsule_len"))


def _replace(tensor: Any, real: torch.Tensor) -> torch.Tensor:
    """Turns `tensor` into `real` and returns that. If C++ holds it, it stays as a stand-in."""
    attributes, cls = vars(tensor), class_of(tensor)
    tensor._fix_weakref()  # The object may have been reached by a weak reference.
    if tensor._use_count() > 1:
        real.__class__ = cls
        vars(real).update((name, value) for name, value in attributes.items() if not _is_ours(name))
        attributes[_KEY] = Alias(_WRITTEN, real, None, False)
        return real
    torch._C._swap_tensor_impl(tensor, real)
    tensor.__class__ = cls
    for name in list(filter(_is_ours, attributes)):
        del attributes[name]
    result: torch.Tensor = tensor
    return result


def alias_of(tensor: Any) -> Alias | None:
    """Returns None for any value but a deferred tensor, which may have become real meanwhile."""
    if type(type(tensor)) is not _DeferredType:
        return None
    alias: Alias | None = tensor.__dict__.get(_KEY)
    if alias is None and is_deferred(tensor):
        # This one has values of its own. It came from `other.as_subclass(type(deferred))`.
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunctionSubclass():
            real = torch.Tensor.as_subclass(tensor, torch.Tensor)
            real.__class__ = class_of(tensor)
        alias = vars(tensor)[_KEY] = Alias(_WRITTEN, real, None, False)
    return alias


def is_unwritten(value: Any) -> bool:
    return (alias := alias_of(value)) is not None and alias.memory.is_unwritten


def are_mostly_unwritten(values: Sequence[Any]) -> bool:
    return 2 * sum(map(is_unwritten, values)) > len(values)


def _plain(tensor: Any) -> Any:
    """Returns an ordinary tensor with the same shape and strides, whose values may be missing."""
    alias = alias_of(tensor)
    return tensor if alias is None else alias.plain


def realise(tensor: Any, allocate: AllocateBytes | None = None) -> Any:
    """Computes a deferred tensor, in memory from `allocate` if that is given.

    It returns the real tensor, which is the same object unless C++ holds on to that.
    """
    if (alias := alias_of(tensor)) is not None:
        if alias.memory.traces:
            alias.memory.allocate = allocate or alias.memory.allocate
        alias.memory.realise()
    return _plain(tensor)


@hook("torch.nn:Parameter.__new__")
def _make_parameter(original: Callable[..., Any], cls: type, data: Any, *rest: Any) -> Any:
    """The constructor treats anything but exactly a Tensor as a custom class, and keeps that."""
    return original(cls, realise(data), *rest)


def _map_deferred(convert: Callable[[Any], Any], value: Any) -> Any:
    if is_deferred(value):
        return convert(value)
    if type(value) is dict:
        return {key: _map_deferred(convert, item) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    items = [_map_deferred(convert, item) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return items if isinstance(value, list) else tuple(items)


def _call_on_real_tensors(function: Any, arguments: Any, options: dict[str, Any]) -> Any:
    aliases: list[Alias | None] = []
    _map_deferred(lambda tensor: aliases.append(alias_of(tensor)), (arguments, options))
    if not aliases:  # torch found one where we did not look, and would call us again.
        with torch._C.DisableTorchFunctionSubclass():
            return function(*arguments, **options)
    if any(alias and alias.memory.is_unwritten for alias in aliases):
        deferring.forced(_title(function))
    arguments, options = _map_deferred(realise, (arguments, options))
    return function(*arguments, **options)


def _written_in_place(tensor: Any) -> Any:
    """C++ holds the tensor, and perhaps its address, so neither may change."""
    if (alias := alias_of(tensor)) is not None:
        if alias.memory.is_unwritten:
            deferring.forced("a call from C++")
        alias.memory.write()
    return _plain(tensor)


_watching_lock = threading.RLock()  # torch refuses a second kernel, as from a second thread.


def _renew_lock() -> None:
    global _watching_lock
    _watching_lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


@functools.cache
def _watch_data_assignments() -> object:
    """`tensor.data = source` passes both of torch's hooks by, but it does check the two types.

    The kernel lasts as long as the library that this returns.
    """
    check = torch.ops.aten._has_compatible_shallow_copy_type.default

    def write_and_check(tensor: torch.Tensor, source: torch.Tensor) -> Any:
        _written_in_place(source)
        return check._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, tensor, source)

    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    # torch calls a kernel with this key only for tensors that have a `__torch_dispatch__`.
    library.impl(check, write_and_check, "PythonTLSSnapshot")
    return library


@functools.lru_cache(256)
def _title(function: Any) -> str:
    name = getattr(function, "__name__", "a call")
    if name in ("__get__", "__set__"):
        return f"Tensor.{getattr(function.__self__, '__name__', name)}"
    return f"Tensor.{name}" if getattr(torch.Tensor, name, None) is function else f"torch.{name}"


class _Answered:
    """Equals a function, and returns a result that is known already."""

    def __init__(self, function: Any, result: Any) -> None:
        self._function, self._result = function, result

    def __hash__(self) -> int:
        return hash(self._function)

    def __eq__(self, other: object) -> bool:
        return bool(other == self._function)

    def __call__(self, *_: Any) -> Any:
        return self._result


class _DeferredType(type(torch.Tensor)):  # type: ignore[misc]
    """Makes a deferred class equal the real one, since torchvision keys its dicts by type."""

    real_class: type[torch.Tensor]

    def __hash__(cls) -> int:
        return hash(cls.real_class)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.real_class

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        return cls.real_class(*arguments, **options)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.real_class)


copyreg.pickle(_DeferredType, lambda cls: (operator.getitem, ([cls.real_class], 0)))


def is_deferred(value: object) -> bool:
    return type(type(value)) is _DeferredType


def class_of(value: object) -> type:
    """Returns the class that a value has, or will have once it is real."""
    cls: Any = type(value)
    real: type = cls.real_class if type(cls) is _DeferredType else cls
    return real


_ATTRIBUTES_WITHOUT_VALUES = """shape ndim dtype device layout requires_grad grad_fn is_leaf nbytes
    itemsize is_cpu is_cuda is_meta is_nested is_sparse is_quantized"""
_METHODS_WITHOUT_VALUES = """size dim ndimension numel nelement __len__ stride storage_offset
    element_size is_contiguous is_floating_point is_complex is_inference is_conj is_neg"""
_WITHOUT_VALUES = {
    *(getattr(torch.Tensor, name).__get__ for name in _ATTRIBUTES_WITHOUT_VALUES.split()),
    *(getattr(torch.Tensor, name) for name in _METHODS_WITHOUT_VALUES.split()),
    torch.numel,
    torch.is_floating_point,
}


def _with_values(name: str) -> Any:
    """Overrides a method that reads memory, and may be called without either of torch's hooks."""

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return _call_on_real_tensors(getattr(torch.Tensor, name), (self, *arguments), options)

    return method


class Deferred:
    """Gives a deferred class its methods. Another thread may change `self`'s class at any time."""

    __slots__ = ()
    real_class: Any

    # These are asked most often, and tv_tensors ask for them in a way that only C++ would answer.
    shape = property(lambda self: _plain(self).shape)
    ndim = property(lambda self: _plain(self).ndim)
    dtype = property(lambda self: _plain(self).dtype)
    device = property(lambda self: _plain(self).device)

    set_, numpy, tolist, data_ptr, untyped_storage = map(
        _with_values, ("set_", "numpy", "tolist", "data_ptr", "untyped_storage")
    )

    def as_subclass(self, cls: Any) -> Any:
        cls = cls.real_class if type(cls) is _DeferredType else cls
        alias = alias_of(self)
        if alias and alias.memory.traces and state.fetch is not None and can_stand_for(cls):
            return wrap(alias.memory, alias.plain, alias.placement, cls)
        return _call_on_real_tensors(torch.Tensor.as_subclass, (self, cls), {})

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _WITHOUT_VALUES and args and (plain := _plain(args[0])) is not args[0]:
            return func(plain, *args[1:], **kwargs)
        handler = HANDLERS.get(func)
        real = cls.real_class if len(types) == 1 else _ruling_class(types)
        # Only on a fetching thread is there someone to compute what is left at the end.
        if handler and real and args and state.fetch is not None:
            try:
                result = handler(func, args, kwargs)
            except Unsupported:
                pass
            else:
                deferring.ran_in_c(_title(func))
                if real is torch.Tensor:
                    return result
                # A tv_tensor's own rules say which class the result has.
                return real.__torch_function__(_Answered(func, result), (real,), args)
        return _call_on_real_tensors(func, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = _map_deferred(_written_in_place, (args, kwargs or {}))
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)


def can_stand_for(cls: Any) -> bool:
    """Whether the class is known to keep nothing but its values."""
    if cls is torch.Tensor:
        return True
    tv_tensors = loaded("torchvision.tv_tensors")
    return any(cls is getattr(tv_tensors, name, None) for name in ("Image", "Mask", "Video"))


def _ruling_class(types: Sequence[Any]) -> Any:
    """Returns the one class whose rules torch would apply to a call on these, or else None."""
    classes = {cls.real_class if type(cls) is _DeferredType else cls for cls in types}
    first, *others = classes - {torch.Tensor} or [torch.Tensor]
    return first if not others and can_stand_for(first) else None


@functools.cache
def _deferred_class(real: type[torch.Tensor]) -> Any:
    with _watching_lock:
        _watch_data_assignments()
    namespace = {"real_class": real, "__module__": real.__module__, "__doc__": real.__doc__}
    if hasattr(real, "wrap"):  # This gives other tensors the class of the one that it is called on.
        namespace["wrap"] = real.wrap
    return _DeferredType(real.__name__, (Deferred, real), namespace)


def wrap(
    memory: Memory,
    plain: torch.Tensor,
    placement: Placement | None,
    cls: type[torch.Tensor] = torch.Tensor,
    is_base: bool = False,
) -> torch.Tensor:
    tensor: torch.Tensor = torch.Tensor._make_subclass(
        _deferred_class(cls),
        plain,
        False,
        dispatch_sizes_strides_policy="sizes",  # type: ignore[call-arg]
    )
    tensor.__dict__[_KEY] = Alias(memory, plain, placement, is_base)
    with memory.lock:
        memory.tensors.append(weakref.ref(tensor))
        if not memory.traces:  # Another thread has just computed it.
            memory.realise()
    return tensor


# Stand-ins, whose values are real, have this as their memory.
_WRITTEN = Memory((), torch.empty(0, device="cpu"), Grid((), ()))


def waiting(tensor: Any) -> tuple[Alias, Sequence[Trace]]:
    if (alias := alias_of(tensor)) is None or not (traces := alias.memory.traces):
        raise Unsupported("its values have been computed")
    return alias, traces
