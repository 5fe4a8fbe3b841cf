"""Datasets as people write them. They are in a module so that spawned workers can import them."""

import collections
import functools
import io
import pickle
import random
import warnings

import numpy as np
import torch
import torchvision.transforms as v1
from helpers import MEAN, STD
from PIL import Image, ImageDraw, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from programs import is_deferred
from torch.utils import data
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2


def training():
    jitter = v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
    steps = [v1.RandomResizedCrop(112), v1.RandomHorizontalFlip(), jitter, v1.ToTensor()]
    return v1.Compose([*steps, v1.Normalize(MEAN, STD)])


def on_tensors():
    steps = [v2.RandomResizedCrop(112), v2.RandomHorizontalFlip()]
    return v2.Compose([*steps, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])


def open_rgb(path):
    return Image.open(path).convert("RGB")


def decode_rgb(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return decode_image(str(path), "RGB")


class Photos(data.Dataset):
    """The label says whether the image was left undecoded, which only a native transform does."""

    def __init__(self, folder, transform, read=open_rgb):
        self.paths = sorted(folder.glob("*/*"))
        self.transform = transform
        self.read = read

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = self.read(self.paths[index])
        return self.transform(image), is_deferred(image)


class Preset:
    def __init__(self):
        self.stages = {"train": [training()]}

    def __call__(self, image):
        return self.stages["train"][0](image)


class TwoViews:
    def __init__(self):
        self.first, self.second = training(), training()

    def views(self, image):
        return [self.first(image), self.second(image)]


def apply(image, transform):
    return transform(image)


def closure():
    transform = training()
    return lambda image: transform(image)


GLOBAL_TRANSFORM = training()


def use_global(image):
    return GLOBAL_TRANSFORM(image)


HOLDERS = {
    "attribute": training,
    "preset": Preset,
    "method": lambda: TwoViews().views,
    "partial": lambda: functools.partial(apply, transform=training()),
    "closure": closure,
    "lambda inside": lambda: v1.Compose(
        [training(), lambda x: x * torch.rand(1), v1.CenterCrop(99)]
    ),
}


class Reseeding(Photos):
    """Gives two images one augmentation, as scripts do for an image and its mask."""

    def __getitem__(self, index):
        seed, results = random.getrandbits(31), []
        for _ in range(2):
            torch.manual_seed(seed)
            results.append(self.transform(self.read(self.paths[index])))
        return results


def _drawn_on(path):
    image = open_rgb(path)
    ImageDraw.Draw(image).line((0, 0, 50, 50), fill="red", width=5)
    return image


def _pasted_into(path):
    canvas = Image.new("RGB", (90, 90))
    canvas.paste(open_rgb(path), (5, 5))
    return canvas


def _inspected(path):
    opened = Image.open(path)
    image = opened.convert("RGB")
    assert isinstance(opened, JpegImageFile) and isinstance(image, Image.Image)
    assert (opened.filename, opened.format, image.format) == (str(path), "JPEG", None)
    assert image.size == opened.size == (image.width, image.height)
    assert image.info["jfif"] == opened.info["jfif"]
    assert not hasattr(image, "shape")
    assert image == opened.copy()
    return image


def _file_closed(path):
    with open(path, "rb") as file:
        opened = Image.open(file)
        opened.convert("RGB")
    return opened


def _image_closed(path):
    with Image.open(io.BytesIO(path.read_bytes())) as opened:
        image = opened.convert("RGB")
    opened.close()
    return image


def _thumbnail(path):
    image = Image.open(path)
    image.thumbnail((30, 30))
    return image


def _written_tensor(path):
    image = decode_rgb(path)
    assert (image.shape[0], image.dtype) == (3, torch.uint8)
    view = image[0]
    image[:, :9] = 7
    image += 1
    assert view[0, 0] == 8 and type(image) is torch.Tensor
    return v2.functional.to_pil_image(image)


READERS = {
    "drawn on": _drawn_on,
    "pasted": _pasted_into,
    "inspected": _inspected,
    "file closed": _file_closed,
    "image closed": _image_closed,
    "thumbnail": _thumbnail,
    "unconverted": Image.open,
    "through grey": lambda path: Image.open(path).convert("L").convert("RGB"),
    "through numpy": lambda path: Image.fromarray(np.array(open_rgb(path))[::-1]),
    "upright": lambda path: ImageOps.exif_transpose(open_rgb(path)),
    "pickled": lambda path: pickle.loads(pickle.dumps(open_rgb(path))),
    "written tensor": _written_tensor,
    "tensor as array": lambda path: Image.fromarray(decode_rgb(path).numpy().transpose(1, 2, 0)),
    "tv image": lambda path: v2.functional.to_pil_image(tv_tensors.Image(decode_rgb(path))),
}


def _grey_written(path):
    image = v1.Resize(9)(Image.open(path).convert("L"))
    image.load()[0, 0] = 3
    return np.array(image)


def _in_place(path):
    image = decode_rgb(path).float()
    v1.Compose([v1.Normalize([9.0], [2.0], inplace=True), v1.Resize(9)])(image)
    return image


def _tagged(path):
    image = decode_rgb(path)
    image.source = "camera"
    return image.sum(), image.source


def _first_used_for_inference(path):
    image = decode_rgb(path)
    with torch.inference_mode():
        image.sum()
    return image.add_(1).sum()


class _Turning(torch.nn.Module):
    def __call__(self, image):
        return super().__call__(image).rotate(90)


class _TurnedResize(v1.Resize, _Turning):
    pass


class _Scheduled(v1.Resize):
    def __init__(self, schedule):
        super().__init__(9)
        self.schedule = schedule

    size = property(lambda self: self.schedule(), lambda self, size: None)


def _scheduled(path):
    now = {"size": 9}
    transform = _Scheduled(lambda: now["size"])
    transform(open_rgb(path))
    now["size"] = 12
    return np.array(transform(open_rgb(path)))


IDIOMS = {
    "mixin": lambda path: np.array(_TurnedResize(9)(open_rgb(path))),
    "setting as a property": _scheduled,
    "grey result written to": _grey_written,
    "in place": _in_place,
    "tagged": _tagged,
    "inference": _first_used_for_inference,
    "column of one box": lambda path: torch.arange(4.0)[None][:, 2],
}

Pair = collections.namedtuple("Pair", "left right")


def _sample(index, shape):
    info = data.get_worker_info()
    leaves = {
        "int": lambda: index,
        "float": lambda: random.random() if info else 0.5,
        "text": lambda: f"é{index}",
        "array": lambda: np.full((2, 3), np.random.randint(99) if info else 1, np.int16),
        "large": lambda: torch.rand(3, 120, 120),
        "half": lambda: torch.rand(2).bfloat16(),
        "worker": lambda: (info.id, info.num_workers, info.seed, info.dataset.mark) if info else -1,
    }
    if isinstance(shape, str):
        return leaves[shape]()
    if isinstance(shape, dict):
        return {key: _sample(index, part) for key, part in shape.items()}
    parts = [_sample(index, part) for part in shape]
    return Pair(*parts) if isinstance(shape, Pair) else type(shape)(parts)


class Synthetic:
    def __init__(self, size, shape, bad, with_image):
        self.size, self.shape, self.bad, self.mark = size, shape, bad, 0
        self.transform = (
            v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor()]) if with_image else None
        )

    def make(self, index):
        if index == self.bad:
            raise ZeroDivisionError(f"sample {index}")
        sample = _sample(index, self.shape)
        if self.transform is None:
            return sample
        return self.transform(Image.radial_gradient("L")), sample


class MapStyle(Synthetic, data.Dataset):
    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(index)


class BatchStyle(MapStyle):
    def __getitems__(self, indices):
        return [self.make(index) for index in reversed(indices)]


class StreamStyle(Synthetic, data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return map(
            self.make, range(self.size)[info.id :: info.num_workers] if info else range(self.size)
        )


def mark_worker(number):
    data.get_worker_info().dataset.mark = number + 10


def collate_with_noise(samples):
    return {"batch": data.default_collate(samples), "noise": torch.rand(1), "raw": samples[:1]}
