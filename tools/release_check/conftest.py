"""Installations of what `make wheels` put in dist/, and of the checkout's last commit."""

import functools
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from wheels import ROOT, compiling_once, find_python, pip


def pytest_addoption(parser):
    parser.addoption("--pythons", required=True, help="versions, with spaces between")
    parser.addoption(
        "--lender",
        action="append",
        type=Path,
        default=[ROOT / ".venv", ROOT / ".venv-tensorflow", *ROOT.glob(".venv-3.*")],
        help="an environment that lends torch or TensorFlow to installations for the same Python",
    )


def pytest_generate_tests(metafunc):
    if "version" in metafunc.fixturenames:
        metafunc.parametrize("version", metafunc.config.option.pythons.split())


@dataclass(frozen=True)
class Installation:
    folder: Path

    def run(self, program, *arguments, packages=""):
        environment = {**os.environ, "PYTHONPATH": str(packages), "PYTHONDONTWRITEBYTECODE": "1"}
        result = subprocess.run(
            [self.folder / "bin" / program, *arguments],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@pytest.fixture(scope="session")
def distribution():
    def find(source, version):
        if source == "git":
            return f"git+{ROOT.as_uri()}"
        pattern = "*.tar.gz" if source == "sdist" else f"*-cp{version.replace('.', '')}-manylinux*"
        [path] = (ROOT / "dist").glob(pattern)
        return path

    return find


@pytest.fixture(scope="session")
def install(tmp_path_factory, distribution):
    @functools.cache
    def into_new_environment(source, version, *requirements):
        folder = tmp_path_factory.mktemp(f"{source}-{version}-")
        subprocess.run([find_python(version), "-m", "venv", "--without-pip", folder], check=True)
        arguments = ["install", "--no-compile", distribution(source, version), *requirements]
        environment = {**os.environ, **compiling_once("cc")}
        subprocess.run([*pip(folder / "bin/python"), *arguments], env=environment, check=True)
        return Installation(folder)

    return into_new_environment


@pytest.fixture(scope="session")
def packages_with(request, tmp_path_factory):
    """A folder for PYTHONPATH. The frameworks take gigabytes, so they are borrowed."""

    @functools.cache
    def opencv():  # one wheel serves every Python
        folder = tmp_path_factory.mktemp("opencv")
        arguments = ["install", "--no-deps", "--target", folder, "opencv-python-headless"]
        subprocess.run([*pip(sys.executable), *arguments], check=True)
        return folder

    def find(neighbour, version):
        if neighbour == "opencv" and version.endswith("t"):
            pytest.skip("OpenCV's wheel is not for free-threaded Pythons")
        if neighbour not in ("torch", "tensorflow"):
            return opencv() if neighbour == "opencv" else ""
        for lender in request.config.option.lender:
            if (lender / f"lib/python{version}/site-packages" / neighbour).is_dir():
                return lender.resolve() / f"lib/python{version}/site-packages"
        pytest.skip(f"no --lender has {neighbour} for Python {version}")

    return find
