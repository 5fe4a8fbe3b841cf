"""Fields, errors and threads, which all record datasets share."""

import io
import json
import pickle
import threading

import h5py
import lmdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shard_files
import torch
from helpers import assert_same
from PIL import Image
from table_helpers import SMALL, assert_like_stock, encoded
from torch.utils.data import ConcatDataset, Subset
from torchvision import transforms as T
from torchvision.transforms import v2

from fastloader import DataLoader, Loader, datasets, transforms
from fastloader._execute import engine as native_route
from fastloader._execute.thread_pool import Threads
from fastloader.datasets._native.feeds import Rows
from fastloader.datasets._records.dataset import RecordDataset


def record(i):
    return {
        "jpg": encoded(i),
        "view": memoryview(encoded(i)),
        "mask": encoded(i, format="PNG", mode="L"),
        "label": i % 3,
        "score": i / 4,
        "text": f"número {i}",
        "raw": bytes([i]),
        "json": json.dumps({"a": i, "b": [i, 0.5], "c": "x"}).encode(),
        "vector": np.arange(3, dtype=np.float32) + i,
        "pixels": np.full((9, 7, 3), i, np.uint8),
        "grey": np.full((9, 7), i, np.uint8),
        "pickle": pickle.dumps((encoded(i), i)),
    }


class Listed(RecordDataset):
    def __init__(self, fields, count=12, **options):
        super().__init__(fields, **{"transform": SMALL, **options})
        self.records = [record(i) for i in range(count)]
        self.on_read = lambda keys: None

    def __len__(self):
        return len(self.records)

    def _read(self, keys):
        self.on_read(keys)
        return [[self.records[key][name] for key in keys] for name in self._fields.names]

    def _name(self, key):
        return f"listed, row {key}"

    def _files(self):
        return []


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "fields",
    [
        "jpg",
        ("jpg",),
        ("view", "label"),
        ("jpg", "text"),
        ("text", "score", "jpg", "raw", ("json", json.loads), "vector", "label"),
        {"t": "text", "x": "jpg", "meta": ("json", json.loads), "y": "label"},
        ("jpg", "mask"),
        ("label", "pixels"),
        ("grey", "label"),
        (("pickle", lambda value: pickle.loads(value)[0]), "label"),
        (("jpg", lambda value: Image.open(io.BytesIO(value))), "label"),
    ],
    ids=lambda fields: str(len(fields)),
)
def test_batches_are_those_of_the_stock_loader(fields, workers):
    loader = assert_like_stock(Listed(fields), num_workers=workers)
    assert loader.verify(3).max_difference == 0


def test_a_sample_holds_its_fields():
    text, image, meta = Listed(("text", "jpg", ("json", json.loads)))[-2]
    assert (text, meta["a"]) == ("número 10", 10)
    assert torch.equal(image, SMALL(Image.open(io.BytesIO(encoded(10)))))
    assert Listed(("jpg", "pickle"))[1][1] == record(1)["pickle"]
    with pytest.raises(IndexError, match="12 samples"):
        Listed("jpg")[12]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("fields", "place"),
    [(("score", "jpg", "label"), 2), (("jpg", "score"), 1), ({"a": "jpg", "b": "score"}, "b")],
)
def test_target_transform_takes_the_label(fields, place, workers):
    dataset = Listed(fields, target_transform=lambda label: label - 100)
    assert dataset[4][place] == -99
    assert_like_stock(dataset, num_workers=workers)


def test_a_second_image_reaches_target_transform_in_its_own_mode():
    dataset = Listed(("jpg", "mask"), target_transform=T.PILToTensor())
    assert dataset[0][1].shape == (1, 30, 40)
    assert "Pillow decodes" in str(assert_like_stock(dataset).explain())


@pytest.mark.parametrize("broken", [b"", None])
def test_a_mask_does_not_take_the_place_of_a_broken_first_image(broken):
    dataset = Listed(("jpg", "mask"))
    dataset.records[0]["jpg"] = broken
    assert_same(dataset[1], Listed(("jpg", "mask"))[1])


def test_ctrl_c_does_not_transform_a_label_twice(monkeypatch):
    def interrupt_once(*given):
        monkeypatch.undo()
        raise KeyboardInterrupt

    dataset = Listed(("jpg", "label"), 3, target_transform=lambda label: label + 10)
    batches = iter(Loader(dataset, 3, num_workers=1))
    monkeypatch.setattr(Rows, "records", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    assert next(batches)[1].tolist() == [10, 11, 12]


def test_every_format_in_spawned_workers(tmp_path):
    images, labels = [encoded(i) for i in range(4)], list(range(4))
    pq.write_table(pa.table({"x": images, "y": labels}), tmp_path / "a.parquet")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["y"] = np.array(images), labels
    pairs = list(zip(images, labels, strict=True))
    members = [it for x, y in pairs for it in ((f"{y}.jpg", x), (f"{y}.cls", b"%d" % y))]
    with lmdb.open(str(tmp_path / "db"), sync=False) as database, database.begin(write=True) as txn:
        txn.cursor().putmulti((name.encode(), data) for name, data in members)
    records = (shard_files.record(shard_files.example(x=x, y=y)) for x, y in pairs)
    (tmp_path / "a.tfrecord").write_bytes(b"".join(records))
    shard_files.write_tar(tmp_path / "a.tar", members)
    small = transforms.Compose([transforms.Resize((12, 12)), transforms.PILToTensor()])
    kinds = datasets.Parquet, datasets.HDF5, datasets.TFRecord
    parts = [kind(tmp_path, fields=("x", "y"), transform=small) for kind in kinds] + [
        datasets.WebDataset(tmp_path, transform=small),
        datasets.LMDB(tmp_path / "db", fields=("{}.jpg", ("{}.cls", int)), transform=small),
    ]
    for part in parts:
        part[0]  # which opens its files
    loader = torch.utils.data.DataLoader(
        ConcatDataset(parts), 4, num_workers=1, multiprocessing_context="spawn"
    )
    decoded = torch.stack([SMALL(Image.open(io.BytesIO(image))) for image in images])
    assert_same(list(loader), [[decoded, torch.tensor(labels)]] * len(parts))


def test_without_an_image_the_route_is_python():
    dataset = Listed(("vector", "label", "pixels"), transform=None)
    assert "nothing for C to decode" in str(assert_like_stock(dataset, "python").explain())
    assert Listed(("score", "label"), transform=lambda score: -score)[4] == (-1.0, 1)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}])
def test_the_mixed_route(options):
    transform = T.Compose([SMALL, T.Lambda(lambda image: image + 1)])
    dataset = Listed(("label", "view"), transform=transform)
    assert_like_stock(dataset, "mixed", **options)
    assert_like_stock(dataset, "mixed", num_workers=2, worker_mode="thread")


def test_a_subclass_keeps_its_getitem():
    class Own(Listed):
        def __getitem__(self, index):
            return super().__getitem__(index)[0], -1

    loader = DataLoader(Own(("jpg", "label")), 3)
    assert next(iter(loader))[1].tolist() == [-1] * 3


def test_subsets_and_concatenations(folder):
    parts = [Subset(Listed(("jpg", "label")), [5, 1, 3]), datasets.ImageFolder(folder, SMALL)]
    assert_like_stock(ConcatDataset(parts), num_workers=2)
    fields = {"y": "label", "x": "jpg"}
    assert_like_stock(ConcatDataset([Listed(fields), Listed(fields, 4)]), num_workers=2)
    unlike = ConcatDataset([Listed(fields), Listed(("jpg", "label"))])
    assert "different kinds" in str(DataLoader(unlike).explain())


def test_mixup_runs_on_the_workers():
    transform = T.Compose([T.Resize((8, 8)), T.ToTensor()])
    dataset = Listed(("jpg", "label"), transform=transform)
    options = {"batch_transform": v2.MixUp(num_classes=3), "seed": 1}
    loader = DataLoader(dataset, 6, num_workers=2, **options)
    assert "in C: batch_transform" in loader.explain().reasons
    assert next(iter(loader))[1].shape == (6, 3)
    assert_same(*(list(DataLoader(dataset, 6, num_workers=n, **options)) for n in (0, 2)))


def damaged():
    dataset = Listed(("jpg", ("json", json.loads), "label"))
    dataset.records[0]["jpg"] = b"not an image"
    dataset.records[5]["json"] = b"{"
    dataset.records[6]["jpg"] = None
    return dataset


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("policy", "count"), [("skip", 9), ("replace", 12)])
def test_on_error(policy, count, workers):
    loader = Loader(damaged(), 4, num_workers=workers, on_error=policy)
    batches = list(loader)
    assert sum(len(labels) for _, _, labels in batches) == count
    assert all(np.array_equal(meta["a"] % 3, labels) for _, meta, labels in batches)
    assert [(bad.index, bad.path) for bad in loader.errors] == [
        (i, f"listed, row {i}") for i in (0, 5, 6)
    ]


@pytest.mark.parametrize(
    ("index", "message"),
    [(0, "row 0: cannot identify"), (5, "row 5: field 'json'"), (6, "row 6: .* is null")],
)
def test_errors_name_the_record(index, message):
    with pytest.raises(Exception, match=message):
        damaged()[index]
    with pytest.raises(Exception, match=message):
        list(Loader(damaged(), 3, sampler=[1, index, 2], num_workers=1))


@pytest.mark.parametrize("fields", [(), 3, ("jpg", json.loads), ("jpg", ("a", "b"))])
def test_bad_fields(fields):
    with pytest.raises((TypeError, ValueError), match="fields"):
        Listed(fields)


def readers():
    return [thread for thread in threading.enumerate() if thread.name == "fastloader-python"]


@pytest.mark.parametrize("target_transform", [None, abs])
def test_reading_runs_ahead_and_keeps_the_order(target_transform):
    dataset = Listed(("jpg", "score"), target_transform=target_transform)
    dataset[0]
    second_was_read, threads, before = threading.Event(), set(), readers()

    def on_read(keys):
        threads.add(threading.current_thread())
        if 4 in keys:
            second_was_read.set()
        assert second_was_read.wait(30)

    dataset.on_read = on_read
    scores = np.concatenate([scores for _, scores in Loader(dataset, 4, num_workers=2)])
    assert scores.tolist() == [i / 4 for i in range(12)]
    assert threading.current_thread() not in threads
    for thread in set(readers()) - set(before):
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.parametrize("target_transform", [None, lambda label: 1 // label])
def test_replacements_are_read_on_the_threads_too(target_transform):
    dataset, threads = damaged(), set()
    dataset.target_transform = target_transform
    dataset[1]
    expected = list(Loader(dataset, 4, on_error="replace", seed=0))
    dataset.on_read = lambda keys: threads.add(threading.current_thread())
    assert_same(list(Loader(dataset, 4, on_error="replace", seed=0, num_workers=2)), expected)
    assert threads
    assert threading.current_thread() not in threads


def test_closing_while_the_readers_start_ends_them(monkeypatch):
    def close_and_start(*given):
        for route in routes:
            route.close()
        return Threads(*given)

    def noting(route, job):
        routes.append(route)
        look_up(route, job)

    routes, look_up, before = [], native_route.EngineExecutor._look_up, readers()
    monkeypatch.setattr(native_route.EngineExecutor, "_look_up", noting)
    monkeypatch.setattr(native_route, "Threads", close_and_start)
    batches = iter(Loader(Listed(("jpg", "label")), 12, num_workers=2))
    assert routes
    for thread in set(readers()) - set(before):
        thread.join(10)
        assert not thread.is_alive()
    assert not list(batches)


def test_a_stalled_read_times_out_and_does_not_hold_up_close():
    dataset, release = Listed(("jpg", "label")), threading.Event()
    dataset[0]
    dataset.on_read = lambda keys: release.wait(60)
    with Loader(dataset, 4, num_workers=2, timeout=0.1) as loader:
        batches = iter(loader)
        with pytest.raises(RuntimeError, match="timed out"):
            next(batches)
    release.set()
    loader.timeout = 0
    assert len(list(loader)) == 3
