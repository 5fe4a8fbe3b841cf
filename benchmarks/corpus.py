"""The files that every contender reads, laid out in a temporary folder."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from benchmarks.apart import run_apart
from benchmarks.contenders import ROOT
from benchmarks.recipes import BATCH_SIZE, WORKERS

MAX_BYTES = 2 << 30
COLLAGE_TILES = 16


@dataclass(frozen=True)
class Corpus:
    folder: Path
    warm_index: Path
    originals: int  # the first files in order, which show different pictures
    files: int
    distinct_bytes: int

    def job(self, recipe):
        return {"recipe": recipe, "folder": str(self.folder), "warm_index": str(self.warm_index)}

    def index_percent(self):
        """Returns the index's size on disk, as a share of the images' bytes."""
        files = [path.stat() for path in self.warm_index.rglob("*") if path.is_file()]
        on_disk = sum(file.st_blocks * 512 for file in files)
        assert on_disk > 0
        return 100 * on_disk / self.distinct_bytes


def default_data():
    return Path(os.environ.get("FASTLOADER_BENCH_DATA", ROOT.parent / "shared/data/imagenet"))


def jpegs_in(folder):
    def is_jpeg(path):
        with path.open("rb") as file:
            return file.read(3) == b"\xff\xd8\xff"

    named = (path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    return sorted(filter(is_jpeg, named))


def collages(paths):
    """Yields pictures as large as DIV2K's, 2040×1356, each of four by four photographs."""
    from PIL import Image, ImageOps

    width, height = 510, 339
    for first in range(0, max(len(paths) - COLLAGE_TILES, 0) + 1, COLLAGE_TILES):
        collage = Image.new("RGB", (4 * width, 4 * height))
        for tile, path in zip(range(COLLAGE_TILES), itertools.cycle(paths[first:])):
            photograph = ImageOps.fit(Image.open(path).convert("RGB"), (width, height))
            collage.paste(photograph, (tile % 4 * width, tile // 4 * height))
        yield collage


def with_comment(jpeg, comment):
    """Other bytes and the same picture. The comment follows the leading APPn segments."""
    at = 2
    while 0xE0 <= jpeg[at + 1] <= 0xEF:
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
    return jpeg[:at] + b"\xff\xfe" + (2 + len(comment)).to_bytes(2, "big") + comment + jpeg[at:]


def lay_out(originals, scratch, files, distinct):
    """Repeats the originals, one class folder a pass, up to about `files` in whole batches.

    With `distinct`, each file is a JPEG with a comment of its own, and so is new to the index;
    otherwise later passes are hard links.
    """
    if distinct:
        mean_bytes = sum(path.stat().st_size for path in originals) // len(originals)
        files = min(files, MAX_BYTES // mean_bytes) // BATCH_SIZE * BATCH_SIZE
    originals = originals[:: max(len(originals) // files, 1)][:files]
    folder, written = scratch / "images", []
    for number, original in zip(range(files), itertools.cycle(originals)):
        lap, place = divmod(number, len(originals))
        path = folder / f"{lap:05}/{place:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if distinct or lap == 0:
            data = original.read_bytes()
            path.write_bytes(with_comment(data, b"copy %d" % number) if distinct else data)
            written.append(path)
        else:
            path.hardlink_to(written[place])

    size = sum(path.stat().st_size for path in written)
    corpus = Corpus(folder, scratch / "index", len(originals), files, size)
    run_apart(build_index, folder=str(folder), files=len(written), index=str(corpus.warm_index))
    os.sync()  # or the kernel would write all this out during somebody's turn
    return corpus


def build_index(folder, files, index):
    from fastloader import Loader, datasets, transforms

    paths = sorted(map(str, Path(folder).glob("*/*")))[:files]
    dataset = datasets.ImageList(paths, [0] * files, transform=transforms.CenterCrop(8))
    with Loader(dataset, BATCH_SIZE, num_workers=WORKERS, jpeg_index=index) as loader:
        for _ in loader:
            pass
