"""The versions for macOS. They also run on Linux, where they are tested.

interface.py says what each does. POSIX has no table of processes, so psutil reads that.
"""

import _posixshmem
import contextlib
import os
import socket
import sys
import threading
import time
from collections.abc import Iterable, Sequence

import psutil

USER_CACHES = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
PACKETS = socket.SOCK_DGRAM  # A local socket loses none, and keeps their order.
CLOSE_ON_EXEC = 0

# By default macOS takes packets of 2 KiB, and holds two of them.
_SOCKET_BYTES = 1 << 20
_RETRY_SECONDS = 0.002
_NOT_KNOWN = psutil.Error, OSError


def allowed_cpus() -> int:
    return os.cpu_count() or 1


def container_cpus() -> float:
    return allowed_cpus()


def container_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def resident_bytes() -> int:
    with contextlib.suppress(*_NOT_KNOWN):
        return int(psutil.Process().memory_info().rss)
    return 0


def worker_times(tasks: Sequence[int]) -> dict[int, tuple[int, int]]:
    """No wait for a core is counted, and threads are known only all together."""
    if not {thread.native_id for thread in threading.enumerate()}.isdisjoint(tasks):
        return {os.getpid(): (time.process_time_ns() - time.thread_time_ns(), 0)}
    times = {}
    for task in tasks:
        with contextlib.suppress(*_NOT_KNOWN):
            spent = psutil.Process(task).cpu_times()
            times[task] = round(1e9 * (spent.user + spent.system)), 0
    return times


def keep_freed_memory() -> None:
    """POSIX has no setting for it."""


def shared_file(name: str) -> int:
    """The public SharedMemory would keep two descriptors open, and start a tracking process."""
    path = f"/{name}{os.urandom(6).hex()}"  # macOS allows 31 characters.
    descriptor: int = _posixshmem.shm_open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    _posixshmem.shm_unlink(path)
    return descriptor


def room_for_torch_to_share() -> int:
    return int(psutil.virtual_memory().available)


def packet_sockets() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair(socket.AF_UNIX, PACKETS)
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BYTES)
    return ends


def wait_for_room(sender: socket.socket) -> None:
    """macOS calls a datagram socket writable even while its peer is full."""
    time.sleep(_RETRY_SECONDS)


def descriptor_paths() -> dict[int, str | None]:
    """Opening /dev/fd/N on macOS would only duplicate the descriptor, which shares its position."""
    paths: dict[int, str | None] = dict.fromkeys(map(int, os.listdir("/dev/fd")))
    with contextlib.suppress(*_NOT_KNOWN):
        for file in psutil.Process().open_files():
            with contextlib.suppress(OSError):  # Another file may have taken the name since.
                if os.path.samestat(os.stat(file.path), os.fstat(file.fd)):
                    paths[file.fd] = file.path
    return paths


def process_ids() -> list[int]:
    return [pid for pid in psutil.pids() if pid]  # To `getsid` and `kill`, 0 means the caller.


def parent_and_session(pid: int) -> tuple[int, int] | None:
    with contextlib.suppress(*_NOT_KNOWN):
        process = psutil.Process(pid)
        if process.status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
            return process.ppid(), os.getsid(pid)
    return None


def _joined(words: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(word) + b"\0" for word in words)


def command_line(pid: int) -> bytes:
    with contextlib.suppress(*_NOT_KNOWN):
        return _joined(psutil.Process(pid).cmdline())
    return b""


def environment(pid: int) -> bytes:
    with contextlib.suppress(*_NOT_KNOWN):
        return _joined(map("=".join, psutil.Process(pid).environ().items()))
    return b""


def has_terminal(pid: int) -> bool | None:
    with contextlib.suppress(*_NOT_KNOWN):
        return psutil.Process(pid).terminal() is not None
    return None
