"""Turns a folder of JPEGs into training batches, and prints how fast. Run it with `make demo`.

It makes its own photographs, and needs no framework. If torchvision is installed, torch's loader
does the same work for comparison.
"""

import importlib.util
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import fastloader

PHOTOGRAPHS = 1536
BATCH_SIZE = 32
WORKERS = min(len(os.sched_getaffinity(0)), 8)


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


def training_transform(transforms):
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )


def images_a_second(loader, epochs=1):
    start = time.perf_counter()
    count = sum(len(labels) for _ in range(epochs) for _, labels in loader)
    return count / (time.perf_counter() - start)


def time_fastloader(photographs, index_folder):
    transform = training_transform(fastloader.transforms)
    dataset = fastloader.datasets.ImageFolder(photographs, transform)
    # Left alone, jpeg_index is in the user's cache folder, where later runs find it.
    with fastloader.Loader(
        dataset, BATCH_SIZE, shuffle=True, num_workers=WORKERS, jpeg_index=index_folder
    ) as loader:
        print(loader.explain(), end="\n\n")
        return {
            "fastloader, first visit": images_a_second(loader),
            "fastloader, later epochs": images_a_second(loader, epochs=5),
        }


def time_torch(photographs):
    import torch
    import torchvision

    transform = training_transform(torchvision.transforms)
    dataset = torchvision.datasets.ImageFolder(photographs, transform)
    loader = torch.utils.data.DataLoader(
        dataset, BATCH_SIZE, shuffle=True, num_workers=WORKERS, persistent_workers=True
    )
    images_a_second(loader)  # so that starting the workers is not timed
    return images_a_second(loader)


def main():
    with tempfile.TemporaryDirectory(prefix="fastloader-demo-") as scratch:
        photographs = Path(scratch, "photographs")
        print(f"Making {PHOTOGRAPHS} JPEGs of 500×375 pixels...\n", flush=True)
        make_photographs(photographs)
        speeds = time_fastloader(photographs, Path(scratch, "index"))
        stock = None
        if importlib.util.find_spec("torchvision"):
            stock = speeds["torch's DataLoader"] = time_torch(photographs)

    print(f"Decode, crop, resize to 224×224, flip and normalise, on {WORKERS} workers:")
    for name, speed in speeds.items():
        ratio = f"  {speed / stock:4.1f}×" if stock else ""
        print(f"  {name:26}{speed:8,.0f} images a second{ratio}")


if __name__ == "__main__":
    main()
