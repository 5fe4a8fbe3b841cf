"""LMDB databases, whose keys follow patterns."""

from __future__ import annotations

import itertools
import os
import re
import string
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._base.dtypes import Array
from ..._base.errors import reading
from ..._base.frameworks import required
from .._file import File
from .._paths import PathTable
from .._records.dataset import unknown_field
from .._records.fields import FieldsArgument
from .handles import Handle
from .lmdb_pages import lacks_only_free_pages
from .table import Files, TableDataset

_COUNT_KEYS = (b"num-samples", b"num_samples", b"length")
_NOT_A_SAMPLE = re.compile(rb"__\w+__|" + b"|".join(_COUNT_KEYS))
_KEYS_TO_SHOW = 8

# A process may open a database only once. Read-only and without locks, one that a child has
# inherited is a mere mapping, which it can go on using.
_environments: weakref.WeakValueDictionary[tuple[int, ...], Any] = weakref.WeakValueDictionary()


def _open(file: File) -> Any:
    lmdb, status = required("lmdb"), os.stat(file.path)
    identity = status.st_dev, status.st_ino
    if (environment := _environments.get(identity)) is None:
        try:
            environment = _environments[identity] = lmdb.open(
                file.path, subdir=False, readonly=True, lock=False, readahead=False
            )
        except (lmdb.PageNotFoundError, lmdb.CorruptedError) as error:
            raise OSError(f"the file has been cut short, or is damaged: {error}") from None
        except lmdb.Error as error:
            is_busy = "already open" in str(error)
            raise OSError(
                "it is open in this process; close it first" if is_busy else error
            ) from None
    if environment.info()["map_size"] < file.size:  # It has grown since an older dataset opened it.
        environment.set_mapsize(file.size)
    # The file is mapped, so a read past its end would kill the process.
    with environment.begin() as transaction:
        page_size = transaction.stat()["psize"]
    size = (environment.info()["last_pgno"] + 1) * page_size
    if size > file.size and not lacks_only_free_pages(file.path, page_size):
        raise OSError(f"the file has been cut short: it holds {file.size} of its {size} bytes")
    return environment


def _text(key: bytes) -> str:
    return key.decode("utf-8", "surrogateescape")


def _bytes(key: str) -> bytes:
    return key.encode("utf-8", "surrogateescape")


def _keys(transaction: Any, prefix: bytes = b"") -> Iterator[bytes]:
    cursor = transaction.cursor()
    if cursor.set_range(prefix) if prefix else cursor.first():
        keys = cursor.iternext(values=False)
        yield from itertools.takewhile(lambda key: key.startswith(prefix), keys)


def _patterns_in(transaction: Any) -> list[str]:
    """Returns the patterns of the keys, with a placeholder for the number in each."""

    def pattern(key: bytes) -> str:
        text = _text(key).replace("{", "{{").replace("}", "}}")
        found = re.fullmatch(r"(\D*)(\d+)(\D*)", text, re.ASCII)
        if found is None:
            return "{}"
        is_padded = len(found[2]) > 1 and found[2][0] == "0"
        return found[1] + (f"{{:0{len(found[2])}d}}" if is_padded else "{}") + found[3]

    found: dict[str, str] = {}
    for key in itertools.filterfalse(_NOT_A_SAMPLE.fullmatch, _keys(transaction)):
        text = pattern(key)
        found.setdefault(re.sub(r"\{:0\d+d\}", "{}", text), text)
    return list(found.values())[:_KEYS_TO_SHOW]


class _Pattern:
    """Keys that differ in one place: a number, or with a bare {} any text."""

    def __init__(self, pattern: str) -> None:
        parts = list(string.Formatter().parse(pattern))
        places = [i for i, part in enumerate(parts) if part[1] is not None]
        if len(places) != 1 or parts[places[0]][1] not in ("", "0"):
            raise ValueError(f'a key pattern has one placeholder, as "image-{{:09d}}": {pattern!r}')
        self.text, self._is_numbered = pattern, bool(parts[places[0]][2])
        self._prefix = _bytes("".join(part[0] for part in parts[: places[0] + 1]))
        self._suffix = _bytes("".join(part[0] for part in parts[places[0] + 1 :]))

    def key(self, sample: int | str) -> bytes:
        return _bytes(self.text.format(sample))

    def samples(self, transaction: Any) -> Iterator[int | str]:
        """Yields what stands in the placeholder, for each key that fits."""
        for key in _keys(transaction, self._prefix):
            middle = key[len(self._prefix) : len(key) - len(self._suffix)]
            if middle.strip().isdigit() and len(middle) < 19 and self.key(int(middle)) == key:
                yield int(middle)
            elif self._is_numbered or _NOT_A_SAMPLE.fullmatch(key):
                continue
            elif self.key(_text(middle)) == key:
                yield _text(middle)


def _samples_in(transaction: Any, patterns: Sequence[_Pattern]) -> Array | PathTable:
    """Returns every id that a field has or the database counts, so that a gap is an error."""
    found: set[int | str] = set()
    for pattern in patterns:
        samples = set(pattern.samples(transaction))
        if not samples:
            existing = ", ".join(map(repr, _patterns_in(transaction))) or "none"
            raise ValueError(f"no key fits {pattern.text!r}; the keys are like: {existing}")
        found |= samples
    numbers = [sample for sample in found if isinstance(sample, int)]
    if len(numbers) < len(found):
        return PathTable(sorted(map(str, found)))
    counts = (transaction.get(key, b"").strip() for key in _COUNT_KEYS)
    count = next((int(count) for count in counts if count.isdigit()), 0)
    if count > 2 * len(numbers):
        raise ValueError(f"it says that it has {count} samples, but has keys for {len(numbers)}")
    first = min(*numbers, 1)
    missing = range(first, first + count) if count > len(numbers) else ()
    return np.unique(np.array([*numbers, *missing], np.int64))


class LMDB(TableDataset, file_name=r"(?<!lock)\.l?mdb$", signature=rb".{16}\xde\xc0\xef\xbe"):
    """The samples of LMDB databases, in any order.

    Values that are not images stay bytes unless the field has a decoder, as `("label-{:09d}", int)`
    does.

    Each field is a pattern with one placeholder. "{:09d}" stands for a padded number, and "{}" for
    a number or any text. The samples are the keys that fit, in numeric order if all are numbers. A
    missing key is an error if another field has it, or if the entry "num-samples" or "length"
    promises it. Named sub-databases are not read.

    Two decoders read a database of pickled (image bytes, label) pairs. Do this only if you trust
    the database: `fields=(("{}", lambda v: pickle.loads(v)[0]), ("{}", lambda v:
    pickle.loads(v)[1]))`.

    Args:
        path: A database's folder or file, a glob, or a list of these.
        fields: The patterns of the keys to read, such as "image-{:09d}". One name gives a bare
            value, a tuple gives tuples, and a dict gives dicts. A pair (name, decoder) passes the
            stored value through your function.
        transform: A function of each image.
        target_transform: A function of each label.
        mode: The Pillow mode to which images are converted. "RGB" and "L" are native.
        exif: Whether to turn images upright by their EXIF orientation.
        draft: Whether large JPEGs may be shrunk as they are decoded, which changes pixels slightly.
    """

    _FIELDS_ARE_PATTERNS = True

    def __init__(
        self,
        path: Files,
        *,
        fields: FieldsArgument,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        mode: str = "RGB",
        exif: bool = False,
        draft: bool = False,
    ) -> None:
        super().__init__(path, fields, transform, target_transform, mode, exif, draft)

    @classmethod
    def _files_in(cls, folder: str) -> list[str]:
        return list(filter(os.path.exists, [os.path.join(folder, "data.mdb")]))

    @classmethod
    def _field_names(cls, file: File) -> list[str]:
        with Handle(_open, file).get().begin() as transaction:
            return _patterns_in(transaction)

    def _open_files(self, files: list[File]) -> list[int]:
        self._patterns = list(map(_Pattern, self._fields.names))
        self._handles = [Handle(_open, file) for file in files]
        self._ids = []
        for handle in self._handles:
            with reading(handle.file.path), handle.get().begin() as transaction:
                self._ids.append(_samples_in(transaction, self._patterns))
        return list(map(len, self._ids))

    def _keys_of(self, file: int, row: int) -> list[bytes]:
        return [pattern.key(self._ids[file][row]) for pattern in self._patterns]

    def _name(self, key: int) -> str:
        ((file, row),) = self._rows.locate([key])
        return f"{self._sources[file].path}, key {_text(self._keys_of(file, row)[0])!r}"

    def _read(self, keys: Sequence[int]) -> list[list[Any]]:
        rows, found = self._rows.locate(keys), {}
        for file, its_rows in itertools.groupby(sorted(rows), lambda row: row[0]):
            self._sources[file].require_unchanged()
            with self._handles[file].get().begin() as transaction:
                for row in its_rows:
                    found[row] = _values(transaction, self._keys_of(*row))
        return [[found[row][field] for row in rows] for field in range(len(self._fields))]


def _values(transaction: Any, keys: list[bytes]) -> list[bytes]:
    values = list(map(transaction.get, keys))
    if None in values:
        existing = (
            _text(key) for key, value in zip(keys, values, strict=True) if value is not None
        )
        raise unknown_field("key", _text(keys[values.index(None)]), existing)
    return values
