"""What a format of shards knows, whether they are indexed or streamed."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from .._records.content import is_image
from .._records.dataset import FormatDecoder
from .._records.fields import Fields

if TYPE_CHECKING:
    from .index import ShardIndex

# The value of this field is a dict of all the record's members. No member can have this name.
WHOLE_RECORD = "\0"

Members = dict[str, Any]
Parsed = list[tuple[str | int, Members | Exception]]


class Damage(NamedTuple):
    """What keeps the rest of a shard from being read."""

    problem: str
    offset: int
    member: str  # It is empty if the member is not known.

    def describe(self, title: str) -> str:
        if self.member:
            return f"{self.problem}, in member {self.member!r} at byte {self.offset}"
        doubt = "" if self.offset else f"; is it a {title} file, plain or with gzip?"
        return f"{self.problem} at byte {self.offset}, so what should follow is lost{doubt}"


class ShardFormat(abc.ABC):
    """How the shards of one format are scanned, split and turned into rows of fields."""

    title: ClassVar[str]
    scan: ClassVar[Any]  # It is the method of _core.ShardScanner that indexes a local shard.
    # For each field that is read, these are the member names that may hold it.
    choices: Sequence[Sequence[str]]

    @abc.abstractmethod
    def __init__(self, fields: Fields) -> None: ...

    @staticmethod
    def image_fields(values: dict[str, list[Any]], records: list[Members]) -> list[str]:
        """Returns the fields that hold images, given some records and their values by field."""
        return [name for name, found in values.items() if any(map(is_image, found))]

    def decoder(self, name: str) -> FormatDecoder:
        return None

    @abc.abstractmethod
    def row(self, shard: str, key: Any, members: Members) -> list[Any]:
        """Returns the undecoded value of each field, given a record's members."""

    # The following methods serve shards that are read by offset.

    @abc.abstractmethod
    def indexed_row(self, index: ShardIndex, number: int) -> list[Any]: ...

    @staticmethod
    @abc.abstractmethod
    def place(index: ShardIndex, number: int) -> str:
        """Describes where a sample is in its shard."""

    # The following methods serve shards that are streamed.

    @staticmethod
    @abc.abstractmethod
    def split(window: memoryview, final: bool, start: int) -> tuple[int, Parsed, Any]:
        """Returns the bytes consumed, their samples and any damage, for a window at `start`."""

    def wanted(self, members: Members) -> Members:
        """Keeps the members that are read. A sample that lacks one stays whole, for its error."""
        kept = {}
        for names in self.choices:
            name = first_present(names, members)
            if name is None:
                return members
            kept[name] = members[name]
        return kept


def first_present(names: Iterable[str], members: Members) -> str | None:
    for name in names:
        if name in members:
            return name
    return None


class WindowParser:
    """Splits one streamed shard into samples."""

    def __init__(self, format: ShardFormat) -> None:
        self._format = format
        self._start = 0
        self.broken = False

    def feed(self, window: memoryview, final: bool, /) -> tuple[int, Parsed]:
        """Returns the bytes consumed, and each sample's key and members.

        What is not consumed must come again. Long values are slices of the window. Once the parser
        is `broken`, its last entry was the damage that ends the shard.
        """
        consumed, samples, found = self._format.split(window, final, self._start)
        wanted = self._format.wanted
        samples = [(key, wanted(it) if isinstance(it, dict) else it) for key, it in samples]
        if found is not None:
            problem, offset, member = found
            damage = Damage(problem, self._start + offset, member)
            samples.append((damage.offset, OSError(damage.describe(self._format.title))))
            self.broken = True
        self._start += consumed
        return consumed, samples
