"""Installing: pip's build, the system-package script and the demo."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
TENSORFLOW_PYTHON = ROOT / ".venv-tensorflow/bin/python"
PIP_INSTALL = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"]

LOAD_IMAGES = """
import json, sys, fastloader
from fastloader import datasets, transforms
dataset = datasets.ImageList(sys.argv[1:], [0] * len(sys.argv[1:]), transform=transforms.ToImage())
batches = [images[0].tolist() for images, _ in fastloader.Loader(dataset, num_workers=2)]
print(json.dumps([fastloader.__file__, fastloader.features(), batches]))
"""


def run(command, cwd=ROOT, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900
    )


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


def without_headers(folder, *names):
    """CFLAGS under which these headers cannot be included."""
    return f"-I{write_files(folder, dict.fromkeys(names, '#error absent'))}"


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    """Installing from it also shows that it holds every source file."""
    project = tmp_path_factory.mktemp("sdist") / "project"
    shutil.copytree(
        ROOT, project, ignore=shutil.ignore_patterns(".*", "build", "dist", "*.egg-info")
    )
    result = run(
        [sys.executable, "-c", "import setuptools.build_meta as m; m.build_sdist('dist')"], project
    )
    assert result.returncode == 0, result.stderr
    [archive] = (project / "dist").iterdir()
    return archive


def install_and_load(sdist, folder, **variables):
    """Returns features(), having checked the pixels of each format that may be native."""
    site = folder / "site"
    # Not optimised, to save time. `make release-check` builds as users do.
    write_files(folder, {"cc": f'#!/bin/sh\nexec {sysconfig.get_config_var("CC")} "$@" -O0 -g0'})
    command = [*PIP_INSTALL, "--no-cache-dir", "--target", site, sdist]
    result = run(command, CC=folder / "cc", **variables)
    assert result.returncode == 0, result.stderr

    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8))
    paths = [folder / f"image.{suffix}" for suffix in ("jpg", "png", "webp")]
    for path in paths:
        image.save(path)
    result = run([sys.executable, "-c", LOAD_IMAGES, *paths], site, FASTLOADER_CACHE_DIR=folder)
    assert result.returncode == 0, result.stderr
    location, features, batches = json.loads(result.stdout)

    assert Path(location).is_relative_to(site)
    for path, batch in zip(paths, batches, strict=True):
        with Image.open(path) as reference:
            np.testing.assert_array_equal(batch, np.asarray(reference).transpose(2, 0, 1))
    return features


def test_pip_builds_every_codec(sdist, tmp_path):
    features = install_and_load(sdist, tmp_path)
    assert {"jpeg", "png", "webp"} <= set(features["codecs"])
    assert (tmp_path / "site/fastloader/py.typed").exists()
    [core] = tmp_path.glob("site/fastloader/_core*.so")
    exported = run(["nm", "--dynamic", "--defined-only", "--extern-only", core]).stdout
    assert [line.split()[-1] for line in exported.splitlines()] == ["PyInit__core"]
    assert len(list(tmp_path.glob("site/*.dist-info/licenses/LICENSE"))) == 1


def test_pip_builds_without_the_optional_codecs(sdist, tmp_path):
    flags = without_headers(tmp_path / "include", "isa-l/igzip_lib.h", "webp/decode.h")
    features = install_and_load(sdist, tmp_path, CFLAGS=flags)
    assert {"jpeg", "png", "webp"} & set(features["codecs"]) == {"jpeg"}


@pytest.mark.parametrize(
    ("header", "text", "message"),
    [
        ("Python.h", "#error absent", "Python's headers.*python3-dev"),
        ("jpeglib.h", "#error absent", "libjpeg-turbo's headers.*libjpeg-dev"),
        ("jpeglib.h", "int jpeg_read_header(void);", "the turbo fork of libjpeg.*libjpeg-dev"),
    ],
)
def test_pip_names_the_missing_package(sdist, tmp_path, header, text, message):
    flags = f"-I{write_files(tmp_path / 'include', {header: text})}"
    result = run([*PIP_INSTALL, "--no-cache-dir", "--target", tmp_path, sdist], CFLAGS=flags)
    assert result.returncode != 0
    assert re.search(f"fastloader needs {message}", result.stderr)


def install_system_packages(folder, absent, user_id, sudo_works=False):
    """Runs the script against an apt-get that logs its calls, and installs by unhiding headers."""
    log = folder / "apt.log"
    log.touch()
    apt_get = f'echo "$@" >> {log}; [ "$1" = update ] || rm -r {folder}/include'
    sudo = 'shift; exec "$@"' if sudo_works else "exit 1"
    programs = {"id": f"echo {user_id}", "sudo": sudo, "apt-get": apt_get}
    write_files(folder / "bin", {name: f"#!/bin/sh\n{text}" for name, text in programs.items()})
    result = run(
        ["bash", "tools/system-packages.sh", "build"],
        PATH=f"{folder / 'bin'}:{os.environ['PATH']}",
        CFLAGS=without_headers(folder / "include", *absent),
    )
    return result, log.read_text().splitlines()


def test_nothing_is_installed_when_nothing_is_missing(tmp_path):
    result, calls = install_system_packages(tmp_path, [], user_id=0)
    assert (result.returncode, calls) == (0, [])


@pytest.mark.parametrize(("user_id", "sudo_works"), [(0, False), (1000, True)])
def test_only_the_missing_packages_are_installed(tmp_path, user_id, sudo_works):
    result, calls = install_system_packages(
        tmp_path, ["jpeglib.h", "isa-l/igzip_lib.h"], user_id, sudo_works
    )
    assert result.returncode == 0, result.stderr
    assert calls == ["update -qq", "install -y -qq libjpeg-dev libisal-dev"]


def test_without_the_right_the_command_is_printed(tmp_path):
    result, calls = install_system_packages(tmp_path, ["webp/decode.h"], user_id=1000)
    assert (result.returncode, calls) == (1, [])
    assert "sudo apt-get update && sudo apt-get install -y libwebp-dev\n" in result.stderr


@pytest.mark.skipif(not TENSORFLOW_PYTHON.exists(), reason="`make test` makes this environment")
def test_demo_needs_no_torch_and_leaves_nothing_behind(tmp_path):
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "FASTLOADER_CACHE_DIR", "TMPDIR"], tmp_path)
    result = run([TENSORFLOW_PYTHON, "examples/demo.py"], PYTHONPATH=ROOT, **folders)
    assert result.returncode == 0, result.stderr
    names = re.findall(r"  (\w.*?) +[1-9][\d,]* images a second +[\d.]+×", result.stdout)
    assert names == ["Pillow and NumPy", "fastloader, first visit", "fastloader, later epochs"]
    assert "equal, bit for bit, in all 256 images" in result.stdout
    assert list(tmp_path.iterdir()) == []
