"""The folder that receives shards: whether it may be written, and where to go on."""

import contextlib
import fcntl
import hashlib
import os
import re
from collections.abc import Iterator

from ..._io.locations import is_url
from ...datasets._shards.sizes import PACK_MANIFEST
from ..manifest import Manifest, load_manifest, shard_name
from ..output import CommandError, UsageError
from ..sources import Samples

_SHARD = re.compile(r"\.?shard-(\d{6,})\.tar(\.partial)?")
_START_AGAIN = "give another folder, or --overwrite to start again"


def identify(source: Samples, folder: str) -> str:
    """Returns a digest of the source's files, and refuses any that packing would replace."""
    digest, real_folder = hashlib.sha256(), os.path.realpath(folder)
    for name, size in source.files():
        changed = None
        if not is_url(name):
            name = os.path.abspath(name)
            if source.tar_fields and os.path.dirname(os.path.realpath(name)) == real_folder:
                raise UsageError(f"{folder} holds the source's own shards; give another")
            with contextlib.suppress(OSError):  # Reading the sample will tell.
                status = os.stat(name)
                size, changed = status.st_size, status.st_mtime_ns
        digest.update(ascii((name, size, changed)).encode())
    return digest.hexdigest()


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise UsageError(f"{folder} is a file, but OUT must be a folder")
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(f"another 'fastloader pack' is writing to {folder}") from None
        except OSError:
            pass  # Some network file systems have no locks.
        yield
    finally:
        os.close(descriptor)


def _require_same(folder: str, found: Manifest, wanted: Manifest) -> None:
    for name, value in wanted.options.items():
        if (before := found.options.get(name)) != value:
            option = f"--{name.replace('_', '-')}"
            given = f"without {option}" if before is None else f"with {option} {before}"
            raise UsageError(f"{folder} was packed {given}; repeat that, {_START_AGAIN}")
    if (found.source, found.class_to_idx) != (wanted.source, wanted.class_to_idx):
        raise UsageError(
            f"{folder} was packed from another source, or its files have changed; {_START_AGAIN}"
        )


def _forget_lost_shards(folder: str, manifest: Manifest) -> None:
    for number, shard in enumerate(manifest.shards):
        path = os.path.join(folder, shard_name(number))
        if not os.path.isfile(path) or os.path.getsize(path) != shard.bytes:
            del manifest.shards[number:]
            manifest.is_complete = False
            return


def remove_shards(folder: str, first: int) -> None:
    for found in filter(None, map(_SHARD.fullmatch, os.listdir(folder))):
        if int(found[1]) >= first:
            os.remove(os.path.join(folder, found[0]))


def begin(folder: str, wanted: Manifest, overwrite: bool) -> Manifest:
    """Prepares the folder, and returns the manifest from which packing goes on."""
    if overwrite:
        # The manifest goes first, so that an interruption leaves none that lists deleted shards.
        with contextlib.suppress(FileNotFoundError):
            os.remove(os.path.join(folder, PACK_MANIFEST))
        remove_shards(folder, first=0)
    elif (found := load_manifest(folder)) is not None:
        _require_same(folder, found, wanted)
        _forget_lost_shards(folder, found)
        if not found.is_complete:
            found.save(folder)
        return found
    elif shards := sorted(filter(_SHARD.fullmatch, os.listdir(folder))):
        raise UsageError(f"{folder} already holds {shards[0]}; {_START_AGAIN}")
    wanted.save(folder)
    return wanted
