"""fastloader works where pip puts it, beside libraries that have their own JPEG decoders."""

import json
import re
from pathlib import Path

import pytest
from wheels import ROOT

MAIN_JOB = Path(__file__).with_name("main_job.py")
IMPORT_ALL_THAT_NEED_NO_FRAMEWORK = """
import importlib, pkgutil, fastloader
optional = "torch", "tensorflow", "keras", "accelerate", "transformers", "cv2", "psutil"
for module in pkgutil.walk_packages(fastloader.__path__, "fastloader.", lambda name: None):
    try:
        module.name.endswith("__main__") or importlib.import_module(module.name)
    except ImportError as error:
        if error.name not in optional:
            raise
"""
each_source = pytest.mark.parametrize("source", ["wheel", "sdist", "git"])


def run_main_job(installation, *arguments, packages=""):
    found = json.loads(installation.run("python", MAIN_JOB, *arguments, packages=packages))
    assert Path(found["file"]).is_relative_to(installation.folder)
    return found


def python_files(package):
    files = [*package.rglob("*.py"), *package.rglob("*.pyi"), *package.glob("py.typed")]
    return sorted(str(path.relative_to(package)) for path in files)


@each_source
def test_every_module_and_the_command_ship(install, source, version):
    installation = install(source, version)
    package = installation.folder / f"lib/python{version}/site-packages/fastloader"
    assert python_files(package) == python_files(ROOT / "fastloader")
    installation.run("python", "-W", "error", "-m", "compileall", "-q", package)
    installation.run("python", "-c", IMPORT_ALL_THAT_NEED_NO_FRAMEWORK)
    assert installation.run("fastloader", "--version").startswith("fastloader ")


@each_source
@pytest.mark.parametrize("neighbour", ["pillow", "libjpeg", "opencv", "torch", "tensorflow"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_main_job(install, packages_with, source, version, neighbour, when):
    packages = packages_with(neighbour, version)
    run_main_job(install(source, version), neighbour, when, packages=packages)


def test_the_oldest_declared_dependencies_work(install):
    project = (ROOT / "pyproject.toml").read_text()
    [version] = re.findall(r'^requires-python = ">=(.*)"', project, re.MULTILINE)
    [(numpy, pillow)] = re.findall(r'"numpy>=(.*?)",\s+"pillow>=(.*?)"', project)
    found = run_main_job(install("wheel", version, f"numpy=={numpy}", f"pillow=={pillow}"))
    assert (found["numpy"], found["PIL"]) == (f"{numpy}.0", f"{pillow}.0")


def test_the_bundled_codecs_pass_the_decoding_tests(install, packages_with, version):
    packages = packages_with("torch", version)  # with pytest, and all that conftest.py imports
    # Imported first, so that pytest's path cannot lead to the checkout's.
    code = "import sys, fastloader, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    arguments = ["-q", "-p", "no:cacheprovider", ROOT / "tests/file_io/test_decoding.py"]
    install("wheel", version).run("python", "-c", code, *arguments, packages=packages)
