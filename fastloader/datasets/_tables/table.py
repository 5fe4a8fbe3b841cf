"""The base of the datasets whose rows lie in several files."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence

from ... import _core
from .._file import File
from .._records import RecordDataset
from .files import Spans


class TableDataset(RecordDataset):
    """The rows of some files, from end to end."""

    def _hold(self, files: Sequence[File], counts: Iterable[int]) -> None:
        self._sources, self._rows = files, Spans(counts)
        weakref.finalize(self, _core.close_idle_files).atexit = False

    def __len__(self) -> int:
        return self._rows.total

    def _files(self) -> list[tuple[str, int | None]]:
        return [(file.path, file.size) for file in self._sources]

    def _name(self, key: int) -> str:
        ((file, row),) = self._rows.locate([key])
        return f"{self._sources[file].path}, row {row}"
