"""Does the command's work inside a script's process, and answers through a folder."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ..._base import stack
from ..loaders import facts_of
from ..output import CommandError, UsageError, describe, save_json
from .arguments import Script
from .drawing import draw_loader
from .functions import import_function, loader_of
from .measuring import measure_loader
from .processes import end_processes
from .trap import Trap

# These are the files in the folder.
REQUEST, ANSWER = "request.json", "answer.json"
LOCK, STARTED, CAUGHT = "lock", "started", "caught"
NAME_A_FUNCTION = "FILE.py:FUNCTION names a function that returns a dataset or a loader"

_TASKS: dict[str, Callable[..., dict[str, Any]]] = {"bench": measure_loader, "preview": draw_loader}


def _users_line() -> str | None:
    """Returns the innermost line of the user's that is in a file, which `python -c` code is not."""
    lines = map(stack.line_of, filter(stack.is_users, stack.frames()))
    return next((os.path.basename(line) for line in lines if not line.startswith("<")), None)


def _wait_to_be_killed() -> NoReturn:
    """An exception or an exit would run the script's handlers, which may save a checkpoint."""
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(60)


class Agent:
    """Is made as each of the script's Python processes starts. The first to reach a batch works."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        request = json.loads((self._folder / REQUEST).read_bytes())
        self._script = Script(**request["script"])
        self._task, self._settings = _TASKS[request["task"]], request["settings"]
        self._for_dataset = request["for_dataset"]
        self._at_batch: Callable[[Any], None] = self._work_on
        self._trap = Trap(lambda loader: self._at_batch(loader), self._at_training)
        self._is_spawned = not (self._is_first_to(STARTED) or os.getppid() == request["command"])
        if not self._is_spawned:
            threading.Thread(target=self._end_with_the_command, daemon=True).start()

    def _is_first_to(self, event: str) -> bool:
        """Whether no other process or thread of the script has got here before."""
        with contextlib.suppress(OSError):
            (self._folder / event).touch(exist_ok=False)
            return True
        return False

    def _end_with_the_command(self) -> None:
        """Cleans up in place of a command that has been killed, which releases its lock."""
        with open(self._folder / LOCK, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        if not os.fork():  # Only another process can stop this one along with the rest.
            end_processes(os.getsid(0), str(self._folder))
            shutil.rmtree(self._folder, ignore_errors=True)
            os._exit(0)

    def _answer(self, work: Callable[[], dict[str, Any]]) -> NoReturn:
        if not self._is_first_to(CAUGHT):
            _wait_to_be_killed()
        try:
            self._trap.remove()
            self._leave_new_processes_alone()
            warnings.simplefilter("ignore")
            answer = work()
        except CommandError as error:
            answer = {"error": str(error), "status": error.status}
        except BaseException as error:
            answer = {"error": describe(error), "status": CommandError.status}
        try:
            save_json(str(self._folder / ANSWER), answer)
        except BaseException:
            traceback.print_exc()
            os.killpg(0, signal.SIGKILL)
        _wait_to_be_killed()

    def _leave_new_processes_alone(self) -> None:
        """A spawned worker must start as quickly as it does without the command."""
        folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        os.environ["PYTHONPATH"] = os.pathsep.join(f for f in folders if f != str(self._folder))

    def _refuse(self, message: str) -> NoReturn:
        self._answer(lambda: {"error": message, "status": UsageError.status})

    def _work_on(self, loader: Any) -> NoReturn:
        def work() -> dict[str, Any]:
            place = {"line": _users_line(), "is_spawned": self._is_spawned}
            found = {"loader": vars(facts_of(loader)), **place}
            return found | self._task(loader, str(self._folder), **self._settings)

        self._answer(work)

    def _at_training(self) -> NoReturn:
        self._refuse(f"it began to train without a DataLoader, and was stopped; {NAME_A_FUNCTION}")

    def _at_import(self, loader: Any) -> NoReturn:
        self._refuse(
            f"importing the file already takes a batch, at {_users_line()}; put that code under "
            '`if __name__ == "__main__":`, or give the file without a function'
        )

    def call_function(self) -> NoReturn:
        """Is the whole program for FILE.py:FUNCTION. What the user's code raises ends it."""
        try:
            self._at_batch = self._at_import
            function = import_function(self._script)
            self._at_batch = lambda loader: None  # It may read its data, as for their mean.
            loader = loader_of(function(), self._script, **self._for_dataset)
        except UsageError as error:
            self._refuse(str(error))
        # This finds the DataLoader inside a framework's wrapper too.
        self._at_batch = self._work_on
        next(iter(loader), None)
        self._refuse(f"it returned a {type(loader).__name__} that reads from no DataLoader")
