"""Runs a dataset in a forked copy of this process, so that the original notices nothing."""

from __future__ import annotations

import contextlib
import fcntl
import multiprocessing
import os
import signal
import stat
import tempfile
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NoReturn, TypeVar

from .._base.config import Config
from .._base.errors import portable
from .._base.frameworks import loaded
from .._base.system import system
from ..datasets._source import Source

Result = TypeVar("Result")

_LARGEST_COPY = 256 << 20
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND


def rehearse(source: Source, config: Config, task: Callable[[], Result], seconds: float) -> Result:
    """Returns or raises what `task` does in the copy, which is set up as a worker would be."""

    def as_worker() -> Result:
        _become_worker(source, config)
        return task()

    return in_forked_copy(as_worker, seconds)


def in_forked_copy(task: Callable[[], Result], seconds: float | None) -> Result:
    """Returns or raises what `task` does in the copy, whose output is discarded."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with receiver:
        with sender, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They warn of deadlocks, which the time limit ends.
            if not (child := os.fork()):
                _serve(sender, task)
        try:
            if not receiver.poll(seconds):
                raise TimeoutError(f"the dataset's samples took more than {seconds:g} seconds")
            result: Result
            error, result = receiver.recv()
        except EOFError:
            raise RuntimeError("the process that made the dataset's samples died") from None
        finally:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    if error is not None:
        raise error from RuntimeError(result)
    return result


def _serve(sender: Connection, task: Callable[[], Any]) -> NoReturn:
    try:
        _detach_descriptors(sender.fileno())
        sender.send((None, task()))
    except Exception as error:
        sender.send((portable(error), traceback.format_exc()))
    finally:
        os._exit(0)


def _become_worker(source: Source, config: Config) -> None:
    if (torch := loaded("torch")) is not None:
        torch.set_num_threads(1)  # OpenMP's threads stayed behind in the parent.
    if config.dataset_copies:
        from .._adapters.torch.iterators import pose_as_worker  # It imports torch.

        pose_as_worker(source.samples, config.num_workers)
    if config.num_workers and config.worker_init_fn is not None:
        config.worker_init_fn(0)


def _copy_of(descriptor: int) -> int:
    """Stands in for a file that has no path. Reading fails if it is too large to copy."""
    if (size := os.fstat(descriptor).st_size) <= _LARGEST_COPY:
        with contextlib.suppress(OSError), tempfile.TemporaryFile() as copy:
            copy.write(os.pread(descriptor, size, 0))
            copy.flush()
            return os.dup(copy.fileno())
    return os.open(os.devnull, os.O_WRONLY)


def _detach_descriptors(kept: int) -> None:
    """A child shares its parent's positions in files, and could read from its pipes and sockets.

    Each file is opened anew. Pipes, sockets and what is only written to lead nowhere.
    """
    for descriptor, path in system.descriptor_paths().items():
        with contextlib.suppress(OSError):  # One of them was the listing's own.
            mode, flags = os.fstat(descriptor).st_mode, fcntl.fcntl(descriptor, fcntl.F_GETFL)
            is_output = descriptor <= 2 or flags & os.O_ACCMODE == os.O_WRONLY
            if descriptor == kept:
                continue
            if is_output or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                own = os.open(os.devnull, os.O_RDWR)
            elif stat.S_ISREG(mode):
                own = os.open(path, flags & _KEPT_FLAGS) if path else _copy_of(descriptor)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            else:
                continue
            os.dup2(own, descriptor, inheritable=descriptor <= 2)
            os.close(own)
