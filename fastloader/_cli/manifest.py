"""The file beside packed shards that says what they hold, and how far packing has come."""

import contextlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._io.locations import is_url
from ..datasets._shards.sizes import PACK_MANIFEST
from .output import UsageError, reading_json, save_json

FORMAT, VERSION = "fastloader-pack", 1


@dataclass
class Shard:
    samples: int = 0
    bytes: int = 0
    resized: int = 0
    order: int = 0  # It is a checksum of the samples' names, the broken ones included.
    # These were left out while it was written.
    broken: list[dict[str, str]] = field(default_factory=list)


@dataclass
class Manifest:
    source: str  # It is a digest of the files' names, sizes and times.
    options: dict[str, Any]
    class_to_idx: dict[str, int]
    is_complete: bool = False
    image_fields: list[str] = field(default_factory=list)
    label_fields: list[str] = field(default_factory=list)
    shards: list[Shard] = field(default_factory=list)

    def save(self, folder: str) -> None:
        content = {"format": FORMAT, "version": VERSION, **vars(self)}
        save_json(os.path.join(folder, PACK_MANIFEST), content)


def shard_name(number: int) -> str:
    return f"shard-{number:06}.tar"


def _parsed(content: dict[str, Any]) -> Manifest:
    manifest = Manifest(**{**content, "shards": [Shard(**shard) for shard in content["shards"]]})
    counts = [n for shard in manifest.shards for n in (shard.samples, shard.bytes, shard.resized)]
    texts = [*manifest.image_fields, *manifest.label_fields, *manifest.options.keys()]
    texts += [sample["name"] for shard in manifest.shards for sample in shard.broken]
    if not all(type(n) is int for n in (*counts, *manifest.class_to_idx.values())):
        raise ValueError("a number is not one")
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("a name is not one")
    return manifest


def load_manifest(folder: str) -> Manifest | None:
    path = os.path.join(folder, PACK_MANIFEST)
    with contextlib.suppress(FileNotFoundError), reading_json(f"{path} is damaged"):
        content = json.loads(Path(path).read_bytes())
        if (found := (content.pop("format"), content.pop("version"))) != (FORMAT, VERSION):
            raise UsageError(
                f"{path} has version {found[1]!r}, but this fastloader reads version {VERSION}"
            )
        return _parsed(content)
    return None


def manifest_beside(title: str, shards: list[str]) -> Manifest | None:
    """Returns the manifest of local shards that `fastloader pack` wrote, if they are such."""
    folder, name = os.path.split(shards[0])
    manifest = None if is_url(shards[0]) else load_manifest(os.path.abspath(folder))
    if manifest is None or name not in map(shard_name, range(len(manifest.shards) + 1)):
        return None
    if os.path.isdir(title) and not (manifest.is_complete and len(manifest.shards) <= len(shards)):
        raise UsageError(
            f"{title} lacks some of its shards; repeat the 'fastloader pack' that made it"
        )
    return manifest
