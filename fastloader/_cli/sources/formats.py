"""Which dataset class reads a file."""

from __future__ import annotations

import os
import re
import zlib

from ..._io.decompression import is_compressed
from ..._io.patterns import expand
from ...datasets._shard_format import ShardFormat
from ...datasets._tfrecord import ExampleFormat
from ...datasets._webdataset import TarFormat
from ..output import MISUSED, CommandError

_SHARD_FORMATS: dict[str, type[ShardFormat]] = {"WebDataset": TarFormat, "TFRecord": ExampleFormat}
_NAMES = {
    "Parquet": r"\.(parquet|parq|pq)$",
    "HDF5": r"\.(h5|hdf5|hdf|he5)$",
    "LMDB": r"(?<!lock)\.(mdb|lmdb)$",
}
_SIGNATURES = {
    "WebDataset": rb".{257}ustar",
    "Parquet": rb"PAR1",
    "HDF5": rb"(.{512})?\x89HDF\r\n",
    "LMDB": rb".{16}\xde\xc0\xef\xbe",
    # A length, its checksum, and the first byte of an Example.
    "TFRecord": rb".{4}\0{4}.{4}\n",
}
_HEAD_BYTES = 4096


def is_shard(name: str) -> bool:
    return any(format.is_shard(name) for format in _SHARD_FORMATS.values())


def without_side_files(paths: list[str]) -> list[str]:
    """Leaves out the table and the statistics that img2dataset writes beside each shard."""
    stems = {re.sub(r"\.[^/]*$", "", path) for path in paths if is_shard(path)}
    side_files = {stem + end for stem in stems for end in (".parquet", "_stats.json")}
    return [path for path in paths if path not in side_files]


def is_img2dataset_folder(path: str) -> bool:
    """By default img2dataset writes each shard as a folder of files."""
    return path[-5:].isdecimal() and os.path.isdir(path) and os.path.isfile(f"{path}_stats.json")


def format_by_name(name: str) -> str | None:
    for kind, format in _SHARD_FORMATS.items():
        if format.is_shard(name):
            return kind
    return next((kind for kind, end in _NAMES.items() if re.search(end, name, re.IGNORECASE)), None)


def format_by_content(path: str) -> str | None:
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_compressed(head):
        try:
            head = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(head, _HEAD_BYTES)
        except zlib.error:
            return None
    return next((k for k, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def is_lmdb_folder(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "data.mdb"))


def remote_format(urls: list[str]) -> str:
    name = expand(urls[0])[0].name
    kind = format_by_name(name)
    if kind not in ("WebDataset", "TFRecord"):
        raise CommandError(
            f"{name}: only shards whose names end as .tar and .tfrecord files do "
            "are read from a URL; download anything else first",
            MISUSED,
        )
    return kind
