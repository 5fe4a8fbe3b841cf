"""HDF5 files, through h5py."""

from __future__ import annotations

import atexit
import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._base.cached import cached_property
from ..._base.errors import reading
from ..._base.frameworks import required
from ..._batch.values import plain_labels
from ..._io.npy import packed_copy
from .._file import File
from .._records.content import Content, Evidence, spread_rows
from .._records.dataset import unknown_field
from .._records.fields import FieldsArgument
from .handles import ForkSafeLock, Handle
from .table import Files, TableDataset

_in_h5py = ForkSafeLock()


@functools.cache
def _guard_exit() -> None:
    """Makes the exit wait until no thread is inside h5py.

    A daemon thread that is stopped there would keep the lock that h5py needs to close its files.
    This handler is registered after h5py's own, so it runs before them.
    """
    atexit.register(_in_h5py.__enter__)


class _Opened:
    def __init__(self, file: File) -> None:
        self.root = required("h5py").File(file.path, "r")
        _guard_exit()
        # Each dataset has its own cache of chunks.
        self._dataset = functools.cache(self.root.__getitem__)

    def row(self, name: str, row: int, is_text: bool) -> Any:
        dataset = self._dataset(name)
        return (dataset.asstr("utf-8") if is_text else dataset)[row : row + 1]

    def names(self) -> list[str]:
        names: list[str] = []
        self.root.visit(names.append)
        return [name for name in names if getattr(self.root[name], "shape", None)]


class _Column(NamedTuple):
    """One of a file's datasets."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # It is set for plain numbers in one piece, which are read without h5py's lock.
    offset: int | None
    is_text: bool
    given_as: np.dtype[Any] | None = None

    def value(self, handle: Handle, row: int) -> Any:
        if self.offset is None:
            with _in_h5py:
                rows = handle.get().row(self.name, row, self.is_text)
        else:
            size = math.prod(self.shape[1:]) * self.dtype.itemsize
            data = _core.read_range(handle.file.range(self.offset + row * size, size))
            rows = np.frombuffer(data, self.dtype).reshape(1, *self.shape[1:])
        (value,) = plain_labels(packed_copy(np.asarray(rows, self.given_as)))
        if isinstance(value, np.void) and value.dtype.names:
            return {name: value[name] for name in value.dtype.names}
        if isinstance(value, np.void | np.bytes_):
            return value.item()
        return value

    @property
    def has_byte_rows(self) -> bool:
        """Whether its rows are vectors of uint8, which may be numbers or files."""
        ragged = required("h5py").check_vlen_dtype(self.dtype)
        if ragged is not None:
            return len(self.shape) == 1 and ragged == np.uint8
        return len(self.shape[1:] + self.dtype.shape) == 1 and self.dtype.base == np.uint8


def _as_file(value: Any) -> Any:
    return value.tobytes() if isinstance(value, np.ndarray) and value.ndim == 1 else value


def _column(opened: _Opened, file: File, name: str) -> _Column:
    h5py = required("h5py")
    dataset = opened.root.get(name) if name else None
    if not isinstance(dataset, h5py.Dataset):
        raise unknown_field("dataset", name, opened.names())
    if not dataset.shape:
        raise ValueError(f"{name!r} is a single value, but must have rows")
    dtype, text = dataset.dtype, h5py.check_string_dtype(dataset.dtype)
    is_plain = (
        dtype.kind in "iuf"
        and opened.root.mode == "r"  # This process is not writing the file.
        and dataset.id.get_type() == h5py.h5t.py_create(dtype)
        and dataset.file == opened.root  # It is not behind a link to another file.
        and dataset.id.get_storage_size() == dataset.nbytes > 0
    )
    offset = dataset.id.get_offset() if is_plain else None
    if offset is not None and offset + dataset.nbytes > file.size:
        raise ValueError(f"the file has been cut short within {name!r}, at offset {file.size}")
    return _Column(
        name, dataset.shape, dtype, offset, text is not None and text.encoding == "utf-8"
    )


def _columns_of(handle: Handle, names: Sequence[str]) -> list[_Column]:
    with reading(handle.file.path):
        opened = handle.get()
        columns = [_column(opened, handle.file, name) for name in names]
        if len({column.shape[0] for column in columns}) > 1:
            counts = ", ".join(f"{column.name!r} has {column.shape[0]}" for column in columns)
            raise ValueError(f"the datasets differ in their count of rows: {counts}")
    return columns


def _require_same_enums(files: Sequence[File], layouts: list[list[_Column]]) -> None:
    for field in zip(*layouts, strict=True):
        first_named: dict[int, tuple[str, File]] = {}
        for file, column in zip(files, field, strict=True):
            for name, number in (required("h5py").check_enum_dtype(column.dtype) or {}).items():
                other, other_file = first_named.setdefault(number, (name, file))
                if other != name:
                    raise ValueError(
                        f"the files number the classes of {column.name!r} differently: "
                        f"{number} is {other!r} in {other_file.path} but {name!r} in {file.path}"
                    )


def _alike(layouts: list[list[_Column]]) -> list[list[_Column]]:
    """Gives a field the dtype that holds its numbers in every file, if the files differ."""
    types = [{column.dtype for column in field} for field in zip(*layouts, strict=True)]
    common = [
        np.result_type(*found) if len(found) > 1 and all(t.kind in "biuf" for t in found) else None
        for found in types
    ]
    return [
        [column._replace(given_as=dtype) for column, dtype in zip(columns, common, strict=True)]
        for columns in layouts
    ]


class HDF5(TableDataset, file_name=r"\.(h5|hdf5|hdf|he5)$", signature=rb"(.{512})?\x89HDF\r\n"):
    """The rows of HDF5 datasets, in any order.

    Images are uint8 arrays, which reach `transform` as PIL images, or the bytes of image files.

    A field's first axis is the rows. A file's bytes may be in a variable-length, opaque or
    zero-padded uint8 row. UTF-8 strings come as str, other strings as bytes, and compound values as
    dicts. If the files store a field in different types of number, all rows get the common type.
    Files whose enums give one number different names are refused.

    Numbers that are stored in one piece, which is h5py's default, are read directly and in
    parallel. Everything else goes through h5py, one read at a time.

    Args:
        file: A path, a glob, a folder, a list of these, or an open `h5py.File`.
        fields: The datasets to read. One name gives a bare value, a tuple gives tuples, and a dict
            gives dicts. A pair (name, decoder) passes the stored value through your function.
        transform: A function of each image.
        target_transform: A function of each label.
        mode: The Pillow mode to which images are converted. "RGB" and "L" are native.
        exif: Whether to turn images upright by their EXIF orientation.
        draft: Whether large JPEGs may be shrunk as they are decoded, which changes pixels slightly.
    """

    def __init__(
        self,
        file: Files,
        *,
        fields: FieldsArgument,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        mode: str = "RGB",
        exif: bool = False,
        draft: bool = False,
    ) -> None:
        files = file.filename if hasattr(file, "filename") else file
        super().__init__(files, fields, transform, target_transform, mode, exif, draft)
        with reading(self._sources[0].path):
            self._file_fields  # noqa: B018  An unclear field is refused here, and not at each row.

    @classmethod
    def _field_names(cls, file: File) -> list[str]:
        return _Opened(file).names()

    def _open_files(self, files: list[File]) -> list[int]:
        self._handles = [Handle(_Opened, file) for file in files]
        self._layouts = _alike([_columns_of(file, self._fields.names) for file in self._handles])
        _require_same_enums(files, self._layouts)
        return [columns[0].shape[0] for columns in self._layouts]

    def _holds_files(self, field: int) -> bool:
        evidence = Evidence(self._fields.names[field])
        for file, row in self._rows.locate(list(spread_rows(len(self)))):
            column = self._layouts[file][field]
            if evidence.is_settled:
                break
            if column.has_byte_rows:
                with contextlib.suppress(OSError):  # A damaged row raises when its turn comes.
                    evidence.add_numbers(column.value(self._handles[file], row).tobytes())
        try:
            return evidence.content() is Content.IMAGE
        except ValueError:
            if self._fields.decoders[field] is None:
                raise
            return True  # The decoder gets bytes, and says what they are.

    @cached_property
    def _file_fields(self) -> list[int]:
        """The fields whose rows of uint8 are image files, and so are given as bytes."""
        return [field for field in range(len(self._fields)) if self._holds_files(field)]

    def _read(self, keys: Sequence[int]) -> list[list[Any]]:
        rows = self._rows.locate(keys)
        for file in {file for file, _ in rows}:
            self._sources[file].require_unchanged()
        # Rows are read in order, so that each file is opened once and neighbours share a chunk.
        found = {
            (file, row): [column.value(self._handles[file], row) for column in self._layouts[file]]
            for file, row in sorted(rows)
        }
        columns = [[found[row][field] for row in rows] for field in range(len(self._fields))]
        for field in self._file_fields:
            columns[field] = [_as_file(value) for value in columns[field]]
        return columns
