"""TFRecord files of tf.train.Example, read without TensorFlow."""

from __future__ import annotations

from types import NoneType
from typing import Any

import numpy as np

from ... import _core
from ..._io.decompression import COMPRESSED_END
from ..._io.images import as_bytes
from .._records.dataset import unknown_field
from .._records.fields import Fields
from .dataset import ShardedDataset
from .format import WHOLE_RECORD, Members, Parsed, ShardFormat
from .index import ShardIndex

_HEADER_SIZE = 12
_AS_LIST = "[]"
# TensorFlow's shards often end in their number, with or without an extension before it.
_FILE_NAME = r"(\.(tfrec(ords?)?|records?)(-\d+)?|-\d+-of-\d+)" + COMPRESSED_END
# A file starts with a length, its checksum, and the first byte of an Example.
_SIGNATURE = rb".{4}\0{4}.{4}\n"


def _as_list(value: Any) -> Any:
    if isinstance(value, list | np.ndarray):
        return value
    if isinstance(value, int | np.float32):
        return np.array([value], np.int64 if isinstance(value, int) else np.float32)
    return [_core.read_range(value) if isinstance(value, tuple) else bytes(value)]


def _record_error(has_right_checksum: bool) -> Exception:
    if has_right_checksum:
        return ValueError("the record is not a tf.train.Example")
    return OSError("the record has a wrong checksum")


def _read_example(index: ShardIndex, offset: int, size: int) -> Members:
    """Reads all the features of one record, and verifies its checksum."""
    features = _core.parse_example(_core.read_range((index.file, offset, size, offset, size)))
    if features is None:
        raise _record_error(has_right_checksum=True)
    return features


class ExampleFormat(ShardFormat):
    title = "TFRecord"
    scan = _core.ShardScanner.tfrecord

    def __init__(self, fields: Fields) -> None:
        self._names = [name.removesuffix(_AS_LIST) for name in fields.names]
        self._lists = [i for i, name in enumerate(fields.names) if name.endswith(_AS_LIST)]
        self.choices = [(name,) for name in self._names]

    def row(self, shard: str, key: Any, members: Members) -> list[Any]:
        try:
            values = [members[name] for name in self._names]
        except KeyError as error:
            if self._names == [WHOLE_RECORD]:
                return [{name: as_bytes(members[name]) for name in sorted(members)}]
            raise unknown_field("feature", error.args[0], sorted(members)) from None
        for i in self._lists:
            values[i] = _as_list(values[i])
        return values

    def indexed_row(self, index: ShardIndex, number: int) -> list[Any]:
        _, members, _, offset, size = index.entry(number)
        # The scan verified no payload. Reading a range verifies all of it, and so the values that
        # the index holds; without a range, or with a value still to find, it is read here.
        values = list(map(members.get, self._names))
        kinds = set(map(type, values))
        if tuple in kinds and NoneType not in kinds:
            return self.row(index.path, None, members) if self._lists else values
        return self.row(index.path, None, _read_example(index, offset, size))

    @staticmethod
    def place(index: ShardIndex, number: int) -> str:
        _, _, _, offset, _ = index.entry(number)
        return f"record {number} at byte {offset - _HEADER_SIZE}"

    @staticmethod
    def split(window: memoryview, final: bool, start: int) -> tuple[int, Parsed, Any]:
        consumed, records, damage = _core.split_tfrecord(window, final)
        parsed: Parsed = [
            (start + offset, _record_error(is_sound) if features is None else features)
            for offset, features, is_sound in records
        ]
        return consumed, parsed, damage


class TFRecord(ShardedDataset, file_name=_FILE_NAME, signature=_SIGNATURE):
    """Samples from TFRecord files of `tf.train.Example`, whose checksums are all verified.

    Local files are read in any order. Remote or compressed ones are streamed. Image files are
    recognised by their content, and decoded.

    One value of an int64_list is an int, and one of a float_list is a numpy.float32. Of a
    SequenceExample, only the context is read.

    In a folder, the shards are the files that end in .tfrecord, .tfrecords, .tfrec, .record or
    .records, with or without a number, or in a count such as -00001-of-00008. Any of these may be
    followed by .gz, .gzip, .z, .zz, .zlib or .deflate.

    Args:
        shards: A path, a URL, a folder, a glob, a pattern such as "train-{00..15}.tfrecord", or a
            list of these.
        fields: The features to read. One name gives a bare value, a tuple gives tuples, and a dict
            gives dicts. A pair (name, decoder) passes the stored value through your function. A
            feature with one value gives that value, unless "[]" follows its name. Any other gives
            an array or a list of bytes.
        transform: A function of each image.
        target_transform: A function of each label.
        mode: The Pillow mode to which images are converted. "RGB" and "L" are native.
        exif: Whether to turn images upright by their EXIF orientation.
        draft: Whether large JPEGs may be shrunk as they are decoded, which changes pixels slightly.
        length: For streamed shards, the samples of an epoch, or a list of each shard's count.
        shuffle_buffer: For streamed shards, how many samples the shuffle buffer holds.
        storage_options: For remote shards, the credentials and other options of fsspec.
        shard_cache: For remote shards, a folder that keeps downloads, or True for the default one.
        shard_cache_bytes: The cap on that folder's shards.
    """

    _FORMAT = ExampleFormat
