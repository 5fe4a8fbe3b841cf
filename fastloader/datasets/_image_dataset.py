"""The base of the datasets that decode images."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from PIL import Image

from .._io.images import Decoding
from ._source import Describe, Source


class ImageDataset:
    """The options of every dataset that decodes images."""

    def __init__(
        self,
        transform: Callable[..., Any] | None,
        target_transform: Callable[[Any], Any] | None,
        mode: str,
        exif: bool,
        draft: bool,
    ) -> None:
        if mode not in Image.MODES:
            raise ValueError(f'mode must be one of Pillow\'s, such as "RGB" or "L", not {mode!r}')
        self.transform = transform
        self.target_transform = target_transform
        self.mode = mode
        self.exif = exif
        self.draft = draft

    def _decoding(self) -> Decoding:
        return Decoding(self.mode, self.exif, self.draft)


class ImageSource(Source, of=ImageDataset):
    @property
    def has_uint8_images(self) -> bool:
        return not self.dataset.mode.startswith(("I", "F"))

    def _settings(self, describe: Describe, in_full: bool) -> dict[str, Any]:
        settings = super()._settings(describe, in_full)
        # Stored states have these settings for our own classes, but not for users' subclasses.
        if type(self.dataset).__module__.startswith("fastloader."):
            settings |= self._options()
        return settings

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self.dataset, name) for name in ("mode", "exif", "draft")}
