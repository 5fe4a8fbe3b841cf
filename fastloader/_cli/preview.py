"""Implements `fastloader preview`, which draws some augmented samples."""

import argparse
import os
from typing import Any

from .. import Loader
from .annotations import annotated
from .options import (
    AddParser,
    add_command,
    add_count,
    add_notes,
    add_scripts,
    file_to_write,
    script_of,
)
from .output import UsageError, counted, ending_with, say, say_json
from .pipelines import add_transform, make_transform
from .scripts.drawing import save_preview
from .scripts.launch import on_first_loader
from .sources import Choices, open_source
from .sources.files import ImageFiles

_NOTES = {
    "pipelines": (
        "train is RandomResizedCrop(224), a flip, floats and Normalize. eval is Resize(256), "
        "CenterCrop(224), floats and Normalize. A script brings its own transforms, so only "
        "--save, --samples and --seed apply to it. A stream gives its first samples."
    ),
    "masks and boxes": (
        "--masks and --boxes go with a folder or a list of images. In a mask, class 0 is left "
        "clear and 255 is white."
    ),
}


def add_parser(add: AddParser) -> None:
    parser = add_command(
        add,
        "preview",
        "draw a grid of augmented samples, with their labels, masks and boxes",
        "Normalize is undone.",
    )
    parser.set_defaults(run=run)
    add_scripts(parser)
    parser.add_argument(
        "--save",
        type=file_to_write(".png"),
        default="preview.png",
        metavar="FILE",
        help="the picture (default: preview.png)",
    )
    add_count(parser, "--samples", "", 16, least=1, most=1024)
    add_transform(parser)
    parser.add_argument("--masks", metavar="FOLDER", help="masks that have their images' names")
    parser.add_argument("--boxes", metavar="FILE", help="annotations in COCO's JSON format")
    add_count(parser, "--seed", "of the choice of samples and their augmentation", 0)
    add_notes(parser, _NOTES)


def _draw_source(arguments: argparse.Namespace) -> dict[str, Any]:
    transform = make_transform(arguments.transform)
    source = open_source(arguments.source, Choices.of(arguments))
    with ending_with(UsageError):
        if arguments.masks is None and arguments.boxes is None:
            dataset, names = source.dataset(transform), source.classes
        elif isinstance(source, ImageFiles):
            dataset, names = annotated(source, arguments.masks, arguments.boxes, transform)
        else:
            raise UsageError("--masks and --boxes need a folder or a list of images")
        loader = Loader(dataset)
    drawn = save_preview(loader, arguments.save, arguments.samples, arguments.seed, names)
    return {"source": source.title, **drawn}


def run(arguments: argparse.Namespace) -> int:
    if script := script_of(arguments):
        script.refuse_all_but("--save", "--samples", "--seed")
        file = os.path.abspath(arguments.save)  # The script may change its folder.
        settings = {"file": file, "samples": arguments.samples, "seed": arguments.seed}
        drawn = on_first_loader(script, "preview", settings, for_dataset={})
    else:
        drawn = _draw_source(arguments)
    if arguments.json:
        say_json({"file": arguments.save, **drawn})
    else:
        say(f"{arguments.save}: {counted(len(drawn['samples']), 'sample')} of {drawn['source']}")
    return 0
