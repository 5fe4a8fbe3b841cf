"""Allocates the memory into which the engine writes a batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core
from .._base.dtypes import Array
from .cuda.packed import PackedImages
from .cuda.pool import PinnedPool
from .outputs import Output


class Memory(NamedTuple):
    """Holds one output of a batch. The engine fills `array`, and the consumer gets `owner`."""

    array: Array
    owner: Any  # It is the same memory, perhaps as a tensor or as PackedImages.

    @property
    def is_packed(self) -> bool:
        return isinstance(self.owner, PackedImages)


Allocate = Callable[[Output, tuple[int, ...]], Memory]


def pooled_memory(pool: _core.Pool | PinnedPool) -> Allocate:
    """Returns a function that allocates a batch's outputs from `pool`."""

    def allocate(output: Output, shape: tuple[int, ...]) -> Memory:
        array = pool.empty(shape, output.storage)
        return Memory(array, output.dtype.mark(array))

    return allocate
