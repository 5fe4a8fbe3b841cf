"""Where the samples of local shards lie: found once, in parallel, and remembered in the store."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Sequence
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._base.progress_bar import progress
from ..._io.store import StoreKind, cache_folder, open_store
from .._file import File
from .format import Damage, Members, ShardFormat

_VERSION = 1
_MAGIC = b"FLSI"
# It holds the magic, the version, the description's size and the count of entries.
_HEADER = struct.Struct("<4sIII")
_END_SIZE = 4

_THREADS = 16  # They mostly wait for storage.


class ShardIndex(NamedTuple):
    path: str
    file: _core._File
    ends: bytes
    entries: bytes
    fields: tuple[str, ...]
    damage: Damage | None
    symbolic_links: int

    @property
    def entry_count(self) -> int:
        return len(self.ends) // _END_SIZE

    def entry(self, number: int) -> tuple[str, Members, str | None, int, int]:
        """Returns a sample's key, members, any repeated field, offset and size.

        A member is None if the index cannot place its value.
        """
        return _core.look_up_sample(self.ends, self.entries, self.fields, self.file, number)

    def narrowed(self, choices: Sequence[Sequence[str]]) -> ShardIndex:
        """Returns the index without the fields that are none of the choices."""
        bits = [1 << i % 64 for i in range(len(choices))]
        serves = dict.fromkeys(self.fields, 0)
        for bit, names in zip(bits, choices, strict=True):
            serves.update({name: serves[name] | bit for name in names if name in serves})
        if all(serves.values()):
            return self
        masks = np.array(list(serves.values()), np.uint64)
        ends, entries = _core.narrow_index(self.ends, self.entries, masks, sum(set(bits)))
        return self._replace(ends=ends, entries=entries)


def _packed(index: ShardIndex) -> bytes:
    about = json.dumps([index.fields, index.damage, index.symbolic_links]).encode()
    header = _HEADER.pack(_MAGIC, _VERSION, len(about), index.entry_count)
    return b"".join([header, about, index.ends, index.entries])


def _unpacked(stored: bytes) -> tuple[Any, ...]:
    """Returns what the scan of a stored index gave."""
    _, _, about_size, count = _HEADER.unpack_from(stored)
    start = _HEADER.size + about_size
    middle = start + count * _END_SIZE
    return stored[start:middle], stored[middle:], *json.loads(stored[_HEADER.size : start])


def _key(format: type[ShardFormat], file: File) -> bytes:
    return ascii((_VERSION, format.title, *file.version)).encode()


def _scan(format: type[ShardFormat], scanner: _core.ShardScanner, file: File) -> Any:
    with open(file.path, "rb", buffering=0) as opened:
        try:
            return format.scan(scanner, opened.fileno(), file.size)
        except OSError as error:
            error.filename = file.path
            raise
        finally:
            if not file.fits(os.fstat(opened.fileno())):
                raise OSError(f"{file.path} changed while it was scanned; is it being written?")


def index_shards(
    shards: Sequence[tuple[str, int | None]],
    format: type[ShardFormat],
    choices: Sequence[Sequence[str]] | None,
) -> list[ShardIndex]:
    """Returns the index of each shard, given its path and size.

    `choices` are the alternatives of each wanted field, or None for all fields. Even one shard is
    scanned on another thread, so that Ctrl-C reaches this one.
    """
    scanner, store = _core.ShardScanner(), open_store(StoreKind.SHARD_OFFSETS, cache_folder())

    def index_of(path: str) -> tuple[ShardIndex, int]:
        """Returns a shard's index, and its size if the store spared the scan, or else 0."""
        file = File.at(path)
        stored = store.get(_key(format, file))
        found = _unpacked(stored) if stored else _scan(format, scanner, file)
        ends, entries, fields, damage, links = found
        damage = damage and Damage(*damage)
        index = ShardIndex(file.path, file.for_ranges, ends, entries, tuple(fields), damage, links)
        if not stored:
            store.put(_key(format, file), _packed(index))
        return index if choices is None else index.narrowed(choices), file.size if stored else 0

    pool, indexes, spared = futures.ThreadPoolExecutor(_THREADS, "fastloader-scan"), [], 0
    try:
        with progress("Scanning shards, MiB", sum(size or 0 for _, size in shards) >> 20) as show:
            for job in [pool.submit(index_of, path) for path, _ in shards]:
                while not (job.done() or futures.wait([job], timeout=0.1).done):
                    show(spared + scanner.bytes_passed() >> 20)
                index, size = job.result()
                indexes.append(index)
                spared += size
                show(spared + scanner.bytes_passed() >> 20)
    finally:
        scanner.cancel()
        # A thread that is stuck in a read must not hold up an error.
        pool.shutdown(wait=len(indexes) == len(shards), cancel_futures=True)
    store.flush()
    return indexes
