"""The Source of timm's ImageDataset, when that reads a folder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..._base.frameworks import loaded
from ..._base.recognition import Unsupported, known_class
from ..._io.images import Decoding
from ...datasets._native.feed_builder import FeedBuilder
from ...datasets._native.feeds import Feed, Rows
from ...datasets._source import Source

_MODULE = "timm.data.dataset"
_FOLDER_READER = "timm.data.readers.reader_image_folder.ReaderImageFolder"


class ImageDatasetSource(Source, of=f"{_MODULE}.ImageDataset"):
    def _require_plain_folder(self) -> None:
        self._require_unchanged()
        dataset = self.dataset
        if not known_class(dataset.reader, [_FOLDER_READER]):
            raise Unsupported(f"{self.name} reads through {type(dataset.reader).__name__}")
        if dataset.load_bytes or not dataset.input_img_mode:
            raise Unsupported(f"{self.name} does not convert its images to one mode")
        if getattr(dataset, "_max_retries", 0) < 1:
            raise Unsupported(f"this release's {self.name} skips bad files in a way of its own")

    def feed(self, builder: FeedBuilder) -> Feed:
        self._require_plain_folder()
        dataset, samples = self.dataset, self.dataset.reader.samples
        decoding = Decoding(dataset.input_img_mode, scales_16_bit=False)
        pipeline = builder.pipeline(dataset, decoding)
        if dataset.target_transform is not None and any(label is None for _, label in samples):
            raise Unsupported(f"{self.name} has samples that bypass its target_transform")

        def rows(keys: Sequence[Any]) -> Rows:
            paths, labels = zip(*map(samples.__getitem__, keys), strict=True)
            targets = [-1 if label is None else label for label in labels]
            return Rows([pipeline] * len(keys), list(map(os.fsdecode, paths)), targets, keys=keys)

        def stand_in(key: Any, error: OSError, tries: int) -> Rows:
            loaded(_MODULE)._logger.warning("Skipped sample (index %s). %s", key, error)
            if tries >= dataset._max_retries:
                raise RuntimeError(f"Failed to load {tries} consecutive samples")
            return rows([(key + 1) % len(samples)])

        pipeline = replace(pipeline, stand_in=stand_in)
        return rows
