"""Pools the driver's memory, since allocating and freeing it can stall the GPU."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ... import _core
from ..._base.dtypes import Array

_SMALLEST = 4096

# A fence is set when memory loses its last user. It returns True once the work that was queued by
# then can no longer disturb the next user.
Fence = Callable[[], bool]


class _Allocation(NamedTuple):
    block: _core.CudaBlock  # This is the pool's own reference.
    capacity: int


def _capacity_for(size: int) -> int:
    """Rounds up to one of eight sizes per doubling, so that arrays of varying size reuse memory."""
    step = max(_SMALLEST, 1 << max(size.bit_length() - 4, 0))
    return max(-(-size // step), 1) * step


class Pool:
    """Lends memory. Once `reclaim` finds a block unused, it waits behind a fence and is then
    idle."""

    def __init__(
        self,
        allocate: Callable[[int], int],
        free: Callable[[int], None],
        set_fence: Callable[[], Fence],
    ) -> None:
        self._allocate, self._free, self._set_fence = allocate, free, set_fence
        self._process = os.getpid()
        self._lock = threading.Lock()  # It guards all the fields below.
        self._lent: dict[int, _Allocation] = {}  # The keys are addresses.
        self._fenced: deque[tuple[Fence, list[_Allocation]]] = deque()
        self._idle: dict[int, list[_Allocation]] = {}  # The keys are capacities.
        self._most_lent = 0  # It counts bytes.

    def _reclaim(self) -> None:
        self._most_lent = max(self._most_lent, sum(a.capacity for a in self._lent.values()))
        if unused := [address for address, a in self._lent.items() if not a.block.is_shared()]:
            fence = self._set_fence()
            self._fenced.append((fence, [self._lent.pop(address) for address in unused]))
        while self._fenced and self._fenced[0][0]():
            for allocation in self._fenced.popleft()[1]:
                self._idle.setdefault(allocation.capacity, []).append(allocation)

    def reclaim(self) -> None:
        """Fences the blocks that have lost their users, and makes idle those whose fence is
        past."""
        with self._lock:
            self._reclaim()

    def _free_idle(self) -> None:
        for allocations in self._idle.values():
            while allocations:
                self._free(allocations.pop().block.address())

    def _grow(self, capacity: int) -> _Allocation:
        # Sizes that are no longer asked for must not pile up.
        if sum(size * len(idle) for size, idle in self._idle.items()) > 2 * self._most_lent:
            self._free_idle()
        try:
            address = self._allocate(capacity)
        except MemoryError:
            self._free_idle()
            address = self._allocate(capacity)
        return _Allocation(_core.CudaBlock(address), capacity)

    def take(self, size: int) -> _core.CudaBlock:
        """Lends a block of at least `size` bytes, which comes back when it is dropped."""
        capacity = _capacity_for(size)
        with self._lock:
            fitting = [c for c, idle in self._idle.items() if idle and 1 <= c / capacity <= 2]
            allocation = self._idle[min(fitting)].pop() if fitting else self._grow(capacity)
            self._lent[allocation.block.address()] = allocation
            return allocation.block.share()

    def trim(self) -> None:
        """Frees the unused memory, unless the lock is held.

        This very thread may hold it, if the garbage collector is closing a loader.
        """
        if self._process == os.getpid() and self._lock.acquire(blocking=False):
            try:
                self._reclaim()
                self._free_idle()
            finally:
                self._lock.release()


def address_of(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class PinnedPool(Pool):
    """Lends page-locked host memory as NumPy arrays."""

    def __init__(self, context: _core.CudaContext, set_fence: Callable[[], Fence]) -> None:
        super().__init__(context.allocate_pinned, context.free_pinned, set_fence)

    def array(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return self.take(size).bytes(size).view(dtype).reshape(shape)

    def empty(self, shape: Sequence[int], dtype: DTypeLike, /) -> Array:
        """Works like `_core.Pool.empty`. For many arrays, call `reclaim` once and then `array`."""
        self.reclaim()
        return self.array(shape, dtype)

    def holds(self, array: Array) -> bool:
        """Returns whether the array starts at the start of one of this pool's blocks."""
        return address_of(array) in self._lent
