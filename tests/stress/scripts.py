"""The soak's datasets of a user's own, in DataLoader. Only this part of it needs torch."""

import itertools
import random

import cv2
import torch
from helpers import MEAN, STD
from PIL import Image, ImageEnhance, ImageOps
from torchvision.transforms import functional

from fastloader import DataLoader

from .epochs import digest, digests


class Files:
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)


class WithPillow(Files):
    """Its two views share one decoded image, and the second needs its pixels early."""

    def __getitem__(self, index):
        draw = random.Random(index)
        with Image.open(self.paths[index]) as file:
            image = file.convert("RGB")
        left, top = draw.randrange(40), draw.randrange(40)
        view = ImageOps.mirror(image.crop((left, top, left + 100, top + 90)).resize((96, 96)))
        other = ImageEnhance.Color(image.rotate(draw.uniform(-30, 30))).enhance(1.3)
        tensor = functional.normalize(functional.to_tensor(view), MEAN, STD)
        return {"view": tensor, "corner": other.getpixel((50, 50)), "index": index}


class WithOpenCv(Files):
    """Its batches differ in shape, so the workers' pools hold several sizes."""

    def __getitem__(self, index):
        side = 64 + 32 * (index // 4)
        return cv2.resize(cv2.imread(str(self.paths[index])), (side, side)), index


class Scripts:
    def __init__(self, paths, random, done):
        torch.set_num_threads(1)
        cv2.setNumThreads(0)
        self.random, self.done, self.cases = random, done, []
        for dataset, call in (WithPillow(paths), "Image.resize"), (WithOpenCv(paths), "cv2.imread"):
            lasting = DataLoader(dataset, 4, num_workers=2, persistent_workers=True)
            assert call in str(lasting.explain()), lasting.explain()
            self.cases.append((lasting, digests(torch.utils.data.DataLoader(dataset, 4))))

    def _new_loader(self, dataset):
        ways = [{}, {"num_workers": 2}, {"num_workers": 2, "worker_mode": "thread"}]
        index = self.random.choice(["auto", "memory", None])
        return DataLoader(dataset, 4, jpeg_index=index, **self.random.choice(ways))

    def round(self):
        for lasting, expected in self.cases:
            count = self.random.choice([2, len(expected)])
            kept = list(itertools.islice(self._new_loader(lasting.dataset), count))
            abandoned = next(iter(lasting))
            assert digests(lasting) == expected
            assert digests(kept) == expected[:count] and digest(abandoned) == expected[0]
            self.done[type(lasting.dataset).__name__] += 1
