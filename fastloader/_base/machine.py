"""Finds the cores and the memory that this process may use, within its container's limits."""

import math

from .launchers import local_ranks
from .system import system


def usable_cpus() -> int:
    """Returns this rank's share of the cores. A rank that is bound to some cores gets those."""
    share = math.floor(system.container_cpus() / local_ranks() + 0.5)
    return max(min(system.allowed_cpus(), share), 1)


def memory_limit() -> int:
    """Returns the bytes of memory that all the ranks on this machine may use together."""
    return system.container_memory()


def memory_share() -> int:
    """Returns this rank's share of the memory limit, in bytes."""
    return memory_limit() // local_ranks()
