"""What a Source tells of any dataset: its schema, its stored values and its samples' names."""

import numpy as np
import torchvision
from shard_files import encoded, write_tar
from torch.utils.data import ConcatDataset, Subset

from fastloader._adapters.sources import source_of
from fastloader.datasets import Arrays, ImageList, Stream, WebDataset


def roles(dataset):
    return [(field.name, field.role.name) for field in source_of(dataset).schema.fields]


def test_a_schema_gives_each_fields_role(tmp_path):
    tar = write_tar(tmp_path / "a.tar", [("0.jpg", encoded(0)), ("0.txt", b"a"), ("0.cls", b"1")])
    expected = [("txt", "OTHER"), ("jpg", "IMAGE"), ("cls", "LABEL")]
    assert roles(WebDataset(tar, fields=("txt", "jpg", "cls"))) == expected
    masked = ImageList(["a.jpg"], [3], masks=["a.png"])
    assert roles(masked) == [("image", "IMAGE"), ("mask", "MASK"), ("label", "LABEL")]
    assert source_of(masked).read(0) == ["a.jpg", "a.png", 3]
    assert roles(Arrays(x=np.zeros((2, 4, 4), np.uint8), y=[0, 1])) == [
        ("x", "IMAGE"),
        ("y", "LABEL"),
    ]
    assert roles(Arrays(x=np.zeros((2, 4)))) == [("x", "OTHER")]
    assert roles(range(3)) == roles(Stream(range(3))) == []


def test_wrappers_have_the_schema_that_their_parts_share():
    pairs, images = ImageList(["a.jpg"], [3]), ImageList(["a.jpg"])
    assert roles(Subset(ConcatDataset([pairs, pairs]), [1])) == roles(pairs) != []
    assert roles(ConcatDataset([pairs, images])) == []

    class Unlabelled(Subset):
        pass

    assert roles(Unlabelled(pairs, [0])) == []


def test_torchvisions_folder_is_images_and_labels_unless_it_is_derived(folder):
    class Derived(torchvision.datasets.ImageFolder):
        pass

    expected = [("image", "IMAGE"), ("label", "LABEL")]
    assert roles(torchvision.datasets.ImageFolder(folder)) == expected
    assert roles(Derived(folder)) == []
