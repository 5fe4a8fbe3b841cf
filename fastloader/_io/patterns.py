"""Expands the braces, globs, folders and lists of a `shards` argument into a list of shards."""

import errno
import glob
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from braceexpand import braceexpand

from .decompression import COMPRESSED_END, HEAD_BYTES, is_compressed
from .locations import Location, is_url, locate

Shards = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_MOST_SHARDS = 10_000_000
_OTHER_COMPRESSIONS = (".bz2", ".xz", ".lzma", ".zst", ".zstd", ".lz4")
# A "::" separates patterns, except within an IPv6 address or a password.
_SEPARATOR = re.compile(r"::(?![0-9A-Fa-f:.]*\]|[^/]*@)")
_COLLAPSED_URL = re.compile(r"(https?|s3a?|gc?s|hf):/")
_RANGE = re.compile(r"\{(-?\d+)\.\.(-?\d+)(?:\.\.-?\d+)?\}")


def _expand_braces(pattern: str) -> Iterator[str]:
    """Expands braces as bash does. No error shows the pattern, which may hold credentials."""
    ranges = list(_RANGE.finditer(pattern))
    if math.prod(abs(int(found[2]) - int(found[1])) + 1 for found in ranges) > _MOST_SHARDS:
        shown = " with ".join(found[0] for found in ranges)
        raise ValueError(f"{shown} names more than {_MOST_SHARDS:,} shards")
    try:
        return braceexpand(pattern, escape=False)
    except ValueError:  # The braces are unbalanced, so they are part of the name.
        return iter([pattern])


def refuse_other_compressions(paths: list[str], is_shard: Callable[[str], object]) -> None:
    """Raises for a shard that we cannot inflate, unless a readable copy of it is among `paths`.

    Ignoring such a shard would silently lose its samples.
    """
    readable = {re.sub(COMPRESSED_END, "", path) for path in paths}
    for path in sorted(paths):
        stem, extension = os.path.splitext(path)
        is_unreadable = extension.lower() in _OTHER_COMPRESSIONS
        if is_unreadable and is_shard(os.path.basename(stem)) and stem not in readable:
            raise ValueError(f"{path}: only gzip and zlib are read, so unpack this shard first")


def _local(pattern: str, is_shard: Callable[[str], bool]) -> list[Location]:
    # These two errors do not show the pattern, since it may hold credentials.
    if pattern.startswith("pipe:"):
        raise ValueError('shards are never commands: give the URL itself instead of "pipe:..."')
    if _COLLAPSED_URL.match(pattern):
        raise ValueError('a URL needs "://". Give it as a string, since a Path drops a slash')
    path = os.path.expanduser(pattern)
    if os.path.isdir(path):
        paths = [os.path.join(path, name) for name in os.listdir(path) if not name.startswith(".")]
        refuse_other_compressions(paths, is_shard)
        paths = [each for each in paths if is_shard(os.path.basename(each))]
    elif os.path.exists(path) or not re.search(r"[*?\[]", path):
        return [Location(os.path.abspath(path), os.stat(path).st_size)]
    else:
        paths = glob.glob(path, recursive=True)
    if files := sorted(path for path in paths if not os.path.isdir(path)):
        return [Location(os.path.abspath(file), os.stat(file).st_size) for file in files]
    reason = "No shard in the folder" if os.path.isdir(path) else "No shard matches"
    raise FileNotFoundError(errno.ENOENT, reason, pattern)


def plain_patterns(text: str) -> Iterator[str]:
    """Splits a text at "::", and expands its environment variables and braces but not its globs."""
    if os.path.exists(text):  # An existing file is never a pattern, whatever its name.
        yield text
        return
    for part in _SEPARATOR.split(text):
        # The webdataset library does this too. Here an unset variable stays as it is written.
        part = re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), part)
        yield from _expand_braces(part.removeprefix("file://"))


def expand(
    shards: Shards,
    storage_options: Mapping[str, Any] | None = None,
    is_shard: Callable[[str], bool] = lambda name: True,
) -> list[Location]:
    """Returns the shards in the order given, with those of each glob or folder sorted.

    `is_shard` chooses among the names in a folder. Each local shard in the result exists, and has
    its size and an absolute path.
    """
    locations, options = [], dict(storage_options or {})
    for each in [shards] if isinstance(shards, str | bytes | os.PathLike) else shards:
        for pattern in plain_patterns(os.fsdecode(each)):
            url = pattern.strip()  # A URL that was read from a file may end in a newline.
            locations += locate(url, options) if is_url(url) else _local(pattern, is_shard)
    if not locations:
        raise ValueError("shards is empty")
    return locations


def must_stream(locations: Iterable[Location]) -> bool:
    """Returns whether any shard is remote or compressed, and so cannot be read at random."""
    for location in locations:
        if location.protocol is not None:
            return True
        if os.path.isfile(location.name):
            with open(location.name, "rb", buffering=0) as file:
                if is_compressed(file.read(HEAD_BYTES)):
                    return True
    return False
