"""Compiles the finishing kernel to PTX, and writes it as a C string for csrc/cuda/finish.c.

Usage: gpu_ptx.py FILE. Without a working nvcc the string is empty, and batches finish on the CPU.
NVCC names the compiler; set it empty to build without one.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "csrc" / "cuda" / "finish.cu"
CUDA_12_PTX = (8, 0)


def find_nvcc():
    if "NVCC" in os.environ:
        return shutil.which(os.environ["NVCC"])
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("nvcc") or shutil.which("nvcc", path=f"{toolkit}/bin")


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def for_older_drivers(nvcc, ptx, architecture):
    """A driver refuses PTX labelled newer than itself, whatever the instructions. The assembler
    rejects any instruction that is newer than the label, so it vouches for an older label."""
    label = re.search(r"^\.version (\d+)\.(\d+)$", ptx, re.MULTILINE)
    if (int(label[1]), int(label[2])) <= CUDA_12_PTX:
        return ptx
    older = ptx.replace(label[0], ".version {}.{}".format(*CUDA_12_PTX))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "older.ptx").write_text(older)
        try:
            output_of(
                *(nvcc, "--cubin", f"-arch=sm_{architecture}"),
                *(f"{folder}/older.ptx", "-o", f"{folder}/older.cubin"),
            )
        except subprocess.CalledProcessError:
            return ptx
    return older


def compile_kernel(nvcc):
    oldest = min(map(int, re.findall(r"compute_(\d+)", output_of(nvcc, "--list-gpu-arch"))))
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "finish.ptx")
        output_of(nvcc, "--ptx", f"-arch=compute_{oldest}", SOURCE, "-o", target)
        return for_older_drivers(nvcc, target.read_text(), oldest)


def main(file):
    nvcc, ptx = find_nvcc(), ""
    try:
        ptx = compile_kernel(nvcc) if nvcc else ""
    except subprocess.CalledProcessError as error:
        print(f"nvcc failed, so batches will finish on the CPU:\n{error.stderr}", file=sys.stderr)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{json.dumps(line)}\n" for line in ptx.splitlines(keepends=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
