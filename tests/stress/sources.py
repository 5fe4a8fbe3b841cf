"""One small dataset of each kind, on files that are written when first needed."""

import contextlib
import functools
import gzip
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import shard_files
from helpers import MEAN, STD, photograph, random_annotations
from PIL import Image

from fastloader import datasets as D
from fastloader import transforms as T

SIZE = (176, 144)
# Every decoder, and Pillow for the last.
FORMATS = [
    ("jpg", {"quality": 95}),
    ("png", {}),
    ("jpg", {"progressive": True}),
    ("webp", {}),
    ("jpg", {"quality": 95, "subsampling": 0}),
    ("bmp", {}),
]


@functools.cache
def training():
    """Its first step is what the caches keep."""
    steps = [T.Resize(64), T.RandomResizedCrop(24), T.RandomHorizontalFlip()]
    return T.Compose([*steps, T.ToTensor(), T.Normalize(MEAN, STD)])


class InPython:
    """A user's own dataset, which decodes and transforms one sample at a time."""

    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with Image.open(self.paths[index]) as image:
            return self.transform(image.convert("RGB")), index


class Sources:
    """`make(name)` gives a new dataset of `count` samples."""

    IMAGES = ("folder", "tar", "tfrecord", "gzip", "pixels", "masks", "boxes", "python", "stream")
    ROWS = ("rows", "mapped_rows", "npy_files", "ragged")
    TABLES = ("parquet", "hdf5", "lmdb")
    ALL = IMAGES + ROWS + TABLES
    CACHEABLE = ("folder", "tar", "tfrecord", "pixels", "masks", "parquet", "hdf5", "lmdb")

    def __init__(self, root, count):
        self.root, self.count = Path(root), count
        self.paths = []
        for i in range(count):
            extension, options = FORMATS[i % len(FORMATS)]
            self.paths.append(self.root / "images" / "class" / f"{i:04}-é.{extension}")
            if not self.paths[i].exists():
                self.paths[i].parent.mkdir(parents=True, exist_ok=True)
                photograph(*SIZE, seed=i).save(self.paths[i], **options)

    def make(self, name, transform=None):
        maker = getattr(self, f"_{name}")
        return maker() if name in self.ROWS else maker(transform or training())

    def _file(self, name, write):
        path = self.root / name
        if not path.exists():
            write(path)
        return path

    def _encoded(self):
        return [path.read_bytes() for path in self.paths]

    def _folder(self, transform):
        return D.ImageFolder(self.root / "images", transform)

    def _python(self, transform):
        return InPython(self.paths, transform)

    def _stream(self, transform):
        return D.Stream(range(self.count)).map(self._python(transform).__getitem__)

    def _tar_file(self):
        def write(path):
            pairs = enumerate(self._encoded())
            members = [[(f"{i}.jpg", data), (f"{i}.cls", b"%d" % i)] for i, data in pairs]
            shard_files.write_tar(path, [member for pair in members for member in pair])

        return self._file("shard.tar", write)

    def _tar(self, transform):
        return D.WebDataset(str(self._tar_file()), transform=transform)

    def _gzip(self, transform):
        tar = self._tar_file()
        path = self._file(
            "shard.tar.gz", lambda to: to.write_bytes(gzip.compress(tar.read_bytes()))
        )
        return D.WebDataset(str(path), transform=transform, length=self.count)

    def _tfrecord(self, transform):
        def write(path):
            examples = (
                shard_files.example(image=x, label=i) for i, x in enumerate(self._encoded())
            )
            path.write_bytes(b"".join(map(shard_files.record, examples)))

        path = self._file("shard.tfrecord", write)
        return D.TFRecord(str(path), fields=("image", "label"), transform=transform)

    def _noise(self, *shape):
        return np.random.default_rng(0).integers(0, 256, (self.count, *shape), np.uint8)

    def _pixels(self, transform):
        return D.Arrays(self._noise(40, 48, 3), np.arange(self.count), transform=transform)

    def _masks(self, transform):
        mask = random_annotations(*SIZE)[0][..., 0]
        path = self._file("mask.png", lambda to: Image.fromarray(mask).save(to))
        return D.ImageList(self.paths, masks=[path] * self.count, transform=transform)

    def _boxes(self, transform):
        _, boxes, labels = random_annotations(*SIZE)
        count = self.count
        return D.ImageList(self.paths, [labels] * count, boxes=[boxes] * count, transform=transform)

    def _rows(self):
        """Large enough for a batch of four to be gathered on a thread."""
        return D.Arrays(self._noise(1 << 18), np.arange(self.count))

    def _mapped_rows(self):
        return D.Arrays(str(self._file("rows.npy", lambda to: np.save(to, self._noise(300)))))

    def _npy_files(self):
        rows = enumerate(self._noise(5, 7).astype(np.float32))
        paths = [self._file(f"{i}.npy", lambda to, row=row: np.save(to, row)) for i, row in rows]
        return D.ImageList(paths, range(self.count))

    def _ragged(self):
        return D.Arrays(D.Ragged([np.arange(1 + i % 9) for i in range(self.count)]))

    def _parquet(self, transform):
        import pyarrow
        import pyarrow.parquet

        def write(path):
            table = pyarrow.table({"image": self._encoded(), "label": range(self.count)})
            pyarrow.parquet.write_table(table, path, row_group_size=5)

        path = self._file("table.parquet", write)
        return D.Parquet(str(path), fields=("image", "label"), transform=transform)

    def _hdf5(self, transform):
        import h5py

        def write(path):
            with h5py.File(path, "w") as file:
                file["image"], file["label"] = self._noise(40, 48, 3), np.arange(self.count)

        path = self._file("table.h5", write)
        return D.HDF5(str(path), fields=("image", "label"), transform=transform)

    def _lmdb(self, transform):
        import lmdb

        def write(path):
            with lmdb.open(str(path)) as database, database.begin(write=True) as change:
                for i, data in enumerate(self._encoded()):
                    change.put(b"image-%d" % i, data)

        path = self._file("table.lmdb", write)
        return D.LMDB(str(path), fields=("image-{}",), transform=transform)


@contextlib.contextmanager
def temporary_sources(count):
    """The user's cache folder is left alone too."""
    with (
        tempfile.TemporaryDirectory() as root,
        mock.patch.dict(os.environ, FASTLOADER_CACHE_DIR=os.path.join(root, "cache")),
    ):
        yield Sources(root, count)
