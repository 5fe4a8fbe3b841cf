"""Stands in for the few CUDA calls that we make of torch, on top of the driver's double.

Its tensors are real CPU tensors over the double's memory. As in torch's caching allocators, GPU
memory is free for its own stream the moment it is dropped, and for `record_stream`'s streams once
they have caught up.
"""

import ctypes
import types
import weakref
from dataclasses import dataclass, field

import numpy as np
import torch
from cuda_double import DEVICE, PINNED

from fastloader._base.frameworks import from_tensor
from fastloader._batch.cuda import torch_memory as under_test


@dataclass(frozen=True)
class Stream:
    cuda_stream: int
    device: int


@dataclass
class _Block:
    address: int
    size: int
    stream: Stream | None  # None if it is pinned
    is_free: bool = False
    other_streams: set = field(default_factory=set)
    awaited: list = field(default_factory=list)


class TorchDouble:
    def __init__(self, double, monkeypatch):
        self._double, self._blocks = double, []
        self.current_device = 0
        self.streams = {device: Stream(0, device) for device in (0, 1)}
        self.version = types.SimpleNamespace(cuda="13.0")
        self.cuda = types.SimpleNamespace(
            is_available=lambda: True,
            current_device=lambda: self.current_device,
            current_stream=lambda device: self.streams[device.index],
        )
        monkeypatch.setattr(under_test, "torch", self)
        monkeypatch.setattr(torch.Tensor, "record_stream", lambda *a: self._record_stream(*a))
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: self._pinned(tensor))

    def __getattr__(self, name):
        value = getattr(torch, name)
        assert not isinstance(value, types.BuiltinFunctionType | types.ModuleType), name
        return value

    def block_of(self, tensor):
        address = tensor.untyped_storage().data_ptr()
        return next((block for block in self._blocks if block.address == address), None)

    def is_pinned(self, tensor):
        return (block := self.block_of(tensor)) is not None and block.stream is None

    def device_of(self, tensor):
        return (block := self.block_of(tensor)) and block.stream and block.stream.device

    def _record_stream(self, tensor, stream):
        assert stream.device == self.device_of(tensor)
        self.block_of(tensor).other_streams.add(stream)

    def _pinned(self, tensor):
        if self.is_pinned(tensor):
            return tensor
        where = {"dtype": tensor.dtype, "device": "cpu", "pin_memory": True}
        return self.empty_strided(tensor.shape, tensor.stride(), **where).copy_(tensor)

    def _release(self, block):
        block.awaited = [self._double.record(s.cuda_stream, s.device) for s in block.other_streams]
        block.is_free, block.other_streams = True, set()

    def _take(self, size, stream):
        for block in self._blocks:
            fits = block.is_free and (block.size, block.stream) == (size, stream)
            if fits and all(has_happened() for has_happened in block.awaited):
                block.is_free = False
                return block
        where = (DEVICE, stream.device) if stream else (PINNED,)
        self._blocks.append(_Block(self._double.allocate(size, *where), size, stream))
        return self._blocks[-1]

    def empty_strided(self, shape, strides, *, dtype, device, pin_memory=False):
        model, device = torch.empty_strided(shape, strides, dtype=dtype), torch.device(device)
        assert device.type == ("cpu" if pin_memory else "cuda")
        size = (model.untyped_storage().nbytes() // 512 + 1) * 512
        block = self._take(size, None if pin_memory else self.streams[device.index])
        memory = (ctypes.c_uint8 * size).from_address(block.address)
        weakref.finalize(memory, self._release, block).atexit = False
        return torch.frombuffer(memory, dtype=dtype).as_strided(shape, strides)

    def empty(self, shape, **where):
        return self.empty_strided(shape, torch.empty(shape, device="meta").stride(), **where)

    def read(self, tensor):
        """Queues a read on the current stream. bfloat16 comes out as uint16."""
        stream, dtype = self.streams[self.device_of(tensor)], np.asarray(from_tensor(tensor)).dtype
        layout = tensor.shape, tensor.stride(), dtype
        return self._double.read(tensor.data_ptr(), *layout, stream.cuda_stream, stream.device)
