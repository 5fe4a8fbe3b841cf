"""Arrays of images: Arrays, .npy files, and torchvision's CIFAR and MNIST families."""

import pickle
import struct

import numpy as np
import pytest
import torch
from rows import assert_same, both_loaders, check_against_torch, joined
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

from fastloader import DataLoader, Loader, transforms
from fastloader.datasets import Arrays, ImageList

COUNT = 20
FIXED = v1.Compose([v1.Pad(3), v1.CenterCrop((30, 27)), v1.RandomHorizontalFlip(1), v1.ToTensor()])
RANDOM = v1.Compose([v1.RandomCrop(28, padding=4), v1.RandomHorizontalFlip(), v1.ToTensor()])


def pixels(*shape):
    return np.random.default_rng(len(shape)).integers(0, 256, (COUNT, *shape), np.uint8)


def cifar(cls, root, monkeypatch, **arguments):
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    folder = root / cls.base_folder
    folder.mkdir()
    labels = "labels" if cls is datasets.CIFAR10 else "fine_labels"
    entry = {"data": pixels(3072), labels: [i % 10 for i in range(COUNT)]}
    (folder / cls.test_list[0][0]).write_bytes(pickle.dumps(entry))
    (folder / cls.meta["filename"]).write_bytes(pickle.dumps({cls.meta["key"]: list("0123456789")}))
    return cls(root, train=False, **arguments)


def mnist(cls, root, monkeypatch, **arguments):
    folder = root / cls.__name__ / "raw"
    folder.mkdir(parents=True)
    for prefix in "train", "t10k", "emnist-digits-train":
        images = struct.pack(">4i", 0x803, COUNT, 28, 28) + pixels(28, 28).tobytes()
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(images)
        labels = struct.pack(">2i", 0x801, COUNT) + bytes(i % 10 for i in range(COUNT))
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(labels)
    return cls(root, *(["digits"] if cls is datasets.EMNIST else []), **arguments)


@pytest.mark.parametrize(
    ("make", "name"),
    [(cifar, "CIFAR10"), (cifar, "CIFAR100")]
    + [(mnist, name) for name in ("MNIST", "FashionMNIST", "KMNIST", "EMNIST")],
)
def test_torchvisions_families(make, name, tmp_path, monkeypatch):
    dataset = make(getattr(datasets, name), tmp_path, monkeypatch, transform=FIXED)
    check_against_torch(dataset, batch_size=8, shuffle=True)
    check_against_torch(data.Subset(dataset + dataset, [39, 2, 21, -3]), batch_size=3)
    dataset.target_transform = lambda label: (type(label).__name__, label + 1)
    check_against_torch(dataset, batch_size=8)
    # As scripts do, to keep some classes or to add label noise.
    dataset.data, dataset.targets = dataset.data[::2], np.arange(COUNT // 2, dtype=np.int32)
    dataset.target_transform = None
    check_against_torch(dataset, batch_size=8)
    dataset.transform = RANDOM
    check_against_torch(dataset, batch_size=8, shuffle=True)
    verification = DataLoader(dataset, num_workers=2, native=True).verify()
    assert (verification.samples, verification.max_difference) == (16, 0)


@pytest.mark.parametrize("shape", [(28, 32, 3), (28, 32), (28, 32, 1), (3, 28, 32), (1, 28, 32)])
def test_every_arrangement_of_images(shape, tmp_path):
    images, labels = pixels(*shape), np.arange(COUNT, dtype=">i2")
    np.save(tmp_path / "images.npy", images)
    for column in images, np.asfortranarray(images), images[::-1, ::-1], tmp_path / "images.npy":
        check_against_torch(Arrays(column, labels, transform=FIXED), batch_size=8, shuffle=True)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_tensors_reach_the_transform_as_tensors(dtype):
    images = torch.from_numpy(pixels(3, 28, 32)).to(dtype)
    transform = v2.Compose([v2.CenterCrop(9), v2.RandomHorizontalFlip(1)])
    check_against_torch(Arrays(images, torch.arange(COUNT), transform=transform), batch_size=8)


def test_other_columns_go_beside_the_images():
    images, weights, names = pixels(28, 32, 3), np.random.rand(COUNT, 2), list("ab" * 10)
    for dataset in (
        Arrays(images, transform=FIXED),
        Arrays(images, names, transform=FIXED),
        Arrays(images, weights, transform=FIXED, target_transform=np.sum),
        Arrays(images, weights, names, transform=FIXED),
        Arrays(image=images, weight=weights, name=names, transform=FIXED),
    ):
        check_against_torch(dataset, batch_size=8, shuffle=True)
        check_against_torch(data.Subset(joined(dataset, dataset), [30, -1, 4]), batch_size=2)


@pytest.mark.parametrize("policy", ["skip", "replace"])
def test_columns_stay_with_their_images_past_a_bad_index(policy):
    images = np.arange(COUNT, dtype=np.uint8)[:, None, None].repeat(4, 1).repeat(4, 2)
    dataset = Arrays(x=images, y=np.arange(COUNT), transform=transforms.CenterCrop(1))
    (batch,) = Loader(dataset, batch_sampler=[[3, 99, 5]], on_error=policy, native=True)
    assert batch["x"].ravel().tolist() == batch["y"].tolist()
    assert len(batch["y"]) == (2 if policy == "skip" else 3)


def test_workers_change_no_byte_and_mixing_runs_in_c():
    dataset = Arrays(pixels(32, 32, 3), np.arange(COUNT), transform=RANDOM)
    mix = transforms.MixUp(num_classes=COUNT)
    one, other = (
        DataLoader(dataset, 8, True, num_workers=n, seed=1, batch_transform=mix) for n in (0, 3)
    )
    assert_same(list(one), list(other))
    assert "in C: batch_transform" in one.explain().reasons


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_images_in_a_file_each(mode, tmp_path):
    colour, grey = pixels(40, 31, 3), pixels(29, 33)
    arrays = [colour[0], grey[0], grey[1][:, :, None], np.asfortranarray(colour[1])]
    arrays.append(colour[2].transpose(2, 0, 1).copy())
    paths = [tmp_path / f"{i}.npy" for i in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    dataset = ImageList(paths, range(5), transform=FIXED, mode=mode)
    check_against_torch(dataset, batch_size=5)
    loader = DataLoader(dataset, 5)
    list(loader)
    assert (loader.stats().decoded["npy"], loader.stats().decoded["pillow"]) == (3, 2)

    paths[1].write_bytes(paths[1].read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"1\.npy: the file has been cut short"):
        list(loader)
    np.save(paths[1], np.ones((4, 4)))
    with pytest.raises(ValueError, match=r"1\.npy: .* float64 of shape \(4, 4\)"):
        list(loader)


def test_other_arrays_in_files_reach_the_transform_as_they_are(tmp_path):
    np.save(tmp_path / "a.npy", np.random.rand(4, 5, 3).astype("f4"))
    ours, theirs = both_loaders(ImageList([tmp_path / "a.npy"], transform=v1.ToTensor()))
    assert "float32 arrays of shape (4, 5, 3)" in str(ours.explain())
    assert_same(list(ours), list(theirs))
