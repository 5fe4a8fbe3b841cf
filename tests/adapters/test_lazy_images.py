"""An image that is not decoded yet answers as the real one does."""

import io
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
import user_datasets as user
from helpers import assert_same, photograph
from PIL import Image, ImageOps
from test_mixed_route import in_a_worker
from torch.utils import data

import fastloader

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(params=["plain", "with exif"])
def path(request, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    options = {"exif": exif, "comment": "a cat"} if request.param == "with exif" else {}
    photograph(150, 120).save(tmp_path / "a.jpg", dpi=(90, 90), **options)
    return tmp_path / "a.jpg"


def _after(use):
    def state(path):
        image = Image.open(path)
        use(image)
        return image

    return state


def _left(path, use):
    with Image.open(path) as image:
        use(image)
    return image


def _annotated(path):
    image = Image.open(path)
    image.info["seen"] = True
    converted = image.convert("L")
    image.info["later"] = True
    return converted


STATES = {
    "opened": lambda path: Image.open(path),  # which is looked up in the worker
    "from memory": lambda path: Image.open(io.BytesIO(path.read_bytes())),
    "converted": lambda path: Image.open(path).convert("RGB"),
    "annotated": _annotated,
    "after convert": _after(lambda image: image.convert("RGB")),
    "after a transform": _after(v1.Resize(9)),
    "closed": _after(lambda image: (image.convert("RGB"), image.close())),
    "left": lambda path: _left(path, lambda image: image.size),
    "left after use": lambda path: _left(path, lambda image: image.convert("RGB")),
}
ARGUMENTS = {
    "convert": ["L"],
    "crop": [(1, 2, 30, 40)],
    "draft": ["RGB", (20, 20)],
    "getchannel": [0],
    "getpixel": [(3, 4)],
    "putalpha": [9],
    "reduce": [2],
    "resize": [(9, 9)],
    "rotate": [20],
    "seek": [0],
    "thumbnail": [(20, 20)],
    "transpose": [1],
}
START_OTHER_PROGRAMS = ("show", "load_djpeg", "toqimage", "toqpixmap")


def outcome(function):
    try:
        value = function()
    except Exception as error:
        return type(error).__name__
    if isinstance(value, Image.Image):
        return value.size, value.info, outcome(value.tobytes)
    if isinstance(value, io.IOBase):
        return type(value).__name__, str(getattr(value, "name", "")), value.closed
    return re.sub("0x[0-9a-fA-F]+", "", repr(dict(value) if type(value) is Image.Exif else value))


def answer(image, name):
    value = getattr(image, name)
    return value(*ARGUMENTS.get(name, [])) if callable(value) else value


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::UserWarning")
@pytest.mark.parametrize("state", STATES)
def test_every_public_attribute_is_the_real_images(path, state):
    make = STATES[state]
    with make(path) as real:
        names = [name for name in dir(real) if name[0] != "_" and name not in START_OTHER_PROGRAMS]

    def answers():
        found = {"dir": [name for name in dir(make(path)) if name[0] != "_"]}
        for name in [*names, "__repr__"]:
            image = make(path)
            found[name] = outcome(lambda: answer(image, name)), outcome(lambda: image)  # noqa: B023
        return [repr(item) for item in found.items()]

    assert in_a_worker(answers) == in_a_worker(answers, data.DataLoader)


def test_reading_info_decodes_nothing(path):
    opened = fastloader.open_image(path)
    image = opened.convert("RGB")
    with Image.open(path) as real:
        assert image.info == opened.info == real.info
    assert type(image) is not Image.Image and type(opened) is not type(real)


@pytest.mark.parametrize("read", [user.open_rgb, user.decode_rgb])
def test_threads_may_share_one_image(path, read):
    def crops():
        sys.setswitchinterval(1e-6)
        sums = []
        with ThreadPoolExecutor(4) as pool:
            for image in (read(path) for _ in range(150)):
                parts = pool.map(v1.functional.crop, *zip(*[(image, k, k, 9, 9) for k in range(4)]))  # noqa: B905
                sums += [int(np.asarray(part).sum()) for part in parts]
        return torch.tensor(sums)

    assert_same(in_a_worker(crops), in_a_worker(crops, data.DataLoader))


@pytest.mark.parametrize("read", [user.open_rgb, lambda path: user.open_rgb(path).copy()])
def test_a_resized_photograph_can_be_turned_upright(path, read):
    def upright():
        return np.array(ImageOps.exif_transpose(v1.Resize(40)(read(path))))

    assert_same(in_a_worker(upright), in_a_worker(upright, data.DataLoader))


def test_an_upright_dataset_is_not_turned_twice(path):
    def transform(image, resize=v1.Resize(40)):  # noqa: B008
        return np.array(ImageOps.exif_transpose(resize(image)))

    dataset = fastloader.datasets.ImageList([path], transform=transform, exif=True)
    [ours] = fastloader.DataLoader(dataset, num_workers=1)
    [stock] = data.DataLoader(dataset)
    assert_same(ours, stock)
