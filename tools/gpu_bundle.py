"""Builds a folder that checks and times fastloader on an offline machine with a GPU.

Usage: gpu_bundle.py FOLDER VERSION [JPEGS]. The wheel is for that version of Python. The
benchmark's images are taken from the folder JPEGS, or else made up.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from wheels import ROOT, build_sdist, build_wheel, pip

PARTS = ["tests/conftest.py", "pyproject.toml"]
FOLDERS = ["tests/gpu", "tests/support", "benchmarks/gpu"]
MAX_BYTES, MAX_IMAGE_BYTES, MAX_IMAGES = 40_000_000, 28_000_000, 256


def make_up_images(folder):
    """Writes JPEGs with detail at every scale, so that they are about as large as ImageNet's."""
    rng = np.random.default_rng(0)
    for number in range(MAX_IMAGES * 3 // 4):
        size = (500, 375) if number % 4 else (375, 500)
        layers = [
            Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).resize(size)
            for side in (4, 16, 64, 256)
        ]
        pixels = np.average(layers, axis=0, weights=[4, 2, 1, 1]).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=96, subsampling=number % 3)


def copy_images(source, folder):
    paths = sorted(path for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        sys.exit(f"There are no JPEGs in {source}.")
    bytes_left = MAX_IMAGE_BYTES
    for number, path in enumerate(paths[:: max(len(paths) // MAX_IMAGES, 1)][:MAX_IMAGES]):
        if path.stat().st_size <= bytes_left:
            bytes_left -= path.stat().st_size
            shutil.copyfile(path, folder / f"{number}.jpg")


def main(bundle, version, jpegs=None):
    shutil.rmtree(bundle, ignore_errors=True)
    (images := bundle / "images" / "all").mkdir(parents=True)
    if jpegs:
        copy_images(jpegs, images)
    else:
        make_up_images(images)
    for name in FOLDERS:
        shutil.copytree(ROOT / name, bundle / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in PARTS:
        shutil.copyfile(ROOT / name, bundle / name)
    shutil.copyfile(ROOT / "tools/gpu_run.py", bundle / "run.py")
    with tempfile.TemporaryDirectory() as scratch:
        build_wheel(build_sdist(scratch), version, bundle)
    # torch brings NumPy and Pillow, but `import fastloader` needs this too.
    download = ["download", "--no-deps", "--only-binary=:all:", "--dest", bundle, "braceexpand"]
    subprocess.run([*pip(sys.executable), *download], check=True)
    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    if size > MAX_BYTES:
        sys.exit(f"{bundle} has {size:,} bytes, more than {MAX_BYTES:,}.")
    print(f"{bundle} has {size / 1e6:.1f} MB. Run: python3 {bundle}/run.py")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], *map(Path, sys.argv[3:]))
