"""Opens whatever a user names as SOURCE."""

import glob
import os
import re
import warnings
from collections.abc import Sequence

from ..._base.text import some_of
from ..._io.locations import is_url
from ..._io.npy import is_npy
from ..._io.patterns import expand, refuse_other_compressions
from ..._io.remote.credentials import scrub
from ...datasets import ImageFolder, ImageList
from ...datasets._paths import files_below, has_image_name, is_hidden
from ...datasets._records.formats import Format, format_by_content, format_by_name
from ..output import UsageError, complain, counted, describe, ending_with
from ..scripts.arguments import is_script
from .files import ImageFiles, ListedImages, open_array
from .records import Records
from .samples import NO_LABEL, Choices, Samples
from .saved import open_saved

_SPLIT = re.compile(r"(train(ing)?|val(id|idation)?|test(ing)?|dev|eval)(?![a-z])", re.IGNORECASE)

__all__ = ["Choices", "Samples", "open_source"]


def open_source(names: Sequence[str], choices: Choices) -> Samples:
    """Opens SOURCE. Several names are the files of one source, as a shell expands a pattern."""
    with ending_with(UsageError), warnings.catch_warnings():
        warnings.showwarning = lambda message, *place: complain(describe(message))
        source = _open([os.path.expanduser(name) for name in names], choices)
    if source.count == 0:
        raise UsageError(f"{source.title} holds no samples")
    return source


def _open(names: list[str], choices: Choices) -> Samples:
    first, *more = names
    title = f"{first} and {counted(len(more), 'more file')}" if more else first
    if any(map(is_url, names)):
        title = scrub(title, ())
        return Records(title, names, _remote_format(names[0]), choices)
    if not more and os.path.isdir(first):
        return open_saved(first, choices) or _open_folder(first, choices)
    if is_script(first):
        raise UsageError(f"{first} is Python code, which only bench and preview take as SOURCE")
    paths = [path for name in names for path in _expanded(name)]
    return _open_files(title, _without_side_files(paths), choices)


def _is_shard(name: str) -> bool:
    return (format := format_by_name(name)) is not None and format._IS_SHARDED


def _remote_format(url: str) -> Format:
    name = expand(url)[0].name
    if (format := format_by_name(name)) is None or not format._IS_SHARDED:
        raise UsageError(
            f"{name}: only shards whose names end as .tar and .tfrecord files do "
            "are read from a URL; download anything else first"
        )
    return format


def _without_side_files(paths: list[str]) -> list[str]:
    """Leaves out the table and the statistics that img2dataset writes beside each shard."""
    stems = {re.sub(r"\.[^/]*$", "", path) for path in paths if _is_shard(path)}
    side_files = {stem + end for stem in stems for end in (".parquet", "_stats.json")}
    return [path for path in paths if path not in side_files]


def _is_img2dataset_folder(path: str) -> bool:
    """Whether this is a shard that img2dataset wrote as a folder of files, its default."""
    return path[-5:].isdecimal() and os.path.isdir(path) and os.path.isfile(f"{path}_stats.json")


def _expanded(name: str) -> list[str]:
    if os.path.lexists(name):
        return [name]
    if not re.search(r"[*?\[{]|::", name):
        raise UsageError(f"{name or repr(name)}: no such file or folder")
    restore = str if os.path.isabs(name) else os.path.relpath
    return [restore(location.name) for location in expand(name)]


def _open_files(
    title: str, paths: list[str], choices: Choices, folder: str | None = None
) -> Samples:
    first = paths[0]
    if len(paths) == 1 and is_npy(first) and (rows := open_array(first, choices)):
        return rows
    if all(map(has_image_name, paths)) or all(map(is_npy, paths)):
        choices.refuse("image", "label", "root", source="image files")
        return ImageFiles(title, ImageList(paths), folder)
    for path in paths:
        if not os.path.isfile(path):
            os.stat(path)
            raise UsageError(f"{path} is not a file; give one folder, or files")
    if format := format_by_content(first) or format_by_name(first):
        # A dataset that is given a folder may pass over some of the files that it could read.
        if os.path.isdir(title) and (wanted := set(format._files_in(title))):
            paths = [path for path in paths if path in wanted] or paths
        return Records(title, paths, format, choices)
    if len(paths) > 1:
        odd = next(path for path in paths if not has_image_name(path))
        raise UsageError(f"{odd} is neither an image nor a shard; a list comes alone")
    return ListedImages(first, choices)


def _shards_among(files: list[str]) -> list[str]:
    refuse_other_compressions(files, _is_shard)
    return [path for path in _without_side_files(files) if format_by_name(path)]


def _has_images(folder: str) -> bool:
    return any(map(has_image_name, files_below(folder, on_error=None)))


def _open_folder(folder: str, choices: Choices) -> Samples:
    with os.scandir(folder) as listing:
        entries = sorted((e for e in listing if not is_hidden(e.name)), key=lambda e: e.name)
    files = [entry.path for entry in entries if not entry.is_dir()]
    is_img2dataset = any(_is_img2dataset_folder(entry.path) for entry in entries)
    if is_img2dataset and (images := list(filter(has_image_name, files_below(folder)))):
        return _open_files(folder, images, choices, folder)
    if shards := _shards_among(files):
        return _open_shard_folder(folder, shards, choices)
    classes = [entry.name for entry in entries if entry.is_dir() and _has_images(entry.path)]
    if classes and choices.label != NO_LABEL:
        return _open_classes(folder, classes, sum(map(has_image_name, files)), choices)
    files = list(files_below(folder))
    if not classes and (shards := _shards_among(files)):
        return _open_shard_folder(folder, shards, choices)
    if images := list(filter(has_image_name, files)) or list(filter(is_npy, files)):
        return _open_files(folder, images, choices, folder)
    raise UsageError(f"{folder} holds no images and no shards")


def _open_classes(folder: str, classes: list[str], loose: int, choices: Choices) -> Samples:
    choices.refuse("image", "label", "root", source="a folder of images")
    if all(map(_SPLIT.fullmatch, classes)):
        raise UsageError(
            f"{folder} holds the splits {some_of(classes)}, not classes; give one, such as "
            f"{os.path.join(folder, classes[0])}, or read them all with --label {NO_LABEL}"
        )
    source = ImageFiles(folder, ImageFolder(folder), folder)
    if loose:
        complain(
            f"leaving out {counted(loose, 'image')} beside the class folders of {folder}; "
            f"--label {NO_LABEL} reads every image"
        )
    return source


def _open_shard_folder(folder: str, shards: list[str], choices: Choices) -> Samples:
    kinds = sorted({format.__name__ for format in map(format_by_name, shards) if format})
    names = [os.path.relpath(path, folder) for path in shards]
    splits = sorted({match[0] for name in names if (match := _SPLIT.match(name))})
    for what, found in ("formats", kinds), ("splits", splits):
        if len(found) > 1:
            example = os.path.join(glob.escape(folder), re.sub(r"\d+", "*", names[0]))
            raise UsageError(
                f"{folder} holds shards of several {what} ({', '.join(found)}); "
                f"choose with a pattern such as '{example}'"
            )
    return _open_files(folder, shards, choices)
