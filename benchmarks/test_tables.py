"""The train pipeline on images that lie in Parquet, Hugging Face, HDF5 and LMDB files."""

import io
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import recipes, turn
from benchmarks.apart import run_apart
from benchmarks.recipes import BATCH_SIZE, WORKERS

IMAGES = 1920
ROW_GROUP = 100  # as Hugging Face writes images
FIELDS = {"image": "image", "label": "label"}


def write_tables(source, folder):
    import datasets
    import h5py
    import lmdb
    import pyarrow.parquet as pq

    images = [path.read_bytes() for path in sorted(Path(source).glob("*/*"))[:IMAGES]]
    labels = [i % 1000 for i in range(len(images))]
    features = datasets.Features(image=datasets.Image(), label=datasets.Value("int64"))
    structs = [{"bytes": data, "path": None} for data in images]
    dataset = datasets.Dataset.from_dict({"image": structs, "label": labels}, features)
    dataset.save_to_disk(f"{folder}/arrow")
    for compression in "none", "snappy":
        path = f"{folder}/{compression}.parquet"
        pq.write_table(dataset.data.table, path, ROW_GROUP, compression=compression)
    with h5py.File(f"{folder}/images.h5", "w") as file:
        file["label"] = labels
        column = file.create_dataset("image", (len(images),), h5py.vlen_dtype(np.uint8))
        for i, data in enumerate(images):
            column[i] = np.frombuffer(data, np.uint8)
    with lmdb.open(f"{folder}/lmdb", 1 << 34) as database, database.begin(write=True) as writing:
        for i, (data, label) in enumerate(zip(images, labels, strict=True)):
            writing.put(b"image-%09d" % i, data)
            writing.put(b"label-%09d" % i, b"%d" % label)


def with_transform(folder, transform):
    """What load_dataset makes of Parquet files too: Arrow files, which it maps."""
    import datasets

    def prepare(batch):
        batch["image"] = [transform(image.convert("RGB")) for image in batch["image"]]
        return batch

    return datasets.load_from_disk(f"{folder}/arrow").with_transform(prepare)


class ByHand:
    """The usual dataset around a library's reader, which each worker opens for itself."""

    def __init__(self, open_reader, folder, transform):
        self.open_reader, self.folder, self.transform = open_reader, folder, transform
        self.read = None

    def __len__(self):
        return IMAGES

    def __getitem__(self, index):
        from PIL import Image

        self.read = self.read or self.open_reader(self.folder)
        data, label = self.read(index)
        image = Image.open(io.BytesIO(data)).convert("RGB")
        return {"image": self.transform(image), "label": int(label)}


def h5py_reader(folder):
    import h5py

    file = h5py.File(f"{folder}/images.h5")
    images, labels = file["image"], file["label"]
    return lambda i: (images[i], labels[i])


def lmdb_reader(folder):
    import lmdb

    get = lmdb.open(f"{folder}/lmdb", readonly=True, lock=False, readahead=False).begin().get
    return lambda i: (get(b"image-%09d" % i), get(b"label-%09d" % i))


def ours(name, path, folder, transform, fields=FIELDS):
    from fastloader import datasets

    source = f"{folder}/{path}"
    if name == "HuggingFace":
        source = with_transform(folder, None).with_format(None)
    return getattr(datasets, name)(source, fields=fields, transform=transform)


DATASETS, H5PY, LMDB = "torch, datasets", "torch, h5py", "torch, lmdb"
KEYS = {"image": "image-{:09d}", "label": ("label-{:09d}", int)}
STOCK = {
    DATASETS: with_transform,
    H5PY: partial(ByHand, h5py_reader),
    LMDB: partial(ByHand, lmdb_reader),
}
# The dataset, its rival, and any target.
OURS = {
    "fastloader, Parquet": (partial(ours, "Parquet", "none.parquet"), DATASETS, 5),
    "fastloader, Parquet, Snappy": (partial(ours, "Parquet", "snappy.parquet"), DATASETS, 5),
    "fastloader, HuggingFace": (partial(ours, "HuggingFace", "arrow"), DATASETS, 5),
    "fastloader, with_transform": (with_transform, DATASETS, 5),
    "fastloader, HDF5": (partial(ours, "HDF5", "images.h5"), H5PY, None),
    "fastloader, LMDB": (partial(ours, "LMDB", "lmdb", fields=KEYS), LMDB, None),
}


def images_a_second(contender, folder, warm_index, warm_up, seconds):
    import torch
    from torchvision import transforms

    import fastloader

    transform = recipes.normalised(recipes.geometry("train", transforms), transforms)
    if contender in STOCK:
        make = partial(torch.utils.data.DataLoader, STOCK[contender](folder, transform))
    else:
        dataset = OURS[contender][0](folder, transform)
        make = partial(fastloader.DataLoader, dataset, jpeg_index=warm_index)
    options = {"shuffle": True, "num_workers": WORKERS, "persistent_workers": True}
    loader, batches = turn.start(partial(make, BATCH_SIZE, **options))
    assert next(batches)["image"].shape == (BATCH_SIZE, 3, recipes.SIZE, recipes.SIZE)
    turn.consume(batches, warm_up, None, IMAGES)  # so that every worker has touched its memory
    images, elapsed = turn.consume(batches, seconds, None)
    assert contender in STOCK or loader.verify(4).max_difference < 1e-5
    return images / elapsed


@pytest.fixture(scope="module")
def tables(corpus):
    with tempfile.TemporaryDirectory(prefix="fastloader-bench-") as folder:
        run_apart(write_tables, source=str(corpus.folder), folder=folder)
        yield folder


def test_speed(tables, corpus, effort, report):
    turns = {name: [] for name in (*STOCK, *OURS)}
    job = {"folder": tables, "warm_index": str(corpus.warm_index)}
    job.update(warm_up=effort.warm_up / 2, seconds=effort.seconds)
    targeted = {name for name, (_, _, times) in OURS.items() if times} | {DATASETS}
    for number in range(effort.rounds):
        turn.warm_page_cache(tables, corpus.warm_index)
        for name in reversed(turns) if number % 2 else turns:
            if number == 0 or name in targeted:
                turns[name].append(run_apart(images_a_second, contender=name, **job))
    speeds = {name: statistics.median(figures) for name, figures in turns.items()}
    ratios = {name: speeds[name] / speeds[rival] for name, (_, rival, _) in OURS.items()}
    rows = [
        (
            name,
            f"{speeds[name]:,.0f}",
            f"{min(figures):,.0f}–{max(figures):,.0f}" if len(figures) > 1 else "one turn",
            f"{ratios[name]:.1f}×" if name in ratios else "",
        )
        for name, figures in turns.items()
    ]
    report.add_table("tables, train", ["images/s", "range", "of its rival"], rows, turns)
    for name, (_, rival, times) in OURS.items():
        if times:
            report.add_target(f"tables: {name} / {rival}", ratios[name], at_least=times, unit="×")
