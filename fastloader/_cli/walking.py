"""Finds the files below folders."""

from __future__ import annotations

import os
from collections.abc import Callable

from ..datasets._paths import UNCOMMITTED_FOLDER, has_image_name, is_hidden


def _raise(error: OSError) -> None:
    raise error


def files_below(*roots: str, on_error: Callable[[OSError], None] = _raise) -> list[str]:
    """Follows links, as datasets do, but enters no folder twice."""
    found, seen = [], set()
    for root in roots:
        for parent, folders, files in os.walk(root, onerror=on_error, followlinks=True):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(n for n in folders if not is_hidden(n) and n != UNCOMMITTED_FOLDER)
            found += [os.path.join(parent, name) for name in sorted(files) if not is_hidden(name)]
    return found


def has_images(folder: str) -> bool:
    for _, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not is_hidden(name)]
        if any(has_image_name(name) and not is_hidden(name) for name in files):
            return True
    return False
