"""Public names are permanent. public_api.txt has them all; public_api.py says how to add one."""

import subprocess
import sys

import public_api
import pytest
from public_api import ROOT

PINNED = public_api.read_pinned()


def test_no_public_module_came_or_went():
    assert list(public_api.SECTIONS) == list(PINNED)


@pytest.mark.parametrize("section", PINNED)
def test_names_and_signatures_are_the_pinned_ones(section):
    if section == public_api.NEEDS_TENSORFLOW and not public_api.TENSORFLOW_PYTHON.exists():
        pytest.skip("`make test` makes the environment with Keras")
    found, pinned = set(public_api.lines_of(section)), set(PINNED[section])
    assert sorted(pinned - found) == [], "removed or changed, which breaks users' code"
    assert sorted(found - pinned) == [], "new: give it an underscore, or pin it for ever"


def test_the_stub_of_the_extension_is_complete(tmp_path):
    pytest.importorskip("mypy", reason="`make lint` installs it")
    # Alone in its package, since checking the whole of fastloader would take a minute.
    (package := tmp_path / "fastloader").mkdir()
    (package / "__init__.py").touch()
    for path in ROOT.glob("fastloader/_core.*"):
        (package / path.name).symlink_to(path)
    command = [sys.executable, "-m", "mypy.stubtest", "--concise", "fastloader._core"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
