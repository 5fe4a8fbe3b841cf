"""What a WebDataset or a TFRecord becomes when its shards are remote or compressed."""

import copy
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from ... import _core
from ..._base.cached import cached_property
from ..._io.background import stop_all
from ..._io.locations import Location
from .._records.dataset import FormatDecoder, RecordDataset
from .._records.fields import Fields
from .format import ShardFormat
from .parts import Part
from .reading import Record, ShardReader
from .schedule import StreamedShards

_IMAGE_OPTIONS = ("transform", "target_transform", "mode", "exif", "draft")
_SHARDS_TO_EXAMINE, _RECORDS_TO_EXAMINE = 4, 8


def _first_records(locations: list[Location], format: ShardFormat) -> Iterator[Record]:
    for location in locations[:_SHARDS_TO_EXAMINE]:
        reader = ShardReader(location, Part(0), format, _core.Pool()).background
        try:
            records = itertools.chain.from_iterable(reader.items(0))
            first = list(itertools.islice(records, _RECORDS_TO_EXAMINE))
        finally:
            stop_all([reader])
        yield from first


def _members(record: Record) -> dict[str, Any]:
    if isinstance(record.members, Exception):
        # Raising the record's own error would tie it and these frames into a cycle.
        raise copy.copy(record.members)
    return record.members


class ShardRecords(RecordDataset):
    """The samples of streamed shards, as a dataset whose keys are the records themselves."""

    _reading_may_block = False

    def __init__(self, fields: Fields, format: ShardFormat, locations: list[Location]) -> None:
        self._fields, self._format, self._locations = fields, format, locations

    def _read(self, keys: Sequence[Record]) -> Sequence[Sequence[Any]]:
        row = self._format.row
        return list(zip(*[row(key.shard, key.key, _members(key)) for key in keys], strict=True))

    def _name(self, key: Record) -> str:
        return repr(key)

    def _files(self) -> list[tuple[str, int | None]]:
        return [(location.name, location.size) for location in self._locations]

    def _decoder(self, name: str) -> FormatDecoder:
        return self._format.decoder(name)

    def _first_keys(self) -> Iterator[Record]:
        return _first_records(self._locations, self._format)


class ShardStream(StreamedShards):
    """A mixin that goes before WebDataset or TFRecord, so that isinstance() still holds."""

    _fields: Fields
    transform: Any

    @cached_property
    def _keyed(self) -> ShardRecords:
        return ShardRecords(self._fields, self._format, self._locations)

    def _by_record(self) -> ShardRecords:
        # The user may have assigned to these attributes since the last call.
        vars(self._keyed).update({name: getattr(self, name) for name in _IMAGE_OPTIONS})
        return self._keyed

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(
            f"{self._locations[0].name} is remote or compressed, so its samples can only be "
            "iterated. Local shards without compression can be read in any order"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "_pool"}
        return _blank, (type(self).__bases__[1],), state

    def __repr__(self) -> str:
        count = len(self._locations)
        return (
            f"{type(self).__name__}({count} streamed shard{'s' * (count != 1)}, "
            f"fields={self._fields}, length={self.length}, shuffle_buffer={self.shuffle_buffer}, "
            f"transform={self.transform!r})"
        )


@functools.cache
def _twin_of(kind: type) -> Any:
    return type(kind.__name__, (ShardStream, kind), {"__module__": kind.__module__})


def _blank(kind: type) -> Any:
    return object.__new__(_twin_of(kind))


def become_stream(dataset: Any, locations: list[Location], options: dict[str, Any]) -> None:
    kind: type = type(dataset)
    foreign = (base for base in kind.__mro__ if not base.__module__.startswith("fastloader."))
    for base, name in itertools.product(foreign, ("__getitem__", "__getitems__", "__iter__")):
        if name in vars(base) and not getattr(vars(base)[name], "__isabstractmethod__", False):
            raise TypeError(
                f"{locations[0].name} must be streamed, which would pass over {kind.__name__}'s "
                f"{name}. Use Stream(dataset).map(function) instead"
            )
    dataset.__class__ = _twin_of(kind)
    StreamedShards.__init__(dataset, locations, **options)
