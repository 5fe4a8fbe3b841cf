"""Batches from worker processes, in shared memory that is used again.

torch makes new shared memory for every tensor, whose fresh pages cost more than our decode. Here a
worker lends a segment to the consumer, which gives it back by clearing the segment's first byte
once no view of it is left.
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

from .._common.dtypes import Array

SMALL_BYTES = 128 << 10  # below this the queue's pipe is quicker
_HEADER_BYTES = 256
# Each costs the worker a descriptor. If the consumer keeps its batches, torch's way takes over.
_MAX_SEGMENTS = 64

# The consumer's mappings: for each set of workers, by worker and segment.
_mappings: dict[int, dict[tuple[int, int], memoryview]] = {}


def forget(workers: int) -> None:
    """Once they have ended. Each mapping goes with the last batch that lies in it."""
    _mappings.pop(workers, None)


def _body(memory: mmap.mmap | memoryview) -> Array:
    return np.frombuffer(memory, np.uint8, offset=_HEADER_BYTES)


def _tensor_over(
    body: Array, dtype: torch.dtype, shape: Sequence[int], strides: Any = None
) -> torch.Tensor:
    flat = torch.from_numpy(body[: math.prod(shape) * dtype.itemsize]).view(dtype)
    tensor = flat.view(tuple(shape)) if strides is None else flat.as_strided(tuple(shape), strides)
    return tensor.detach()  # not a view, as far as autograd is concerned


def _give_back(memory: memoryview, process: int) -> None:
    if os.getpid() == process:  # and not in a fork of the consumer, which still has the batch
        memory[0] = 0


def _map(descriptor: int) -> memoryview:
    """Python's mmap would keep a descriptor open, and a consumer maps hundreds of segments."""
    size = os.fstat(descriptor).st_size
    path = f"/proc/self/fd/{descriptor}"
    return torch.from_file(path, True, size, dtype=torch.uint8, device="cpu").numpy().data


def _borrow(workers: int, segment: tuple[int, int], handle: Any, *layout: Any) -> torch.Tensor:
    mappings = _mappings.setdefault(workers, {})
    if handle is not None:
        descriptor = handle.detach()
        try:
            mappings[segment] = _map(descriptor)
        finally:
            os.close(descriptor)
    body = _body(mappings[segment])
    weakref.finalize(body, _give_back, mappings[segment], os.getpid()).atexit = False
    return _tensor_over(body, *layout)


def _from_bytes(data: bytes, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
    tensor = torch.empty(tuple(shape), dtype=dtype, device="cpu")
    tensor.view(-1).view(torch.uint8).numpy()[:] = np.frombuffer(data, np.uint8)
    return tensor


class _Segment:
    def __init__(self, size: int) -> None:
        self.size = size + size // 8  # room for batches that vary
        self.descriptor: int | None = os.memfd_create("fastloader-batch")  # until it has been sent
        os.ftruncate(self.descriptor, _HEADER_BYTES + self.size)
        self.memory = mmap.mmap(self.descriptor, 0)
        self.address: int = _body(self.memory).ctypes.data
        self.body: weakref.ref[Array] | None = None  # alive while the worker has a view

    @property
    def is_lent(self) -> bool:
        return self.memory[0] != 0

    @property
    def is_free(self) -> bool:
        return not self.is_lent and (self.body is None or self.body() is None)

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
        free = sorted((s for s in self._segments if s.is_free), key=lambda s: s.size)
        if fitting := [segment for segment in free if segment.size >= size]:
            return fitting[0]
        if not free and len(self._segments) >= _MAX_SEGMENTS:
            return None
        try:
            segment = _Segment(size)
        except (OSError, AttributeError):  # no descriptors left, or no memfd_create
            return None
        # A slightly smaller one was most likely for this same output, which has grown.
        if free and (2 * free[-1].size > size or len(self._segments) >= _MAX_SEGMENTS):
            free[-1].close_descriptor()
            self._segments[self._segments.index(free[-1])] = segment
        else:
            self._segments.append(segment)
        return segment

    def empty(self, shape: Sequence[int], dtype: torch.dtype, strides: Any = None) -> torch.Tensor:
        """In a segment if it is large and there is one, else in plain memory."""
        size = math.prod(shape) * dtype.itemsize
        if size < SMALL_BYTES or (segment := self._take(size)) is None:
            return torch.empty(tuple(shape), dtype=dtype, device="cpu")
        body = _body(segment.memory)
        segment.body = weakref.ref(body)
        return _tensor_over(body, dtype, shape, strides)

    def _place_of(self, tensor: torch.Tensor) -> int | None:
        address = tensor.data_ptr()
        places = (i for i, s in enumerate(self._segments) if s.address == address and not s.is_lent)
        return next(places, None)

    def _reduce(self, tensor: torch.Tensor, lent: list[_Segment]) -> Any:
        is_plain = tensor.is_cpu and tensor.layout is torch.strided and not vars(tensor)
        is_special = tensor.requires_grad or tensor.is_nested or tensor.is_quantized
        is_special |= tensor.is_conj() or tensor.is_neg()
        if not is_plain or is_special or tensor.untyped_storage().is_shared():
            return NotImplemented
        strides = None
        if not tensor.is_contiguous():
            if tensor.nbytes < SMALL_BYTES or not tensor.is_contiguous(
                memory_format=torch.channels_last
            ):
                return NotImplemented
            strides = tensor.stride()
        if 0 < tensor.nbytes < SMALL_BYTES:
            # A contiguous tensor of one value may have any stride, which view() refuses.
            data = tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy().tobytes()
            return _from_bytes, (data, tensor.dtype, tuple(tensor.shape))
        if (place := self._place_of(tensor)) is None:
            copy = self.empty(tensor.shape, tensor.dtype, strides)
            if (place := self._place_of(copy)) is None:
                return NotImplemented
            copy.copy_(tensor)
        segment = self._segments[place]
        segment.memory[0] = 1
        lent.append(segment)
        handle = None if segment.descriptor is None else DupFd(segment.descriptor)
        layout = tensor.dtype, tuple(tensor.shape), strides
        return _borrow, (self._workers, (os.getpid(), place), handle, *layout)

    def pack(self, batch: Any) -> _Parcel:
        """What becomes the batch again when the consumer unpickles it."""
        pool = self
        lent: list[_Segment] = []

        class Packer(ForkingPickler):
            def reducer_override(self, value: Any) -> Any:
                return pool._reduce(value, lent) if type(value) is torch.Tensor else NotImplemented

        data = io.BytesIO()
        try:
            Packer(data).dump(batch)
        except BaseException:
            for segment in lent:
                segment.memory[0] = 0
            raise
        for segment in lent:
            segment.close_descriptor()
        return _Parcel(data.getvalue())


class _Parcel:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._data,)
