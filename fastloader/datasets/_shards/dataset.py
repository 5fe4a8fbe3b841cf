"""What WebDataset and TFRecord share: local shards that are read by offset, in any order."""

from __future__ import annotations

import bisect
import itertools
import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from ... import _core
from ..._base.errors import with_lost_count
from ..._io.locations import Location
from ..._io.patterns import Shards, expand, must_stream
from ..._order.share import Share
from .._records.dataset import FormatDecoder
from .._records.fields import FieldsArgument
from .._records.formats import ContainerDataset, Examples, first_values
from .format import WHOLE_RECORD, ShardFormat
from .index import ShardIndex, index_shards
from .sizes import noted_size
from .streamed import become_stream

_SHARDS_TO_NAME = 3


class Catalogue:
    """Numbers the samples of all shards. The damage that ends a shard takes one number."""

    def __init__(
        self,
        locations: Sequence[Location],
        format: type[ShardFormat],
        choices: Sequence[Sequence[str]] | None,
    ) -> None:
        self._format = format
        self.indexes = index_shards([(it.name, it.size) for it in locations], format, choices)
        counts = (index.entry_count + (index.damage is not None) for index in self.indexes)
        self._starts = list(itertools.accumulate(counts, initial=0))
        if not len(self):
            others = " or the other shards" * (len(locations) > 1)
            raise ValueError(f"there is no sample in {locations[0].name}{others}")
        weakref.finalize(self, _core.close_idle_files).atexit = False

    def __len__(self) -> int:
        return self._starts[-1]

    def _locate(self, sample: int) -> tuple[ShardIndex, int]:
        shard = bisect.bisect_right(self._starts, sample) - 1
        return self.indexes[shard], sample - self._starts[shard]

    def find(self, sample: int) -> tuple[ShardIndex, int]:
        """Returns the sample's shard and its number there, or raises the shard's damage."""
        index, number = self._locate(sample)
        if index.damage is not None and number == index.entry_count:
            lost = (noted_size(Location(index.path), Share()) or 0) - number
            raise with_lost_count(lost, OSError(index.damage.describe(self._format.title)))
        return index, number

    def name(self, sample: int) -> str:
        index, number = self._locate(sample)
        if number == index.entry_count:
            return index.path
        return f"{index.path}, {self._format.place(index, number)}"

    def losses(self) -> list[str]:
        """Describes what is lost, since a sampler may never come to the damage itself."""
        found = []
        for index in self.indexes:
            if index.damage is not None:
                found.append(f"{index.path}: {index.damage.describe(self._format.title)}")
            if index.symbolic_links:
                found.append(
                    f"{index.path}: {index.symbolic_links} symbolic links are passed over; "
                    "tar --dereference stores the files instead"
                )
        return found


class ShardedDataset(ContainerDataset):
    """Shards that are read by offset. Remote or compressed ones make the dataset a stream."""

    _IS_SHARDED = True
    _FORMAT: ClassVar[type[ShardFormat]]
    _DEFAULT_FIELDS: ClassVar[FieldsArgument | None] = None

    def __init__(
        self,
        shards: Shards,
        *,
        fields: FieldsArgument | None = None,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        mode: str = "RGB",
        exif: bool = False,
        draft: bool = False,
        length: int | Sequence[int] | None = None,
        shuffle_buffer: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
        shard_cache: bool | str | os.PathLike[str] | None = None,
        shard_cache_bytes: int | None = None,
    ) -> None:
        if fields is None and (fields := self._DEFAULT_FIELDS) is None:
            raise TypeError(f'{type(self).__name__} needs fields, as in fields=("image", "label")')
        super().__init__(fields, transform, target_transform, mode, exif, draft)
        self._format = self._FORMAT(self._fields)
        locations = expand(shards, storage_options, self._is_own_name)
        if storage_options is not None and not any(it.protocol for it in locations):
            raise ValueError("storage_options is for remote shards, but these are all local")
        streaming = {
            "length": length,
            "shuffle_buffer": shuffle_buffer,
            "shard_cache": shard_cache,
            "shard_cache_bytes": shard_cache_bytes,
        }
        if must_stream(locations):
            become_stream(self, locations, streaming)
            return
        if given := [name for name, value in streaming.items() if value is not None]:
            raise ValueError(
                f"{given[0]} is for shards that are streamed: remote or compressed ones. These are "
                "read by offset, so their length is known and shuffle=True shuffles all of them"
            )
        choices = None if WHOLE_RECORD in self._fields.names else self._format.choices
        self._catalogue = Catalogue(locations, self._FORMAT, choices)
        if losses := self._catalogue.losses():
            more = len(losses) - _SHARDS_TO_NAME
            lines = losses[:_SHARDS_TO_NAME] + [f"and {more} more"] * (more > 0)
            warnings.warn("\n".join(lines), stacklevel=2)

    @classmethod
    def _examine(cls, files: list[str], wanted: Sequence[str]) -> Examples:
        records = first_values(cls(files, fields=WHOLE_RECORD))
        values: dict[str, list[Any]] = {}
        for record in records:
            for name, value in record.items():
                values.setdefault(name, []).append(value)
        return Examples(values, cls._FORMAT.image_fields(values, records), {})

    def __len__(self) -> int:
        """Returns the number of samples. The damage that ends a shard counts as one."""
        return len(self._catalogue)

    def _read(self, keys: Sequence[int]) -> Sequence[Sequence[Any]]:
        find, row = self._catalogue.find, self._format.indexed_row
        return list(zip(*[row(*find(key)) for key in keys], strict=True))

    def _name(self, key: int) -> str:
        return self._catalogue.name(key)

    def _files(self) -> list[tuple[str, int | None]]:
        return [(index.path, index.file[1]) for index in self._catalogue.indexes]

    def _decoder(self, name: str) -> FormatDecoder:
        return self._format.decoder(name)

    @property
    def _reading_may_block(self) -> bool:
        """Whether the index lacks any value besides the image, which the engine reads."""
        for key in self._first_keys():
            try:
                row = [column[0] for column in self._read([key])]
            except Exception:  # The loader will meet it again.
                continue
            if [i for i, value in enumerate(row) if type(value) is tuple] != [self._image_field]:
                return True
        return False
