"""ImageFolder and ImageList."""

import pickle

import numpy as np
import pytest
import torch
import torchvision
from helpers import assert_same, photograph
from PIL import Image, ImageOps

from fastloader import DataLoader, Loader
from fastloader import transforms as T
from fastloader.datasets import ImageFolder, ImageList

SMALL = T.Compose([T.Resize((6, 6)), T.ToTensor()])


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        photograph(9, 9).save(root / name, "PNG")


def test_files_and_classes_come_in_torchvisions_order(tmp_path):
    lay_out(
        tmp_path,
        "b/2.JPG",
        "b/10.png",
        "b/z/1.jpg",
        "b/z-1/1.jpg",
        "b/z/y/0.bmp",
        "B/é.webp",
        "10/a.jpeg",
        "2/a.tif",
        "b/notes.txt",
    )
    (tmp_path / "linked").symlink_to(tmp_path / "2")
    ours, stock = ImageFolder(tmp_path), torchvision.datasets.ImageFolder(tmp_path)
    assert list(zip(ours.paths, ours.targets, strict=True)) == stock.samples
    assert (ours.classes, ours.class_to_idx) == (stock.classes, stock.class_to_idx)


def test_hidden_files_and_circular_links_are_passed_over(tmp_path):
    lay_out(
        tmp_path,
        "cat/a.jpg",
        "cat/._a.jpg",
        "dog/b.jpg",
        ".DS_Store",
        ".ipynb_checkpoints/c.jpg",
        "__MACOSX/cat/x.jpg",
        "dog/.cache/d.jpg",
    )
    (tmp_path / "cat/again").symlink_to(tmp_path / "cat")
    dataset = ImageFolder(tmp_path)
    assert (len(dataset), dataset.class_to_idx) == (2, {"cat": 0, "dog": 1})


def test_another_splits_numbers(tmp_path):
    lay_out(tmp_path, "owl/a.jpg")
    assert ImageFolder(tmp_path, class_to_idx={"cat": 0, "owl": 1})[0][1] == 1
    with pytest.raises(ValueError, match=r"lacks these folders.*'owl'"):
        ImageFolder(tmp_path, class_to_idx={"cat": 0})


def test_folders_without_images_are_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder for a class"):
        ImageFolder(tmp_path)
    lay_out(tmp_path, "a/1.jpg", "b/1.doc")
    with pytest.raises(FileNotFoundError, match="hold no images: 'b'"):
        ImageFolder(tmp_path)


@pytest.mark.parametrize(
    "labels",
    [
        None,
        [2, 1],
        [0.5, 1],
        ["a", "b"],
        np.eye(2, dtype=np.float32),
        np.array([1, 2], np.uint8),
        torch.tensor([3, 4]),
        [{"k": 1}, {"k": 2}],
        [[1, 2], [3, 4]],
        [True, False],
    ],
    ids=repr,
)
def test_any_labels_batch_as_in_torchs_loader(folder, labels):
    dataset = ImageList(sorted(folder.glob("cat/*"))[:2], labels, transform=SMALL)
    copy = pickle.loads(pickle.dumps(dataset))
    assert_same(
        list(DataLoader(dataset, 2, native=True)), list(torch.utils.data.DataLoader(copy, 2))
    )


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_exif_orientation_is_opt_in(tmp_path, suffix, mode):
    exif, path = Image.Exif(), tmp_path / f"turned{suffix}"
    exif[0x0112] = 6
    photograph(40, 24).save(path, exif=exif)
    for turn, expected in (
        (False, Image.open(path)),
        (True, ImageOps.exif_transpose(Image.open(path))),
    ):
        (images,) = Loader(ImageList([path], exif=turn, mode=mode), native=True)
        assert np.array_equal(images[0].squeeze(), expected.convert(mode))


def test_other_modes_run_in_python(folder):
    loader = Loader(ImageFolder(folder, mode="RGBA"))
    assert 'mode="RGBA" is not native' in str(loader.explain())
    assert next(iter(loader))[0].shape[-1] == 4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ImageList("a.jpg"), "a list of files"),
        (lambda: ImageList(["a.jpg", None]), r"paths\[1\]"),
        (lambda: ImageList(["a.jpg"], [1, 2]), "1 paths but 2 labels"),
        (lambda: ImageList(["a.jpg"], mode="rgb"), "mode must be"),
        (lambda: ImageList(["a.jpg"], target_transform=int), "needs a label"),
    ],
)
def test_mistakes_raise_at_construction(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
