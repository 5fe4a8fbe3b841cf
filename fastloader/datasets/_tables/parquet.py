"""Parquet files: scans them, and chooses how each column is read."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType
from typing import Any, NamedTuple

from ..._base.dtypes import Array
from ..._base.errors import reading, warn_user
from ..._base.progress_bar import progress
from ..._io.store import disk_cap
from .._file import File
from .._records.dataset import IMAGE, FormatDecoder, require_fields
from .._records.fields import FieldsArgument
from .arrow import is_binary, is_file_struct
from .class_labels import merge_classes, renumber
from .parquet_columns import InPlace, Resident, Spilled, find_chunks, find_places, opened
from .table import Files, TableDataset

# A column stays in memory if it has at most so many bytes, over all files.
MAX_RESIDENT_BYTES = 64 << 20
_SCANNING_THREADS = 4


class _Scan(NamedTuple):
    """What one file's footer and pages say of the chosen columns."""

    file: File
    group_rows: list[int]
    sizes: dict[str, int]  # These are the uncompressed sizes of the columns that pyarrow reads.
    places: dict[str, Array]  # These say where the values of the other columns lie.
    structs: dict[str, str]  # This has Hugging Face's type for each struct of bytes and path.
    features: dict[str, Any]  # This is Hugging Face's description of each column.


def _features(schema: Any) -> dict[str, Any]:
    """Returns what Hugging Face has noted of each column."""
    with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return dict(features)
    return {}


def _group_rows(metadata: Any) -> list[int]:
    rows = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
    if min(rows, default=0) < 0 or sum(rows) != metadata.num_rows:
        raise ValueError(
            f"the footer is damaged: it counts {metadata.num_rows} rows, but {sum(rows)} in groups"
        )
    return rows


def _scan(names: Sequence[str], file: File) -> _Scan:
    with reading(file.path), opened(file) as parquet:
        metadata, schema = parquet.metadata, parquet.schema_arrow
        require_fields(names, schema.names, "column")
        for name in names:
            if schema.names.count(name) > 1:
                raise ValueError(f"there are several columns of the name {name!r}")
        rows = _group_rows(metadata)
        leaves = [metadata.schema.column(i).path for i in range(metadata.num_columns)]
        chunks = find_chunks(file, len(rows), len(leaves))
    features = _features(schema)
    scan = _Scan(file, rows, {}, {}, {}, {name: features.get(name) for name in names})
    for name in dict.fromkeys(names):
        kind, rest = schema.field(name).type, name
        if is_file_struct(kind):
            noted = features.get(name)
            scan.structs[name] = noted.get("_type", "Image") if isinstance(noted, dict) else "Image"
        leaf = f"{name}.bytes" if name in scan.structs else name if is_binary(kind) else None
        if leaves.count(leaf) == 1:
            at = leaves.index(leaf)
            places = find_places(file, metadata.schema.column(at), chunks[:, at], rows)
            if places is not None:
                scan.places[name], rest = places, f"{name}.path"
        below = [i for i, path in enumerate(leaves) if f"{path}.".startswith(f"{rest}.")]
        scan.sizes[rest] = int(chunks["size"][:, below].sum())
    return scan


def _scan_all(files: list[File], names: Sequence[str]) -> list[_Scan]:
    scans, pool = [], ThreadPoolExecutor(_SCANNING_THREADS, "fastloader-scan")
    try:
        with progress("Scanning Parquet files", len(files)) as show:
            for scan in pool.map(functools.partial(_scan, names), files):
                scans.append(scan)
                show(len(scans))
    finally:
        pool.shutdown(wait=len(scans) == len(files), cancel_futures=True)
    return scans


def _column(name: str, scans: list[_Scan]) -> list[InPlace | Resident | Spilled]:
    """Returns a column's reader for each file."""
    paths = f"{name}.path"
    totals = {part: sum(scan.sizes.get(part, 0) for scan in scans) for part in (name, paths)}
    if totals[name] > max(MAX_RESIDENT_BYTES, disk_cap()):
        warn_user(
            f"column {name!r} of {scans[0].file.path} cannot be read in place, and its "
            f"{totals[name]:,} bytes do not fit the cache, so a shuffled order will be very slow. "
            "Raise FASTLOADER_CACHE_BYTES, or write images with Snappy or no compression."
        )

    def through_pyarrow(part: str, scan: _Scan) -> Resident | Spilled:
        if totals[part] <= MAX_RESIDENT_BYTES:
            return Resident(scan.file, part)
        return Spilled(scan.file, part, scan.group_rows, scan.sizes[part])

    def reader(scan: _Scan) -> InPlace | Resident | Spilled:
        if name not in scan.places:
            return through_pyarrow(name, scan)
        for_nulls = through_pyarrow(paths, scan) if name in scan.structs else None
        return InPlace(scan.file, scan.places[name], for_nulls)

    return list(map(reader, scans))


def _beside(file: File, path: str) -> str:
    """Resolves an image's path from the current folder, as Hugging Face does, or the file's."""
    nearby = os.path.join(os.path.dirname(file.path), path)
    return nearby if not os.path.exists(path) and os.path.exists(nearby) else path


class Parquet(TableDataset, file_name=r"\.(parquet|parq|pq)$", signature=rb"PAR1"):
    """The rows of Parquet files, in any order.

    Images are binary values, or Hugging Face's structs of bytes and path.

    Where a struct's bytes are null, the image is at its path, which starts from the current folder
    or else from the Parquet file's. Lists of numbers come as arrays, and other values come as
    pyarrow gives them. Page checksums are verified when values are first found or read.

    The names of a ClassLabel are in `classes`. If the files number their classes differently, the
    labels are matched by name: the first file keeps its numbers, and further names follow in the
    order in which they appear. Such files are refused if the labels lie inside a list or a struct,
    if a name is repeated, or if another file has no names.

    In a folder, files and folders whose names start with "." or "_", such as Spark's _temporary,
    are left out, as pyarrow leaves them out. Wildcards do not enter a _temporary folder either.

    Args:
        files: A path, a glob, a folder, or a list of these.
        fields: The columns to read. One name gives a bare value, a tuple gives tuples, and a dict
            gives dicts. A pair (name, decoder) passes the stored value through your function.
        transform: A function of each image.
        target_transform: A function of each label.
        mode: The Pillow mode to which images are converted. "RGB" and "L" are native.
        exif: Whether to turn images upright by their EXIF orientation. By default only those in
            Hugging Face's structs are turned, as that library does it.
        draft: Whether large JPEGs may be shrunk as they are decoded, which changes pixels slightly.
    """

    # This has the common class numbers by column and file, if the files disagree.
    _class_numbers: Mapping[str, Mapping[str, list[int]]] = MappingProxyType({})

    def __init__(
        self,
        files: Files,
        *,
        fields: FieldsArgument,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        mode: str = "RGB",
        exif: bool | None = None,
        draft: bool = False,
    ) -> None:
        super().__init__(files, fields, transform, target_transform, mode, bool(exif), draft)
        if exif is None:
            self.exif = "Image" in self._structs.values()

    @classmethod
    def _files_in(cls, folder: str) -> list[str]:
        """Leaves out files and folders whose names start with "." or "_", as pyarrow does."""
        paths = super()._files_in(folder)
        return [p for p in paths if f"{os.sep}_" not in os.sep + os.path.relpath(p, folder)]

    @classmethod
    def _field_names(cls, file: File) -> list[str]:
        with opened(file) as parquet:
            return list(parquet.schema_arrow.names)

    def _open_files(self, files: list[File]) -> list[int]:
        names = self._fields.names
        scans = _scan_all(files, names)
        self._structs = scans[0].structs
        self._readers = {name: _column(name, scans) for name in names}
        merged = {
            name: merge_classes(name, {scan.file.path: scan.features[name] for scan in scans})
            for name in names
        }
        if renumbered := {name: numbers for name, (_, numbers) in merged.items() if numbers}:
            self._class_numbers = renumbered
        if classes := next((classes for classes, _ in merged.values() if classes), None):
            self.classes = classes
        return [sum(scan.group_rows) for scan in scans]

    def _decoder(self, name: str) -> FormatDecoder:
        return IMAGE if self._structs.get(name) == "Image" else None

    def _value(self, name: str, file: int, row: int) -> Any:
        value = self._readers[name][file][row]
        if name in self._structs and isinstance(value, str):
            return _beside(self._sources[file], value)
        numbers = self._class_numbers.get(name)
        return renumber(value, numbers[self._sources[file].path]) if numbers else value

    def _read(self, keys: Sequence[int]) -> list[list[Any]]:
        rows = self._rows.locate(keys)
        return [[self._value(name, file, row) for file, row in rows] for name in self._fields.names]
