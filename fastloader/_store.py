"""Where seek indexes are kept."""

from __future__ import annotations

import atexit
import os
import re

from . import _core

_DISK_BYTES = 16 << 30
_MEMORY_BYTES = 1 << 30
_stores: dict[tuple[str | None, int], _core.Store] = {}


def cache_folder() -> str | None:
    """None for a user who has no home folder, as in some containers."""
    if chosen := os.environ.get("FASTLOADER_CACHE_DIR"):
        return chosen
    for caches in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):
        if os.path.isabs(caches):
            return os.path.join(caches, "fastloader")
    return None


def jpeg_index_folder(cache: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.join(os.path.expanduser(cache), "jpeg-index"))


def disk_cap() -> int:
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


def jpeg_index_store(choice: str | os.PathLike[str] | None) -> _core.Store | None:
    """The process's store for a `jpeg_index` option."""
    if choice is None:
        return None
    cache = None if choice == "memory" else cache_folder() if choice == "auto" else choice
    folder = None if cache is None else jpeg_index_folder(cache)
    cap = disk_cap() if folder else 0
    if (folder, cap) not in _stores:
        _stores[folder, cap] = _core.Store(folder, cap, _MEMORY_BYTES)
    return _stores[folder, cap]


@atexit.register
def flush_stores() -> None:
    for store in list(_stores.values()):
        store.flush()
