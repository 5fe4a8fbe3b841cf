"""Batches from worker processes, in shared memory that is used again.

torch makes new shared memory for every tensor, whose fresh pages cost more than our decode. Here a
worker lends a segment to the consumer, which gives it back through the segment's first byte once no
view of it is left. A segment that was in use when either process forked is never written again,
because the child shares its pages and may hold the batch for any length of time.
"""

from __future__ import annotations

import io
import math
import mmap
import os
import pickle
import weakref
from collections.abc import Sequence
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import numpy as np
import torch

from ..._base.deferring import Allocate
from ..._base.dtypes import Array
from ..._base.frameworks import to_tensor
from .deferred import is_deferred, realise

SMALL_BYTES = 128 << 10  # Below this size the queue's pipe is quicker.
_HEADER_BYTES = 256
_TV_TENSORS = "torchvision.tv_tensors."
# Each costs the worker a descriptor. If the consumer keeps its batches, torch's way takes over.
_MAX_SEGMENTS = 64

# The values of a segment's first byte.
_FREE, _LENT, _RETIRED = range(3)

# The consumer's mappings: for each set of workers, by worker and segment.
_mappings: dict[int, dict[tuple[int, int], memoryview]] = {}
_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


# It is counted on both sides of the fork, since another thread may take a segment in between.
os.register_at_fork(before=_count_fork, after_in_parent=_count_fork, after_in_child=_mappings.clear)


def forget(workers: int) -> None:
    """Drops the mappings of workers that have ended. Each goes with the last batch in it."""
    _mappings.pop(workers, None)


def _body(memory: mmap.mmap | memoryview) -> Array:
    return np.frombuffer(memory, np.uint8, offset=_HEADER_BYTES)


def _view(
    storage: torch.Tensor, dtype: torch.dtype, offset: int, shape: Sequence[int], strides: Any
) -> torch.Tensor:
    """A tensor over the bytes of `storage` that is no view as far as autograd is concerned."""
    return torch.empty(0, dtype=dtype, device="cpu").set_(
        storage.untyped_storage(), offset, tuple(shape), strides
    )


def _tv_tensor(cls: type, attributes: dict[str, Any], *view: Any) -> torch.Tensor:
    tensor: torch.Tensor = _view(*view).as_subclass(cls)
    vars(tensor).update(attributes)
    return tensor


def empty(allocate: Allocate, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Returns a contiguous tensor in the memory that `allocate` gives."""
    memory = allocate(math.prod(shape) * dtype.itemsize)
    return _view(to_tensor(memory), dtype, 0, shape, ())


def _map(descriptor: int) -> memoryview:
    """Python's mmap would keep a descriptor open, and a consumer maps hundreds of segments."""
    size = os.fstat(descriptor).st_size
    path = f"/proc/self/fd/{descriptor}"
    return torch.from_file(path, True, size, dtype=torch.uint8, device="cpu").numpy().data


def _give_back(
    memory: memoryview, workers: int, segment: tuple[int, int], process: int, forks: int
) -> None:
    if os.getpid() != process:
        return
    if forks != _forks:
        _mappings.get(workers, {}).pop(segment, None)
    memory[0] = _FREE if forks == _forks else _RETIRED


def _borrow(workers: int, segment: tuple[int, int], handle: Any, size: int) -> torch.Tensor:
    mappings = _mappings.setdefault(workers, {})
    if handle is not None:
        descriptor = handle.detach()
        try:
            mappings[segment] = _map(descriptor)
        finally:
            os.close(descriptor)
    memory = mappings[segment]
    body = _body(memory)
    weakref.finalize(body, _give_back, memory, workers, segment, os.getpid(), _forks).atexit = False
    tensor: torch.Tensor = to_tensor(body[:size])
    return tensor


def _from_bytes(data: bytes) -> torch.Tensor:
    # torch's own memory has the alignment that its kernels prefer.
    array = torch.empty(len(data), dtype=torch.uint8, device="cpu").numpy()
    array[:] = np.frombuffer(data, np.uint8)
    tensor: torch.Tensor = to_tensor(array)
    return tensor


def _unpickle(data: torch.Tensor) -> Any:
    return pickle.loads(data.numpy().data)


class _Reduced:
    """Is unpickled as `function(*arguments)`, once however often a pickle holds it."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class _Segment:
    def __init__(self, size: int) -> None:
        self.size = size + size // 8  # This leaves room for batches that vary.
        self.descriptor: int | None = os.memfd_create("fastloader-batch")  # until it has been sent
        os.ftruncate(self.descriptor, _HEADER_BYTES + self.size)
        self.memory = mmap.mmap(self.descriptor, 0)
        self.address: int = _body(self.memory).ctypes.data
        self._has_views = False  # in the worker
        self._was_forked = False

    @property
    def is_lent(self) -> bool:
        return self.memory[0] == _LENT

    @property
    def is_idle(self) -> bool:
        return not self.is_lent and not self._has_views

    @property
    def is_retired(self) -> bool:
        return self._was_forked or self.memory[0] == _RETIRED

    def take(self, size: int) -> Array:
        body, self._has_views = _body(self.memory), True
        weakref.finalize(body, self._release, _forks).atexit = False
        return body[:size]

    def _release(self, forks: int) -> None:
        self._was_forked |= forks != _forks
        self._has_views = False

    def close_descriptor(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None


class SharedPool:
    """A worker's segments."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._segments: list[_Segment] = []

    def _take(self, size: int) -> _Segment | None:
        idle = sorted((s for s in self._segments if s.is_idle), key=lambda s: s.size)
        retired = [segment for segment in idle if segment.is_retired]
        if not retired and (fitting := [segment for segment in idle if segment.size >= size]):
            return fitting[0]
        is_full = len(self._segments) >= _MAX_SEGMENTS
        if is_full and not idle:
            return None
        try:
            segment = _Segment(size)
        except (OSError, AttributeError):  # There are no descriptors left, or no memfd_create.
            return None
        # A slightly smaller one was most likely for this same output, which has grown.
        if retired or (idle and (2 * idle[-1].size > size or is_full)):
            replaced = (retired or idle)[-1]
            replaced.close_descriptor()
            self._segments[self._segments.index(replaced)] = segment
        else:
            self._segments.append(segment)
        return segment

    def allocate(self, size: int) -> Array:
        """Returns bytes of a segment if they are many and there is one, else plain memory."""
        if size >= SMALL_BYTES and (segment := self._take(size)):
            return segment.take(size)
        memory: Array = torch.empty(size, dtype=torch.uint8, device="cpu").numpy()
        return memory

    def _place_of(self, address: int) -> int | None:
        """The number of the segment at this address, if it may be lent now."""
        for place, segment in enumerate(self._segments):
            if segment.address == address and segment.memory[0] == _FREE:
                return place
        return None

    def _send(self, tensor: torch.Tensor, lent: list[_Segment]) -> _Reduced | None:
        """Sends the tensor's whole storage, or returns None to leave that to torch."""
        storage = tensor.untyped_storage()
        size, place = storage.nbytes(), self._place_of(storage.data_ptr())
        if place is None:
            # torch shares a large storage once, and then sends only the bounds of its slices.
            if size == 0 or storage.is_shared() or size > max(2 * tensor.nbytes, SMALL_BYTES):
                return None
            content = _view(tensor, torch.uint8, 0, (size,), ())
            if size < SMALL_BYTES:
                return _Reduced(_from_bytes, content.numpy().tobytes())
            copy = empty(self.allocate, (size,), torch.uint8)
            if (place := self._place_of(copy.data_ptr())) is None:
                return None
            copy.copy_(content)
        lent.append(self._segments[place])
        return self._lend(place, size)

    def _lend(self, place: int, size: int) -> _Reduced:
        segment = self._segments[place]
        segment.memory[0] = _LENT
        handle = None if segment.descriptor is None else DupFd(segment.descriptor)
        return _Reduced(_borrow, self._workers, (os.getpid(), place), handle, size)

    def pack(self, batch: Any) -> _Reduced:
        """Returns what becomes the batch again when the consumer unpickles it."""
        lent: list[_Segment] = []
        # Tensors that share a storage here must share one there. The entries keep the keys alive.
        sent: dict[int, tuple[Any, _Reduced | None]] = {}

        def reduce(tensor: torch.Tensor) -> Any:
            storage = tensor.untyped_storage()
            if id(storage) not in sent:
                sent[id(storage)] = storage, self._send(tensor, lent)
            if (content := sent[id(storage)][1]) is None:
                return NotImplemented
            layout = tensor.dtype, tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
            if type(tensor) is torch.Tensor:
                return _view, (content, *layout)
            return _tv_tensor, (type(tensor), dict(vars(tensor)), content, *layout)

        allocate = self.allocate

        class Packer(ForkingPickler):
            def reducer_override(self, value: Any) -> Any:
                if is_deferred(value):
                    value = realise(value, allocate)
                if not _is_plain_tensor(value):
                    return NotImplemented
                with torch._C.DisableTorchFunctionSubclass():
                    return reduce(value)

        data = io.BytesIO()
        try:
            Packer(data).dump(batch)
        except BaseException:
            for segment in lent:
                segment.memory[0] = _FREE
            raise
        finally:
            sent.clear()  # The class above is a cycle, which would hold the storages for a while.
        for segment in lent:
            segment.close_descriptor()
        return self._send_pickle(data.getbuffer())

    def _send_pickle(self, data: memoryview) -> _Reduced:
        """A large one, as of NumPy's arrays, is quicker through a segment than through the pipe."""
        if len(data) >= SMALL_BYTES and (segment := self._take(len(data))):
            segment.take(len(data))[:] = data
            message = self._lend(self._segments.index(segment), len(data))
            segment.close_descriptor()
            return _Reduced(_unpickle, message)
        return _Reduced(pickle.loads, bytes(data))


def _is_plain_tensor(value: Any) -> bool:
    """Whether it is an ordinary tensor on the CPU, or one of torchvision's own kinds of tensor."""
    if not issubclass(type(value), torch.Tensor) or is_deferred(value):
        return False
    cls = type(value)
    if vars(value) if cls is torch.Tensor else not cls.__module__.startswith(_TV_TENSORS):
        return False
    with torch._C.DisableTorchFunctionSubclass():
        is_special = value.requires_grad or value.is_nested or value.is_quantized
        is_dense = value.is_cpu and value.layout is torch.strided
        return is_dense and not (is_special or value.is_conj() or value.is_neg())
