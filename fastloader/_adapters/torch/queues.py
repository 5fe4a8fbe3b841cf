"""Gives torch's iterator and its workers queues that cost a system call or two for a message.

A queue of `multiprocessing` hands each message to a thread, and takes several locks that the
processes share. These use a socket that keeps packets whole, and so need neither.
"""

from __future__ import annotations

import errno
import os
import pickle
import queue
import select
import socket
import struct
import threading
from collections import deque
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

from ..._base.system import system

_PACKET_BYTES = 32 << 10
# A packet says which process sent it, and whether it ends a message.
_HEADER = struct.Struct("i?")
# Where Linux says that a send would block, macOS says that it has no buffers.
_NO_ROOM = errno.EAGAIN, errno.ENOBUFS


class PacketSocket(socket.socket):
    """Never blocks, and closes with its last reference, so never under a thread that uses it."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(socket.AF_UNIX, system.PACKETS, 0, descriptor)
        self.setblocking(False)

    def __del__(self) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherited_socket, (DupFd(self.fileno()),)


def _inherited_socket(handle: Any) -> PacketSocket:
    end = PacketSocket(handle.detach())
    end.set_inheritable(False)
    return end


def socket_pair() -> tuple[PacketSocket, PacketSocket]:
    first, second = system.packet_sockets()
    return PacketSocket(first.detach()), PacketSocket(second.detach())


class Queue:
    """Has one reader and any number of writing processes. `put` never waits for the reader."""

    def __init__(self, ends: tuple[PacketSocket, PacketSocket] | None = None) -> None:
        self._ends: tuple[PacketSocket, PacketSocket] | None = ends or socket_pair()
        self._beginnings: dict[int, list[bytes]] = {}  # These are unfinished messages, by sender.
        self._received: deque[bytes] = deque()
        self._unsent: deque[bytes] = deque()
        self._lock = threading.RLock()  # It guards `_unsent` and `_has_thread`.
        self._has_thread = False
        self._arrivals = select.poll()
        self._arrivals.register(self._ends[0], select.POLLIN)

    def __reduce__(self) -> tuple[Any, ...]:
        return Queue, (self._ends,)

    def put(self, value: Any) -> None:
        data, sender = ForkingPickler.dumps(value), os.getpid()
        packets = []
        while len(data) > _PACKET_BYTES:
            packets.append(_HEADER.pack(sender, False) + data[:_PACKET_BYTES])
            data = data[_PACKET_BYTES:]
        packets.append(_HEADER.pack(sender, True) + data)
        with self._lock:
            self._unsent.extend(packets)
            if not self._has_thread and not self._flush():
                threading.Thread(
                    target=self._send_later, name="fastloader-put", daemon=True
                ).start()
                self._has_thread = True

    def _flush(self) -> bool:
        """Sends what the socket has room for, and returns whether nothing is left to send."""
        while self._unsent and (ends := self._ends):
            packet = self._unsent.popleft()  # Ctrl-C may lose a packet, but never repeats one.
            try:
                ends[1].send(packet)
            except OSError as error:
                if error.errno not in _NO_ROOM:
                    raise
                self._unsent.appendleft(packet)
                return False
        return True

    def _send_later(self) -> None:
        while ends := self._ends:
            system.wait_for_room(ends[1])
            with self._lock:
                if self._flush():
                    self._has_thread = False
                    return

    def _receive(self, timeout: float | None) -> bool:
        """Takes in one packet, or returns False if none comes in time."""
        if (ends := self._ends) is None:
            raise ValueError("the queue is closed")
        if not self._arrivals.poll(None if timeout is None else 1e3 * timeout):
            return False
        packet = ends[0].recv(_HEADER.size + _PACKET_BYTES)
        sender, is_last = _HEADER.unpack_from(packet)
        content = packet[_HEADER.size :]
        if not is_last:
            self._beginnings.setdefault(sender, []).append(content)
        elif sender in self._beginnings:
            self._received.append(b"".join([*self._beginnings.pop(sender), content]))
        else:
            self._received.append(content)
        return True

    def get(self, timeout: float | None = None) -> Any:
        while not self._received:
            if not self._receive(timeout):
                raise queue.Empty
        return pickle.loads(self._received.popleft())

    def has_arrivals(self) -> bool:
        """Whether a packet waits in the socket. Any process may ask."""
        return bool(self._arrivals.poll(0))

    def qsize(self) -> int:
        """Only the reader may ask."""
        while self._receive(0):
            pass
        return len(self._received)

    def cancel_join_thread(self) -> None:
        """No process waits for its unsent messages as it ends."""

    def close(self) -> None:
        self._ends = None


class _Event:
    """Is set once a message lies in a queue that nobody reads.

    It has no lock, which a terminated worker could take with it.
    """

    def __init__(self, channel: Queue) -> None:
        self._channel = channel

    def set(self) -> None:
        if not self.is_set():
            self._channel.put(None)

    def is_set(self) -> bool:
        return self._channel.has_arrivals()


class Context:
    """Stands in for the `multiprocessing` context from which torch's iterator takes its parts.

    It appends the queues that it makes to `queues`.
    """

    def __init__(self, context: Any, queues: list[Queue]) -> None:
        self._context, self._queues = context, queues

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def Queue(self) -> Queue:
        self._queues.append(Queue())
        return self._queues[-1]

    def Event(self) -> _Event:
        return _Event(self.Queue())
