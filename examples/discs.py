"""The examples' data: JPEGs of a red, green or blue disc on noise. It needs no framework."""

import atexit
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("blue", "green", "red")


def make_folder(count=192, seed=0):
    """A folder of `count` images, with a subfolder for each class. It is removed at exit.

    The same arguments give the same images, so every rank can make its own copy.
    """
    root = Path(tempfile.mkdtemp(prefix="discs-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    rng = np.random.default_rng(seed)
    for number in range(count):
        colour = CLASSES[number % len(CLASSES)]
        width, height = rng.integers(48, 80, 2)
        image = Image.fromarray(rng.integers(64, 192, (height, width, 3), dtype=np.uint8))
        x, y = rng.uniform(0.35, 0.65, 2) * (width, height)
        radius = rng.uniform(0.25, 0.4) * min(width, height)
        ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        (root / colour).mkdir(exist_ok=True)
        image.save(root / colour / f"{number:04}.jpg", quality=90)
    return root
