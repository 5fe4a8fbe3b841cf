"""Which files of a folder are its shards, for the datasets and for the command."""

import bz2
import gzip
import json
import subprocess
import sys
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from shard_files import encoded, example, record
from shard_server import tar_of

from fastloader.datasets import TFRecord, WebDataset

PACKERS = {
    "": bytes,
    **dict.fromkeys([".gz", ".GZ", ".gzip"], gzip.compress),
    **dict.fromkeys([".z", ".zz", ".zlib", ".deflate"], zlib.compress),
}


def tar(number):
    return tar_of([number], encoded)


def tfrecord(number):
    return record(example(jpg=encoded(number), cls=number))


def command(*arguments):
    line = [sys.executable, "-m", "fastloader", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def checked(*sources):
    done = command("check", *sources, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["samples"]


@pytest.mark.parametrize(
    ("kind", "content", "name"),
    [
        (WebDataset, tar, "{}.tar"),
        (TFRecord, tfrecord, "{}.tfrecords"),
        (TFRecord, tfrecord, "a.record-{}"),
        (TFRecord, tfrecord, "a-{}-of-8"),
    ],
)
def test_every_compression_is_found(tmp_path, kind, content, name):
    folder = tmp_path / "shards"
    folder.mkdir()
    for number, (end, pack) in enumerate(PACKERS.items()):
        (folder / (name.format(number) + end)).write_bytes(pack(content(number)))
    (folder / f"{name.format(0)}.idx").write_text("no shard")
    assert list(kind(folder, fields="cls")) == list(range(len(PACKERS)))
    assert checked(folder) == len(PACKERS)


def test_a_compression_that_is_not_read_is_not_passed_over(tmp_path):
    (tmp_path / "0.tar").write_bytes(tar(0))
    (tmp_path / "1.tar.bz2").write_bytes(bz2.compress(tar(1)))
    with pytest.raises(ValueError, match=r"1\.tar\.bz2: only gzip and zlib"):
        WebDataset(tmp_path)
    assert "1.tar.bz2: only gzip and zlib" in command("check", tmp_path).stderr
    (tmp_path / "1.tar").write_bytes(tar(1))
    assert len(WebDataset(tmp_path)) == 2


@pytest.mark.parametrize("end", [".tar", ".tar.gz", ".tfrecord", ""])
def test_the_commands_read_what_img2dataset_writes(tmp_path, end):
    folder = tmp_path / "set.v1"
    folder.mkdir()
    for number in range(3):
        shard = folder / f"{number:05}{end}"
        if end:
            content = tfrecord(number) if end == ".tfrecord" else tar(number)
            shard.write_bytes(gzip.compress(content) if end == ".tar.gz" else content)
        else:
            shard.mkdir()
            (shard / f"{number:09}.jpg").write_bytes(encoded(number))
            (shard / f"{number:09}.json").write_text("{}")
        pq.write_table(pa.table({"status": ["success"]}), folder / f"{number:05}.parquet")
        (folder / f"{number:05}_stats.json").write_text('{"successes": 1}')
    assert checked(folder) == 3
    if end == ".tar":
        assert checked(*sorted(folder.iterdir())) == 3
        assert command("preview", folder, "--save", tmp_path / "preview.png").returncode == 0
        assert command("pack", folder, tmp_path / "packed").returncode == 0
        assert len(WebDataset(tmp_path / "packed")) == 3
