"""Makes batches from a folder of JPEGs with Pillow and with fastloader, and compares the two.

Run it with `make demo`. It makes its own photographs, and needs no framework.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

import fastloader
from fastloader import transforms

PHOTOGRAPHS = 1024
BATCH_SIZE = 32
COMPARED_BATCHES = 8
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
WORKERS = min(CORES, 8)


def landscape(rng, width, height):
    """Noise at every scale, which costs a JPEG about as many bytes as a real photograph does."""
    image = Image.fromarray(rng.integers(40, 216, (3, 4, 3), dtype=np.uint8))
    for halvings in reversed(range(int(np.log2(width)) - 2)):
        size = (max(width >> halvings, 1), max(height >> halvings, 1))
        pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC), dtype=np.int16)
        light = rng.integers(-11, 12, (*pixels.shape[:2], 1), dtype=np.int16)
        tint = rng.integers(-4, 5, pixels.shape, dtype=np.int16)
        image = Image.fromarray((pixels + light + tint).clip(0, 255).astype(np.uint8))
    return image


def make_photographs(folder):
    """Four classes of different pictures, in the size and quality that are usual in ImageNet."""
    rng = np.random.default_rng(0)
    for label in range(4):
        scene = landscape(rng, 1600, 1200)
        (folder / f"class{label}").mkdir(parents=True)
        for number in range(PHOTOGRAPHS // 4):
            left, top = rng.integers(1100), rng.integers(825)
            photograph = scene.crop((left, top, left + 500, top + 375))
            photograph.save(folder / f"class{label}/{number}.jpg", quality=93, subsampling=0)


def pillow_batch(paths):
    """Does what torchvision's Resize, CenterCrop, ToTensor and Normalize do with these files."""
    batch = np.empty((len(paths), 3, 224, 224), np.float32)
    for pixels, path in zip(batch, paths, strict=True):
        with Image.open(path) as image:
            small = image.resize((341, 256), Image.Resampling.BILINEAR).crop((58, 16, 282, 240))
        pixels[:] = np.asarray(small).transpose(2, 0, 1)
        pixels /= 255
        pixels -= np.float32(MEAN)[:, None, None]
        pixels /= np.float32(STD)[:, None, None]
    return batch


def make_and_drop(paths):
    """The batch stays in its worker, so Pillow is not charged for sending it."""
    return len(pillow_batch(paths))


def images_a_second(batch_sizes):
    start = time.perf_counter()
    return sum(batch_sizes()) / (time.perf_counter() - start)


def run_pillow(photographs):
    """Returns the speed, and the first batches."""
    paths = sorted(photographs.glob("*/*.jpg"))
    batches = [paths[at : at + BATCH_SIZE] for at in range(0, len(paths), BATCH_SIZE)]
    with ProcessPoolExecutor(WORKERS) as workers:
        first = list(workers.map(pillow_batch, batches[:COMPARED_BATCHES]))
        return images_a_second(lambda: workers.map(make_and_drop, batches)), first


def run_fastloader(photographs, index_folder):
    """Returns the speeds of the first epoch and of later ones, and the first batches."""
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])
    dataset = fastloader.datasets.ImageFolder(photographs, transform)
    # Left alone, jpeg_index is in the user's cache folder, where later runs find it.
    options = {"num_workers": WORKERS, "jpeg_index": index_folder}
    with fastloader.Loader(dataset, BATCH_SIZE, **options) as loader:
        first_visit = images_a_second(lambda: (len(images) for images, _ in loader))
        later = images_a_second(lambda: (len(images) for _ in range(4) for images, _ in loader))
        return first_visit, later, [images for images, _ in islice(loader, COMPARED_BATCHES)]


def main():
    with tempfile.TemporaryDirectory(prefix="fastloader-demo-") as scratch:
        photographs = Path(scratch, "photographs")
        print(f"Making {PHOTOGRAPHS:,} JPEGs of 500×375 pixels...\n", flush=True)
        make_photographs(photographs)
        pillow, expected = run_pillow(photographs)
        first_visit, later, found = run_fastloader(photographs, Path(scratch, "index"))

    print(f"Decode, resize, crop to 224×224 and normalise, on {WORKERS} cores:")
    for name, speed in [
        ("Pillow and NumPy", pillow),
        ("fastloader, first visit", first_visit),
        ("fastloader, later epochs", later),
    ]:
        print(f"  {name:26}{speed:8,.0f} images a second  {speed / pillow:4.1f}×")
    if not np.array_equal(found, expected):
        sys.exit("\nThe pixels differ from Pillow's. Please report this.")
    print(f"\nThe pixels are equal, bit for bit, in all {sum(map(len, found))} images compared.")


if __name__ == "__main__":
    main()
