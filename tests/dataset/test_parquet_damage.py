"""Damaged Parquet files give the right values or an error that names the file."""

import itertools
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastloader.datasets import Parquet
from fastloader.datasets._tables import parquet

BLOBS = [b"ab" * 40, None, bytes(range(70)), b"", b"short", b"ab" * 40] * 2
COLUMNS = {"b": BLOBS, "n": list(range(12))}
GROUP_ROWS = 6


def written(**options):
    """In two row groups of two data pages each."""
    sink = pa.BufferOutputStream()
    pages = {"row_group_size": GROUP_ROWS, "write_batch_size": 3, "data_page_size": 1}
    bare = {"write_statistics": False, "store_schema": False}
    pq.write_table(pa.table(COLUMNS), sink, **pages, **bare, **options)
    return bytearray(sink.getvalue())


def outcomes(path, name):
    """Each row's value or error."""

    def attempt(function):
        try:
            return function()
        except Exception as error:
            assert str(path) in str(error) and not isinstance(error, IndexError), repr(error)
            return error

    dataset = attempt(lambda: Parquet(path, fields=name))
    if isinstance(dataset, Exception):
        return [dataset] * 12
    assert len(dataset) == 12
    return [attempt(lambda row=row: dataset[row]) for row in range(12)]


def expected(path, name, group):
    """pyarrow's values, which lack a checksum too; or where it finds damage, those written."""
    try:
        values = pq.ParquetFile(path).read_row_group(group, [name], False)[0].to_pylist()
    except (OSError, ValueError, LookupError, NotImplementedError):
        values = []
    return values if len(values) == GROUP_ROWS else COLUMNS[name][group * GROUP_ROWS :][:GROUP_ROWS]


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd", "gzip", "lz4", "brotli"])
def test_one_wrong_byte_anywhere(tmp_path, compression):
    rng = random.Random(compression)
    for version, use_dictionary in itertools.product(["1.0", "2.0"], [True, False]):
        options = {"data_page_version": version, "use_dictionary": use_dictionary}
        whole = written(compression=compression, **options)
        for at in rng.sample(range(len(whole)), 12):
            data = whole.copy()
            data[at] ^= rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
            (path := tmp_path / f"{version}-{use_dictionary}-{at}").write_bytes(data)
            for name in COLUMNS:
                theirs = expected(path, name, 0) + expected(path, name, 1)
                for ours, value in zip(outcomes(path, name), theirs, strict=True):
                    assert isinstance(ours, Exception) or ours == value, path


def damaged(path, old, new, **options):
    whole = written(**{"compression": "none", "use_dictionary": False, **options})
    assert old in whole
    path.write_bytes(whole.replace(old, new, 1))
    return path


@pytest.mark.parametrize("resident_bytes", [0, 1 << 20])
def test_a_lost_page_does_not_shift_the_values_after_it(tmp_path, monkeypatch, resident_bytes):
    monkeypatch.setattr(parquet, "MAX_RESIDENT_BYTES", resident_bytes)
    whole = written(compression="none")
    chunk = pq.read_metadata(pa.BufferReader(whole)).row_group(0).column(1)
    whole[chunk.data_page_offset + 1] = 2  # the type of an index page
    (path := tmp_path / "a").write_bytes(whole)
    found = outcomes(path, "n")
    assert all("3 of its 6 values" in str(error) for error in found[:6])
    assert found[6:] == COLUMNS["n"][6:]


def test_counts_of_rows_that_disagree(tmp_path):
    whole = written()
    whole[whole.rindex(b"\x16\x0c\x26") + 1] -= 2  # of the last row group
    (path := tmp_path / "a").write_bytes(whole)
    with pytest.raises(ValueError, match="counts 12 rows, but 11"):
        Parquet(path, fields="n")


def test_an_unknown_codec_in_the_footer(tmp_path):
    path = damaged(tmp_path / "a", b"\x18\x01b\x15\x00", b"\x18\x01b\x15\x64")
    found = outcomes(path, "b")
    assert all(isinstance(error, Exception) for error in found[:6]) and found[6:] == BLOBS[6:]


@pytest.mark.parametrize("compression", ["gzip", "lz4", "brotli"])
def test_a_page_that_is_shorter_than_it_says(tmp_path, compression):
    whole = written(compression=compression)
    assert whole[4:7] == b"\x15\x04\x15"  # a dictionary page, and then its size
    whole[7] += 2
    (path := tmp_path / "a").write_bytes(whole)
    assert type(Parquet(path, fields="b")._readers["b"][0]).__name__ == "Resident"
