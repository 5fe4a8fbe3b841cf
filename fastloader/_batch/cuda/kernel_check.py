"""Compares the finishing kernel with the CPU, before any batch is left to it."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ... import _core
from ..._base.dtypes import Array, DType
from .pool import address_of

if TYPE_CHECKING:
    from ..._core import _Finish
    from .gpu import Gpu

_IMAGES = 3
# An image takes more than one block of threads, and does not fill the last.
_HEIGHT, _WIDTH = 47, 45
# A slot holds one batch, and spare bytes after it that the kernel must leave alone.
_SLOT_BYTES = 80 << 10


class _Launch(NamedTuple):
    finish: _Finish
    source: int  # The packed images start at this offset.
    result: int  # The finished images start at this one.


def _run_on_gpu(gpu: Gpu, kernel: int, launches: list[_Launch], memory: Array) -> Array:
    """Copies the memory to the GPU, runs the launches on it, and returns what it then holds."""
    on_host, on_gpu = gpu.staging.empty(memory.shape, np.uint8), gpu.memory.take(memory.size)
    on_host[...] = memory
    context, address = gpu.context, on_gpu.address()
    try:
        context.upload(address, address_of(on_host), memory.size, gpu.stream)
        for finish, source, result in launches:
            context.finish(kernel, finish, address + result, address + source, _IMAGES, gpu.stream)
        context.download(address_of(on_host), address, memory.size, gpu.stream)
        context.wait_for_stream(gpu.stream)
    except BaseException:
        gpu.keep_until_idle((on_host, on_gpu))
        raise
    return on_host


def kernel_agrees_with_cpu(gpu: Gpu, kernel: int) -> bool:
    """Finishes a small batch both ways, for each size of value, count of channels and layout."""
    cases = list(itertools.product((DType.FLOAT32, DType.FLOAT16), (3, 1), (False, True)))
    # Any bytes are valid as packed images, since the kernel only looks values up in their tables.
    memory = np.random.default_rng(0).integers(0, 256, len(cases) * 2 * _SLOT_BYTES, np.uint8)
    expected, launches = memory.copy(), []
    for number, (dtype, channels, interleaved) in enumerate(cases):
        finish = (channels, _HEIGHT, _WIDTH), dtype, interleaved
        source, result = 2 * number * _SLOT_BYTES, (2 * number + 1) * _SLOT_BYTES
        packed = slice(source, source + _IMAGES * _core.packed_size(finish))
        finished = slice(result, result + _IMAGES * math.prod(finish[0]) * dtype.storage.itemsize)
        _core.finish_on_host(finish, memory[packed], expected[finished])
        # The result starts with every bit wrong, so that a value which is never written shows.
        memory[finished] = ~expected[finished]
        launches.append(_Launch(finish, source, result))
    return np.array_equal(_run_on_gpu(gpu, kernel, launches, memory), expected)
