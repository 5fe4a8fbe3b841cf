"""A folder of class folders as a dataset."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..._base.text import some_of
from .._paths import IMAGE_EXTENSIONS, PathLike, has_image_name, is_hidden
from .image_list import ImageList


def _folders(folder: str, ancestors: frozenset[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each folder with its images' names. It follows links, but not in circles."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not is_hidden(entry.name)]
    files = (entry.name for entry in entries if not entry.is_dir())
    yield folder, sorted(filter(has_image_name, files))
    for entry in entries:
        if entry.is_dir():
            yield from _folders(entry.path, ancestors | {real})


def _images_below(folder: str) -> list[str]:
    """Returns the images below a folder, in torchvision's order."""
    found = sorted(_folders(folder, frozenset()))
    return [os.path.join(parent, name) for parent, names in found for name in names]


class ImageFolder(ImageList):
    """Images in a folder for each class, numbered as torchvision numbers them.

    A sample is `(image, label)`. Hidden files and folders are passed over.

    Links are followed. A class folder without images raises, unless `class_to_idx` fixes the
    numbers. The dataset has the attributes `paths`, `targets`, `classes` and `class_to_idx`.

    Args:
        root: The folder that holds the classes' folders.
        transform: A function of each image.
        target_transform: A function of each label.
        class_to_idx: The number of each class. Another split's keeps the numbers the same where
            this split lacks a class.
        mode: The Pillow mode to which images are converted. "RGB" and "L" are native.
        exif: Whether to turn images upright by their EXIF orientation.
        draft: Whether large JPEGs may be shrunk as they are decoded, which changes pixels slightly.
    """

    _HAS_CLASS_FOLDERS = True

    def __init__(
        self,
        root: PathLike,
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        *,
        class_to_idx: Mapping[str, int] | None = None,
        mode: str = "RGB",
        exif: bool = False,
        draft: bool = False,
    ) -> None:
        self.root = os.path.expanduser(root)
        with os.scandir(self.root) as listing:
            names = sorted(e.name for e in listing if e.is_dir() and not is_hidden(e.name))
        if not names:
            raise FileNotFoundError(
                f"{self.root} has no folder for a class. Give images without classes to ImageList."
            )
        numbers = {name: i for i, name in enumerate(names)}
        self._name_classes(numbers if class_to_idx is None else class_to_idx)
        if unknown := [name for name in names if name not in self.class_to_idx]:
            raise ValueError(f"class_to_idx lacks these folders of {self.root}: {some_of(unknown)}")

        counts: dict[str, int] = {}

        def paths() -> Iterator[str]:
            for name in names:
                images = _images_below(os.path.join(self.root, name))
                counts[name] = len(images)
                yield from images

        # The labels are read after the paths, when the counts are known.
        labels = (self.class_to_idx[name] for name in names for _ in range(counts[name]))
        super().__init__(
            paths(),
            labels,
            transform=transform,
            target_transform=target_transform,
            mode=mode,
            exif=exif,
            draft=draft,
        )
        empty = [name for name in names if counts[name] == 0]
        # With given numbers, an empty folder cannot shift any label.
        if empty and (class_to_idx is None or len(self) == 0):
            raise FileNotFoundError(
                f"these folders of {self.root} hold no images: {some_of(empty)}. "
                f"Images end in {', '.join(IMAGE_EXTENSIONS)}."
            )
