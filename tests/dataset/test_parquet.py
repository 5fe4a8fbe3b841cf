import io
import os
import pickle
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from table_helpers import SMALL, assert_like_stock, encoded

from fastloader import Loader
from fastloader._io import store as _store
from fastloader.datasets import Parquet
from fastloader.datasets._tables import encodings, parquet, parquet_columns


def write(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


def images(path, count=12, **options):
    structs = [{"bytes": encoded(i), "path": f"{i}.jpg"} for i in range(count)]
    return write(path, {"image": structs, "label": range(count)}, **options)


def values(dataset):
    return [dataset[i] for i in range(len(dataset))]


def way(dataset, name):
    return type(dataset._readers[name][0]).__name__


def blobs():
    """Of all sizes around Snappy's blocks, with repeats, nulls and stretches that compress."""
    rng = np.random.default_rng(0)
    sizes = [0, 1, 3, 65532, 65536, 200_000, *rng.integers(0, 40_000, 24)]
    made = [rng.bytes(size) + b"header" * int(size % 90) for size in sizes]
    return [*made, None, made[5], b"", None, *made[7:20:2], *[made[1]] * 20]


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd", "gzip", "lz4", "brotli"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False, "row_group_size": 7, "write_page_checksum": True},
        {"data_page_version": "2.0", "row_group_size": 25},
        {"data_page_version": "2.0", "use_dictionary": False, "write_batch_size": 2},
        {"dictionary_pagesize_limit": 300_000, "data_page_size": 9000, "write_batch_size": 3},
    ],
    ids=["dictionary", "checksums", "v2", "v2 plain", "dictionary overflows"],
)
def test_binary_values_are_read_in_place(tmp_path, compression, options):
    path = write(tmp_path / "a.parquet", {"b": blobs()}, compression=compression, **options)
    dataset = Parquet(path, fields="b")
    assert way(dataset, "b") == "InPlace"
    assert values(dataset) == blobs()


def test_a_column_that_cannot_be_null(tmp_path):
    schema = pa.schema([pa.field("b", pa.large_binary(), nullable=False)])
    pq.write_table(pa.table({"b": blobs()[:9]}, schema), tmp_path / "a.parquet")
    dataset = Parquet(tmp_path, fields="b")
    assert (way(dataset, "b"), values(dataset)) == ("InPlace", blobs()[:9])


def test_snappy_blocks_are_not_cut_where_a_copy_reaches_back(tmp_path):
    literal = bytes([61 << 2, 0xFF, 0xFF]) + bytes(65536)
    copy = bytes([9 << 2 | 2, 100, 0])
    stream = encodings.varint(3 * 65536 + 10) + literal * 2 + copy + literal
    (tmp_path / "s").write_bytes(stream)
    with open(tmp_path / "s", "rb") as file:
        _, bounds = encodings.snappy_blocks(file, 0, len(stream))
    assert bounds == [0, 65536, 2 * 65536 + 10, 3 * 65536 + 10]


@pytest.mark.parametrize("compression", ["none", "snappy"])
@pytest.mark.parametrize("workers", [0, 2])
def test_batches(tmp_path, compression, workers):
    for name in "ab":
        images(tmp_path / f"{name}.parquet", compression=compression, row_group_size=5)
    pq.write_table(pq.read_table(tmp_path / "a.parquet")[:0], tmp_path / "ab.parquet")
    dataset = Parquet(tmp_path / "{a*,b}.parquet", fields=("image", "label"), transform=SMALL)
    reference = [(SMALL(Image.open(io.BytesIO(encoded(i)))), i) for i in range(12)] * 2
    assert_like_stock(dataset, reference=reference, num_workers=workers)
    copy = pickle.loads(pickle.dumps(dataset))
    assert_like_stock(copy, "python", reference, native=False, num_workers=workers)


def test_other_columns(tmp_path):
    row = {"n": 3, "x": 0.5, "t": "é", "v": [[1.0, 2.0]], "s": {"a": 1}, "w": ["a"], "no": None}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    sample = Parquet(tmp_path, fields={name: name for name in row})[0]
    assert isinstance(sample["v"], np.ndarray)
    assert {**sample, "v": sample["v"].tolist()} == row


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_null_bytes_mean_the_path(tmp_path, compression):
    (tmp_path / "b.jpg").write_bytes(encoded(1))
    paths = [str(tmp_path / "b.jpg"), "b.jpg", "gone.jpg", None]
    column = [{"bytes": encoded(0), "path": None}, *({"bytes": None, "path": p} for p in paths)]
    path = write(tmp_path / "a.parquet", {"image": [*column, None]}, compression=compression)
    loader = Loader(Parquet(path, fields="image"), 6, on_error="skip")
    (batch,) = loader
    expected = [np.asarray(Image.open(io.BytesIO(encoded(i)))) for i in (0, 1, 1)]
    assert np.array_equal(batch, expected)
    assert [bad.path for bad in loader.errors] == [f"{path}, row {row}" for row in (3, 4, 5)]


@pytest.mark.parametrize("cap", ["1G", "1"])
def test_large_columns_go_through_the_store(tmp_path, monkeypatch, cap):
    monkeypatch.setattr(parquet, "MAX_RESIDENT_BYTES", 0)
    monkeypatch.setenv("FASTLOADER_CACHE_BYTES", cap)
    columns = {"b": blobs(), "t": pa.array(map(str, range(len(blobs())))).dictionary_encode()}
    options = {"use_dictionary": False, "column_encoding": {"b": "DELTA_BYTE_ARRAY"}}
    path = write(tmp_path / "a.parquet", columns, row_group_size=23, **options)
    if cap == "1":
        with pytest.warns(UserWarning, match="do not fit the cache"):
            dataset = Parquet(path, fields=("b", "t"))
    else:
        dataset = Parquet(path, fields=("b", "t"))
    expected = [(blob, str(i)) for i, blob in enumerate(blobs())]
    assert (way(dataset, "b"), values(dataset)) == ("Spilled", expected)
    if cap != "1":
        monkeypatch.setattr(parquet_columns, "opened", None)
        assert values(dataset) == expected


def stored_key(kind, path, *more):
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    return ascii((f"parquet {kind} 1", str(path), status.st_size, *times, *more)).encode()


def test_stored_places_of_version_1(tmp_path):
    """The entry swaps the two rows, which shows that it is what gets used."""
    path = write(tmp_path / "a.parquet", {"b": [b"first", b"other"]}, compression="none")
    data = path.read_bytes()
    entry = b"".join(
        struct.pack("<QIIIIB", data.index(word), 5, 5, 0, 5, 1) for word in (b"other", b"first")
    )
    store = _store.open_store(_store.StoreKind.SHARD_OFFSETS, _store.cache_folder())
    store.put(stored_key("places", path, "b"), entry)
    assert values(Parquet(path, fields="b")) == [b"other", b"first"]
    chunk = pq.read_metadata(path).row_group(0).column(0)
    sizes = chunk.total_compressed_size, chunk.total_uncompressed_size
    assert store.get(stored_key("chunks", path)) == struct.pack("<5q", 4, *sizes, 2, 0)


def test_stored_rows_of_version_1(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_RESIDENT_BYTES", 0)
    path = write(tmp_path / "a.parquet", {"t": ["in the", "file"]})
    store = _store.open_store(
        _store.StoreKind.TABLE_ROWS, _store.cache_folder(), memory_bytes=256 << 20
    )
    pinned = (Path(__file__).parents[1] / "stored/parquet-rows-1.bin").read_bytes()
    store.put(stored_key("rows", path, "t", 256, 0, 0), pinned)
    store.put(stored_key("rows", path, "t", 256, 0, "whole"), b"1")
    assert values(Parquet(path, fields="t")) == ["in the", "store"]


def test_a_file_of_the_same_size_and_date_is_scanned_again(tmp_path):
    path, options = tmp_path / "a.parquet", {"compression": "none", "write_statistics": False}
    before = write(path, {"b": [b"a", b"bbb"]}, **options).stat()
    assert values(Parquet(path, fields="b")) == [b"a", b"bbb"]
    assert write(path, {"b": [b"ccc", b"d"]}, **options).stat().st_size == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert values(Parquet(path, fields="b")) == [b"ccc", b"d"]


def test_a_dropped_dataset_closes_its_files(tmp_path):
    dataset = Parquet(path := write(tmp_path / "a.parquet", {"b": [b"a"]}), fields="b")
    dataset[0]
    del dataset
    assert path not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]


def test_structs_of_views(tmp_path):
    kind = pa.struct([("bytes", pa.binary_view()), ("path", pa.string_view())])
    column = pa.array([{"bytes": encoded(0)}], kind)
    for name, options in (
        ("a", {}),
        ("b", {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ):
        path = write(tmp_path / name, {"image": column}, **options)
        assert Parquet(path, fields="image")[0].size == (40, 30)


def test_memory_is_that_of_a_batch_and_not_of_a_row_group(tmp_path):
    rng = np.random.default_rng(0)
    column = [encoded(0) + rng.bytes(50_000) for _ in range(300)]
    path = write(tmp_path / "a.parquet", {"image": column})
    pool = pa.proxy_memory_pool(before := pa.default_memory_pool())
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        assert len(list(Loader(Parquet(path, fields="image"), 4, True, num_workers=1))) == 75
        peak = tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(before)
        _kept_pools.append(pool)
    assert peak < path.stat().st_size / 2


_kept_pools = []  # a pool must outlive its buffers


def test_bad_files(tmp_path):
    path = images(tmp_path / "a.parquet")
    with pytest.raises(
        ValueError, match=r"a.parquet: .* column 'img'; there are: 'image', 'label'"
    ):
        Parquet(path, fields="img")
    with pytest.raises(FileNotFoundError, match=r"b\*"):
        Parquet(tmp_path / "b*", fields="image")
    dataset = Parquet(path, fields=("image", "label"))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(OSError, match=r"a.parquet.*changed"):
        dataset[0]
    with pytest.raises(ValueError, match=r"a.parquet: .*magic bytes"):
        Parquet(path, fields="image")


def test_a_bad_checksum_costs_only_its_row_group(tmp_path):
    options = {"compression": "none", "row_group_size": 4, "write_page_checksum": True}
    path = images(tmp_path / "a.parquet", write_statistics=False, **options)
    data = bytearray(path.read_bytes())
    data[data.index(encoded(5)) + len(encoded(5)) - 20] ^= 1
    path.write_bytes(data)
    loader = Loader(Parquet(path, fields=("image", "label")), 12, on_error="skip")
    assert next(iter(loader))[1].tolist() == [0, 1, 2, 3, 8, 9, 10, 11]
    assert all("a.parquet, row" in str(bad) and "CRC" in str(bad) for bad in loader.errors)


def test_files_of_other_writers(shared_data):
    for path in sorted((shared_data / "formats/parquet/apache").glob("*.parquet")):
        rows = pq.read_table(path).to_pylist()
        dataset = Parquet(path, fields={name: name for name in rows[0]})
        assert len(dataset) == len(rows)
        for index in range(0, len(rows), len(rows) // 20 + 1):
            sample = dataset[index].items()
            plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in sample}
            assert plain == rows[index], path


def test_a_decoder_picks_from_a_list_of_images(tmp_path):
    structs = [{"bytes": encoded(i, format="PNG"), "path": None} for i in range(12)]
    lists = [structs[i : i + 1 + i % 3] for i in range(12)]
    path = write(tmp_path / "a.parquet", {"images": lists})
    first = ("images", lambda images: images[0]["bytes"])
    reference = [[SMALL(Image.open(io.BytesIO(row[0]["bytes"])).convert("RGB"))] for row in lists]
    assert_like_stock(Parquet(path, fields=[first], transform=SMALL), reference=reference)
