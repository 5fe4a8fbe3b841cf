"""`loader.preview()` and `fastloader preview`."""

import json
import random
import sys

import numpy as np
import pytest
import torch
from command_helpers import image_bytes, run, run_json, write
from helpers import MEAN, STD, assert_same, photograph
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from fastloader import DataLoader, Loader
from fastloader import transforms as T
from fastloader._inspect import preview
from fastloader._inspect.preview.drawing import GAP, SIDE, class_colour, draw_grid
from fastloader._loader.runtime import one_batch, runtime_of
from fastloader.datasets import ImageFolder, ImageList, Stream

PHOTO = photograph(SIDE, SIDE)


def find_scenes(loader, samples, seed):
    return preview.find_scenes(*runtime_of(loader).view(loader), one_batch, samples, seed)


@pytest.fixture
def photo(tmp_path):
    return write(tmp_path / "images/cat/a.png", image_bytes(PHOTO, "PNG"))


def first_tile(picture):
    return np.asarray(picture.crop((GAP, GAP, GAP + SIDE, GAP + SIDE)), int)


def error(picture):
    return np.abs(first_tile(picture) - np.asarray(PHOTO)).max()


def floats(library, dtype=torch.float32, scale=True):
    return [library.ToImage(), library.ToDtype(dtype, scale=scale)]


@pytest.mark.parametrize(
    ("steps", "tolerance"),
    [
        ([T.Identity()], 0),
        ([T.PILToTensor()], 0),
        (floats(T), 0),
        (floats(T, scale=False), 0),
        ([*floats(T), T.Normalize([0.1, 0.9, 0.3], [2, 0.1, 0.7])], 0),
        ([*floats(v2), v2.Normalize(MEAN, STD)], 0),
        ([*floats(v2, scale=False), v2.Normalize([120, 110, 100], [60, 50, 70])], 0),
        ([*floats(T, torch.float16), T.Normalize(MEAN, STD)], 1),
        ([*floats(T, torch.bfloat16), T.Normalize(MEAN, STD)], 2),
        ([T.Lambda(lambda image: np.asarray(image, np.float32) / 127.5 - 1)], 0),
    ],
)
def test_it_shows_the_image_whatever_its_values(photo, steps, tolerance):
    assert error(Loader(ImageList([photo], transform=T.Compose(steps))).preview()) <= tolerance


@pytest.mark.parametrize("layout", [None, "NHWC", "channels_last"])
@pytest.mark.parametrize("output", ["torch", "numpy", "dlpack"])
@pytest.mark.parametrize("batch_transform", [None, lambda *batch: batch])
def test_every_layout_and_output(photo, layout, output, batch_transform):
    transform = T.Compose([*floats(T), T.Normalize(MEAN, STD)])
    dataset = ImageList([photo] * 2, [3, 3], transform=transform)
    loader = DataLoader(dataset, layout=layout, output=output, batch_transform=batch_transform)
    scenes = find_scenes(loader, 2, 0)
    assert [scene.labels for scene in scenes] == [["3"], ["3"]]
    assert error(draw_grid(scenes)) == 0


def test_views_may_be_normalised_differently(photo):
    views = [T.Compose([*floats(T), T.Normalize([mean], [0.3])]) for mean in (0.2, 0.7)]
    dataset = ImageFolder(photo.parents[1], T.MultiView([*views, T.ToTensor()]))
    (scene,) = find_scenes(Loader(dataset), 1, 0)
    assert [view.tobytes() for view in scene.views] == [PHOTO.tobytes()] * 3
    assert (scene.labels, scene.mask) == (["cat"], None)


def test_a_mix_shows_both_classes(folder):
    dataset = ImageFolder(folder, T.Compose([T.Resize((32, 32)), T.ToTensor()]))
    loader = DataLoader(dataset, 4, batch_transform=T.MixUp(alpha=50, num_classes=3))
    mixed = [scene.labels[0].split() for scene in find_scenes(loader, 8, 0)]
    assert {word for words in mixed for word in words[1::3]} == {"cat", "dog", "owl"}
    assert any("+" in words for words in mixed)


def test_a_sampler_decides_which_samples_are_shown(folder):
    subset = torch.utils.data.Subset(ImageFolder(folder), range(8, 24))
    loader = DataLoader(subset, sampler=torch.utils.data.SubsetRandomSampler(range(8)))
    assert [scene.labels for scene in find_scenes(loader, 16, 0)] == [["dog"]] * 8


class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.own = np.random.default_rng(0)

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.rand(3, 8, 8), random.random(), np.random.rand(), self.own.random(), index


@pytest.mark.parametrize("options", [{}, {"seed": 1}, {"generator": True}])
@pytest.mark.parametrize("is_native", [False, True])
def test_the_loader_does_not_notice(folder, options, is_native):
    def two_epochs(with_previews):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        transform = T.Compose([T.RandomResizedCrop(8), T.ToTensor()])
        dataset = ImageFolder(folder, transform) if is_native else Noisy()
        given = (
            {"generator": torch.Generator().manual_seed(1)} if "generator" in options else options
        )
        loader, batches = DataLoader(dataset, 4, shuffle=True, **given), []
        for _ in range(2):
            for batch in loader:
                batches.append(batch)
                if with_previews:
                    loader.preview(samples=2)
        return batches

    assert_same(two_epochs(True), two_epochs(False))


def test_it_is_repeatable_saved_and_shown_in_a_notebook(folder, tmp_path):
    loader = Loader(ImageFolder(folder, T.RandomResizedCrop(32)))
    picture = loader.preview(tmp_path / "a.png", samples=4)
    assert Image.open(tmp_path / "a.png").tobytes() == loader.preview(samples=4).tobytes()
    assert picture.tobytes() != loader.preview(samples=4, seed=1).tobytes()
    assert picture._repr_png_().startswith(b"\x89PNG")


def test_streams_are_shown_unless_that_would_use_them_up():
    assert error(Loader(Stream([{"image": PHOTO, "text": "\x1b猫"}])).preview()) == 0
    for once in iter([PHOTO]), Stream(iter([PHOTO])):
        loader = Loader(once)
        with pytest.raises(TypeError, match="use up"):
            loader.preview()
        assert len(list(loader)) == 1


def test_samples_without_images_are_refused():
    with pytest.raises(ValueError, match="no images"):
        Loader([(np.zeros(10), 1)]).preview()


def test_bad_samples_follow_on_error(photo, tmp_path):
    dataset = ImageList([write(tmp_path / "bad.jpg", b""), photo])
    with pytest.raises(OSError, match=r"bad\.jpg"):
        Loader(dataset).preview()
    loader = Loader(dataset, on_error="skip")
    assert (error(loader.preview()), loader.errors) == (0, [])


def test_torchvisions_boxes_and_instance_masks():
    boxes = tv_tensors.BoundingBoxes([[30, 40, 20, 10]], format="CXCYWH", canvas_size=(SIDE, SIDE))
    masks = torch.zeros(3, SIDE, SIDE, dtype=torch.uint8)
    masks[2, :5] = 1
    target = {"boxes": boxes, "labels": torch.tensor([4]), "masks": tv_tensors.Mask(masks)}
    (scene,) = find_scenes(Loader([(PHOTO, target)]), 1, 0)
    assert [(box.corners.tolist(), box.text) for box in scene.boxes] == [([20, 35, 40, 45], "4")]
    assert (len(scene.views), scene.mask[0, 0], scene.mask[5, 0]) == (1, 3, 0)


def test_the_command_moves_masks_and_boxes_with_the_image(photo, tmp_path):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    mask[:20, :50] = 5
    write(tmp_path / "masks/cat/a.png", image_bytes(Image.fromarray(mask), "PNG"))
    write(tmp_path / "masks/dog/a.png", b"not this one")
    coco = {
        "images": [{"id": 7, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 7, "bbox": [10, 100, 40, 60], "category_id": 2}],
        "categories": [{"id": 2, "name": "whisker"}],
    }
    boxes = write(tmp_path / "coco.json", json.dumps(coco).encode("utf-8-sig"))
    command = "preview", photo.parents[1], "--save", tmp_path / "a.png"
    flip = "--transform", "RandomHorizontalFlip(p=1)"
    flipped = np.asarray(PHOTO, int)[:, ::-1]

    assert run_json(*command, *flip, "--masks", tmp_path / "masks")["samples"][0]["labels"] == [
        "cat"
    ]
    changed = (first_tile(Image.open(tmp_path / "a.png")) != flipped).any(axis=2)
    assert np.array_equal(changed, mask[:, ::-1] > 0)

    assert run(*command, *flip, "--boxes", boxes).status == 0
    tile = first_tile(Image.open(tmp_path / "a.png"))
    outline = np.flatnonzero((tile[130] == class_colour(2)).all(axis=1))
    assert outline.tolist() == [SIDE - 50, SIDE - 49, SIDE - 11, SIDE - 10]


def test_the_command_takes_a_transform_from_a_file(photo, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    code = write(
        tmp_path / "mine.py", b"def invert(image):\n    return image.point(lambda v: 255 - v)\n"
    )
    run("preview", photo, "--transform", f"{code}:invert", "--save", tmp_path / "a.png")
    assert np.array_equal(first_tile(Image.open(tmp_path / "a.png")), 255 - np.asarray(PHOTO))


def test_an_iterator_inside_nested_streams_is_not_used_up():
    images = iter(np.zeros((3, 8, 8, 3), np.uint8))
    stream = Stream(Stream(images), length=3)
    loader = Loader(stream)
    with pytest.raises(TypeError, match="read only once"):
        loader.preview()
    assert len(list(loader)) == 3
