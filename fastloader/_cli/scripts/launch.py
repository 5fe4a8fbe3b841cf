"""Starts a script as `python` does, and waits for the answer of the agent inside it."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..output import CommandError, UsageError, complain, save_json
from . import agent
from .arguments import Script
from .processes import end_processes

# Python imports a module of this name as it starts. So the agent also gets into the processes that
# the script starts, such as its ranks, which would otherwise go on to train.
_SITECUSTOMIZE = """\
import sys
from importlib import machinery, util

sys.path.remove({folder!r})
if hidden := machinery.PathFinder.find_spec("sitecustomize"):
    hidden.loader.exec_module(util.module_from_spec(hidden))
if sys.prefix == {prefix!r}:
    sys.path.append({packages!r})
    from {module} import Agent

    agent = Agent({folder!r})
"""
_CALL_FUNCTION = "import sitecustomize; sitecustomize.agent.call_function()"
# Users of the other sources are used to putting these last.
_OFTEN_MISPLACED = ("--json", "--seconds", "--save", "--samples")


@contextlib.contextmanager
def _folder_for_agents(request: dict[str, Any]) -> Iterator[str]:
    """The folder is locked for as long as the command lives, which the agent watches."""
    with tempfile.TemporaryDirectory(prefix="fastloader-") as folder:
        packages = str(Path(__file__).parents[__name__.count(".")])
        code = _SITECUSTOMIZE.format(
            folder=folder, prefix=sys.prefix, packages=packages, module=agent.__name__
        )
        Path(folder, "sitecustomize.py").write_text(code, "utf-8")
        save_json(os.path.join(folder, agent.REQUEST), {**request, "command": os.getpid()})
        with open(os.path.join(folder, agent.LOCK), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder


def _start(script: Script, folder: str) -> subprocess.Popen[bytes]:
    """The script gets a session of its own, so that Ctrl-C cannot make it save a checkpoint."""
    if script.function:
        code = ["-c", _CALL_FUNCTION]
    else:
        code = ["-m" if script.is_module else "--", script.path]
    search_path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, "-u", *code, *script.arguments],
        stdout=2,  # The standard output is for the command's result alone.
        env={**os.environ, "PYTHONPATH": search_path},
        start_new_session=True,
    )


def _without_answer(script: Script, status: int, was_caught: bool) -> CommandError:
    ended = f"failed with status {status}" if status else "ended"
    if status < 0:
        ended = f"was killed ({signal.strsignal(-status)})"
    if was_caught:
        return CommandError(f"{script.title} {ended} while its loader was being read")
    if script.function:
        return UsageError(f"{script.title} {ended} before it returned a dataset or a loader")
    advice = "" if status else f"; {agent.NAME_A_FUNCTION}"
    return UsageError(f"{script.title} {ended} before it took a batch from a DataLoader{advice}")


def on_first_loader(
    script: Script, task: str, settings: dict[str, Any], for_dataset: dict[str, Any]
) -> dict[str, Any]:
    """Runs the script up to its first batch, and returns what the agent's task made of the loader.

    `settings` are the task's arguments, and `for_dataset` those of a loader for a function's
    dataset. All of the script's processes have ended when this returns or raises.
    """
    if not script.function and (theirs := [w for w in script.arguments if w in _OFTEN_MISPLACED]):
        complain(f"{theirs[0]} goes to {script.title}; the command's own options go before that")
    request = {"script": script, "task": task, "settings": settings, "for_dataset": for_dataset}
    with _folder_for_agents(request) as folder:
        answer_file, process = Path(folder, agent.ANSWER), _start(script, folder)
        try:
            while process.returncode is None and not answer_file.exists():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.05)
        finally:
            end_processes(process.pid, folder)
            process.wait()
        if not answer_file.exists():
            raise _without_answer(script, process.returncode, Path(folder, agent.CAUGHT).exists())
        answer: dict[str, Any] = json.loads(answer_file.read_bytes())
    if "error" in answer:
        kind = UsageError if answer["status"] == UsageError.status else CommandError
        raise kind(f"{script.title}: {answer['error']}")
    return {"source": script.title, **answer}
