"""Ends every process that a script has started, without letting any of them run on."""

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterable

from ..._base.system import system

# These delete the others' semaphores and shared memory, and then end by themselves.
_CLEANER = re.compile(rb"\.resource_tracker import main|torch_shm_manager")
_SECONDS_TO_END = 5


def _members(session: int, mark: bytes, known: set[int]) -> set[int]:
    pids = set(system.process_ids()) - {os.getpid()}
    return {
        pid
        for pid in pids
        if (facts := system.parent_and_session(pid))
        if facts[1] == session or facts[0] in known or mark in system.environment(pid)
    }


def _signal(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _wait_for(pids: set[int]) -> set[int]:
    """Returns those that have not ended in time."""
    deadline = time.monotonic() + _SECONDS_TO_END
    while (pids := set(filter(system.parent_and_session, pids))) and time.monotonic() < deadline:
        time.sleep(0.01)
    return pids


def end_processes(session: int, mark: str) -> None:
    """Kills the other processes of a session, and those that have left it.

    The latter are known by their parents, or by a text in their environment that is the script's
    alone. All are stopped first, since one that saw another die might save a checkpoint.
    """
    # A second Ctrl-C would leave them stopped for ever.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        found: set[int] = set()
        while new := _members(session, os.fsencode(mark), found) - found:
            _signal(new, signal.SIGSTOP)
            found |= new
        cleaners = {pid for pid in found if _CLEANER.search(system.command_line(pid))}
        _signal(found - cleaners, signal.SIGKILL)
        _signal(cleaners, signal.SIGCONT)
        _signal(_wait_for(found), signal.SIGKILL)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
