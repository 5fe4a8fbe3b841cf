"""A file that is read by offset, and how a change to it is noticed."""

from __future__ import annotations

import os
import stat
import time
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .._core import _File, _Range

_CLOCK_TICK = 0.011  # The kernel's clock for files lags by at most so many seconds.


class File(NamedTuple):
    """A file's path, size, times and inode, as they were when the dataset was made."""

    path: str
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    @staticmethod
    def at(path: str) -> File:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(f"{path} is not a regular file, so it cannot be read by offset")
        # A write within the same tick as the last one would leave the file's times as they are.
        if 0 <= (age := time.time() - status.st_ctime) < _CLOCK_TICK:
            time.sleep(_CLOCK_TICK - age)
        times = status.st_mtime_ns, status.st_ctime_ns
        return File(os.path.abspath(path), status.st_size, *times, status.st_ino)

    @property
    def version(self) -> tuple[str, int, int, int]:
        """The file's key in the store. The ctime reveals a writer that restored the mtime."""
        return self.path, self.size, self.mtime_ns, self.ctime_ns

    @property
    def for_ranges(self) -> _File:
        return os.fsencode(self.path), self.size, self.mtime_ns, self.ctime_ns, self.inode

    def range(self, offset: int, size: int) -> _Range:
        return self.for_ranges, offset, size, 0, 0

    def fits(self, status: os.stat_result) -> bool:
        """Whether the file is unchanged, by the rule that csrc/io/range.c explains."""
        return (status.st_size, status.st_mtime_ns) == (self.size, self.mtime_ns) and (
            status.st_ino == self.inode or status.st_ctime_ns == self.ctime_ns
        )

    def require_unchanged(self) -> None:
        if not self.fits(os.stat(self.path)):
            raise OSError("the file has changed since the dataset was made; make it again")
