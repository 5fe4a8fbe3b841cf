"""Starts the checks in without_torch/, many to a process, since the frameworks are slow to load."""

import json
import os
import shutil
import subprocess

import pytest
from helpers import ROOT

# `make test-oldest` names another environment, and chooses among the cases.
PYTHON = ROOT / os.environ.get("FASTLOADER_TENSORFLOW_VENV", ".venv-tensorflow") / "bin/python"
CHOICE = os.environ.get("FASTLOADER_CASES", "")
CASES = ROOT / "tests/integrations/without_torch"
# TensorFlow's servers listen on every interface, so they get a network with only loopback in it.
OWN_NETWORK = ["unshare", "--map-root-user", "--net"]

pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="`make test` makes this environment")


def run(command, scratch, **variables):
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "tests/support", ROOT / "examples"])),
        "KERAS_HOME": str(scratch / "keras"),
        "CUDA_VISIBLE_DEVICES": "",
        "JAX_PLATFORMS": "cpu",
        "TPU_SKIP_MDS_QUERY": "1",
        "NO_GCE_CHECK": "true",
        **variables,
    }
    done = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_framework(tmp_path, backend):
    files = [CASES / f"{name}_cases.py" for name in (backend, "output", "keras")]
    options = ["--noconftest", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cases'}"]
    options += ["-k", CHOICE]
    # The double of the CUDA driver is built against a header that torch's packages bring.
    headers = next((ROOT / ".venv").glob("lib/*/site-packages/nvidia/*/include/cuda.h"), None)
    toolkit = {"CUDA_HOME": str(headers.parents[1])} if headers else {}
    run([PYTHON, "-m", "pytest", *options, *files], tmp_path, KERAS_BACKEND=backend, **toolkit)


def test_two_workers_share_out_each_epoch_and_exit_in_the_middle_of_one(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*OWN_NETWORK, "true"]).returncode:
        pytest.skip("no private network for TensorFlow's servers")
    printed = run([*OWN_NETWORK, PYTHON, CASES / "two_workers.py"], tmp_path)
    first, second = map(json.loads, printed.splitlines())
    for way in "by TensorFlow", "by the loader", "by the loader, from a function":
        for one, other in zip(first[way], second[way], strict=True):
            assert len(one) == len(other) and sorted(one + other) == list(range(64)), way
        assert set(first[way][0]) != set(first[way][1]), way
