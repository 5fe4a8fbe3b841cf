"""Builds the sdist, and from it a self-contained manylinux wheel for each Python.

Usage: wheels.py FOLDER VERSION... `make wheels` runs this, once it has fetched the compiler, the
codecs and the Pythons.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MACHINE = platform.machine()
PLATFORM_TAG = f"manylinux_2_17_{MACHINE}"
TOOLCHAIN = ROOT / "build/toolchain/bin"
CODECS = ROOT / "build/codecs" / MACHINE
PTX = ROOT / "build/finish_ptx.inc"


def find_python(version):
    return ROOT / "build/pythons" / version / "bin/python"


def pip(python):
    return [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check", "-q"]


def compiling_once(compiler):
    """Returns variables that let all Pythons share the objects of the C that is free of Python."""
    return {
        "CC": f"{TOOLCHAIN}/ccache {compiler}",
        "CCACHE_DIR": str(ROOT / "build/ccache"),
        "CFLAGS": "-DNDEBUG",  # This replaces each Python's own flags.
    }


def build_sdist(folder):
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "build", "-q", "-s", "-o", scratch, ROOT], check=True)
        [sdist] = Path(scratch).iterdir()
        return Path(shutil.copy(sdist, folder))


def build_wheel(sdist, version, folder):
    if ".entry fl_finish" not in PTX.read_text():
        sys.exit(f"{PTX} has no GPU kernel. Delete it, and put nvcc on the PATH or in NVCC.")
    compiler = TOOLCHAIN / f"{MACHINE}-conda-linux-gnu-gcc"
    environment = {
        **os.environ,
        **compiling_once(compiler),
        "CPPFLAGS": f"-I{CODECS}/include",
        "LDSHARED": f"{compiler} -shared",
        "LDFLAGS": f"-L{CODECS}/lib -Wl,-rpath,{CODECS}/lib -Wl,--strip-debug",
        "FASTLOADER_PTX": str(PTX),
    }
    with tempfile.TemporaryDirectory() as scratch:
        build = ["wheel", "--no-deps", "--wheel-dir", scratch, sdist]
        subprocess.run([*pip(find_python(version)), *build], env=environment, check=True)
        [plain] = Path(scratch).glob("*.whl")
        repair = ["repair", "--plat", PLATFORM_TAG, "--only-plat", "--wheel-dir", folder, plain]
        subprocess.run([sys.executable, "-m", "auditwheel", *repair], check=True)


def main(folder, versions):
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.glob("fastloader-*"):
        earlier.unlink()
    sdist = build_sdist(folder)
    for version in versions:
        build_wheel(sdist, version, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
