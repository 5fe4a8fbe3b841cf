"""How many samples a shard holds, as the program that wrote it noted in a file beside it."""

import contextlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._io.locations import Location
from ..._io.remote.download import read_remote
from ..._order.share import Share

PACK_MANIFEST = "fastloader-pack.json"
_PACKED_NAME = re.compile(r"(.*/)shard-(\d{6})\.tar(?:\.\w+)?")
_IMG2DATASET_NAME = re.compile(r"(.*/\d{5,})\.(?:tar|tfrecord)(?:\.\w+)?")


def _sizes_in(file: Location, share: Share, pick: Callable[[Any], list[Any]]) -> list[int] | None:
    """Returns the counts that a JSON file holds, or None if it is absent or another program's."""
    content = None
    if file.protocol:
        content = read_remote(file, share.timeout, share.closed)
    else:
        with contextlib.suppress(OSError):
            content = Path(file.name).read_bytes()
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        sizes = pick(json.loads(content or b""))
        if all(type(size) is int and size >= 0 for size in sizes):
            return sizes
    return None


def packed_sizes(shards: Sequence[Location], share: Share) -> list[int] | None:
    """Returns the sample counts of shards that `fastloader pack` wrote into one folder."""
    names = [name for shard in shards if (name := _PACKED_NAME.fullmatch(shard.name))]
    if len(names) < len(shards) or len({name[1] for name in names}) > 1:
        return None
    manifest = replace(shards[0], name=names[0][1] + PACK_MANIFEST, size=None)
    return _sizes_in(
        manifest, share, lambda found: [found["shards"][int(name[2])]["samples"] for name in names]
    )


def noted_size(shard: Location, share: Share) -> int | None:
    """Returns the sample count of one shard that `fastloader pack` or img2dataset wrote."""
    if name := _IMG2DATASET_NAME.fullmatch(shard.name):
        statistics = replace(shard, name=f"{name[1]}_stats.json", size=None)
        sizes = _sizes_in(statistics, share, lambda found: [found["successes"]])
    else:
        sizes = packed_sizes([shard], share)
    return sizes[0] if sizes else None
