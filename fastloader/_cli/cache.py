"""Implements `fastloader cache`, which lists and clears the stores and builds JPEG indexes."""

import argparse
import functools
import os
from collections import Counter
from collections.abc import Callable

from .. import _core
from .._base.progress_bar import progress
from .._base.text import format_size
from .._io.store import StoreKind, cache_folder, disk_cap, secure_if_default
from ..datasets._paths import files_below, has_image_name
from .options import AddParser, add_notes
from .output import FAILED, CommandError, UsageError, complain, ending_with, say, say_json
from .parallel import mapped

BUILT = "built"
PRESENT = "already there"
NOT_INDEXABLE = "not indexable"
UNREADABLE = "unreadable"

INDEXABLE_STARTS = b"\xff\xd8", b"\x89P"  # JPEG and PNG files start with these.

TITLES = {
    StoreKind.JPEG_INDEX: "JPEG indexes",
    StoreKind.SAMPLES: "Decoded samples",
    StoreKind.SHARD_OFFSETS: "Offsets in shards",
    StoreKind.SHARDS: "Pieces of downloaded shards",
    StoreKind.TABLE_ROWS: "Rows of Parquet columns",
}
# An option of the loader or dataset that fills them may set another cap.
OWN_CAPS = (StoreKind.SAMPLES, StoreKind.SHARDS)

_NOTES = {
    "what is counted": (
        "An image is 'built' if its index is new, and 'already there' if the cache had one for the "
        "same content. 'Not indexable' means another format, a small or interlaced PNG, a CMYK "
        "JPEG or a damaged file, which a loader reads with its other decoders. Each 'unreadable' "
        "file or folder is named with the reason. The command may be interrupted and run again."
    ),
}


def add_parser(add: AddParser) -> None:
    summary = "list or clear what is kept on disk, or pre-build JPEG indexes"
    parser = add("cache", help=summary, description=f"The cache: {summary}.")
    parser.set_defaults(run=list_cache, dir=None, json=False, kind=None)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")

    def add_action(
        name: str, run: Callable[[argparse.Namespace], int], summary: str
    ) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        action.set_defaults(run=run)
        return action

    listing = add_action("list", list_cache, "show where the cache is and its size (the default)")
    building = add_action("build", build_cache, "index every image under some folders")
    clearing = add_action("clear", clear_cache, "delete what is kept, and no other file")
    building.add_argument("folders", nargs="+", metavar="FOLDER", help="a folder of images")
    clearing.add_argument(
        "--kind", choices=[kind.value for kind in StoreKind], help="delete only this kind"
    )
    # Without a default, an option that came before the action's name is not overwritten.
    text = "a folder given as cache=, jpeg_index= or shard_cache=, instead of the default"
    for each in (parser, listing, building, clearing):
        add_option = functools.partial(each.add_argument, default=argparse.SUPPRESS)
        add_option("--dir", help=text)
        add_option("--json", action="store_true", help="print the result as JSON")
    add_notes(building, _NOTES)


def require_folder(path: str) -> None:
    if not os.path.isdir(path):
        reason = "not a folder" if os.path.exists(path) else "no such folder"
        raise UsageError(f"{path or repr(path)}: {reason}")


def chosen_cache(arguments: argparse.Namespace) -> str:
    """Returns the folder that --dir names, or else the default cache folder."""
    if arguments.dir is None:
        if (default := cache_folder()) is None:
            raise UsageError("this user has no home folder: set FASTLOADER_CACHE_DIR")
        return default
    cache: str = os.path.expanduser(arguments.dir)
    if arguments.run is not build_cache or not cache or os.path.exists(cache):
        require_folder(cache)
    return cache


def checked_disk_cap() -> int:
    with ending_with(UsageError):
        return disk_cap()


def list_cache(arguments: argparse.Namespace) -> int:
    cache, default_cap = chosen_cache(arguments), checked_disk_cap()
    listing = {}
    for kind in StoreKind:
        folder, cap = kind.folder(cache), None if kind in OWN_CAPS else default_cap
        entries, size = _core.measure_store(folder)
        found = {"folder": folder, "entries": entries, "bytes": size, "max_bytes": cap}
        listing[kind.name.lower()] = found
        if not arguments.json and (size or kind is StoreKind.JPEG_INDEX):
            limit = "" if cap is None else f" of at most {format_size(cap)}"
            say(f"{TITLES[kind]} in {folder}")
            say(f"  entries  {entries:,}")
            say(f"  size     {format_size(size)}{limit}")
    if arguments.json:
        say_json(listing)
    return 0


def clear_cache(arguments: argparse.Namespace) -> int:
    cache = chosen_cache(arguments)
    kinds = [StoreKind(arguments.kind)] if arguments.kind else list(StoreKind)
    cleared = {}
    for kind in kinds:
        folder = kind.folder(cache)
        entries, size = _core.clear_store(folder)
        cleared[kind.name.lower()] = {"folder": folder, "entries": entries, "bytes": size}
        if not arguments.json and (size or kind is kinds[0]):
            say(f"Cleared {folder}: {entries:,} deleted, {format_size(size)} freed")
    if arguments.json:
        say_json(cleared)
    return 0


def index_image(path: str, store: _core.Store) -> str | OSError:
    """Indexes one file, and returns the outcome or the error of reading it."""
    try:
        # O_NONBLOCK keeps a named pipe from blocking the open.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as f:
            if os.pread(f.fileno(), 2, 0) not in INDEXABLE_STARTS:
                return NOT_INDEXABLE
            data = f.read()
    except OSError as error:
        return OSError(error.errno, error.strerror, path)
    # Decoding any part of an image indexes all of it.
    decoded = _core.decode(data, "RGB", False, (0, 0, 1, 1), 1, store)
    outcomes = {"jpeg_first_visit": BUILT, "jpeg_indexed": PRESENT}
    outcomes |= {"png_first_visit": BUILT, "png_indexed": PRESENT}
    return outcomes.get(decoded[1], NOT_INDEXABLE) if decoded else NOT_INDEXABLE


def build_cache(arguments: argparse.Namespace) -> int:
    for root in arguments.folders:
        require_folder(root)
    cache = chosen_cache(arguments)
    folder, cap = StoreKind.JPEG_INDEX.folder(cache), checked_disk_cap()
    errors: list[OSError] = []
    paths = list(filter(has_image_name, files_below(*arguments.folders, on_error=errors.append)))
    if not paths and not errors:
        raise UsageError(f"no images under {', '.join(arguments.folders)}")
    is_private = secure_if_default(cache)
    _core.make_store_folder(folder, is_private)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise CommandError(f"{folder}: cannot be written")

    store = _core.Store(folder, cap, 0, is_private)
    counts: Counter[str] = Counter()
    with (
        progress("Indexing", len(paths)) as show,
        mapped(lambda path: index_image(path, store), paths, None) as indexed,
    ):
        for done, outcome in enumerate(indexed, 1):
            if isinstance(outcome, OSError):
                errors.append(outcome)
            else:
                counts[outcome] += 1
            show(done)
    store.flush()

    unsaved = min(store.unsaved(), counts[BUILT])
    counts[BUILT] -= unsaved
    counts[UNREADABLE] = len(errors)
    for error in errors:
        complain(f"{error.filename}: {error.strerror}")
    outcomes = (BUILT, PRESENT, NOT_INDEXABLE, UNREADABLE)
    if arguments.json:
        counted = {outcome.replace(" ", "_"): counts[outcome] for outcome in outcomes}
        say_json({"folder": folder, **counted, "not_saved": unsaved})
    else:
        say(", ".join(f"{counts[outcome]:,} {outcome}" for outcome in outcomes))
    if unsaved:
        complain(
            f"{unsaved:,} not saved: {folder} is at its cap of {format_size(cap)} "
            "(FASTLOADER_CACHE_BYTES), or its disk is nearly full"
        )
    return FAILED if errors or unsaved else 0
