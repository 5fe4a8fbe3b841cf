import io
import pickle
import shutil

import h5py
import lmdb
import numpy as np
import pytest
from helpers import run_python
from PIL import Image
from sample_files import write_hdf5_pair
from table_helpers import SMALL, assert_like_stock, encoded

from fastloader import Loader
from fastloader.datasets import HDF5, LMDB

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 9, 7, 3), np.uint8)
PAIR = ("image-{:09d}", ("label-{:09d}", int))


def reference(count=12):
    return [(SMALL(Image.open(io.BytesIO(encoded(i)))), i) for i in range(count)]


def write_lmdb(path, entries, **options):
    with lmdb.open(str(path), sync=False, **options) as database, database.begin(write=True) as txn:
        for key, value in entries.items():
            txn.put(key.encode(), value)
    return path


def numbered(count=12):
    images = {f"image-{i + 1:09d}": encoded(i) for i in range(count)}
    labels = {f"label-{i + 1:09d}": b"%d" % i for i in range(count)}
    return {**images, **labels, "num-samples": b"%d" % count}


@pytest.mark.parametrize("layout", [{}, {"chunks": (5, 9, 7, 3), "compression": "gzip"}])
def test_hdf5_arrays(tmp_path, layout):
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        file.create_dataset("train/x", data=PIXELS, **layout)
        file["train/y"] = np.arange(12, dtype=">i4")
    dataset = HDF5(tmp_path / "a.h5", fields=("train/x", "train/y"), transform=SMALL)
    expected = [(SMALL(Image.fromarray(row)), np.int32(i)) for i, row in enumerate(PIXELS)]
    assert_like_stock(dataset, reference=expected, num_workers=2)
    assert np.array_equal(HDF5(tmp_path, fields="train/x")[3], PIXELS[3])


@pytest.mark.parametrize("kind", ["ragged", "padded", "opaque"])
def test_hdf5_encoded_images(tmp_path, kind):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        padded = np.array([encoded(i) for i in range(12)])
        if kind == "ragged":
            column = file.create_dataset("x", (12,), h5py.vlen_dtype(np.uint8))
            for i in range(12):
                column[i] = np.frombuffer(encoded(i), np.uint8)
        elif kind == "padded":
            file["x"] = padded.view(np.uint8).reshape(12, -1)
        else:
            file["x"] = padded.view(f"V{padded.itemsize}")
        file["y"] = np.arange(12)
    dataset = HDF5(tmp_path / "a.h5", fields=("x", "y"), transform=SMALL)
    assert_like_stock(dataset, reference=reference(), num_workers=2)


def test_hdf5_other_values(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["far"] = [7.5, 8.5]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["text"], file["raw"], file["flag"] = ["a", "é"], np.array([b"a", b"bc"]), [False, True]
        file["pair"] = np.array([(1, 2.0), (3, 4.0)], [("a", "i4"), ("b", "f4")])
        file["link"] = h5py.ExternalLink("other.h5", "far")
        file.create_dataset("unwritten", (2,), "i8", fillvalue=5)
    fields = "text", "raw", "flag", "pair", "link", "unwritten"
    assert HDF5(tmp_path / "a.h5", fields=fields)[1] == ("é", b"bc", True, {"a": 3, "b": 4}, 8.5, 5)


@pytest.mark.parametrize("mode", ["process", "thread"])
def test_hdf5_files_that_are_open_before_the_workers_start(tmp_path, mode):
    paths = write_hdf5_pair(tmp_path)
    with h5py.File(paths[0]) as floats, h5py.File(paths[1]) as small:
        columns = (np.concatenate([floats[name], small[name]]) for name in ("data", "label"))
        rows = list(zip(*columns, strict=True))
        dataset = HDF5(paths, fields=("data", "label"))
        dataset[19]
        assert_like_stock(dataset, "python", rows, 2, num_workers=2, worker_mode=mode)
        assert len(HDF5(small, fields="label")) == 10


def test_an_empty_hdf5_string(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.array([b"", b"ab"])
    assert list(HDF5(tmp_path, fields="x")) == [b"", b"ab"]


def test_hdf5_values_that_are_not_yet_flushed(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        column = file.create_dataset("x", data=[0, 0])
        file.flush()
        column[:] = 7
        assert list(HDF5(file, fields="x")) == [7, 7]


def test_exit_while_a_thread_is_inside_h5py(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=PIXELS, compression="gzip")
    script = """
        import sys, threading, time
        import h5py
        from fastloader import Loader, datasets, transforms

        def slow_read(*given):
            with h5py._objects.phil:
                is_reading.set()
                time.sleep(0.6)
                return read(*given)

        dataset = datasets.HDF5(sys.argv[1], fields="x", transform=transforms.ToImage())
        dataset[0]
        is_reading, read = threading.Event(), h5py.Dataset.__getitem__
        h5py.Dataset.__getitem__ = slow_read
        batches = iter(Loader(dataset, 12, num_workers=1))
        print(is_reading.wait(30))
    """
    assert run_python(script, tmp_path, timeout=60) == "True\n"


def test_bad_hdf5(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["x"], file["g/y"], file["one"] = PIXELS, np.arange(11), 1
    with pytest.raises(ValueError, match=r"a.h5: there is no dataset 'g'; there are: 'g/y', 'x'"):
        HDF5(path, fields="g")
    with pytest.raises(ValueError, match="'x' has 12, 'g/y' has 11"):
        HDF5(path, fields=("x", "g/y"))
    with pytest.raises(ValueError, match="single value"):
        HDF5(path, fields="one")
    (tmp_path / "cut.h5").write_bytes(path.read_bytes()[:-50])
    with pytest.raises(OSError, match=r"cut.h5: .*truncated"):
        HDF5(tmp_path / "cut.h5", fields="x")


@pytest.mark.parametrize("subdir", [True, False])
def test_lmdb(tmp_path, subdir):
    path = write_lmdb(tmp_path / "db", numbered(), subdir=subdir)
    first, second = (LMDB(path, fields=PAIR, transform=SMALL) for _ in range(2))
    assert_like_stock(first, reference=reference(), num_workers=2)
    assert_like_stock(second, "python", reference(), native=False, num_workers=2 * subdir)
    assert list(LMDB._examine([path], ()).values) == ["image-{:09d}", "label-{:09d}"]


def test_lmdb_with_unpadded_keys_and_pickles(tmp_path):
    entries = {str(i): pickle.dumps((encoded(i), i)) for i in range(12)}
    path = write_lmdb(tmp_path / "db", {**entries, "__len__": pickle.dumps(12)})
    assert LMDB(path, fields="{}")[10] == entries["10"]
    fields = [("{}", lambda value, i=i: pickle.loads(value)[i]) for i in range(2)]
    assert_like_stock(LMDB(path, fields=fields, transform=SMALL), reference=reference())


def test_an_lmdb_that_grew_while_an_older_dataset_has_it_open(tmp_path):
    older = LMDB(path := write_lmdb(tmp_path / "db", {"0": b"a"}), fields="{}")
    script = """
        import sys, lmdb
        with lmdb.open(sys.argv[1], 1 << 30, sync=False) as db, db.begin(write=True) as txn:
            txn.put(b"1", bytes(11 << 20))
    """
    run_python(script, path)
    assert list(map(len, LMDB(path, fields="{}"))) == [1, 11 << 20]
    with pytest.raises(OSError, match="has changed"):
        older[0]


def test_lmdb_with_names_for_keys(tmp_path):
    path = write_lmdb(tmp_path / "db", {"b/é": b"2", "b/a": b"1", "b/7": b"0", "c/a": b"9"})
    assert list(LMDB(path, fields=[("b/{}", int)])) == [(0,), (1,), (2,)]


def test_lmdb_of_another_writer(shared_data):
    path = shared_data / "formats/lmdb/imgs.lmdb"
    dataset = LMDB(path, fields=("image-{:09d}", ("label-{:09d}", bytes.decode)), transform=SMALL)
    assert (len(dataset), dataset[0][1]) == (10, "GRAND")
    assert_like_stock(dataset, num_workers=2)
    assert [file.name for file in path.iterdir()] == ["data.mdb"]


def test_missing_lmdb_keys_are_errors(tmp_path):
    entries = numbered()
    del entries["label-000000003"], entries["image-000000012"], entries["label-000000012"]
    loader = Loader(LMDB(write_lmdb(tmp_path / "db", entries), fields=PAIR), 12, on_error="skip")
    assert len(next(iter(loader))[1]) == 10
    assert [bad.index for bad in loader.errors] == [2, 11]
    assert "no key 'label-000000003'; there are: 'image-000000003'" in str(loader.errors[0])
    assert loader.errors[0].path.endswith("data.mdb, key 'image-000000003'")


def test_bad_lmdb(tmp_path):
    path = write_lmdb(tmp_path / "db", numbered())
    with lmdb.open(str(path)), pytest.raises(OSError, match="close it first"):
        LMDB(path, fields=PAIR)
    with pytest.raises(ValueError, match=r"data.mdb: no key fits 'img-.*'image-\{:09d\}'"):
        LMDB(path, fields="img-{:09d}")
    with pytest.raises(ValueError, match="one placeholder"):
        LMDB(path, fields="image")
    whole = (path / "data.mdb").read_bytes()
    for size in 0, 100, 5000, 8192, len(whole) - 4096:
        (cut := tmp_path / f"cut{size}").write_bytes(whole[:size])
        with pytest.raises(OSError, match=cut.name):
            LMDB(cut, fields=PAIR)


def test_many_files_with_few_descriptors_in_a_new_process(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    from fastloader.datasets import Parquet

    write_lmdb(tmp_path / "a.mdb", numbered(1), subdir=False, lock=False)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=PIXELS[:1], compression="gzip")
        file["y"] = [0]
    pq.write_table(pa.table({"x": [encoded(0)], "y": [0]}), tmp_path / "a.parquet")
    for source in list(tmp_path.iterdir()):
        for i in range(1, 270):
            shutil.copy(source, source.with_stem(str(i)))
    made = [
        LMDB(tmp_path / "*.mdb", fields=PAIR),
        HDF5(tmp_path, fields=("x", "y")),
        Parquet(tmp_path, fields=("x", "y")),
    ]
    (tmp_path / "pickle").write_bytes(pickle.dumps(made))
    script = """
        import pickle, resource, sys
        from fastloader import Loader
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        for dataset in pickle.load(open(sys.argv[1], "rb")):
            print(sum(len(y) for _, y in Loader(dataset, 16, shuffle=True, num_workers=3)))
    """
    assert run_python(script, tmp_path / "pickle").split() == ["270"] * 3
