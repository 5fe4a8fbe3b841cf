"""Datasets and transforms as their users write them. Imported only where torch is installed."""

import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, io, transforms, tv_tensors
from torchvision.transforms import v2

import fastloader
from benchmarks.recipes import MEAN, SIZE, STD, geometry, normalised

CLASSES = 1000
SEGMENTATION_SIZE = 480


def files_in(folder):
    return sorted(map(str, Path(folder).glob("*/*")))


class Photos(torch.utils.data.Dataset):
    def __init__(self, folder):
        self.paths = files_in(folder)
        self.transform = normalised(geometry("train", transforms), transforms)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, i):
        image = Image.open(self.paths[i]).convert("RGB")
        return self.transform(image), i % CLASSES


class LazyPhotos(Photos):
    def __getitem__(self, i):
        image = fastloader.open_image(self.paths[i]).convert("RGB")
        return self.transform(image), i % CLASSES


class DecodedPhotos(Photos):
    def __init__(self, folder):
        warnings.filterwarnings("ignore", module="torchvision")
        self.paths = files_in(folder)
        to_floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
        self.transform = v2.Compose(geometry("train", v2) + to_floats)

    def __getitem__(self, i):
        return self.transform(io.decode_image(self.paths[i], "RGB")), i % CLASSES


class UnknownPhotos(Photos):
    """It has no transform, only Pillow's methods and NumPy."""

    def __init__(self, folder):
        self.paths = files_in(folder)

    def __getitem__(self, i):
        image = Image.open(self.paths[i]).convert("RGB").resize((SIZE, SIZE), Image.BILINEAR)
        return np.asarray(image, np.float32) / 255, i % CLASSES


def with_lambda(folder):
    steps = normalised(geometry("train", transforms), transforms).transforms
    clip = transforms.Lambda(lambda image: image.clamp_(-2, 2))
    return datasets.ImageFolder(folder, transforms.Compose([*steps, clip]))


def mixing_collate():
    mix = v2.MixUp(num_classes=CLASSES)
    return {"collate_fn": lambda samples: mix(*torch.utils.data.default_collate(samples))}


def simclr_view():
    steps = [
        *geometry("train", transforms),
        transforms.RandomApply([transforms.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
        transforms.RandomGrayscale(0.2),
        transforms.RandomApply([transforms.GaussianBlur(23)], 0.5),
    ]
    return normalised(steps, transforms)


def two_views(folder):
    view = simclr_view()
    return datasets.ImageFolder(folder, lambda image: [view(image), view(image)])


def multi_view(folder):
    return datasets.ImageFolder(folder, fastloader.transforms.MultiView([simclr_view()] * 2))


def masks_for(paths):
    """Palette images of a few regions, as in PASCAL VOC. Copies of a picture share one."""
    folder = Path(paths[0]).parents[2] / "masks"
    folder.mkdir(exist_ok=True)
    masks = [folder / f"{Path(path).stem}.png" for path in paths]
    for number, (path, mask) in enumerate(zip(paths, masks, strict=True)):
        if not mask.exists():
            coarse = np.random.default_rng(number).integers(0, 256, (5, 5), dtype=np.uint8)
            smooth = Image.fromarray(coarse).resize(Image.open(path).size, Image.BICUBIC)
            regions = smooth.point(lambda value: value // 64 * 5)
            regions.putpalette(bytes(range(256)) * 3)
            regions.save(mask)
    return masks


def segmentation_transform():
    """torchvision's reference recipe."""
    dtypes = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    return v2.Compose(
        [
            v2.RandomResize(260, 1040),
            v2.RandomHorizontalFlip(),
            v2.RandomCrop(
                SEGMENTATION_SIZE, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}
            ),
            v2.ToImage(),
            v2.ToDtype(dtypes, scale=True),
            v2.Normalize(MEAN, STD, inplace=True),
            v2.ToPureTensor(),
        ]
    )


class Segmentation(Photos):
    def __init__(self, folder):
        self.paths = files_in(folder)
        self.masks = masks_for(self.paths)
        self.transform = segmentation_transform()

    def __getitem__(self, i):
        image = Image.open(self.paths[i]).convert("RGB")
        image, mask = self.transform(image, tv_tensors.Mask(Image.open(self.masks[i])))
        return image, mask[0]


def segmentation_list(folder):
    paths = files_in(folder)
    return fastloader.datasets.ImageList(
        paths, masks=masks_for(paths), transform=segmentation_transform()
    )
