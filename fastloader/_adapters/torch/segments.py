"""The shared memory that a worker process lends to the consumer, and uses again.

A segment is an anonymous file, so it takes no room in /dev/shm. Its descriptor is sent as it is
made, and both sides then keep only a mapping. The consumer gives a segment back through its first
byte, once no view of it is left. A segment that was in use when either process forked is never
written again, because the child shares its pages and may hold the batch for any length of time.
"""

from __future__ import annotations

import array
import contextlib
import os
import socket
import struct
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ... import _core
from ..._base.dtypes import Array
from ..._base.system import system
from .queues import PacketSocket, socket_pair

SMALL_BYTES = 32 << 10  # Less than this is quicker to copy than to lend.
_HEADER_BYTES = 256
# A process may have only so many mappings. Once the consumer holds this many segments of a worker,
# it copies the next ones and gives them back at once.
_MAX_BORROWED = 128
# It does the same once it holds this many in all, since each epoch may have new workers.
_MAX_BORROWED_IN_ALL = 16_384
_MAX_SEGMENTS = 2 * _MAX_BORROWED
_IDLE_BATCHES = 32  # A segment that goes unused for this many batches may be freed.

# The values of a segment's first byte. The consumer's store_flag pairs with the worker's load_flag,
# so the worker writes only after all that the consumer did with the last batch.
_FREE, _LENT, _RETIRED = range(3)
# A descriptor is sent with the numbers of its worker and of its segment.
_NAME = struct.Struct("qq")

_forks = 0
_loans: set[int] = set()  # It has the id of each mapping that a batch uses in this process.


def _count_fork() -> None:
    global _forks
    _forks += 1


# It is counted on both sides of the fork, since another thread may take a segment in between.
os.register_at_fork(before=_count_fork, after_in_parent=_count_fork, after_in_child=_count_fork)


def private_bytes(size: int) -> Array:
    """Returns torch's own memory, which has the alignment that its kernels prefer."""
    memory: Array = torch.empty(size, dtype=torch.uint8, device="cpu").numpy()
    return memory


def _body(memory: memoryview, size: int) -> Array:
    """Every view of the result keeps that very array alive."""
    return np.frombuffer(memory, np.uint8, size, _HEADER_BYTES)


class Segment:
    """The worker's side of a segment.

    Attributes:
        taken_at: The worker's count of batches when it last wrote here.
    """

    def __init__(self, number: int, memory: memoryview) -> None:
        self.number, self._memory = number, memory
        self.address: int = _body(memory, 1).ctypes.data
        self.taken_at = 0
        self._body: Callable[[], Array | None] = lambda: None
        self._forks = _forks

    @property
    def is_idle(self) -> bool:
        return _core.load_flag(self._memory) != _LENT and self._body() is None

    @property
    def is_retired(self) -> bool:
        return _core.load_flag(self._memory) == _RETIRED or self._forks != _forks

    def take(self, size: int) -> Array:
        body = _body(self._memory, size)
        self._body = weakref.ref(body)
        return body

    def lend(self) -> bool:
        """Returns False if the consumer has the segment already, or has dropped it for good."""
        if is_free := _core.load_flag(self._memory) == _FREE:
            _core.store_flag(self._memory, _LENT)
        return is_free

    def take_back(self) -> None:
        """Undoes `lend`, for a message that will not be sent."""
        _core.store_flag(self._memory, _FREE)


class Lender:
    """Holds a worker's segments. The dataset's own threads may allocate too."""

    def __init__(self, worker: int, descriptors: PacketSocket) -> None:
        self.worker, self._descriptors = worker, descriptors
        # Sizes are powers of two, so shapes may vary. Pages that are never written cost nothing.
        self._by_power: defaultdict[int, list[Segment]] = defaultdict(list)
        self._by_address: dict[int, Segment] = {}
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._made = self._batches = 0
        self._dropped: list[int] | None = None  # It is None while the consumer has no news to get.

    @property
    def is_unused(self) -> bool:
        """Whether it has yet to make a segment, and so has no news and nothing to free."""
        return not self._made

    def _make(self, power: int) -> Segment:
        descriptor = system.shared_file("fastloader-batch")
        try:
            os.ftruncate(descriptor, _HEADER_BYTES + (1 << power))
            self._made += 1
            segment = Segment(self._made, _core.map_shared(descriptor).data)
            socket.send_fds(self._descriptors, [_NAME.pack(self.worker, self._made)], [descriptor])
        finally:
            os.close(descriptor)
        self._by_power[power].append(segment)
        self._by_address[segment.address] = segment
        self._dropped = self._dropped or []
        return segment

    def _drop(self, power: int, segment: Segment) -> None:
        self._by_power[power].remove(segment)
        del self._by_address[segment.address]
        self._dropped = [*(self._dropped or ()), segment.number]

    def _find(self, size: int, may_exceed: bool) -> Segment | None:
        least = (size - 1).bit_length()
        for power in least, least + 1:
            for segment in tuple(self._by_power[power]):
                if segment.is_idle:
                    if not segment.is_retired:
                        return segment
                    self._drop(power, segment)
        if may_exceed or len(self._by_address) < _MAX_SEGMENTS:
            # Descriptors, mappings or the socket's room may run out. The queue then has the bytes.
            with contextlib.suppress(OSError):
                return self._make(least)
        return None

    def take(self, size: int, may_exceed: bool = False) -> tuple[Segment, Array] | None:
        """Returns a segment and its first bytes, which keep it from being taken again."""
        if os.getpid() != self._process:
            return None
        with self._lock:
            if (segment := self._find(size, may_exceed)) is None:
                return None
            segment.taken_at = self._batches
            return segment, segment.take(size)

    def allocate(self, size: int) -> Array:
        """Returns bytes of a segment if they are many and there is one, else plain memory."""
        taken = self.take(size) if size >= SMALL_BYTES else None
        return private_bytes(size) if taken is None else taken[1]

    def at(self, address: int) -> Segment | None:
        return self._by_address.get(address)

    def end_batch(self) -> list[int] | None:
        """Returns the news for `Borrower.update`, or None if no segment was made or dropped."""
        with self._lock:
            self._batches += 1
            if self._batches % _IDLE_BATCHES == 0:
                for power, segments in self._by_power.items():
                    for segment in tuple(segments):
                        if segment.is_idle and segment.taken_at < self._batches - _IDLE_BATCHES:
                            self._drop(power, segment)
            news, self._dropped = self._dropped, None
            return news


class Borrower:
    """Holds the consumer's mappings of the segments of one set of workers.

    Attributes:
        descriptors: The socket to which the workers send their segments.
    """

    def __init__(self) -> None:
        self._arriving, self.descriptors = socket_pair()
        self._mappings: dict[tuple[int, int], memoryview] = {}
        self._borrowed: defaultdict[int, set[int]] = defaultdict(set)

    def update(self, worker: int, dropped: Sequence[int]) -> None:
        """Maps all segments that have been sent, and forgets those that the worker has dropped."""
        with contextlib.suppress(BlockingIOError):
            while True:
                self._map_next()
        for number in dropped:
            self._mappings.pop((worker, number), None)

    def _map_next(self) -> None:
        descriptors = array.array("i")
        room = socket.CMSG_LEN(descriptors.itemsize)
        name, rights, *_ = self._arriving.recvmsg(_NAME.size, room, system.CLOSE_ON_EXEC)
        if not rights:
            raise RuntimeError("too many files are open to receive a batch; raise `ulimit -n`")
        descriptors.frombytes(rights[0][2])
        try:
            self._mappings[_NAME.unpack(name)] = _core.map_shared(descriptors[0]).data
        finally:
            os.close(descriptors[0])

    def borrow(self, worker: int, number: int, size: int) -> Array:
        """Returns the segment's bytes, which are the caller's for as long as any view lives."""
        memory, borrowed = self._mappings[worker, number], self._borrowed[worker]
        body = _body(memory, size)
        if len(borrowed) >= _MAX_BORROWED or len(_loans) >= _MAX_BORROWED_IN_ALL:
            copy = private_bytes(size)
            copy[:] = body
            _core.store_flag(memory, _FREE)
            return copy
        borrowed.add(number)
        _loans.add(id(memory))
        loan = weakref.ref(self), worker, number, memory, os.getpid(), _forks
        weakref.finalize(body, Borrower._give_back, *loan).atexit = False
        return body

    @staticmethod
    def _give_back(
        borrower: weakref.ref[Borrower],
        worker: int,
        number: int,
        memory: memoryview,
        process: int,
        forks: int,
    ) -> None:
        _loans.discard(id(memory))
        if os.getpid() != process or (self := borrower()) is None:
            return
        self._borrowed[worker].discard(number)
        if forks != _forks:
            self._mappings.pop((worker, number), None)
        _core.store_flag(memory, _FREE if forks == _forks else _RETIRED)

    def close(self) -> None:
        """Drops the mappings. One that a batch uses goes with that batch."""
        self._mappings.clear()
