"""The container formats, and how a file's format and fields are found without being told."""

import abc
import contextlib
import itertools
import re
import zlib
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from ..._io.decompression import is_compressed
from .._source import Source
from .dataset import RecordDataset

_RECORDS_TO_EXAMINE = 16
_HEAD_BYTES = 4096


class Examples(NamedTuple):
    """What the first records of some files show."""

    values: dict[str, list[Any]]  # These are undecoded, and listed by field.
    image_fields: list[str]
    row_counts: dict[str, int]  # The columns of a table may differ in length. Shards have none.


class ContainerDataset(RecordDataset):
    """A dataset that is made from files of one format, as `cls(files, fields=...)`.

    A subclass registers its format with the class keywords `file_name` and `signature`, which are
    regular expressions for the end of a file's name and the start of its content.
    """

    _FILE_NAME: ClassVar[str]
    _SIGNATURE: ClassVar[bytes | None]
    _IS_SHARDED: ClassVar[bool] = False  # If so, its files can be streamed from a URL.

    def __init_subclass__(
        cls, file_name: str | None = None, signature: bytes | None = None, **others: Any
    ) -> None:
        super().__init_subclass__(**others)
        if file_name is not None:
            cls._FILE_NAME, cls._SIGNATURE = file_name, signature
            # Shards are tried first, since the file inside a tar shows its signature too.
            FORMATS.insert(0 if cls._IS_SHARDED else len(FORMATS), cls)

    @classmethod
    def _is_own_name(cls, path: str) -> bool:
        return re.search(cls._FILE_NAME, path, re.IGNORECASE) is not None

    @classmethod
    def _files_in(cls, folder: str) -> list[str]:
        """Returns the files that a table reads when it is given the folder."""
        return []

    @classmethod
    @abc.abstractmethod
    def _examine(cls, files: list[str], wanted: Sequence[str]) -> Examples:
        """Finds the fields of the files. `wanted` are the names that the user has asked for."""


Format = type[ContainerDataset]
FORMATS: list[Format] = []


def first_values(dataset: RecordDataset) -> list[Any]:
    """Returns the first field of the first records, and raises only if none can be read."""
    source, values, errors = Source.of(dataset), [], []
    with contextlib.closing(source.keys()) as keys:
        for key in itertools.islice(keys, _RECORDS_TO_EXAMINE):
            try:
                values.append(source.keyed.read(key)[0])
            except Exception as error:
                errors.append(error)
    if errors and not values:
        raise errors[0]
    return values


def format_by_name(path: str) -> Format | None:
    return next((format for format in FORMATS if format._is_own_name(path)), None)


def format_by_content(path: str) -> Format | None:
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_compressed(head):
        try:
            head = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(head, _HEAD_BYTES)
        except zlib.error:
            return None
    return next((f for f in FORMATS if f._SIGNATURE and re.match(f._SIGNATURE, head, re.S)), None)
