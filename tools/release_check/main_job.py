"""Runs the main job on an installed fastloader, and prints what it ran on as JSON.

Usage: main_job.py [NEIGHBOUR before|after]. The neighbour has a JPEG decoder of its own, and is
imported before or after fastloader. Each must still give Pillow's pixels.
"""

import ctypes.util
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path

FILES = {
    "baseline.jpg": {"subsampling": 2},
    "full-chroma.jpg": {"subsampling": 0},
    "progressive.jpg": {"progressive": True},
    "rgb.jpg": {"keep_rgb": True},  # our own decoder leaves it to libjpeg-turbo
    "lossless.png": {},
    "lossy.webp": {},
}


def import_pillow():
    from PIL import Image

    return lambda path: Image.open(path).convert("RGB")


def import_opencv():
    import cv2

    return lambda path: cv2.imread(path)[:, :, ::-1]


def import_torch():
    from torchvision import io

    return lambda path: io.decode_jpeg(io.read_file(path)).permute(1, 2, 0)


def import_tensorflow():
    import tensorflow as tf

    return lambda path: tf.io.decode_jpeg(tf.io.read_file(path), dct_method="INTEGER_ACCURATE")


def import_libjpeg():
    """The system's, offering its symbols to everything that is loaded later."""
    ctypes.CDLL(ctypes.util.find_library("jpeg") or "libjpeg.so", os.RTLD_GLOBAL)
    return import_pillow()


def write_images(root):
    import numpy as np
    from PIL import Image

    rng = np.random.default_rng(0)
    for label in "cat", "dog":
        (root / label).mkdir(parents=True)
        for name, options in FILES.items():
            small = Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8))
            small.resize((400, 300)).save(root / label / name, **options)


def check_pixels(decode, paths):
    import numpy as np
    from PIL import Image

    for path in paths:
        np.testing.assert_array_equal(decode(str(path)), Image.open(path), err_msg=path.name)


def decode_natively(path):
    from fastloader import _core

    pixels, _ = _core.decode(Path(path).read_bytes(), "RGB", False, None, 1, None)
    return pixels.transpose(1, 2, 0)


def run_main_job(root, neighbour):
    import fastloader

    if neighbour == "torch":
        from torchvision import datasets, transforms

        make_loader, options = fastloader.DataLoader, {}
    else:
        datasets, transforms = fastloader.datasets, fastloader.transforms
        make_loader = fastloader.Loader
        options = {"output": "tensorflow", "layout": "NCHW"} if neighbour == "tensorflow" else {}
    steps = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    dataset = datasets.ImageFolder(root, transforms.Compose(steps))
    with make_loader(dataset, batch_size=6, shuffle=True, num_workers=2, **options) as loader:
        assert loader.explain().route == "native", loader.explain()
        for _ in range(2):  # the second epoch reads seek indexes
            assert [tuple(images.shape) for images, _ in loader] == [(6, 3, 224, 224)] * 2
        verification = loader.verify(len(dataset))
    assert verification.samples == len(dataset), verification
    assert verification.max_difference < 1e-5, verification


class Photos:
    def __init__(self, root, transform):
        self.paths, self.transform = sorted(root.glob("*/*")), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(import_pillow()(self.paths[index]))


def run_own_dataset(root):
    """The worker process starts in this Python's default way."""
    import torch
    from torchvision import transforms

    import fastloader

    steps = [transforms.Resize(100), transforms.CenterCrop(96), transforms.ToTensor()]
    dataset = Photos(root, transforms.Compose(steps))
    loader = fastloader.DataLoader(dataset, len(dataset), num_workers=1)
    assert loader.explain().route == "mixed", loader.explain()
    [batch] = loader
    assert torch.equal(batch, torch.stack(list(dataset)))


def main(neighbour="pillow", when="after"):
    if when == "after":
        importlib.import_module("fastloader")
    neighbours_decode = globals()[f"import_{neighbour}"]()
    import fastloader

    with tempfile.TemporaryDirectory() as folder:
        os.environ["FASTLOADER_CACHE_DIR"] = f"{folder}/cache"
        root = Path(folder, "images")
        write_images(root)
        run_main_job(root, neighbour)
        if neighbour == "torch":
            run_own_dataset(root)
        check_pixels(decode_natively, sorted(root.glob("*/*")))
        check_pixels(neighbours_decode, sorted(root.glob("*/*.jpg")))
    versions = {name: sys.modules[name].__version__ for name in ("numpy", "PIL")}
    print(json.dumps({"file": fastloader.__file__, **fastloader.features(), **versions}))


if __name__ == "__main__":
    main(*sys.argv[1:])
