import difflib
import hashlib
import json
import os
import shutil
import tarfile

import numpy as np
import pytest
from helpers import ROOT, run_python
from orders import Numbers, augmented
from torch.utils import data
from torchvision import datasets
from torchvision.transforms import v2

from fastloader import DataLoader, Loader
from fastloader import transforms as T
from fastloader.datasets import Arrays, ImageFolder, ImageList, WebDataset


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def changed_lines(before, after):
    lines = difflib.unified_diff(before.text.splitlines(), after.text.splitlines(), n=0)
    return [line for line in lines if line[0] in "+-" and line[1] == " "]


def test_it_is_the_same_in_another_process_folder_and_loader(folder, copy):
    printed = run_python(
        """
        import sys
        from fastloader import Loader, datasets, transforms as T
        steps = T.Compose([T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.ToTensor()])
        print(Loader(datasets.ImageFolder(sys.argv[1], steps), 4, True).fingerprint())
        """,
        copy,
    )
    loader = DataLoader(augmented(folder), 4, True, num_workers=2, cache="memory")
    list(loader)
    assert loader.fingerprint().hash == printed.strip()


def test_a_manifest_of_version_1_is_still_made(tmp_path):
    """The file is never made again: users compare new hashes with those that they saved."""
    for name in "cat/1.jpg", "cat/é.jpg", "dog/2.jpg":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name, "utf-8")
    found = Loader(augmented(tmp_path), 2, True, seed=1).fingerprint(contents=True)
    assert found.text == (ROOT / "tests/stored/manifest-version-1.json").read_text("utf-8")


def test_the_saved_manifest_has_the_hash(folder, tmp_path):
    found = Loader(augmented(folder)).fingerprint()
    found.save(tmp_path / "manifest.json")
    saved = (tmp_path / "manifest.json").read_bytes()
    assert hashlib.sha256(saved).hexdigest() == found.hash and json.loads(saved) == found.manifest
    size = (folder / "cat/00.jpg").stat().st_size
    assert found.manifest["samples"][0] == {"file": "cat/00.jpg", "label": 0, "size": size}


def test_a_change_is_a_line_or_two_of_a_diff(copy):
    before = Loader(augmented(copy)).fingerprint()
    removed, added = changed_lines(before, Loader(augmented(copy, 32)).fingerprint())
    assert "RandomResizedCrop" in removed and "[32, 32]" in added
    (copy / "dog/01.jpg").unlink()
    lines = changed_lines(before, Loader(augmented(copy)).fingerprint())
    assert len(lines) == 3 and "dog/01.jpg" in lines[2]


def test_contents_show_a_change_that_keeps_the_size(copy):
    loader = Loader(augmented(copy))
    before = loader.fingerprint(), loader.fingerprint(contents=True)
    file = copy / "owl/02.jpg"
    file.write_bytes(file.read_bytes()[::-1])
    assert loader.fingerprint() == before[0]
    _, line = changed_lines(before[1], loader.fingerprint(contents=True))
    assert hashlib.sha256(file.read_bytes()).hexdigest() in line


def test_whatever_changes_the_batches_changes_the_hash(folder):
    whole, rows = augmented(folder), np.zeros((6, 100))
    marked = rows.copy()
    marked[3, 50] = 1
    loaders = [
        Loader(whole),
        Loader(whole, 2),
        Loader(whole, shuffle=True),
        Loader(whole, shuffle=True, seed=1),
        Loader(whole, drop_last=True),
        Loader(whole, distributed=True),
        Loader(whole, on_error="skip"),
        Loader(whole, batch_transform=T.MixUp(num_classes=3)),
        Loader(whole, sampler=data.DistributedSampler(whole, 2, 0)),
        Loader(whole, sampler=data.DistributedSampler(whole, 2, 0, seed=1)),
        Loader(whole, sampler=data.WeightedRandomSampler([1] * 24, 5)),
        Loader(whole, sampler=data.WeightedRandomSampler([2] + [1] * 23, 5)),
        Loader(data.Subset(whole, [0, 1])),
        Loader(data.Subset(whole, [0, 2])),
        Loader(data.ConcatDataset([whole, whole])),
        Loader(ImageFolder(folder, whole.transform, exif=True)),
        Loader(ImageFolder(folder, T.Lambda(lambda image: image.rotate(1)))),
        Loader(ImageFolder(folder, T.Lambda(lambda image: image.rotate(2)))),
        Loader(ImageList(whole.paths, range(24))),
        Loader(ImageList(whole.paths, range(1, 25))),
        Loader(ImageList(whole.paths, boxes=[[(0, 0, 1, 1)]] * 24)),
        Loader(ImageList(whole.paths, boxes=[[(0, 0, 1, 2)]] * 24)),
        Loader(datasets.ImageFolder(folder, v2.Resize(8))),
        Loader(datasets.ImageFolder(folder, v2.Resize(8, v2.InterpolationMode.BICUBIC))),
        Loader(Arrays(rows)),
        Loader(Arrays(marked)),
        Loader(Numbers()),
    ]
    assert len({loader.fingerprint() for loader in loaders}) == len(loaders)


def test_shards_are_listed(folder, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as shard:
        shard.add(folder / "cat/00.jpg", "00.jpg")
    manifest = Loader(WebDataset(tmp_path / "a.tar", fields=("jpg",))).fingerprint().manifest
    assert manifest["files"] == [{"file": "a.tar", "size": (tmp_path / "a.tar").stat().st_size}]


def test_odd_and_missing_names_survive(tmp_path):
    names = ["line\nbreak.jpg", os.fsdecode(b"\xff.jpg"), '猫".jpg']
    found = Loader(ImageList([tmp_path / name for name in names])).fingerprint()
    assert found.manifest["samples"] == [{"file": name, "size": None} for name in names]
    assert "猫" in found.text


class Listed(Numbers):
    def __init__(self, samples, transform=None):
        self.samples, self.transform = samples, transform


class Remote:
    def __init__(self, size, url="", api_key="", options=None):
        self._size, self.url, self.api_key, self.options = size, url, api_key, options


def test_a_list_of_paths_under_a_general_name_is_read(folder):
    paths = list(map(str, augmented(folder).paths[:12]))
    first = Loader(Listed(paths)).fingerprint(contents=True).manifest["samples"][0]
    assert first["samples"] == "cat/00.jpg" and "samples sha256" in first


def test_credentials_stay_out_and_may_change():
    def make(secret, size=1):
        url = f"https://me:{secret}@example.org/a?id=3&X-Amz-Signature={secret}"
        return Loader(Listed([url] * 12, Remote(size, url, secret, {"password": secret})))

    found = make("hunter2").fingerprint()
    assert "hunter2" not in found.text and "https://example.org/a?id=3" in found.text
    assert found == make("hunter3").fingerprint() != make("hunter3", 2).fingerprint()
    make("hunter3").load_state_dict(make("hunter2").state_dict())


def test_a_transform_that_leads_back_to_itself_is_described_once():
    transform = Remote(1)
    transform.options = [transform] * 2
    assert Loader(Listed([], transform)).fingerprint().text.count("Remote") == 1


def test_contents_of_an_unknown_dataset_cannot_be_read():
    with pytest.raises(ValueError, match="files or rows of the Numbers"):
        Loader(Numbers()).fingerprint(contents=True)
