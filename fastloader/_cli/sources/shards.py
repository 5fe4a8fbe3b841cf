"""Tar and TFRecord shards as sources, by offset where they can be and else as a stream."""

from __future__ import annotations

import abc
import contextlib
import itertools
import os
import warnings
from collections import defaultdict
from collections.abc import Generator
from typing import Any, ClassVar

from ..._base.dtypes import Array
from ..._io.images import as_bytes
from ..._io.patterns import expand, must_stream
from ..._order.share import Share
from ...datasets import TFRecord, WebDataset
from ...datasets._member_decoders import IMAGE_SUFFIXES, decode_member, decoder_of
from ...datasets._records import IMAGE, unknown_field
from ...datasets._shard_format import Members, first_present
from ...datasets._shard_index import ShardIndex
from ...datasets._sharded import Catalogue, ShardedDataset
from ...datasets._tfrecord import read_example
from ...datasets._webdataset import repeated_field, without_content
from ..manifest import Manifest, load_manifest, shard_name
from ..output import MISUSED, CommandError
from .base import Choices, Source
from .fields import (
    EXAMPLES,
    Examples,
    as_label,
    as_text,
    choose_image,
    choose_label,
    is_image,
    is_text,
    require_image,
)


class ShardSource(Source):
    """Its keys are indices, or else the records of a stream."""

    _DATASET: ClassVar[type[ShardedDataset]]
    _image: str
    _label: str | None

    def __init__(self, title: str, shards: list[str], choices: Choices) -> None:
        format = self._DATASET._FORMAT
        choices.refuse("root", source=f"{format.title} shards")
        self.title, self._shards, self._locations = title, shards, expand(shards)
        if must_stream(self._locations):
            from .whole_records import WholeRecords  # whose HTTP client is slow to import

            self._stream, self.count = WholeRecords(self._locations, format), None
        else:
            self._catalogue = Catalogue(self._locations, format, None)
            self.count = len(self._catalogue)
        self._choose(self._first_records(), choices)

    @abc.abstractmethod
    def _choose(self, records: list[Members], choices: Choices) -> None: ...

    @abc.abstractmethod
    def _indexed(self, index: ShardIndex, number: int) -> Members: ...

    def _first_records(self) -> list[Members]:
        records, errors = [], []
        with contextlib.closing(self.keys()) as keys:
            for key in itertools.islice(keys, EXAMPLES):
                try:
                    records.append(self.record(key))
                except Exception as error:
                    errors.append(f"{self.name(key)}: {self.cause(key, error)}")
        if not records:
            raise CommandError(errors[0] if errors else f"{self.title} holds no samples", MISUSED)
        return records

    def keys(self, seed: int | None = None, skip: int = 0) -> Generator[Any, None, None]:
        if self.count is not None:
            return super().keys(seed, skip)
        return self._stream._records(Share(seed or 0, shuffle=seed is not None, skip=skip))

    def record(self, key: Any) -> Members:
        """All its fields, undecoded."""
        members = key.members if self.count is None else self._indexed(*self._catalogue.find(key))
        if isinstance(members, Exception):
            raise members
        return {name: as_bytes(value) for name, value in members.items()}

    def name(self, key: Any) -> str:
        return repr(key) if self.count is None else self._catalogue.name(key)

    def short_name(self, key: Any) -> str:
        shard = key.shard if self.count is None else self._catalogue.find(key)[0].path
        return os.path.basename(shard) + self.name(key).removeprefix(shard)

    def fields_of(self, members: Members) -> tuple[str, str | None]:
        """The names that this record has for its image and its label."""

        def present(field: str) -> str:
            if (name := first_present((field, *field.split(";")), members)) is None:
                raise unknown_field("field", field.partition(";")[0], members)
            return name

        return present(self._image), self._label and present(self._label)

    def files(self) -> list[tuple[str, int | None]]:
        return [(location.name, location.size) for location in self._locations]

    def _label_field(self) -> Any:
        return self._label

    def dataset(self, transform: Any) -> Any:
        fields = self._image if self._label is None else (self._image, self._label_field())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of damaged shards, which the loader reports too
            return self._DATASET(self._shards, fields=fields, transform=transform)


def _by_field(records: list[Members]) -> Examples:
    examples = defaultdict(list)
    for record in records:
        for name, value in record.items():
            examples[name].append(value)
    return dict(examples)


class TFRecordSource(ShardSource):
    _DATASET = TFRecord

    def _choose(self, records: list[Members], choices: Choices) -> None:
        examples = dict(sorted(_by_field(records).items()))
        found = [name for name, values in examples.items() if any(map(is_image, values))]
        self._image = choose_image(choices.image, found, self.title, examples)
        examples.pop(self._image, None)
        self._label = choose_label(choices.label, self.title, examples)
        self._texts = {name for name, values in examples.items() if all(map(is_text, values))}

    def _indexed(self, index: ShardIndex, number: int) -> Members:
        *_, offset, size = index.entry(number)
        return read_example(index, offset, size)

    def read(self, key: Any) -> tuple[bytes | Array, Any]:
        features = self.record(key)
        image, label = self.fields_of(features)
        return require_image(features[image]), label and as_label(features[label])

    def others(self, key: Any) -> dict[str, Any]:
        features = self.record(key)
        return {
            name: as_text(features[name]) if name in self._texts else features[name]
            for name in sorted(features.keys() - set(self.fields_of(features)))
        }

    def _label_field(self) -> Any:
        return (self._label, as_label) if self._label in self._texts else self._label


def _is_image_member(name: str, values: list[bytes]) -> bool:
    if name.endswith(".npy") or name == "npy":
        with contextlib.suppress(ValueError):
            return is_image(decode_member(name, values[0]))
    return decoder_of(name) is IMAGE or any(map(is_image, values))


def _image_fields(records: list[Members], examples: Examples) -> list[str]:
    """Extensions that never meet in one sample, as "jpg" and "png", are one field."""
    by_stem = defaultdict(list)
    for name, values in examples.items():
        if _is_image_member(name, list(values)):
            by_stem[name.rpartition(".")[0]].append(name)
    fields = []
    for names in by_stem.values():
        do_meet = any(len(record.keys() & set(names)) > 1 for record in records)
        fields += names if do_meet else [";".join(names)]
    return fields


class TarSource(ShardSource):
    _DATASET = WebDataset

    def _manifest(self) -> Manifest | None:
        """If `fastloader pack` wrote these shards."""
        folder, name = os.path.split(self._locations[0].name)
        manifest = None if self._locations[0].protocol else load_manifest(folder)
        if manifest is None or name not in map(shard_name, range(len(manifest.shards) + 1)):
            return None
        is_all = os.path.isdir(self.title)
        if is_all and not (manifest.is_complete and len(manifest.shards) <= len(self._locations)):
            raise CommandError(
                f"{self.title} lacks some of its shards; repeat the 'fastloader pack' that made it",
                MISUSED,
            )
        return manifest

    def _choose(self, records: list[Members], choices: Choices) -> None:
        examples, manifest = _by_field(records), self._manifest()
        image, label = choices.image, choices.label
        if manifest is not None:
            self.classes = {number: name for name, number in manifest.class_to_idx.items()}
            self.classes = {} if label else self.classes
            image = image or ";".join(manifest.image_fields) or None
            label = label or ";".join(manifest.label_fields) or None
        found = _image_fields(records, examples)
        self._image = choose_image(image, found, self.title, examples)
        if image is None and len(found) == 1 and decoder_of(self._image) is IMAGE:
            # Later samples may be in formats that the first are not.
            stem, dot, _ = self._image.partition(";")[0].rpartition(".")
            names = [*self._image.split(";"), *(stem + dot + end for end in IMAGE_SUFFIXES.split())]
            self._image = ";".join(dict.fromkeys(names))
        others = {name: examples[name] for name in examples if name not in self._image.split(";")}
        self._label = choose_label(label, self.title, others)

    def _indexed(self, index: ShardIndex, number: int) -> Members:
        _, members, repeated, _, _ = index.entry(number)
        if repeated is not None:
            raise repeated_field(repeated)
        return members

    def record(self, key: Any) -> Members:
        members = super().record(key)
        if unread := [name for name, value in members.items() if value is None]:
            raise without_content(unread[0])
        return members

    def parts(self, members: Members) -> tuple[bytes | Array, Any]:
        image, label = self.fields_of(members)
        return (
            require_image(decode_member(image, members[image])),
            label and as_label(decode_member(label, members[label])),
        )

    def read(self, key: Any) -> tuple[bytes | Array, Any]:
        return self.parts(self.record(key))
