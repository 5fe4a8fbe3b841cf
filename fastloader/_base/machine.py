"""What this process may use of the machine: cores and memory, within its container's limits."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from .launchers import local_ranks

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""


def _groups(controller: str) -> Iterator[Path]:
    """The folders of our cgroup and its ancestors, whose limits all apply; innermost first.

    A container often sees only the last, mounted where the root would be.
    """
    for line in _read(_MEMBERSHIPS).splitlines():
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            root = _CGROUPS / controller if controllers else _CGROUPS
            group = Path(name.lstrip("/"))
            yield from (root / folder for folder in (group, *group.parents))


def _cpu_quota() -> float:
    cores = math.inf
    for group in _groups("cpu"):
        text = _read(group / "cpu.max") or (
            f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        )
        if quota := re.fullmatch(r"([0-9]+) ([1-9][0-9]*)", text):
            cores = min(cores, int(quota[1]) / int(quota[2]))
    return cores


def _container_cpus() -> int:
    """The cores that a launcher can have bound its ranks to."""
    for group in _groups("cpuset"):
        text = _read(group / "cpuset.cpus.effective") or _read(group / "cpuset.cpus")
        if spans := re.findall(r"([0-9]+)(?:-([0-9]+))?", text):
            return sum(int(last or first) - int(first) + 1 for first, last in spans)
    return os.cpu_count() or 1


def usable_cpus() -> int:
    """This rank's share of the cores. A rank that is bound to its share is not divided again."""
    allowed = len(os.sched_getaffinity(0))
    shared = min(max(_container_cpus(), allowed), _cpu_quota())
    return max(min(allowed, math.floor(shared / local_ranks() + 0.5)), 1)


def memory_limit() -> int:
    """In bytes, for all the ranks on the machine together."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups("memory"):
        text = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if text.isdecimal():
            limits.append(int(text))
    return min(limits)


def memory_share() -> int:
    """This rank's part of the limit."""
    return memory_limit() // local_ranks()


def resident_bytes() -> int:
    """Of this process, or 0 where the system does not tell."""
    pages = _read(Path("/proc/self/statm")).split()
    return int(pages[1]) * os.sysconf("SC_PAGE_SIZE") if pages else 0
