"""The versions for Linux. interface.py says what each does."""

import contextlib
import ctypes
import errno
import math
import os
import re
import select
import shutil
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

from ... import _core

USER_CACHES = "~/.cache"
PACKETS = socket.SOCK_SEQPACKET
CLOSE_ON_EXEC: int = socket.MSG_CMSG_CLOEXEC

_POLL_MS = 200
_MFD_CLOEXEC = 1
_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# These are glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, as high as it ever raises them itself.
_MALLOC_OPTIONS = {-1: 64 << 20, -3: 32 << 20}
_MALLOC_VARIABLES = "TRIM_THRESHOLD", "MMAP_THRESHOLD", "TOP_PAD", "MMAP_MAX"


def _read_bytes(*parts: str | Path) -> bytes:
    """Each epoch reads a dozen of these files, which would take a millisecond through pathlib."""
    try:
        with open(os.path.join(*parts), "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def _read(*parts: str | Path) -> str:
    return os.fsdecode(_read_bytes(*parts)).strip()


def _groups(controller: str) -> Iterator[str]:
    """Yields the folders of our cgroup and then of its ancestors, whose limits all apply.

    A container often sees only its own cgroup, mounted where the root would be.
    """
    for line in _read(_MEMBERSHIPS).splitlines():
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            root = f"{_CGROUPS}/{controller}" if controllers else str(_CGROUPS)
            folders = [folder for folder in name.split("/") if folder]
            yield from ("/".join([root, *folders[:n]]) for n in range(len(folders), -1, -1))


def _cpu_quota() -> float:
    cores = math.inf
    for group in _groups("cpu"):
        text = _read(group, "cpu.max") or (
            f"{_read(group, 'cpu.cfs_quota_us')} {_read(group, 'cpu.cfs_period_us')}"
        )
        if quota := re.fullmatch(r"([0-9]+) ([1-9][0-9]*)", text):
            cores = min(cores, int(quota[1]) / int(quota[2]))
    return cores


def _cpuset_size() -> int:
    """Counts the container's cores, among which a launcher may have divided its ranks."""
    for group in _groups("cpuset"):
        text = _read(group, "cpuset.cpus.effective") or _read(group, "cpuset.cpus")
        if spans := re.findall(r"([0-9]+)(?:-([0-9]+))?", text):
            return sum(int(last or first) - int(first) + 1 for first, last in spans)
    return os.cpu_count() or 1


def allowed_cpus() -> int:
    return len(os.sched_getaffinity(0))


def container_cpus() -> float:
    return min(max(_cpuset_size(), allowed_cpus()), _cpu_quota())


def container_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups("memory"):
        text = _read(group, "memory.max") or _read(group, "memory.limit_in_bytes")
        if text.isdecimal():
            limits.append(int(text))
    return min(limits)


def resident_bytes() -> int:
    pages = _read("/proc/self/statm").split()
    return int(pages[1]) * os.sysconf("SC_PAGE_SIZE") if pages else 0


def worker_times(tasks: Sequence[int]) -> dict[int, tuple[int, int]]:
    return {task: times for task in tasks if (times := _core.task_times(task))}


def keep_freed_memory() -> None:
    """glibc would give each batch's samples back to the kernel, and fault them in for the next."""
    is_tuned = any(f"MALLOC_{name}_" in os.environ for name in _MALLOC_VARIABLES)
    if is_tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in _MALLOC_OPTIONS.items():
            mallopt(option, value)


def shared_file(name: str) -> int:
    """It takes no room in /dev/shm, which is small in a container."""
    # A Python that was built for an old glibc, as conda's are, has no os.memfd_create.
    create = getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None)
    descriptor: int = create(name.encode(), _MFD_CLOEXEC) if create else -1
    if descriptor < 0:
        code = ctypes.get_errno() if create else errno.ENOSYS
        raise OSError(code, os.strerror(code))
    return descriptor


def room_for_torch_to_share() -> int:
    return shutil.disk_usage("/dev/shm").free


def packet_sockets() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, PACKETS)


def wait_for_room(sender: socket.socket) -> None:
    room = select.poll()
    room.register(sender, select.POLLOUT)
    room.poll(_POLL_MS)


def descriptor_paths() -> dict[int, str | None]:
    return {int(name): f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")}


def process_ids() -> list[int]:
    with contextlib.suppress(FileNotFoundError):  # A sandbox may not mount it.
        return [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    return []


def parent_and_session(pid: int) -> tuple[int, int] | None:
    fields = _read_bytes(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return (int(fields[1]), int(fields[3])) if fields and fields[0] not in b"ZX" else None


def command_line(pid: int) -> bytes:
    return _read_bytes(f"/proc/{pid}/cmdline")


def environment(pid: int) -> bytes:
    return _read_bytes(f"/proc/{pid}/environ")


def has_terminal(pid: int) -> bool | None:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/0").startswith("/dev/pts/")
    return None
