"""This process's place in its job, as the process group or the launcher tells it."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import re
from typing import NamedTuple

from .frameworks import loaded
from .system import system

_TORCH = ("RANK", "WORLD_SIZE")
_PMI = ("PMI_RANK", "PMI_SIZE")
_MPI = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    _PMI,
)
_RANKS_WITHOUT_SIZE = ("PMI_RANK", "PMIX_RANK", "PALS_RANKID")
_MPI_LOCAL_SIZES = (
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PMI_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
)
# SLURM gives higher numbers to a batch script and to salloc's shell.
_LAST_ORDINARY_STEP = 0xFFFFFFF0
_ADVICE = "Give the loader rank and world_size, or initialise torch.distributed before using it"


class World(NamedTuple):
    rank: int = 0
    size: int = 1


class _Claim(NamedTuple):
    """What one launcher says."""

    world: World
    variables: str


def process_group() -> World | None:
    group = loaded("torch.distributed")
    if group is not None and group.is_available() and group.is_initialized():
        return World(group.get_rank(), group.get_world_size())
    return None


def _number(name: str) -> int | None:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else None


def _claim(rank_name: str, size_name: str) -> _Claim | None:
    rank, size = os.environ.get(rank_name), os.environ.get(size_name)
    if not (rank and size):
        return None
    if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
        raise ValueError(f"{rank_name}={rank} is not a rank among {size_name}={size}")
    return _Claim(World(int(rank), int(size)), f"{rank_name}={rank} of {size_name}={size}")


def _is_in_slurm_shell() -> bool:
    """Whether this program was typed into the shell of `srun --pty`."""
    if "SLURM_PTY_PORT" not in os.environ or (task := _number("SLURM_TASK_PID")) == os.getpid():
        return False
    # An srun inside that shell passes the variable on, but gives its own tasks no terminal.
    return task is None or system.has_terminal(task) is not False


def _is_alone_in_slurm() -> bool:
    """A job's script and its shell are told the count of tasks too, but run only once."""
    if os.environ.get("SLURM_PROCID") != "0":
        return False
    if (step := _number("SLURM_STEP_ID")) is None and "SLURM_JOB_ID" in os.environ:
        return True
    return (step or 0) > _LAST_ORDINARY_STEP or _is_in_slurm_shell()


def _outer_claims() -> list[_Claim]:
    """Returns MPI's, or else SLURM's: under mpirun, SLURM's variables describe MPI's daemons."""
    size_name = "SLURM_STEP_NUM_TASKS" if os.environ.get("SLURM_STEP_NUM_TASKS") else "SLURM_NTASKS"
    mpi = {names: claim for names in _MPI if (claim := _claim(*names))}
    # srun sets PMI's variables too. MPICH's and Intel's mpirun add MPI_LOCALNRANKS to them.
    slurm_world = _number("SLURM_PROCID"), _number(size_name)
    if _PMI in mpi and mpi[_PMI].world == slurm_world and "MPI_LOCALNRANKS" not in os.environ:
        del mpi[_PMI]
    if mpi or _is_alone_in_slurm():
        return list(mpi.values())
    return [slurm] if (slurm := _claim("SLURM_PROCID", size_name)) else []


def _lies_within(inner: World, outer: World) -> bool:
    """Whether each outer rank may have started an equal number of the inner ones."""
    each, rest = divmod(inner.size, outer.size)
    return rest == 0 and inner.rank // each == outer.rank


def launched_world() -> World | None:
    """Returns what the innermost launcher says. Raises ValueError if that is not clear."""
    inner = _claim(*_TORCH)
    # Whatever sets these started the ranks itself, perhaps as a task of SLURM's or MPI's.
    if inner and ("TORCHELASTIC_RUN_ID" in os.environ or "LOCAL_WORLD_SIZE" in os.environ):
        return inner.world
    claims = _outer_claims()
    if inner:
        claims = [inner, *(c for c in claims if not _lies_within(inner.world, c.world))]
    for other in claims[1:]:
        if other.world != claims[0].world:
            raise ValueError(
                f"the launchers disagree about this process: {claims[0].variables}, but "
                f"{other.variables}. {_ADVICE}"
            )
    if claims:
        return claims[0].world
    for name in _RANKS_WITHOUT_SIZE:
        if (rank := _number(name)) is not None and (rank or not _is_alone_in_slurm()):
            raise ValueError(f"{name}={rank}, but nothing tells the count of ranks. {_ADVICE}")
    return None


def process_world() -> World:
    """For a loader that does not share out its samples, and so must not fail over its rank."""
    with contextlib.suppress(ValueError):
        return process_group() or launched_world() or World()
    return World()


def _slurm_tasks() -> int:
    """From a list like "4(x2),3", which srun sets and a plain batch script lacks."""
    remaining = _number("SLURM_NODEID") or 0
    listed = "" if _is_alone_in_slurm() else os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    for tasks, nodes in re.findall(r"([0-9]+)(?:\(x([0-9]+)\))?", listed):
        remaining -= int(nodes or 1)
        if remaining < 0:
            return int(tasks)
    return 1


def _parent_and_command(pid: int) -> tuple[int, bytes] | None:
    """The command is without its numbers, since each spawned process is given other pipes."""
    family = system.parent_and_session(pid)
    return (family[0], re.sub(rb"[0-9]+", b"", system.command_line(pid))) if family else None


@functools.cache
def _siblings(pid: int, world_size: int) -> int:
    """Counts the processes that were started as this one was, again once they form a group."""
    own = _parent_and_command(pid)
    count = sum(_parent_and_command(other) == own for other in system.process_ids())
    return min(count, world_size or count) if own else 1


def _unannounced_local_ranks() -> int:
    """Lightning and torch.multiprocessing.spawn do not say how many ranks they start here."""
    size = group.size if (group := process_group()) else _number("WORLD_SIZE") or 0
    if size and re.fullmatch(r"localhost|127\.[0-9.]+|::1", os.environ.get("MASTER_ADDR", "")):
        return size
    # The workers of a pool or a loader are daemons, and ranks are not.
    if multiprocessing.parent_process() and not multiprocessing.current_process().daemon:
        return _siblings(os.getpid(), size)
    if size and (local_rank := _number("LOCAL_RANK")) is not None:
        torch = loaded("torch")
        return min(size, max(torch.cuda.device_count() if torch else 0, local_rank + 1))
    return 1


def local_ranks() -> int:
    """How many ranks of this job run on this machine."""
    # torchrun's count comes first, since it may itself be the one task that SLURM or MPI started.
    if count := _number("LOCAL_WORLD_SIZE"):
        return count
    count = next(filter(None, map(_number, _MPI_LOCAL_SIZES)), None) or _slurm_tasks()
    return count if count > 1 else _unannounced_local_ranks()
