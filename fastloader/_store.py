"""Where seek indexes are kept."""

from __future__ import annotations

import atexit
import os
from pathlib import Path

from . import _core

_DISK_BYTES = 16 << 30
_MEMORY_BYTES = 1 << 30
_stores: dict[str | None, _core.Store] = {}


def cache_folder() -> Path:
    if chosen := os.environ.get("FASTLOADER_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "fastloader")


def jpeg_index_store(choice: str | os.PathLike[str] | None) -> _core.Store | None:
    """The process's store for a `jpeg_index` option."""
    if choice is None:
        return None
    folder = None
    if choice != "memory":
        root = cache_folder() if choice == "auto" else Path(choice).expanduser()
        folder = os.path.abspath(root / "jpeg-index")
    if folder not in _stores:
        _stores[folder] = _core.Store(folder, _DISK_BYTES, _MEMORY_BYTES)
    return _stores[folder]


@atexit.register
def flush_stores() -> None:
    for store in list(_stores.values()):
        store.flush()
