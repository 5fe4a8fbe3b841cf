import os
import struct
import warnings

import numpy as np
import pytest
import torch
import torchvision
from helpers import photograph
from PIL import Image, ImageFile, UnidentifiedImageError

from fastloader import DataLoader, Loader
from fastloader import transforms as T
from fastloader._io import images as _images
from fastloader.datasets import ImageFolder, ImageList

SMALL = T.Compose([T.Resize((8, 8)), T.ToTensor()])
ROUTES = [(DataLoader, True), (DataLoader, False), (Loader, False)]


def spoil(path, how):
    data = path.read_bytes()
    path.unlink()
    if how == "folder":
        path.mkdir()
    elif how != "missing":
        frame = data.index(b"\xff\xc0") + 5
        huge = data[:frame] + struct.pack(">HH", 60000, 60000) + data[frame + 4 :]
        cut = data[: len(data) * 9 // 10]
        path.write_bytes({"empty": b"", "text": b"<html>404</html>", "cut": cut, "huge": huge}[how])


def make_files(root, count):
    (root / "a").mkdir()
    paths = [root / "a" / f"{i}.jpg" for i in range(count)]
    for i, path in enumerate(paths):
        photograph(120, 200, i).save(path)
    return paths


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("how", "kind", "cause"),
    [
        ("empty", UnidentifiedImageError, "the file is empty"),
        ("text", UnidentifiedImageError, "no format that Pillow knows"),
        ("cut", OSError, "truncated"),
        ("missing", FileNotFoundError, "No such file"),
        ("folder", IsADirectoryError, "Is a directory"),
        ("huge", Image.DecompressionBombError, "exceeds limit"),
    ],
)
def test_a_bad_file_raises_at_its_turn_and_iteration_goes_on(tmp_path, workers, how, kind, cause):
    paths = make_files(tmp_path, 6)
    transform = T.Compose([T.CenterCrop(8), T.ToTensor()])
    dataset = torchvision.datasets.ImageFolder(tmp_path, transform)
    spoil(paths[3], how)
    with pytest.raises(kind) as stock:
        list(torch.utils.data.DataLoader(dataset))
    batches = iter(DataLoader(dataset, 2, num_workers=workers, native=True))
    assert len(next(batches)[1]) == 2
    with pytest.raises(kind, match=cause) as ours:
        next(batches)
    assert ours.type is stock.type
    assert str(ours.value).count("3.jpg") == 1
    assert len(list(batches)) == 1


def test_pillows_switches_are_followed(tmp_path, monkeypatch):
    paths = make_files(tmp_path, 1)
    spoil(paths[0], "cut")
    dataset = ImageList(paths, transform=T.ToTensor())
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert torch.equal(next(iter(DataLoader(dataset, native=True)))[0], dataset[0])
    photograph(120, 200).save(paths[0])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 20000)
    with pytest.warns(Image.DecompressionBombWarning):
        list(Loader(dataset))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(Image.DecompressionBombError, match=r"0\.jpg"):
        list(Loader(dataset))


def test_a_transform_that_does_not_fit_names_the_file(tmp_path):
    dataset = ImageList(make_files(tmp_path, 1), transform=T.RandomCrop(150))
    with pytest.raises(ValueError, match=r"0\.jpg: Required crop size \(150, 150\)"):
        list(Loader(dataset))


@pytest.fixture
def spoilt(tmp_path):
    """Ten samples, of which 1, 4, 5 and 6 are bad."""
    paths = make_files(tmp_path, 10)
    for index, how in (1, "cut"), (4, "empty"), (5, "missing"), (6, "text"):
        spoil(paths[index], how)
    return ImageList(paths, range(10), transform=SMALL)


def labels_of(loader):
    """Having checked that each image is its label's."""
    batches = list(loader)
    for images, labels in batches:
        assert np.array_equal(images, [loader.dataset[int(i)][0].numpy() for i in labels])
    return [labels.tolist() for _, labels in batches]


@pytest.mark.parametrize(("kind", "native"), ROUTES)
@pytest.mark.parametrize("workers", [0, 2])
def test_skipping(spoilt, kind, native, workers):
    loader = kind(spoilt, 2, num_workers=workers, native=native, on_error="skip")
    for _ in range(2):
        first, second, (stand_in,), *rest = labels_of(loader)
        assert [first, second, *rest] == [[0], [2, 3], [7], [8, 9]]
        assert stand_in in (0, 2, 3, 7, 8, 9)
        assert [bad.index for bad in loader.errors] == [1, 4, 5, 6]
        assert all(f"{bad.index}.jpg" in str(bad) for bad in loader.errors)
    assert loader.stats().errors == 8


def test_replacing_is_the_same_on_every_route(spoilt):
    results = [
        labels_of(kind(spoilt, 4, num_workers=workers, native=native, on_error="replace", seed=0))
        for kind, native in ROUTES
        for workers in (0, 2)
    ]
    assert list(map(len, results[0])) == [4, 4, 2]
    assert results == [results[0]] * 6


@pytest.mark.parametrize(("kind", "native"), ROUTES)
def test_replacements_stay_inside_the_samplers_split(spoilt, kind, native):
    loader = kind(spoilt, sampler=[4, 5, 6, 1, 7], native=native, on_error="replace")
    assert labels_of(loader) == [[7]] * 5


@pytest.mark.parametrize(("kind", "native"), ROUTES)
def test_max_errors_and_a_dataset_with_nothing_good(spoilt, kind, native):
    with pytest.raises(RuntimeError, match=r"max_errors=2.*5\.jpg"):
        list(kind(spoilt, 4, native=native, on_error="skip", max_errors=2))
    with pytest.raises(RuntimeError, match="no good sample"):
        list(kind(spoilt, sampler=[4, 5], native=native, on_error="skip", max_errors=None))


def test_a_failing_target_transform_is_a_bad_sample(tmp_path):
    dataset = ImageList(
        make_files(tmp_path, 3), range(3), transform=SMALL, target_transform=lambda y: 2 // (y - 1)
    )
    loader = Loader(dataset, 3, on_error="skip", native=True)
    assert next(iter(loader))[1].tolist() == [-2, 2]
    assert isinstance(loader.errors[0].error, ZeroDivisionError)


def test_odd_names_and_misleading_extensions(tmp_path):
    names = ["café ☕.jpg", os.fsdecode(b"latin-\xe9.jpg"), "line\nbreak.jpg"]
    for name in names:
        photograph(30, 30).save(tmp_path / name, "PNG")
    loader = Loader(ImageList([tmp_path / name for name in names], transform=SMALL), 3)
    assert len(next(iter(loader))) == loader.stats().decoded["png"] == 3
    with pytest.raises(ValueError, match="null byte"):
        list(Loader(ImageList([f"{tmp_path / names[0]}\0"])))


def test_every_shared_image_equals_pillow_or_fails_as_it_does(shared_data):
    folders = ("jpeg", "png", "webp", "bmp", "gif", "tiff", "pnm", "avif", "voc", "coco")
    files = [p for name in folders for p in sorted((shared_data / "formats" / name).rglob("*.*"))]
    dataset = torchvision.datasets.ImageFolder(
        shared_data / "formats", T.PILToTensor(), allow_empty=True
    )
    dataset.samples = [(path, 0) for path in files]
    batches, compared = iter(DataLoader(dataset, num_workers=2, native=True)), 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for path in files:
            try:
                expected = np.asarray(Image.open(path).convert("RGB"))
            except OSError as error:
                with pytest.raises(type(error), match=path.name):
                    next(batches)
            else:
                assert np.array_equal(next(batches)[0][0].permute(1, 2, 0), expected), path
                compared += 1
    assert compared > 240


def test_16_bit_grey_is_scaled_by_our_datasets_and_clipped_by_torchvisions(tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16)).save(tmp_path / "a/deep.png")
    images, _ = next(iter(Loader(ImageFolder(tmp_path))))
    assert images[0, 0, :, 0].tolist() == [0, 100, 255]
    monkeypatch.setattr(_images, "_warned_of_clipping", False)
    with pytest.warns(UserWarning, match=r"deep\.png") as caught:
        loader = Loader(torchvision.datasets.ImageFolder(tmp_path))
        assert [images[0, 0, :, 0].tolist() for _ in range(2) for images, _ in loader] == [
            [0, 255, 255]
        ] * 2
    assert len(caught) == 1
