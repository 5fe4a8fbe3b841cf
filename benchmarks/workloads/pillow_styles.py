"""Pipelines that work on PIL images with functions of their own. They need only be no slower."""

import random

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from torchvision import transforms
from torchvision.transforms.functional import to_tensor

from benchmarks.recipes import MEAN, STD, normalised
from benchmarks.workloads.catalogue import workload
from benchmarks.workloads.other_styles import open_rgb, shuffled


def sheared(image, *shears):
    return image.transform(image.size, Image.Transform.AFFINE, (1, shears[0], 0, shears[1], 1, 0))


STRONG_EFFECTS = [
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
    lambda image, amount: ImageEnhance.Brightness(image).enhance(amount),
    lambda image, amount: ImageEnhance.Color(image).enhance(amount),
    lambda image, amount: ImageEnhance.Contrast(image).enhance(amount),
    lambda image, amount: ImageEnhance.Sharpness(image).enhance(amount),
    lambda image, amount: ImageOps.posterize(image, 4 + int(4 * amount)),
    lambda image, amount: ImageOps.solarize(image, int(256 * amount)),
    lambda image, amount: image.rotate(60 * amount - 30),
    lambda image, amount: sheared(image, 0.3 * amount, 0),
    lambda image, amount: sheared(image, 0, 0.3 * amount),
]


def strong_augment(image):
    for effect in random.choices(STRONG_EFFECTS, k=2):
        image = effect(image, random.uniform(0.05, 0.95))
    image, x, y = image.copy(), np.random.uniform(0, 224), np.random.uniform(0, 224)
    ImageDraw.Draw(image).rectangle((int(x) - 40, int(y) - 40, x + 40, y + 40), (127, 127, 127))
    return image


@workload()
def fixmatch_views(material):
    """A weak view, and a strong one with the repository's own RandAugment and a drawn cutout."""
    crop = [transforms.Resize(256), transforms.RandomCrop(224, 28, padding_mode="reflect")]
    views = normalised(crop, transforms), normalised([*crop, strong_augment], transforms)

    def load(path):
        image = open_rgb(path)
        return [view(image) for view in views]

    return shuffled(load, material.paths(160), 16)


@workload()
def text_lines(material):
    """Text recognition: grey lines get one height, and the collate_fn pads them to one width."""

    def as_line(image):
        return ImageOps.fit(image, (min(image.width, 600), 64))

    def collate(samples):
        batch = torch.zeros(len(samples), 1, 32, 256)
        for row, (image, _) in zip(batch, samples, strict=True):
            width = min(round(32 * image.width / image.height), 256)
            line = to_tensor(image.resize((width, 32), Image.Resampling.BICUBIC))
            row[:, :, :width] = line.sub_(0.5).div_(0.5)
        return batch, [label for _, label in samples]

    lines = material.resaved("lines", as_line)
    return {**shuffled(lambda path: Image.open(path).convert("L"), lines), "collate_fn": collate}


@workload()
def aerial_tiles(material):
    """Each sample is one tile of a large photograph, turned by a multiple of 90 degrees."""
    scenes = material.resaved("scenes", lambda image: image.resize((2048, 2048)), 8)
    finish = normalised([], transforms)

    def load(item):
        path, x, y = item
        with Image.open(path) as scene:
            tile = scene.crop((x, y, x + 256, y + 256))
        return finish(tile.rotate(90 * random.randrange(4)))

    corners = range(0, 2048, 640)
    return shuffled(load, [(path, x, y) for path in scenes for x in corners for y in corners], 8)


@workload()
def any_resolution(material):
    """Vision-language models cut a padded enlargement into patches, and add a thumbnail."""
    finish = normalised([], transforms)

    def load(path):
        image = open_rgb(path)
        canvas = ImageOps.pad(image, (672, 672), color=(0, 0, 0))
        patches = [canvas.crop((x, y, x + 336, y + 336)) for y in (0, 336) for x in (0, 336)]
        return torch.stack([finish(patch) for patch in (image.resize((336, 336)), *patches)])

    return shuffled(load, material.paths(64), 4)


@workload()
def scene_parsing(material):
    """Segmentation in Pillow alone: scale, pad, crop and blur, and then NumPy's arithmetic."""

    def load(files):
        image, mask = open_rgb(files[0]), Image.open(files[1])
        scale = random.uniform(0.5, 2) * 400 / min(image.size)
        size = round(image.width * scale), round(image.height * scale)
        border = 0, 0, max(400 - size[0], 0), max(400 - size[1], 0)
        image = ImageOps.expand(image.resize(size, Image.Resampling.BILINEAR), border, 0)
        mask = ImageOps.expand(mask.resize(size, Image.Resampling.NEAREST), border, 255)
        x, y = (random.randint(0, length - 400) for length in image.size)
        image, mask = (it.crop((x, y, x + 400, y + 400)) for it in (image, mask))
        if random.random() < 0.5:
            image = image.filter(ImageFilter.GaussianBlur(random.random()))
        pixels = (np.array(image).astype(np.float32) / 255 - np.float32(MEAN)) / np.float32(STD)
        return torch.from_numpy(pixels.transpose(2, 0, 1)), np.array(mask).astype(np.int64)

    return shuffled(load, list(zip(material.paths(96), material.palette_masks(96), strict=True)), 8)


@workload()
def on_white(material):
    """Text-to-image trainers lay each picture on white first, in case it is transparent."""
    transform = normalised([transforms.Resize(256), transforms.CenterCrop(256)], transforms)

    def load(path):
        image = Image.open(path).convert("RGBA")
        canvas = Image.new("RGBA", image.size, (255, 255, 255))
        canvas.alpha_composite(image)
        return transform(canvas.convert("RGB"))

    return shuffled(load, material.paths(160), 16)
