"""Pipelines from other fields, which keep the hooks general. They need only be no slower."""

import io
import math
import random

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch.utils.data import Dataset
from torchvision import transforms
from torchvision.transforms.functional import adjust_gamma, normalize, rotate, to_tensor

from benchmarks.recipes import MEAN, STD, geometry, normalised
from benchmarks.workloads.catalogue import workload
from benchmarks.workloads.material import objects_in


class Mapped(Dataset):
    """Its samples are `function(item)` with the item's number."""

    def __init__(self, function, items):
        self.function, self.items = function, items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        return self.function(self.items[i]), i


def shuffled(function, items, batch_size=32):
    return {"dataset": Mapped(function, items), "batch_size": batch_size, "shuffle": True}


def open_rgb(path):
    return Image.open(path).convert("RGB")


def erase(image):
    if random.random() < 0.5:
        area, aspect = random.uniform(0.02, 0.2) * image[0].numel(), random.uniform(0.5, 3)
        height, width = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        top, left = random.randint(0, 256 - height), random.randint(0, 128 - width)
        for channel, level in enumerate(MEAN):
            image[channel, top : top + height, left : left + width] = level
    return image


@workload()
def person_reid(material):
    """Small files are enlarged, and the repository's own function erases a patch of the tensor."""
    paths = material.resaved("people", lambda image: ImageOps.fit(image, (64, 128)))
    steps = [
        transforms.Resize((256, 128), transforms.InterpolationMode.BICUBIC),
        transforms.RandomHorizontalFlip(),
        transforms.Pad(10),
        transforms.RandomCrop((256, 128)),
    ]
    transform = normalised(steps, transforms)
    return shuffled(lambda path: erase(transform(open_rgb(path))), paths, 64)


@workload()
def face_crops(material):
    """Pillow and NumPy alone: a box is cut out, levelled, and scaled to -1..1 by hand."""

    def load(item):
        path, box = item
        face = open_rgb(path).crop(box).rotate(random.uniform(-10, 10), Image.Resampling.BILINEAR)
        face = ImageEnhance.Brightness(face.resize((112, 112))).enhance(random.uniform(0.8, 1.2))
        face = ImageOps.mirror(face) if random.random() < 0.5 else face
        return ((np.asarray(face, np.float32) - 127.5) / 128).transpose(2, 0, 1)

    return shuffled(load, [(path, objects_in(path)[0][1]) for path in material.paths()], 64)


@workload()
def pix2pix_pairs(material):
    """One file holds two pictures side by side, and the transforms are built for each sample."""

    def side_by_side(image):
        pair, picture = Image.new("RGB", (512, 256)), ImageOps.fit(image, (256, 256))
        pair.paste(picture)
        pair.paste(ImageOps.posterize(picture, 2), (256, 0))
        return pair

    def load(path):
        pair, x, y = open_rgb(path), random.randint(0, 30), random.randint(0, 30)
        turn = ImageOps.mirror if random.random() < 0.5 else lambda image: image
        steps = [
            transforms.Resize([286, 286], transforms.InterpolationMode.BICUBIC),
            transforms.Lambda(lambda image: turn(image.crop((x, y, x + 256, y + 256)))),
            transforms.ToTensor(),
            transforms.Normalize([0.5] * 3, [0.5] * 3),
        ]
        halves = {"A": pair.crop((0, 0, 256, 256)), "B": pair.crop((256, 0, 512, 256))}
        return {name: transforms.Compose(steps)(half) for name, half in halves.items()}

    return shuffled(load, material.resaved("pairs", side_by_side, 128), 1)


@workload()
def video_frames(material):
    """Eight JPEGs share one crop, and are stacked in the dataset as (channels, time, y, x)."""
    frames = material.resaved("frames", lambda image: ImageOps.fit(image, (340, 256)))

    def load(paths):
        side = random.choice([256, 224, 192, 168])
        x, y = random.randint(0, 340 - side), random.randint(0, 256 - side)
        clip = [open_rgb(path).crop((x, y, x + side, y + side)) for path in paths]
        clip = [frame.resize((224, 224), Image.Resampling.BILINEAR) for frame in clip]
        return torch.stack([normalize(to_tensor(frame), MEAN, STD) for frame in clip], dim=1)

    return shuffled(load, [frames[at : at + 8] for at in range(0, len(frames) - 7, 4)], 4)


@workload(name="cifar_arrays_no_workers", workers=0)
@workload()
def cifar_arrays(material):
    paths = material.resaved("tiny", lambda image: ImageOps.fit(image, (32, 32)), suffix=".png")
    pixels = np.stack([np.asarray(Image.open(path)) for path in paths] * 8)
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    transform = normalised(steps, transforms)
    return shuffled(lambda array: transform(Image.fromarray(array)), pixels, 128)


@workload()
def cached_in_memory(material):
    """The dataset keeps each image once it has decoded and shrunk it."""
    cache, transform = {}, normalised([transforms.RandomResizedCrop(128)], transforms)

    def load(path):
        if path not in cache:
            cache[path] = open_rgb(path).resize((160, 160))
        return transform(cache[path])

    return {**shuffled(load, material.paths()), "shuffle": False}


class LmdbPhotos(Dataset):
    def __init__(self, folder, count):
        self.folder, self.count, self.environment = folder, count, None
        self.transform = normalised(geometry("train", transforms), transforms)

    def __len__(self):
        return self.count

    def __getitem__(self, i):
        import lmdb

        if self.environment is None:
            self.environment = lmdb.open(str(self.folder), readonly=True, lock=False)
        with self.environment.begin() as transaction:
            data = transaction.get(b"%08d" % i)
        return self.transform(open_rgb(io.BytesIO(data))), i


@workload(needs=("lmdb",))
def lmdb_bytes(material):
    import lmdb

    paths = material.paths()

    def write(folder):
        with lmdb.open(str(folder), map_size=1 << 34) as store, store.begin(write=True) as writer:
            for number, path in enumerate(paths):
                writer.put(b"%08d" % number, path.read_bytes())

    dataset = LmdbPhotos(material.derived("lmdb", write), len(paths))
    return {"dataset": dataset, "batch_size": 32, "shuffle": True}


@workload()
def medical_masks(material):
    """Grey PNG scans and their masks are turned alike, and the mask is made binary as a tensor."""
    scans = material.resaved("scans", ImageOps.grayscale, 96, ".png")

    def load(files):
        scan, mask, angle = *map(Image.open, files), random.uniform(-20, 20)
        scan = adjust_gamma(scan.convert("L").resize((256, 256)), random.uniform(0.8, 1.25))
        mask = mask.resize((256, 256), Image.Resampling.NEAREST)
        scan, mask = (to_tensor(rotate(image, angle)) for image in (scan, mask))
        return {"image": scan * 2 - 1, "mask": (mask > 0).float()}

    return shuffled(load, list(zip(scans, material.palette_masks(96), strict=True)), 8)


@workload()
def letterbox(material):
    """Vision-language models and detectors pad to a square; this one goes on through NumPy."""

    def load(path):
        with Image.open(path) as opened:
            image = opened.convert("RGB")
        side = max(image.size)
        square = Image.new("RGB", (side, side), (122, 116, 104))
        square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
        pixels = np.array(square.resize((336, 336), Image.Resampling.LANCZOS))
        return torch.from_numpy(pixels).permute(2, 0, 1).float().div(255)

    return shuffled(load, material.paths(160), 16)
