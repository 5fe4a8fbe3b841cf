"""Which dataset class reads a file."""

from __future__ import annotations

import os
import re
import zlib

from ..._streaming.decompression import is_compressed
from ..._streaming.patterns import expand
from ..output import MISUSED, CommandError

_NAMES = {
    "WebDataset": r"\.(tar|tar\.gz|tgz)$",
    # TensorFlow's shards often end in their number, with or without an extension before it.
    "TFRecord": r"(\.(tfrecords?|tfrec|record)(-\d+(-of-\d+)?)?|-\d+-of-\d+)(\.gz|\.zz|\.zlib)?$",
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


def format_by_name(name: str) -> str | None:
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
