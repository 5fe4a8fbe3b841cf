"""The GPU bundle's one command: its tests, then its benchmarks. It installs nothing.

Each part runs in a process of its own with a time limit, and the limits add up to under 8 minutes.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
PYTEST = ["-m", "pytest", "-m", "gpu", "-q", "-rsfE", "--tb=short", "-p", "no:cacheprovider"]
PARTS = [  # Each has a name, a limit in seconds, and its arguments.
    ("build", 10, ["-c", "import fastloader as f; print(f.__file__, f.features(), sep='\\n')"]),
    ("tests", 150, [*PYTEST, "tests/gpu"]),
    ("upload", 40, ["-m", "benchmarks.gpu", "upload", "images"]),
    ("training", 160, ["-m", "benchmarks.gpu", "training", "images"]),
    ("loading", 100, ["-m", "benchmarks.gpu", "loading", "images"]),
]


def run(seconds, arguments, environment):
    command = [sys.executable, "-u", *arguments]
    process = subprocess.Popen(command, cwd=BUNDLE, env=environment, start_new_session=True)
    try:
        return "ok" if process.wait(seconds) == 0 else "FAILED"
    except subprocess.TimeoutExpired:
        return "TIMED OUT"
    finally:
        with contextlib.suppress(ProcessLookupError):  # This ends its workers too.
            os.killpg(process.pid, signal.SIGKILL)


def main():
    [wheel] = BUNDLE.glob("fastloader-*.whl")
    if "-cp{}{}-".format(*sys.version_info) not in wheel.name:
        sys.exit(f"{wheel.name} is not for Python {sys.version.split()[0]}.")
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for path in BUNDLE.glob("*.whl"):
            with zipfile.ZipFile(path) as archive:
                archive.extractall(folder)
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")])),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "FASTLOADER_CACHE_DIR": f"{folder}/cache",
        }
        for name, seconds, arguments in PARTS:
            print(f"\n== {name}", flush=True)
            start = time.monotonic()
            results.append((name, run(seconds, arguments, environment), time.monotonic() - start))
    print("\n== summary (a part that skipped says so above)")
    for name, outcome, seconds in results:
        print(f"{name:<10}{outcome:<11}{seconds:4.0f} s")
    return any(outcome != "ok" for _, outcome, _ in results)


if __name__ == "__main__":
    sys.exit(main())
