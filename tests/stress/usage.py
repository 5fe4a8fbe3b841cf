"""What a process holds."""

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


def settled(measure, expected, seconds=3):
    """The measure, once it is as expected or has had its time: threads take a moment to end."""
    deadline = time.monotonic() + seconds
    while (found := measure()) != expected and time.monotonic() < deadline:
        time.sleep(0.001)
    return found


def wait_for_ending_threads():
    """A Python thread is joined a moment before the system's thread ends and frees its memory."""
    time.sleep(0.2)
