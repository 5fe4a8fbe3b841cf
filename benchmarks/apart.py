"""Runs a function in a process of its own, on the benchmark's two cores.

pytest's own process imports no framework, so it shares no pages with a contender.
"""

import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.contenders import ROOT
from benchmarks.recipes import WORKERS

CORES = sorted(os.sched_getaffinity(0))[:WORKERS]
TIMEOUT_SECONDS = 1800
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}


def run_apart(function, *, python=sys.executable, variables=None, **arguments):
    """The arguments and the result travel as JSON, since the environments differ."""
    with tempfile.TemporaryDirectory(prefix="fastloader-turn-") as scratch:
        result, log = Path(scratch, "result"), Path(scratch, "log")
        call = json.dumps([function.__module__, function.__name__, arguments, str(result)])
        environment = {**os.environ, **QUIET, **(variables or {})}
        environment.update(TMPDIR=scratch, FASTLOADER_CACHE_DIR=scratch, CUDA_VISIBLE_DEVICES="")
        with log.open("w") as output:
            process = subprocess.Popen(
                [python, "-m", __name__, call],
                cwd=ROOT,
                env=environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: os.sched_setaffinity(0, CORES),
            )
        try:
            status = process.wait(TIMEOUT_SECONDS)
        finally:
            # Its workers must not run on into the next contender's turn.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if status != 0:
            raise RuntimeError(f"{function.__name__}({arguments}): {status=}\n{log.read_text()}")
        return json.loads(result.read_text())


def main():
    module, name, arguments, result = json.loads(sys.argv[1])
    function = getattr(importlib.import_module(module), name)
    Path(result).write_text(json.dumps(function(**arguments)))
    os._exit(0)  # tearing a framework down can take seconds


if __name__ == "__main__":
    main()
