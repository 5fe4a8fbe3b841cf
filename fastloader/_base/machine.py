"""Finds the cores and the memory that this process may use, within its container's limits."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from .launchers import local_ranks

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def _read(*parts: str | Path) -> str:
    """Each epoch reads a dozen of these files, which would take a millisecond through pathlib."""
    try:
        with open(os.path.join(*parts), "rb", buffering=0) as file:
            return os.fsdecode(file.readall()).strip()
    except OSError:
        return ""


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


def _container_cpus() -> int:
    """Counts the container's cores, among which a launcher may have divided its ranks."""
    for group in _groups("cpuset"):
        text = _read(group, "cpuset.cpus.effective") or _read(group, "cpuset.cpus")
        if spans := re.findall(r"([0-9]+)(?:-([0-9]+))?", text):
            return sum(int(last or first) - int(first) + 1 for first, last in spans)
    return os.cpu_count() or 1


def usable_cpus() -> int:
    """Returns this rank's share of the cores. A rank that is bound to some cores gets those."""
    allowed = len(os.sched_getaffinity(0))
    shared = min(max(_container_cpus(), allowed), _cpu_quota())
    return max(min(allowed, math.floor(shared / local_ranks() + 0.5)), 1)


def memory_limit() -> int:
    """Returns the bytes of memory that all the ranks on this machine may use together."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups("memory"):
        text = _read(group, "memory.max") or _read(group, "memory.limit_in_bytes")
        if text.isdecimal():
            limits.append(int(text))
    return min(limits)


def memory_share() -> int:
    """Returns this rank's share of the memory limit, in bytes."""
    return memory_limit() // local_ranks()


def resident_bytes() -> int:
    """Returns the resident memory of this process, or 0 where the system does not report it."""
    pages = _read("/proc/self/statm").split()
    return int(pages[1]) * os.sysconf("SC_PAGE_SIZE") if pages else 0
