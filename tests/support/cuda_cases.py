"""Datasets for the CUDA tests, with the double or on a GPU."""

import random

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.nn.utils.rnn import pad_sequence
from torchvision.transforms import functional

from fastloader import transforms as T
from fastloader._batch.collation import as_array, is_array, map_leaves
from fastloader.datasets import Arrays, ImageFolder

NORMALIZE = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def photographs(folder, dtype=torch.float32, after=(), size=(37, 45), mode="RGB"):
    """Solarizing at random gives the images of a batch different tables."""
    steps = [
        T.RandomResizedCrop(size),
        T.RandomHorizontalFlip(),
        T.RandomSolarize(128),
        T.ToImage(),
    ]
    if dtype is not torch.uint8:
        steps.append(T.ToDtype(dtype, scale=True))
        steps.append(NORMALIZE if mode == "RGB" else T.Normalize([0.5], [0.25]))
    return ImageFolder(folder, T.Compose([*steps, *after]), mode=mode)


def rows():
    """Four of them are worth gathering on another thread."""
    images = np.random.default_rng(0).random((22, 3, 150, 150), np.float32)
    return Arrays(image=images, label=np.arange(22))


class Nested:
    """Made in Python. Four of its images are worth copying on another thread."""

    def __len__(self):
        return 22

    def __getitem__(self, index):
        image = np.random.default_rng(index).random((3, 150, 150), np.float32)
        extras = {"flag": index % 2 == 0, "weight": index / 7, "none": np.zeros((0, 4), np.float32)}
        return {"image": image, "label": index, "name": f"sample {index}", "extras": [extras]}


class HandWritten:
    """Its calls are all deferred, so its pixels are first computed into the batch."""

    def __init__(self, folder):
        self.paths = sorted(folder.glob("*/*"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        left = random.Random(index).randrange(20)
        image = Image.open(self.paths[index]).convert("RGB").crop((left, 5, left + 40, 55))
        tensor = functional.to_tensor(ImageOps.mirror(image.resize((128, 128))))
        return functional.normalize(tensor, NORMALIZE.mean, NORMALIZE.std), index


def padded(waves):
    return pad_sequence(waves, batch_first=True), torch.tensor([len(wave) for wave in waves])


def user_arguments(name, folder):
    """Returns a DataLoader's arguments. Each of its 12 batches is large enough to be pooled."""
    if name == "deferred images":
        return {"dataset": HandWritten(folder), "batch_size": 2}
    rng = np.random.default_rng(0)
    waves = [torch.from_numpy(rng.random(rng.integers(1 << 15, 1 << 17))) for _ in range(24)]
    return {"dataset": waves, "batch_size": 2, "collate_fn": padded}


def leaves(nest):
    found = []
    map_leaves(found.append, nest)
    return found


def on_host(batches):
    """bfloat16 comes out as uint16."""
    return map_leaves(lambda leaf: np.asarray(as_array(leaf)) if is_array(leaf) else leaf, batches)


def same(got, wanted):
    """In nesting, types, bits and the order of the axes in memory."""

    def describe(leaf):
        if not isinstance(leaf, np.ndarray):
            return leaf
        strides = [s for s, n in zip(leaf.strides, leaf.shape, strict=True) if n > 1 and leaf.size]
        return leaf.dtype, leaf.shape, strides, leaf.tobytes()

    return map_leaves(describe, got) == map_leaves(describe, on_host(wanted))
