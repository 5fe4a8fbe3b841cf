"""Opens whatever a user names as SOURCE."""

from __future__ import annotations

import glob
import os
import re
import warnings
from collections.abc import Sequence

from ..._io.locations import is_url
from ..._io.npy import image_axes, is_npy
from ..._io.patterns import expand, refuse_other_compressions
from ..._io.remote.credentials import scrub
from ...datasets import ImageFolder, ImageList
from ...datasets._image_folder import some_of
from ...datasets._paths import has_image_name, is_hidden
from ..output import MISUSED, CommandError, complain, counted, describe, ending_with
from ..walking import files_below, has_images
from .base import NO_LABEL, Choices, Source
from .files import FileSource, ListSource, NpySource, npy_shape
from .formats import (
    format_by_content,
    format_by_name,
    is_img2dataset_folder,
    is_lmdb_folder,
    is_shard,
    remote_format,
    without_side_files,
)
from .shards import TarSource, TFRecordSource
from .tables import TableSource

_SPLIT = re.compile(r"(train(ing)?|val(id|idation)?|test(ing)?|dev|eval)(?![a-z])", re.IGNORECASE)

__all__ = ["Choices", "Source", "open_source"]


def open_source(names: Sequence[str], choices: Choices) -> Source:
    """Several names are the files of one source, as a shell expands a pattern."""
    with ending_with(MISUSED), warnings.catch_warnings():
        warnings.showwarning = lambda message, *place: complain(describe(message))
        source = _open([os.path.expanduser(name) for name in names], choices)
    if source.count == 0:
        raise CommandError(f"{source.title} holds no samples", MISUSED)
    return source


def _open(names: list[str], choices: Choices) -> Source:
    first, *more = names
    title = f"{first} and {counted(len(more), 'more file')}" if more else first
    if any(map(is_url, names)):
        title = scrub(title, ())
        return _open_records(title, names, remote_format(names), choices)
    if not more and os.path.isdir(first):
        return _open_folder(first, choices)
    paths = [path for name in names for path in _expanded(name)]
    return _open_files(title, without_side_files(paths), choices)


def _open_records(title: str, files: list[str], kind: str, choices: Choices) -> Source:
    if kind == "WebDataset":
        return TarSource(title, files, choices)
    if kind == "TFRecord":
        return TFRecordSource(title, files, choices)
    return TableSource(title, files, kind, choices)


def _expanded(name: str) -> list[str]:
    if os.path.lexists(name):
        return [name]
    if not re.search(r"[*?\[{]|::", name):
        raise CommandError(f"{name or repr(name)}: no such file or folder", MISUSED)
    restore = str if os.path.isabs(name) else os.path.relpath
    return [restore(location.name) for location in expand(name)]


def _open_files(
    title: str, paths: list[str], choices: Choices, folder: str | None = None
) -> Source:
    first = paths[0]
    if len(paths) == 1 and is_npy(first):
        shape, dtype = npy_shape(first)
        if not image_axes(shape, dtype) or (len(shape) == 3 and shape[2] > 3 < shape[0]):
            return NpySource(first, choices)
    if all(map(has_image_name, paths)) or all(map(is_npy, paths)):
        choices.refuse("image", "label", "root", source="image files")
        return FileSource(title, ImageList(paths), folder)
    for path in paths:
        if not os.path.isfile(path):
            os.stat(path)
            raise CommandError(f"{path} is not a file; give one folder, or files", MISUSED)
    kind = format_by_content(first) or format_by_name(first)
    if kind is not None:
        return _open_records(title, paths, kind, choices)
    if len(paths) > 1:
        odd = next(path for path in paths if not has_image_name(path))
        raise CommandError(f"{odd} is neither an image nor a shard; a list comes alone", MISUSED)
    return ListSource(first, choices)


def _shards_among(files: list[str]) -> list[str]:
    refuse_other_compressions(files, is_shard)
    return [path for path in without_side_files(files) if format_by_name(path)]


def _open_folder(folder: str, choices: Choices) -> Source:
    if is_lmdb_folder(folder):
        return _open_records(folder, [folder], "LMDB", choices)
    with os.scandir(folder) as listing:
        entries = sorted((e for e in listing if not is_hidden(e.name)), key=lambda e: e.name)
    files = [entry.path for entry in entries if not entry.is_dir()]
    if any(is_img2dataset_folder(entry.path) for entry in entries):
        images = list(filter(has_image_name, files_below(folder)))
        if images:
            return _open_files(folder, images, choices, folder)
    if shards := _shards_among(files):
        return _open_shard_folder(folder, shards, choices)
    classes = [entry.name for entry in entries if entry.is_dir() and has_images(entry.path)]
    if classes and choices.label != NO_LABEL:
        return _open_classes(folder, classes, sum(map(has_image_name, files)), choices)
    files = files_below(folder)
    if not classes and (shards := _shards_among(files)):
        return _open_shard_folder(folder, shards, choices)
    if images := list(filter(has_image_name, files)) or list(filter(is_npy, files)):
        return _open_files(folder, images, choices, folder)
    raise CommandError(f"{folder} holds no images and no shards", MISUSED)


def _open_classes(folder: str, classes: list[str], loose: int, choices: Choices) -> Source:
    choices.refuse("image", "label", "root", source="a folder of images")
    if all(map(_SPLIT.fullmatch, classes)):
        raise CommandError(
            f"{folder} holds the splits {some_of(classes)}, not classes; give one, such as "
            f"{os.path.join(folder, classes[0])}, or read them all with --label {NO_LABEL}",
            MISUSED,
        )
    source = FileSource(folder, ImageFolder(folder), folder)
    if loose:
        complain(
            f"leaving out {counted(loose, 'image')} beside the class folders of {folder}; "
            f"--label {NO_LABEL} reads every image"
        )
    return source


def _open_shard_folder(folder: str, shards: list[str], choices: Choices) -> Source:
    kinds = sorted({str(format_by_name(path)) for path in shards})
    names = [os.path.relpath(path, folder) for path in shards]
    splits = sorted({match[0] for name in names if (match := _SPLIT.match(name))})
    if len(kinds) > 1 or len(splits) > 1:
        mixed = "formats" if len(kinds) > 1 else "splits"
        example = os.path.join(glob.escape(folder), re.sub(r"\d+", "*", names[0]))
        raise CommandError(
            f"{folder} holds shards of several {mixed} "
            f"({', '.join(kinds if len(kinds) > 1 else splits)}); "
            f"choose with a pattern such as '{example}'",
            MISUSED,
        )
    return _open_files(folder, shards, choices)
