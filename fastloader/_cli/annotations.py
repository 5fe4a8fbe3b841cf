"""The options --masks and --boxes, which give image files their annotations."""

import itertools
import json
import operator
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ..datasets import ImageList
from ..datasets._paths import files_below
from .output import UsageError, complain, counted, reading_json
from .sources.files import ImageFiles

_MASK_EXTENSIONS = (".png", ".npy", ".tif", ".tiff", ".gif", ".bmp", ".pgm")


def _parts(name: str) -> tuple[str, ...]:
    return tuple(os.path.splitext(name.replace("\\", "/"))[0].split("/"))


def _matcher(entries: Iterable[tuple[str, Any]]) -> Callable[[str], Any]:
    """Returns a function that finds the entry with an image's name, but for the extension.

    Among several, it takes the one whose folders agree most.
    """
    by_stem = defaultdict(list)
    for name, value in entries:
        by_stem[_parts(name)[-1]].append((_parts(name)[::-1], value))

    def find(path: str) -> Any:
        wanted = _parts(os.path.abspath(path))[::-1]
        scored = [
            (sum(itertools.takewhile(bool, map(operator.eq, wanted, parts))), value)
            for parts, value in by_stem.get(wanted[0], ())
        ]
        most = max((score for score, _ in scored), default=0)
        best = [value for score, value in scored if score == most]
        return best[0] if len(best) == 1 else None

    return find


def _mask_finder(folder: str, images: Iterable[str]) -> Callable[[str], str | None]:
    if not os.path.isdir(folder):
        raise UsageError(f"--masks {folder}: no such folder")
    own = set(map(os.path.abspath, images))
    masks = (path for path in files_below(folder) if path.lower().endswith(_MASK_EXTENSIONS))
    return _matcher(
        (os.path.relpath(path, folder), path) for path in masks if os.path.abspath(path) not in own
    )


def _read_coco(file: str) -> tuple[Callable[[str], Any], dict[int, str]]:
    """Returns a function that finds an image's corners and labels, and the labels' names."""
    with reading_json(f"--boxes {file} is not COCO's JSON"):
        coco = json.loads(Path(file).read_bytes())
        boxes: dict[Any, Any] = {image["id"]: ([], []) for image in coco["images"]}
        for annotation in coco["annotations"]:
            if annotation["image_id"] in boxes and annotation.get("bbox"):
                corners, labels = boxes[annotation["image_id"]]
                left, top, width, height = map(float, annotation["bbox"])
                corners.append([left, top, left + width, top + height])
                labels.append(int(annotation["category_id"]))
        names = {int(each["id"]): str(each["name"]) for each in coco.get("categories", ())}
        return _matcher((image["file_name"], boxes[image["id"]]) for image in coco["images"]), names


def annotated(
    source: ImageFiles, masks: str | None, boxes: str | None, transform: Any
) -> tuple[ImageList, Mapping[int, str]]:
    """Returns a dataset of the images that have their annotations, and the labels' names."""
    paths, names = list(source.images.paths), source.classes
    finders: dict[str, Callable[[str], Any]] = {}
    if masks is not None:
        finders["masks"] = _mask_finder(os.path.expanduser(masks), paths)
    if boxes is not None:
        finders["boxes"], names = _read_coco(os.path.expanduser(boxes))
    found = {option: list(map(find, paths)) for option, find in finders.items()}
    kept = [i for i, row in enumerate(zip(*found.values(), strict=True)) if None not in row]
    options = " and ".join(f"--{option}" for option in found)
    if not kept:
        raise UsageError(f"no image has one match by name in {options}; the first is {paths[0]}")
    if len(kept) < len(paths):
        complain(f"leaving out {counted(len(paths) - len(kept), 'image')} not in {options}")
    columns = {option: [column[i] for i in kept] for option, column in found.items()}
    labels = None if source.images.targets is None else [source.images.targets[i] for i in kept]
    if boxes is not None:
        columns["boxes"], labels = map(list, zip(*columns["boxes"], strict=True))
    images = ImageList([paths[i] for i in kept], labels, transform=transform, **columns)  # type: ignore[arg-type]
    return images, names
