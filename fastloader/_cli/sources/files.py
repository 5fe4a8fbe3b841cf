"""Opens image files, lists of them, and arrays in .npy files."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from ..._base.cached import cached_property
from ..._base.errors import reading
from ..._io.npy import image_axes, read_header
from ...datasets import Arrays, ImageList
from ...datasets._images.csv_layout import read_listing
from ..output import UsageError, describe
from .samples import NO_LABEL, Choices, Samples

# The errors of ImageList.from_csv name its arguments, which the command has as options.
_AS_OPTIONS = {
    r"label=\[\]": f"--label {NO_LABEL}",
    r"\bpath=": "--image",
    r"\blabel=": "--label",
    r"\broot=": "--root",
    r'name its encoding, as in encoding="\w+", or ': "",
    r", a number from 0, or a list of them": " or a number from 0",
    r"\. If these are the names of classes, pass class_to_idx|, or pass class_to_idx": "",
}


class ImageFiles(Samples):
    """Samples that have a file each. Their short names start from `folder`, or a common one."""

    def __init__(self, title: str, images: ImageList, folder: str | None = None) -> None:
        super().__init__(title, images, images.paths)
        self.images, self._folder = images, folder

    @cached_property
    def _start(self) -> str:
        folders = (os.path.dirname(path) for path in self.images.paths)
        return self._folder or os.path.commonpath(list(map(os.path.abspath, set(folders))))

    def short_name(self, key: int) -> str:
        return os.path.relpath(self.name(key), self._start)


def _column_key(text: str | None) -> str | int | None:
    return int(text) if text is not None and re.fullmatch("-?[0-9]+", text) else text


class ListedImages(ImageFiles):
    """The images that a list or a CSV file names."""

    def __init__(self, file: str, choices: Choices) -> None:
        root = choices.root and os.path.expanduser(choices.root)
        if root is not None and not os.path.isdir(root):
            raise UsageError(f"--root {choices.root}: no such folder")
        label: Any = [] if choices.label == NO_LABEL else _column_key(choices.label)
        self._options: Any = {"root": root, "path": _column_key(choices.image), "label": label}
        self._other_columns: dict[str, Sequence[str]] = {}
        try:
            super().__init__(file, ImageList.from_csv(file, **self._options))
        except (ValueError, FileNotFoundError) as error:
            message = describe(error)
            for pattern, option in _AS_OPTIONS.items():
                message = re.sub(pattern, option, message)
            raise UsageError(message) from None

    def files(self) -> Iterator[tuple[str, int | None]]:
        yield self.title, None
        yield from super().files()

    def open_others(self) -> None:
        """Reads the list again, since a dataset keeps only the labels."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The first reading has given them.
            listing = read_listing(self.title, **self._options, keeps_others=True)
        self._other_columns = listing.other_columns

    def others(self, key: int) -> dict[str, Any]:
        return {name: column[key] for name, column in self._other_columns.items()}


def open_array(file: str, choices: Choices) -> Samples | None:
    """Opens a .npy file whose rows are images. Returns None if the file is one image."""
    with reading(file), open(file, "rb") as stream:
        shape, _, dtype, _ = read_header(stream)
    if image_axes(shape, dtype) and not (len(shape) == 3 and shape[2] > 3 < shape[0]):
        return None
    choices.refuse("image", "root", source="a .npy file")
    if not image_axes(shape[1:], dtype):
        raise UsageError(
            f"{file} holds {dtype} of shape {shape}, but images are uint8 of shape "
            "(count, height, width), or with 1 or 3 channels"
        )
    names = [file] if choices.label is None or choices.label == NO_LABEL else [file, choices.label]
    paths = [os.path.abspath(os.path.expanduser(name)) for name in names]
    return Samples(file, Arrays(*paths), paths)
