"""Checks the versions of the libraries whose behaviour and private names we rely on."""

import contextlib
import functools
import re
from collections.abc import Iterator

from .frameworks import loaded
from .recognition import Unsupported

# docs/installing.md has the same table, and tools/requirements/oldest*.txt pin these releases.
MINIMUMS = {
    "torch": "2.5",
    "torchvision": "0.20",
    "timm": "1.0.11",
    "datasets": "3.1",
    "accelerate": "1.1",
    "transformers": "4.46.1",
    "lightning": "2.5",
    "jax": "0.4.35",
    "tensorflow": "2.18",
    "keras": "3.7",
}


@functools.cache
def _numbers(version: str) -> tuple[int, ...]:
    """Parses a version. A pre-release or vendor's build, as 0.20.0a0+nv24, counts as its
    release."""
    return tuple(map(int, re.findall(r"\d+", re.split(r"[^\d.]", version)[0])))


def _version(library: str) -> str:
    return str(getattr(loaded(library), "__version__", ""))


def too_old(library: str) -> str | None:
    """Returns a message if the program has imported a release below the minimum, or else None."""
    if library not in MINIMUMS:
        return None
    version, minimum = _version(library), MINIMUMS[library]
    if not version or _numbers(version) >= _numbers(minimum):
        return None
    return (
        f"{library} {version} is older than {minimum}, the oldest release that fastloader "
        f"supports; upgrade {library}"
    )


def has_changed(library: str, detail: object) -> str:
    """Returns the message for a release that differs from those we know, as `detail` shows."""
    return (
        f"{library} {_version(library)} differs from the releases that fastloader knows "
        f"({detail}); upgrade fastloader, or use an earlier {library}"
    )


def require_supported(library: str) -> None:
    """Raises Unsupported if the imported release of the library is too old."""
    if reason := too_old(library):
        raise Unsupported(reason)


@contextlib.contextmanager
def reading_private_names(library: str) -> Iterator[None]:
    """Raises Unsupported if the library is too old, or lacks a name that the block reads."""
    require_supported(library)
    try:
        yield
    except AttributeError as error:
        raise Unsupported(has_changed(library, error)) from error


def check_release(library: str, owner: object = None, *names: str) -> None:
    """Raises ImportError if the library is too old, or if its object `owner` lacks one of `names`.

    This is for a feature that has no slower way to work without the library.
    """
    if reason := too_old(library):
        raise ImportError(reason, name=library)
    for name in names:
        if not hasattr(owner, name):
            raise ImportError(has_changed(library, f"it has no {name}"), name=library)
