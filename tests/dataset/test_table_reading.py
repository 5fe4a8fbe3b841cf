"""Which files a table reads, and what it takes their fields and labels to mean."""

import io
import json
import pickle
import random

import datasets
import h5py
import lmdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shard_files
from command_helpers import main
from PIL import Image
from table_helpers import SMALL, encoded

from fastloader import Loader
from fastloader.datasets import HDF5, LMDB, HuggingFace, Parquet, TFRecord


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_a_parquet_folder_holds_the_rows_that_pyarrow_reads(tmp_path, capsys):
    folder = tmp_path / "_out"
    names = "a/0", "a/_1", "b_/2", "_temporary/0/3", "a/_temporary/4", "_delta_log/5", ".6/6"
    for label, name in enumerate(names):
        write(folder / f"{name}.parquet", image=[encoded(label)], label=[label])
    assert list(Parquet(folder, fields="label")) == pq.read_table(folder)["label"].to_pylist()
    assert list(Parquet(folder, fields="label")) == [0, 2]
    assert list(Parquet(folder / "_temporary", fields="label")) == [3]
    assert list(Parquet(folder / "_temporary/*/*.parquet", fields="label")) == [3]
    assert list(Parquet(folder / "**/[0-4].parquet", fields="label")) == [0, 2]
    assert main(["check", str(folder), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["samples"] == 2


def with_classes(folder, *files, nest=lambda feature: feature):
    for number, (names, labels) in enumerate(files):
        features = names and datasets.Features({"y": nest(datasets.ClassLabel(names=names))})
        schema = features and features.arrow_schema
        pq.write_table(pa.table({"y": labels}, schema), folder / f"{number}.parquet")
    return Parquet(folder, fields="y")


def test_classes_are_matched_by_name(tmp_path):
    dataset = with_classes(tmp_path, (["bee", "ant"], [0, 1]), (["cow", "bee"], [0, 1, -1, 2]))
    dataset = pickle.loads(pickle.dumps(dataset))
    assert dataset.classes == ["bee", "ant", "cow"]
    assert [dataset[i] for i in range(5)] == [0, 1, 2, 0, -1]
    with pytest.raises(ValueError, match=r"1\.parquet, row 3: .* only 2 classes"):
        dataset[5]


def test_classes_that_agree_keep_their_numbers(tmp_path):
    dataset = with_classes(tmp_path, (None, [2]), (["a"], [0]), (["a", "b", "c"], [1]))
    assert (list(dataset), dataset.classes) == ([2, 0, 1], ["a", "b", "c"])


def test_classes_that_cannot_be_matched_are_refused(tmp_path):
    message = r"class 0 is 'a' in .*0\.parquet but 'b' in .*1\.parquet"
    with pytest.raises(ValueError, match=message):
        with_classes(tmp_path, (["a"], [[0]]), (["b"], [[0]]), nest=datasets.Sequence)
    with pytest.raises(ValueError, match=message):
        with_classes(tmp_path, (["a"], [0]), (["b"], [0]), (None, [0]))
    for number, name in enumerate("ab"):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file.create_dataset("y", data=[0], dtype=h5py.enum_dtype({name: 0}))
    with pytest.raises(ValueError, match=r"0 is 'a' in .*0\.h5 but 'b' in .*1\.h5"):
        HDF5(tmp_path, fields="y")


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"native": False}])
@pytest.mark.parametrize(("name", "labels"), [("y", [None, 1, 2]), ("label", [None, "a", "b"])])
def test_a_null_label_names_its_file_and_row(tmp_path, name, labels, options):
    path = write(tmp_path / "a.parquet", x=[encoded(0)] * 3, **{name: labels})
    dataset = Parquet(path, fields=("x", name), transform=SMALL)
    with pytest.raises(ValueError, match=rf"a\.parquet, row 0: the label '{name}' is null"):
        list(Loader(dataset, 3, **options))
    ((_, kept),) = Loader(dataset, 3, on_error="skip", **options)
    assert list(kept) == labels[1:]


def test_nulls_that_are_no_fault(tmp_path):
    columns = {"x": [encoded(0)] * 2, "caption": [None, "a"], "label": [None, 1]}
    path = write(tmp_path / "a.parquet", **columns)
    assert Parquet(path, fields=("x", "caption"))[0][1] is None
    assert Parquet(path, fields=("x", ("label", lambda y: y or -1)))[0][1] == -1
    assert Parquet(path, fields=("x", "label"), target_transform=str)[0][1] == "None"


def as_parquet(folder, values, field):
    return Parquet(write(folder / "a.parquet", x=values), fields=[field])


def as_hugging_face(folder, values, field):
    return HuggingFace(datasets.Dataset.from_dict({"x": values}), fields=[field])


def as_lmdb(folder, values, field):
    with lmdb.open(str(folder), sync=False) as database, database.begin(write=True) as writing:
        writing.cursor().putmulti((b"x%d" % i, value) for i, value in enumerate(values))
    return LMDB(folder, fields=["x{}" if field == "x" else ("x{}", field[1])])


def as_tfrecord(folder, values, field):
    records = (shard_files.record(shard_files.example(x=value)) for value in values)
    (folder / "a.tfrecord").write_bytes(b"".join(records))
    return TFRecord(folder, fields=[field])


def as_hdf5(folder, values, field):
    with h5py.File(folder / "a.h5", "w") as file:
        column = file.create_dataset("x", (len(values),), h5py.vlen_dtype(np.uint8))
        for i, value in enumerate(values):
            column[i] = np.frombuffer(value, np.uint8)
    return HDF5(folder, fields=[field])


every_format = pytest.mark.parametrize(
    "make", [as_parquet, as_hugging_face, as_lmdb, as_tfrecord, as_hdf5]
)
NUMBERS = [bytes([i] * 20) for i in range(40)]


@every_format
@pytest.mark.parametrize("start", [b"\xff\xd8\xff", b"II*\0"])
def test_a_chance_signature_does_not_make_images(tmp_path, make, start):
    values = [start + NUMBERS[9], *NUMBERS]
    assert [bytes(value) for (value,) in make(tmp_path, values, "x")] == values


def test_hdf5_numbers_stay_arrays_whatever_they_start_with(tmp_path):
    rows = np.tile(np.array([255, 216, 255], np.uint8), (5, 16))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = rows
    assert np.array_equal(next(iter(Loader(HDF5(tmp_path, fields="x"), 5))), rows)


@every_format
@pytest.mark.parametrize("bad", [[b"<html>"] * 18, [b""] * 37])
def test_bad_first_values_do_not_hide_the_images(tmp_path, make, bad):
    dataset = make(tmp_path, bad + [encoded(0)] * (40 - len(bad)), "x")
    assert np.array_equal(dataset[39][0], Image.open(io.BytesIO(encoded(0))))
    with pytest.raises(OSError, match="cannot identify"):
        dataset[0]


@every_format
def test_an_unclear_field_raises_and_a_decoder_settles_it(tmp_path_factory, make):
    def last(field):
        return make(tmp_path_factory.mktemp("table"), [encoded(0), *NUMBERS, encoded(1)], field)[-1]

    with pytest.raises(ValueError, match=r"unclear whether field 'x.*' holds images"):
        last("x")
    assert last(("x", lambda data: Image.open(io.BytesIO(data))))[0].size == (40, 30)
    assert last(("x", lambda data: np.frombuffer(data, np.uint8)))[0].tobytes() == encoded(1)


@pytest.mark.parametrize("options", [{}, {"lib_version": 1}])
@pytest.mark.parametrize("rounds", [4, 300])
def test_an_lmdb_may_end_before_its_free_pages_but_not_before_its_data(tmp_path, rounds, options):
    draws, values, path = random.Random(0), {}, tmp_path / "whole"
    with lmdb.open(str(path), 1 << 28, subdir=False, sync=False, **options) as database:
        reader = None
        for number in range(rounds):
            if number == 9:  # While it reads, no page is reused, so the free list becomes a tree.
                reader = database.begin()
            with database.begin(write=True) as writing:
                values[number] = draws.randbytes(draws.choice([9, 9, 9000]))
                writing.put(b"%d" % number, values[number])
        if reader is not None:
            reader.abort()
        for size in 9, 9, 9, 20 << 20:
            with database.begin(write=True) as writing:
                writing.put(b"large", bytes(size))
                writing.delete(b"large")
        assert database.info()["last_pgno"] * database.stat()["psize"] > path.stat().st_size
    assert list(LMDB(path, fields="{}")) == list(values.values())
    whole = path.read_bytes()
    data_end = max(whole.index(value[:9]) + len(value) for value in values.values())
    for size in {data_end - 1, 8192, *(draws.randrange(8192, data_end) for _ in range(8))}:
        (cut := tmp_path / f"cut{size}").write_bytes(whole[:size])
        with pytest.raises(OSError, match=f"{cut.name}: the file has been cut short"):
            LMDB(cut, fields="{}")
