"""Pipelines with classes of their own, after well-known repositories."""

import random

import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from torch.utils.data import Dataset, Subset
from torchvision import datasets, transforms
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F

from benchmarks.corpus import COLLAGE_TILES, collages
from benchmarks.recipes import MEAN, STD, geometry, normalised
from benchmarks.user_code import Photos
from benchmarks.workloads.catalogue import workload
from benchmarks.workloads.material import caption_of


@workload(8, name="plain_class_no_workers", workers=0)
@workload(10)
def plain_class(material):
    return {"dataset": Photos(material.photos), "batch_size": 32, "shuffle": True}


class Sometimes:
    def __init__(self, p, effect):
        self.p, self.effect = p, effect

    def __call__(self, image):
        return self.effect(image) if random.random() < self.p else image


def blur(image):
    return image.filter(ImageFilter.GaussianBlur(radius=random.uniform(0.1, 2.0)))


def dino_view(size, area, *effects):
    steps = [
        transforms.RandomResizedCrop(size, area, interpolation=InterpolationMode.BICUBIC),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        transforms.RandomGrayscale(0.2),
    ]
    return normalised([*steps, *effects], transforms)


class Views:
    def __init__(self, *views):
        self.views = views

    def __call__(self, image):
        return [view(image) for view in self.views]


@workload(9, in_mean=True)
def dino_multicrop(material):
    views = Views(
        dino_view(224, (0.4, 1), Sometimes(1, blur)),
        dino_view(224, (0.4, 1), Sometimes(0.1, blur), Sometimes(0.2, ImageOps.solarize)),
        *[dino_view(96, (0.05, 0.4), Sometimes(0.5, blur))] * 8,
    )
    dataset = datasets.ImageFolder(material.photos, views)
    dataset = Subset(dataset, range(min(len(dataset), 64)))
    return {"dataset": dataset, "batch_size": 8, "shuffle": True}


class Voc(Dataset):
    """Treats an image and its mask alike, with torchvision's functions."""

    side = 480

    def __init__(self, images, masks):
        self.files = list(zip(images, masks, strict=True))

    def __len__(self):
        return len(self.files)

    def __getitem__(self, i):
        image, mask = Image.open(self.files[i][0]).convert("RGB"), Image.open(self.files[i][1])
        shorter = random.randint(260, 1040)
        image, mask = F.resize(image, shorter), F.resize(mask, shorter, InterpolationMode.NEAREST)
        if random.random() < 0.5:
            image, mask = F.hflip(image), F.hflip(mask)
        if min(image.size) < self.side:
            padding = [0, 0, *(max(self.side - length, 0) for length in image.size)]
            image, mask = F.pad(image, padding), F.pad(mask, padding, fill=255)
        place = transforms.RandomCrop.get_params(image, (self.side, self.side))
        image, mask = F.crop(image, *place), F.crop(mask, *place)
        return F.normalize(F.to_tensor(image), MEAN, STD), torch.from_numpy(np.array(mask)).long()


@workload(8, in_mean=True)
def voc_segmentation(material):
    dataset = Voc(material.paths(160), material.palette_masks(160))
    return {"dataset": dataset, "batch_size": 8, "shuffle": True}


class DreamBooth(Dataset):
    def __init__(self, paths):
        self.paths = paths
        crop = [transforms.Resize(512), transforms.RandomCrop(512)]
        finish = [transforms.ToTensor(), transforms.Normalize([0.5], [0.5])]
        self.transform = transforms.Compose([*crop, transforms.RandomHorizontalFlip(), *finish])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, i):
        image = ImageOps.exif_transpose(Image.open(self.paths[i]))
        image = image if image.mode == "RGB" else image.convert("RGB")
        ids = [ord(letter) for letter in f"{caption_of(self.paths[i]):77.77}"]
        return {"pixels": self.transform(image), "ids": torch.tensor(ids)}


def stack_examples(examples):
    pixels = torch.stack([example["pixels"] for example in examples])
    pixels = pixels.to(memory_format=torch.contiguous_format).float()
    return {"pixel_values": pixels, "input_ids": torch.stack([e["ids"] for e in examples])}


@workload(8, in_mean=True)
def diffusers_finetune(material):
    dataset = DreamBooth(material.paths(160))
    return {"dataset": dataset, "batch_size": 8, "shuffle": True, "collate_fn": stack_examples}


def adm_crop(image, side=256):
    """The centre crop of diffusion papers, which ends with a slice of a NumPy array."""
    while min(image.size) >= 2 * side:
        image = image.resize([length // 2 for length in image.size], Image.Resampling.BOX)
    scale = side / min(image.size)
    image = image.resize([round(length * scale) for length in image.size], Image.Resampling.BICUBIC)
    pixels = np.array(image)
    y, x = ((length - side) // 2 for length in pixels.shape[:2])
    return Image.fromarray(pixels[y : y + side, x : x + side])


@workload(5, in_mean=True)
def dit_centre_crop(material):
    steps = [
        transforms.Lambda(adm_crop),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize([0.5] * 3, [0.5] * 3, inplace=True),
    ]
    dataset = datasets.ImageFolder(material.photos, transforms.Compose(steps))
    return {"dataset": dataset, "batch_size": 32, "shuffle": True}


class PatchPairs(Dataset):
    """Gives the same patch of a small and a large picture, turned alike, as EDSR is trained."""

    def __init__(self, pairs, side, scale):
        self.pairs, self.side, self.scale = pairs, side, scale

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, i):
        small, large = (Image.open(path).convert("RGB") for path in self.pairs[i])
        left, top = (random.randint(0, length - self.side) for length in small.size)
        box = left, top, left + self.side, top + self.side
        patches = small.crop(box), large.crop([self.scale * edge for edge in box])
        for turn in Image.FLIP_LEFT_RIGHT, Image.FLIP_TOP_BOTTOM, Image.ROTATE_90:
            if random.random() < 0.5:
                patches = [patch.transpose(turn) for patch in patches]
        return dict(zip(("lr", "hr"), map(F.to_tensor, patches), strict=True))


@workload(10)
def super_resolution(material):
    def write(folder):
        for number, large in enumerate(collages(material.paths(8 * COLLAGE_TILES))):
            large.save(folder / f"{number}-large.png")
            small = large.resize([side // 4 for side in large.size], Image.Resampling.BICUBIC)
            small.save(folder / f"{number}-small.png")

    folder = material.derived("super-resolution", write)
    paths = (sorted(folder.glob(f"*-{size}.png")) for size in ("small", "large"))
    dataset = PatchPairs(list(zip(*paths, strict=True)) * 3, side=48, scale=4)
    return {"dataset": dataset, "batch_size": 4, "shuffle": True}


@workload()
def moco_two_crops(material):
    """MoCo v2 and SimCLR: two views, with a blur of the repository's own."""
    crop, flip = geometry("train", transforms)
    jitter = transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
    steps = [crop, jitter, transforms.RandomGrayscale(0.2), transforms.RandomApply([blur]), flip]
    dataset = datasets.ImageFolder(material.photos, Views(*[normalised(steps, transforms)] * 2))
    return {"dataset": dataset, "batch_size": 32, "shuffle": True}
