"""What a process holds."""

import ctypes
import functools
import os
import time


def threads():
    return len(os.listdir("/proc/self/task"))


def descriptors(process="self"):
    return len(os.listdir(f"/proc/{process}/fd"))


def resident_bytes(process="self"):
    """Leaves out the pages of files: the system drops those at will, which would hide a leak."""
    with open(f"/proc/{process}/status") as file:
        kept = [line for line in file if line.startswith(("RssAnon", "RssShmem"))]
    return sum(int(line.split()[1]) << 10 for line in kept)


class _Mallinfo(ctypes.Structure):
    _names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in _names.split()]


@functools.cache
def _libc():
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = _Mallinfo
    return libc


def allocated_bytes():
    """All that malloc has given out to any library, and not got back."""
    heap = _libc().mallinfo2()
    return heap.uordblks + heap.hblkhd


def return_free_memory():
    """malloc keeps tens of megabytes of freed memory, more or less from one moment to the next."""
    _libc().malloc_trim(0)


def settled(measure, expected, seconds=3):
    """The measure, once it is as expected or has had its time: threads take a moment to end."""
    deadline = time.monotonic() + seconds
    while (found := measure()) != expected and time.monotonic() < deadline:
        time.sleep(0.001)
    return found


def wait_for_ending_threads():
    """A Python thread is joined a moment before the system's thread ends and frees its memory."""
    time.sleep(0.2)
