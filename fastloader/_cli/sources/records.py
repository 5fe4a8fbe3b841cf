"""Opens files of any container format, and chooses their image and label fields."""

import contextlib
import re
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._adapters.sources import source_of
from ..._base.dtypes import Array
from ...datasets import WebDataset
from ...datasets._records.content import is_image
from ...datasets._records.fields import LABEL_NAME
from ...datasets._records.formats import Format
from ...datasets._shards.format import WHOLE_RECORD
from ...datasets._source import Source
from ..manifest import manifest_beside
from ..output import UsageError, complain
from .samples import NO_LABEL, Choices, Samples

Values = Mapping[str, Sequence[Any]]  # These are the first values of each field.

_ANNOTATION = re.compile("mask|seg|depth|annotation|label|target", re.IGNORECASE)
_BOOKKEEPING = re.compile(r"(^|[^a-z])(id|idx|index|width|height|channels)$", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"[-_/:]?\{.*\}$")  # A field may be a pattern of keys.
_PLAIN_INTEGER = re.compile(rb"\s*(0|-?[1-9][0-9]{0,17})\s*")


class Records(Samples):
    """The records of some files of one format."""

    def __init__(self, title: str, files: list[str], format: Format, choices: Choices) -> None:
        choices.refuse("root", source=format.__name__)
        self._files, self._format = files, format
        image, label, is_tar = choices.image, choices.label, format is WebDataset
        with self._without_damage_warnings():
            values, image_fields, counts = format._examine(files, [*filter(None, (image, label))])
        if not values:
            raise UsageError(f"{title} holds no samples")
        if manifest := manifest_beside(title, files) if is_tar else None:
            image = image or ";".join(manifest.image_fields) or None
            label = label or ";".join(manifest.label_fields) or None
        image = _choose_image(image, image_fields, title, values)
        others = {name: values[name] for name in values if name not in (image, *image.split(";"))}
        beside = {name: others[name] for name in others if counts.get(name) == counts.get(image)}
        label = _choose_label(label, title, others if label else beside)

        fields: Any = image if label is None else (image, label)
        if label and not is_tar and any(isinstance(it, bytes) for it in values.get(label, ())):
            fields = image, (label, _as_label)
        super().__init__(title, self._open(fields))
        if manifest and not choices.label:
            self.classes = {number: name for name, number in manifest.class_to_idx.items()}
        self.tar_fields = (image, label) if is_tar else None
        self._chosen = image, label
        self._texts = {name for name, found in others.items() if all(map(_is_text, found))}
        self._other_names = [name for name in beside if name != label]
        self._unpaired = [name for name in others if name not in beside]
        self._others: Source | None = None

    @contextlib.contextmanager
    def _without_damage_warnings(self) -> Iterator[None]:
        """Hides the warning of a damaged shard, which the subcommands report as a bad sample."""
        with warnings.catch_warnings():
            if self._format._IS_SHARDED:
                warnings.simplefilter("ignore")
            yield

    def _open(self, fields: Any) -> Any:
        make: Any = self._format
        with self._without_damage_warnings():
            return make(self._files, fields=fields)

    def keys(self, seed: int | None = None, skip: int = 0) -> Generator[Any, None, None]:
        """Yields the keys. A stream's are its records, which `others` needs whole."""
        return (self._others or self._source).keys(seed, skip)

    def read(self, key: Any) -> tuple[bytes | Array, Any]:
        image, label = super().read(key)
        return image, _as_label(label)

    def open_others(self) -> None:
        if fields := WHOLE_RECORD if self._format._IS_SHARDED else self._other_names:
            self._others = source_of(self._open(fields))
        if self._unpaired:
            complain(f"leaving out {_listed(self._unpaired)}: not a row for each image")

    def others(self, key: Any) -> dict[str, Any]:
        if self._others is None:
            return {}
        row = self._others.keyed.read(key)
        if self.tar_fields:
            return dict(row[0])
        is_whole = self._format._IS_SHARDED
        pairs = row[0].items() if is_whole else zip(self._other_names, row, strict=True)
        return {
            name: _as_text(value) if name in self._texts else value
            for name, value in pairs
            if name not in self._chosen
        }


def _is_text(value: Any) -> bool:
    return isinstance(value, bytes) and "".join(_as_text(value).split()).isprintable()


def _as_text(value: Any) -> Any:
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else value


def _as_label(value: Any) -> Any:
    """Parses a label that is bytes. Formats that hold only bytes write a class as its digits."""
    is_number = isinstance(value, bytes) and _PLAIN_INTEGER.fullmatch(value)
    return int(value) if is_number else _as_text(value)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _require(option: str, name: str, title: str, fields: Values) -> str:
    if not any(choice in fields for choice in (name, *name.split(";"))):
        raise UsageError(f"--{option} {name}: {title} has no such field; it has {_listed(fields)}")
    return name


def _choose_image(chosen: str | None, found: Sequence[str], title: str, fields: Values) -> str:
    """Returns the user's choice, or else the likeliest of the fields `found` to hold images."""
    if chosen is not None:
        return _require("image", chosen, title, fields)
    likely = [name for name in found if not _ANNOTATION.search(name)] or found
    if len(likely) == 1:
        return likely[0]
    if likely:
        raise UsageError(f"{title} has images in {_listed(found)}; choose with --image")
    raise UsageError(
        f"no field of {title} holds image files or uint8 pixels; it has {_listed(fields)}. "
        "If one does, choose it with --image"
    )


def _choose_label(chosen: str | None, title: str, fields: Values) -> str | None:
    """Returns the user's choice, or else the one among `fields` that is named like a label."""
    if chosen is not None:
        return None if chosen == NO_LABEL else _require("label", chosen, title, fields)
    plain = [name for name, values in fields.items() if not any(map(is_image, values))]
    named = [n for n in plain if LABEL_NAME.search(_PLACEHOLDER.sub("", n)) or n.lower() == "y"]
    if len(named) > 1:
        raise UsageError(
            f"{title} has labels in {_listed(named)}; choose with --label, or say --label none"
        )
    if named:
        return named[0]
    if numbers := [
        name
        for name in plain
        if not _BOOKKEEPING.search(name)
        and all(isinstance(_as_label(value), int | np.integer) for value in fields[name])
    ]:
        complain(f"reading no labels; --label would choose them, perhaps from {_listed(numbers)}")
    return None
