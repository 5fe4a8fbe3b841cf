"""Writes one shard after another, and the manifest after each."""

import argparse
import contextlib
import functools
import itertools
import os
import zlib
from collections.abc import Generator, Iterator
from typing import Any

from ..._base.progress_bar import progress
from ..manifest import Manifest, Shard, shard_name
from ..output import CommandError, complain, whole_file
from ..sources import Samples
from .folder import remove_shards
from .members import END_OF_TAR, PackedSample, pack_sample, tar_entries


class Packer:
    def __init__(self, source: Samples, manifest: Manifest, arguments: argparse.Namespace) -> None:
        self._source, self._manifest, self._arguments = source, manifest, arguments
        self._written = self._broken = 0
        self._shard = Shard()
        self._unscaled: set[str] = set()
        self.kept = 0  # It counts the shards that are kept from an earlier run.

    def _checksum(self, before: int, key: Any) -> int:
        """Adds a sample to the checksum of a stream's order. No other order is in doubt."""
        if self._source.count is not None:
            return before
        return zlib.crc32(ascii(self._source.short_name(key)).encode(), before)

    def _remaining_keys(self) -> Generator[Any, None, None]:
        """Yields the keys that the shards of an earlier run do not hold.

        A read that failed in that run changed a stream's order from there on, before the error came
        out of the shuffle. Shards that were written in that order do not count.
        """
        shards, seed = self._manifest.shards, self._arguments.seed
        with contextlib.closing(self._source.keys(seed)) as keys:
            for number, shard in enumerate(shards):
                passed = itertools.islice(keys, shard.samples + len(shard.broken))
                if functools.reduce(self._checksum, passed, 0) != shard.order:
                    del shards[number:]
                    break
                self._written += shard.samples
                self._broken += len(shard.broken)
            else:
                self.kept = len(shards)
                yield from keys
                return
        self.kept = len(shards)
        self._manifest.save(self._arguments.out)
        yield from self._source.keys(seed, skip=self._written + self._broken)

    def _good(self, outcomes: Iterator[tuple[Any, PackedSample | str]]) -> Iterator[PackedSample]:
        for key, outcome in outcomes:
            self._shard.order = self._checksum(self._shard.order, key)
            if isinstance(outcome, PackedSample):
                yield outcome
                continue
            name = self._source.name(key)
            self._shard.broken.append({"name": name, "error": outcome})
            self._broken += 1
            if self._broken > self._arguments.max_broken:
                raise CommandError(
                    f"{name}: {outcome}. To leave broken samples out and go on, "
                    f"repeat the command with --max-broken {self._broken} or more"
                )

    def _entries(self, sample: PackedSample) -> bytes:
        manifest, shard = self._manifest, self._shard
        if sample.image_extension not in manifest.image_fields:
            manifest.image_fields.append(sample.image_extension)
        if sample.label_extension and sample.label_extension not in manifest.label_fields:
            manifest.label_fields.append(sample.label_extension)
        self._unscaled.update(sample.unscaled)
        shard.samples += 1
        shard.resized += sample.was_resized
        self._written += 1
        return tar_entries(f"{self._written - 1:09}", sample.members)

    def run(self) -> None:
        arguments, manifest = self._arguments, self._manifest
        self._source.open_others()
        pack = functools.partial(pack_sample, self._source, arguments.max_side, arguments.quality)
        with (
            progress("Packing", self._source.count) as show,
            self._source.outcomes(pack, self._remaining_keys(), arguments.workers) as outcomes,
        ):
            samples = self._good(outcomes)
            for first in samples:
                rest = itertools.islice(samples, arguments.shard_samples - 1)
                path = os.path.join(arguments.out, shard_name(len(manifest.shards)))
                with whole_file(path) as file:
                    for sample in itertools.chain([first], rest):
                        file.write(self._entries(sample))
                        show(self._written + self._broken)
                    file.write(END_OF_TAR)
                    self._shard.bytes = file.tell()
                manifest.shards.append(self._shard)
                self._shard = Shard()
                manifest.save(arguments.out)
        if not manifest.shards:
            raise CommandError(f"{self._source.title} holds no sample that can be read")
        manifest.shards[-1].broken += self._shard.broken
        remove_shards(arguments.out, first=len(manifest.shards))
        manifest.is_complete = True
        manifest.save(arguments.out)
        if self._unscaled:
            complain(f"images were shrunk, but not their {', '.join(sorted(self._unscaled))}")
