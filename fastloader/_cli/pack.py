"""`fastloader pack`: any source as shuffled WebDataset shards."""

import argparse
import os
from typing import Any

from .._base.text import format_size
from ..datasets._shards.sizes import PACK_MANIFEST
from .manifest import Manifest
from .options import AddParser, add_command, add_count, add_notes, add_workers, whole_number
from .output import CommandError, UsageError, counted, ending_with, say, say_json
from .packing.folder import begin, identify, locked
from .packing.images import DEFAULT_QUALITY
from .packing.packer import Packer
from .sources import Choices, open_source

# These options decide the shards' bytes.
_FIXED_OPTIONS = ("image", "label", "seed", "shard_samples", "max_side", "quality")

_NOTES = {
    "what a sample holds": (
        "The image keeps its own bytes, under the extension of its real format, and an array "
        "becomes a PNG. The label is .cls for an integer, .txt for a text and .npy for other "
        "numbers. Other fields that are images, arrays or bytes become .NAME.png, .NAME.npy and "
        ".NAME.bin, and the remaining columns go into .json, those of a list as text. .source.txt "
        "says where the sample came from. A tar's members keep their names and bytes, under new "
        "keys. Files that lie beside the images in a folder, such as captions, are not packed."
    ),
    "shrinking": (
        "It uses Lanczos. Without --quality, a JPEG, WebP or AVIF becomes a JPEG, and anything "
        "else a PNG. An image with alpha or 16-bit grey always becomes a PNG. Grey stays grey. The "
        "EXIF orientation and the colour profile are kept, but other metadata and later frames are "
        "not. Masks and boxes are not scaled, and the command warns of fields that look like them."
    ),
    "after an interruption": (
        "A shard gets its name only when all of it is on the disk, and fastloader-pack.json in OUT "
        "records the progress, the samples left out and the classes' names. The command refuses to "
        "go on with other options, or if the name, size or modification time of a source file has "
        "changed. For remote shards it compares the names of the samples."
    ),
}


def add_parser(add: AddParser) -> None:
    parser = add_command(
        add,
        "pack",
        "write the samples as shuffled WebDataset shards",
        "After an interruption, the same command goes on where it stopped.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("out", metavar="OUT", help="the folder for the shards")
    parser.add_argument(
        "--max-side", type=whole_number(1), metavar="PIXELS", help="shrink any larger image to this"
    )
    parser.add_argument(
        "--quality",
        type=whole_number(1, 100),
        metavar="1-100",
        help=f"save shrunk images as such JPEGs (default: {DEFAULT_QUALITY}, but PNG stays PNG)",
    )
    add_count(parser, "--shard-samples", "samples in a shard", 1000, least=1)
    add_count(parser, "--max-broken", "leave out up to this many unreadable samples", 0)
    parser.add_argument(
        "--overwrite", action="store_true", help="delete the shards in OUT, and start again"
    )
    add_count(parser, "--seed", "of the shuffle", 0)
    add_workers(parser)
    add_notes(parser, _NOTES)


def _summary(folder: str, manifest: Manifest, kept: int) -> dict[str, Any]:
    shards = manifest.shards
    numbers = f"{{000000..{len(shards) - 1:06}}}" if len(shards) > 1 else "000000"
    fields = manifest.image_fields, manifest.label_fields
    return {
        "pattern": os.path.join(folder, f"shard-{numbers}.tar"),
        "fields": [";".join(sorted(each)) for each in fields if each],
        "shards": len(shards),
        "shards_kept": kept,
        "samples": sum(shard.samples for shard in shards),
        "bytes": sum(shard.bytes for shard in shards),
        "resized": sum(shard.resized for shard in shards),
        "broken": [sample for shard in shards for sample in shard.broken],
    }


def _show(folder: str, summary: dict[str, Any]) -> None:
    say(
        f"{folder}: {counted(summary['samples'], 'sample')} in "
        f"{counted(summary['shards'], 'shard')}, {format_size(summary['bytes'])}"
    )
    if summary["shards_kept"]:
        say(f"  {counted(summary['shards_kept'], 'shard')} kept from an earlier run")
    if summary["resized"]:
        say(f"  {counted(summary['resized'], 'image')} shrunk")
    if summary["broken"]:
        say(f"  {counted(len(summary['broken']), 'broken sample')} left out; see {PACK_MANIFEST}")
    fields = tuple(summary["fields"]) if len(summary["fields"]) > 1 else summary["fields"][0]
    say("Read them with")
    say(f"  fastloader.datasets.WebDataset({summary['pattern']!r}, fields={fields!r})")


def _require_apart(names: list[str], folder: str) -> None:
    """Refuses a folder inside the source, where it would be taken for one more class."""
    for name in filter(os.path.isdir, map(os.path.expanduser, names)):
        inside = os.path.realpath(name)
        if os.path.commonpath([inside, os.path.realpath(folder)]) == inside:
            raise UsageError(f"OUT, {folder}, must lie outside SOURCE, {name}")


def run(arguments: argparse.Namespace) -> int:
    if arguments.quality is not None and arguments.max_side is None:
        raise UsageError("--quality needs --max-side: only shrunk images are encoded")
    if not arguments.out or "://" in arguments.out:
        raise UsageError("OUT must be a folder on this machine")
    folder = arguments.out = os.path.expanduser(arguments.out)
    _require_apart(arguments.source, folder)
    source = open_source(arguments.source, Choices.of(arguments))
    wanted = Manifest(
        identify(source, folder),
        {name: getattr(arguments, name) for name in _FIXED_OPTIONS},
        {name: number for number, name in source.classes.items()},
    )
    with ending_with(CommandError), locked(folder):
        manifest = begin(folder, wanted, arguments.overwrite)
        kept = len(manifest.shards)
        if not manifest.is_complete:
            packer = Packer(source, manifest, arguments)
            packer.run()
            kept = packer.kept
    summary = _summary(folder, manifest, kept)
    if arguments.json:
        say_json(summary)
    else:
        _show(folder, summary)
    return 0
