"""Opens the stores on disk, each of which has a folder of its own under the cache folder."""

import atexit
import contextlib
import enum
import os
import re
import stat
from pathlib import Path

from .. import _core
from .._base.system import system

_DISK_BYTES = 16 << 30
_MEMORY_BYTES = 1 << 30
_stores: dict[tuple[str | None, int, int], _core.Store] = {}


class StoreKind(enum.Enum):
    """Says what a store holds. Each value is the name of that store's folder."""

    JPEG_INDEX = "jpeg-index"
    SAMPLES = "samples"
    SHARD_OFFSETS = "shard-offsets"
    SHARDS = "shards"
    TABLE_ROWS = "table-rows"

    def folder(self, cache: str | os.PathLike[str]) -> str:
        return os.path.abspath(os.path.join(os.path.expanduser(cache), self.value))


def cache_folder() -> str | None:
    """Returns the cache folder, or None for a user without a home, as in some containers."""
    if chosen := os.environ.get("FASTLOADER_CACHE_DIR"):
        return chosen
    for caches in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser(system.USER_CACHES)):
        if os.path.isabs(caches):
            return os.path.join(caches, "fastloader")
    return None


def _is_default(cache: str | os.PathLike[str]) -> bool:
    default = None if os.environ.get("FASTLOADER_CACHE_DIR") else cache_folder()
    return default is not None and Path(os.path.expanduser(cache)) == Path(default)


def _make_private(path: Path) -> bool:
    """Returns whether the permissions changed. They cannot if the path is somebody else's."""
    with contextlib.suppress(OSError):
        if (mode := path.stat().st_mode) & (stat.S_IRWXG | stat.S_IRWXO):
            path.chmod(mode & stat.S_IRWXU)
            return True
    return False


def secure_if_default(cache: str | os.PathLike[str] | None) -> bool:
    """Closes the default cache folder to other users, and returns whether `cache` is that folder.

    A folder that the user has named keeps its permissions, so that a team can share it.
    """
    if cache is None or not _is_default(cache):
        return False
    _make_private(Path(os.path.expanduser(cache)))
    for folder in (Path(kind.folder(cache)) for kind in StoreKind):
        if _make_private(folder):
            for file in folder.glob("*.fastloader-v*"):
                if not file.is_symlink():
                    _make_private(file)
    return True


def disk_cap() -> int:
    """Returns the bytes that one store may take on disk, which FASTLOADER_CACHE_BYTES sets."""
    text = os.environ.get("FASTLOADER_CACHE_BYTES", "").strip()
    if not text:
        return _DISK_BYTES
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", text.upper())
    if not match:
        raise ValueError(
            f"FASTLOADER_CACHE_BYTES must be a size such as 500M or 20G, but is {text!r}"
        )
    unit = 1 << 10 * " KMGT".index(match[2] or " ")
    return min(int(float(match[1]) * unit), 1 << 62)


def open_store(
    kind: StoreKind,
    cache: str | os.PathLike[str] | None,
    disk_bytes: int | None = None,
    memory_bytes: int = 0,
) -> _core.Store:
    """Returns this process's store of that kind under the folder `cache`.

    It keeps up to `disk_bytes` on disk, by default `disk_cap()`. Values that cannot go there, which
    is all of them if `cache` is None, stay in memory up to `memory_bytes`.
    """
    folder = None if cache is None else kind.folder(cache)
    if disk_bytes is None:
        disk_bytes = disk_cap() if folder else 0
    settings = folder, disk_bytes, memory_bytes
    if settings not in _stores:
        follows_demand = kind is StoreKind.JPEG_INDEX
        _stores.setdefault(
            settings, _core.Store(*settings, secure_if_default(cache), follows_demand)
        )
    return _stores[settings]


def jpeg_index_store(choice: str | os.PathLike[str] | None) -> _core.Store | None:
    """Returns the store that a loader's `jpeg_index` argument chooses, if any."""
    if choice is None:
        return None
    cache = None if choice == "memory" else cache_folder() if choice == "auto" else choice
    return open_store(StoreKind.JPEG_INDEX, cache, memory_bytes=_MEMORY_BYTES)


@atexit.register
def flush_stores() -> None:
    """Makes all that this process has stored visible to other machines."""
    for store in list(_stores.values()):
        store.flush()
