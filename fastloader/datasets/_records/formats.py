"""The container formats, and how a file's format and fields are found without being told."""

from __future__ import annotations

import abc
import contextlib
import itertools
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Format:
    """A container format. The two patterns are regular expressions."""

    dataset_class: Any
    file_name: str
    signature: bytes | None

    @property
    def name(self) -> str:
        return str(self.dataset_class.__name__)

    @property
    def is_sharded(self) -> bool:
        """Whether its files are sequences of records, which can be streamed from a URL."""
        return bool(self.dataset_class._IS_SHARDED)

    def matches(self, path: str) -> bool:
        return re.search(self.file_name, path, re.IGNORECASE) is not None

    def files_in(self, folder: str) -> list[str]:
        """Returns the files that a table's dataset reads when it is given the folder."""
        return [] if self.is_sharded else list(self.dataset_class._files_in(folder))

    def examine(self, files: list[str], wanted: Sequence[str]) -> Examples:
        """Finds the fields of the files. `wanted` are the names that the user has asked for."""
        examples: Examples = self.dataset_class._examine(files, wanted)
        return examples


FORMATS: list[Format] = []


class ContainerDataset(RecordDataset):
    """A dataset that is made from files of one format, as `cls(files, fields=...)`.

    A subclass registers its format with the class keywords `file_name` and `signature`, which are
    regular expressions for the end of a file's name and the start of its content.
    """

    _CONTAINER: ClassVar[Format]
    _IS_SHARDED: ClassVar[bool] = False

    def __init_subclass__(
        cls, file_name: str | None = None, signature: bytes | None = None, **others: Any
    ) -> None:
        super().__init_subclass__(**others)
        if file_name is not None:
            cls._CONTAINER = Format(cls, file_name, signature)
            # Shards are tried first, since the file inside a tar shows its signature too.
            FORMATS.insert(0 if cls._IS_SHARDED else len(FORMATS), cls._CONTAINER)

    @classmethod
    @abc.abstractmethod
    def _examine(cls, files: list[str], wanted: Sequence[str]) -> Examples:
        """Finds the fields of the files, and their values in the first records."""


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
    return next((format for format in FORMATS if format.matches(path)), None)


def format_by_content(path: str) -> Format | None:
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_compressed(head):
        try:
            head = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(head, _HEAD_BYTES)
        except zlib.error:
            return None
    return next((f for f in FORMATS if f.signature and re.match(f.signature, head, re.S)), None)
