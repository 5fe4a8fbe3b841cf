import io
import pickle

import datasets
import numpy as np
import pytest
import torch
from helpers import photograph
from PIL import Image
from programs import is_deferred
from table_helpers import SMALL, assert_like_stock, encoded

from fastloader import DataLoader, transforms
from fastloader.datasets import HuggingFace, Parquet

FEATURES = datasets.Features(
    {"label": datasets.ClassLabel(names=["cat", "dog"]), "image": datasets.Image()}
)
OURS = transforms.Compose([transforms.Resize((12, 12)), transforms.PILToTensor()])


def made_of(images):
    structs = [{"bytes": i, "path": None} if isinstance(i, bytes) else i for i in images]
    labels = [i % 2 for i in range(len(images))]
    return datasets.Dataset.from_dict({"label": labels, "image": structs}, FEATURES)


def turned(format="JPEG", by_xmp=False):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x112] = 6
    note = {"xmp": b'<x tiff:Orientation="6"/>'} if by_xmp else {"exif": exif}
    photograph(30, 40).save(file, format, **note)
    return file.getvalue()


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """In several chunks, through indices, and of one size once they are upright."""
    path = tmp_path_factory.mktemp("loose") / "a.jpg"
    path.write_bytes(encoded(9))
    unusual = [str(path), turned(), turned("PNG"), turned(by_xmp=True), encoded(1, mode="L")]
    parts = [made_of([encoded(i) for i in range(9)]).select(range(2, 9)), made_of(unusual)]
    return datasets.concatenate_datasets(parts).shuffle(seed=0)


def to_pixels(batch):
    images = [SMALL(image.convert("RGB")) for image in batch["image"]]
    return {"image": images, "label": batch["label"]}


@pytest.mark.parametrize("workers", [0, 2])
def test_the_wrapper_equals_with_transform(varied, workers):
    fields = {"image": "image", "label": "label"}
    dataset = pickle.loads(pickle.dumps(HuggingFace(varied, fields=fields, transform=SMALL)))
    assert dataset.classes == ["cat", "dog"]
    assert_like_stock(dataset, reference=varied.with_transform(to_pixels), num_workers=workers)


def test_images_are_views_of_arrows_memory(tmp_path):
    made_of([encoded(0), encoded(1)]).save_to_disk(tmp_path)
    source = datasets.load_from_disk(tmp_path)
    _, (view,) = HuggingFace(source)._read([1])
    buffer = source.data.column("image").chunk(0).field("bytes").buffers()[2]
    assert np.frombuffer(view, np.uint8).ctypes.data == buffer.address + len(encoded(0))


def test_parquet_that_the_library_wrote(varied, tmp_path):
    varied.to_parquet(tmp_path / "a.parquet", batch_size=5)
    dataset = Parquet(tmp_path, fields={"image": "image", "label": "label"}, transform=SMALL)
    assert dataset.classes == ["cat", "dog"]
    assert_like_stock(dataset, reference=varied.with_transform(to_pixels), num_workers=2)


def test_the_torch_format(varied):
    rgb = varied.cast_column("image", datasets.Image(mode="RGB"))
    rgb = rgb.add_column("x", [[0.5, i] for i in range(12)]).add_column("t", list("abcdefghijkl"))
    split = rgb.train_test_split(2, seed=0)["train"]
    assert_like_stock(split.with_format("torch"), num_workers=2)
    assert_like_stock(split.with_format("torch", columns=["image"]))


@pytest.mark.parametrize(("format", "mode"), [("PNG", "L"), ("PNG", "RGB"), ("JPEG", "L")])
def test_the_torch_format_keeps_the_files_mode(format, mode):
    images = [encoded(i, format=format, mode=mode) for i in range(6)]
    assert_like_stock(made_of(images).with_format("torch"))
    unlike = made_of([*images, encoded(0, format="PNG", mode="RGBA")]).with_format("torch")
    assert "cast_column" in str(assert_like_stock(unlike, "mixed", batch_size=1).explain())


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 1}, {"num_workers": 2, "worker_mode": "thread"}], ids=str
)
@pytest.mark.parametrize("where", ["closure", "global"])
def test_with_transform_gets_lazy_images(varied, options, where):
    transform = SMALL

    def prepare(batch):
        lazy = [is_deferred(image) for image in batch["image"]]
        return {"x": [transform(image.convert("RGB")) for image in batch["image"]], "lazy": lazy}

    def prepare_globally(batch):
        lazy = [is_deferred(image) for image in batch["image"]]
        return {"x": [OURS(image.convert("RGB")) for image in batch["image"]], "lazy": lazy}

    dataset = varied.with_transform(prepare if where == "closure" else prepare_globally)
    loader = DataLoader(dataset, 12, **options)
    assert loader.explain().route == "mixed"
    (ours,), stock = loader, dataset[:]
    assert torch.equal(ours["x"], torch.stack(stock["x"]))
    assert (int(ours["lazy"].sum()), sum(stock["lazy"])) == (12, 0)


def test_bad_input(varied):
    with pytest.raises(ValueError, match="no column 'img'; there are: 'label', 'image'"):
        HuggingFace(varied, fields="img")
    with pytest.raises(TypeError, match="choose a split"):
        HuggingFace(datasets.DatasetDict(train=varied))
    with pytest.raises(ValueError, match="own transform"):
        HuggingFace(varied.with_transform(to_pixels))
    dataset = HuggingFace(made_of([encoded(0), b"junk", None]), transform=SMALL)
    loader = DataLoader(dataset, 3, on_error="skip")
    assert len(next(iter(loader))["image"]) == 1
    assert [bad.path[-5:] for bad in loader.errors] == ["row 1", "row 2"]
