"""Implements `fastloader preview`, which draws some augmented samples."""

import argparse

from .. import Loader
from .._inspect.preview import find_scenes
from .._inspect.preview.drawing import draw_grid
from .._loader.runtime import one_batch, runtime_of
from .annotations import annotated
from .options import AddParser, add_command, add_count, file_to_write
from .output import CommandError, UsageError, counted, ending_with, say, say_json, whole_file
from .pipelines import add_transform, make_transform
from .sources import Choices, open_source
from .sources.files import ImageFiles


def add_parser(add: AddParser) -> None:
    parser = add_command(
        add,
        "preview",
        "draw a grid of augmented samples, with their labels, masks and boxes",
        "Normalize is undone.",
    )
    parser.set_defaults(run=run)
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


def run(arguments: argparse.Namespace) -> int:
    transform = make_transform(arguments.transform)
    source = open_source(arguments.source, Choices.of(arguments))
    with ending_with(UsageError):
        if arguments.masks is None and arguments.boxes is None:
            dataset, names = source.dataset(transform), source.classes
        elif isinstance(source, ImageFiles):
            dataset, names = annotated(source, arguments.masks, arguments.boxes, transform)
        else:
            raise UsageError("--masks and --boxes need a folder or a list of images")
    with ending_with(CommandError):
        loader = Loader(dataset)
        view = runtime_of(loader).view(loader)
        scenes = find_scenes(*view, one_batch, arguments.samples, arguments.seed, names)
    picture = draw_grid(scenes)
    with whole_file(arguments.save) as file:
        picture.save(file, "PNG")
    if arguments.json:
        shown = [{"labels": scene.labels, "boxes": len(scene.boxes)} for scene in scenes]
        size = {"width": picture.width, "height": picture.height}
        say_json({"file": arguments.save, **size, "samples": shown})
    else:
        say(f"{arguments.save}: {counted(len(scenes), 'sample')} of {source.title}")
    return 0
