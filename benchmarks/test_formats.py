"""The photographs saved again in other formats. A new case is one row of FORMATS."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

from benchmarks.corpus import collages, lay_out
from benchmarks.race import race
from benchmarks.recipes import FIRST_VISIT, NO_INDEX, RECIPES, STOCK, WARM

PHOTOGRAPHS = 300


@dataclass(frozen=True)
class Format:
    save_options: Mapping  # Pillow's
    targets: Mapping  # for each contender, how many times as fast as stock it must be
    decoders: Mapping  # for each contender, the decoders that may read its images
    recipe: str = "train"
    as_collages: bool = False  # of 2040×1356 pixels
    index_percent: float | None = None  # of the images' bytes, at most


FORMATS = {
    "progressive JPEG": Format(
        {"format": "JPEG", "quality": 90, "progressive": True},
        targets={WARM: 6, FIRST_VISIT: 3},
        decoders={WARM: ["jpeg_indexed"], FIRST_VISIT: ["jpeg_first_visit"]},
        index_percent=8,
    ),
    # A crop of the full height does without the index.
    "PNG": Format(
        {"format": "PNG"},
        targets={WARM: 4, NO_INDEX: 4},
        decoders={WARM: ["png_indexed", "png"], NO_INDEX: ["png"]},
    ),
    "PNG, 2040×1356": Format(
        {"format": "PNG"},
        targets={WARM: 10},
        decoders={WARM: ["png_indexed"]},
        recipe="patch",
        as_collages=True,
        index_percent=15,
    ),
    "WebP": Format({"format": "WEBP", "quality": 85}, targets={WARM: 2}, decoders={WARM: ["webp"]}),
}


def saved_again(originals, folder, row):
    chosen = originals[:: max(len(originals) // PHOTOGRAPHS, 1)][:PHOTOGRAPHS]
    images = collages(chosen) if row.as_collages else map(Image.open, chosen)
    paths = []
    for number, image in enumerate(images):
        paths.append(folder / f"original-{number}")
        with image:
            image.convert("RGB").save(paths[-1], **row.save_options)
    return paths


@pytest.mark.parametrize("name", FORMATS)
def test_format(name, originals, effort, report):
    row = FORMATS[name]
    # Not pytest's temporary folder, which would keep gigabytes from earlier runs.
    with tempfile.TemporaryDirectory(prefix="fastloader-bench-") as scratch:
        files = saved_again(originals, Path(scratch), row)
        corpus = lay_out(files, Path(scratch), effort.files, distinct=FIRST_VISIT in row.targets)
        results = race({STOCK, *row.targets}, row.recipe, corpus, effort)
        if row.index_percent:
            what = f"{name}: index on disk / the images' bytes"
            report.add_target(what, corpus.index_percent(), at_most=row.index_percent, unit="%")

    report.add_race(f"{row.recipe}, {name}", results)
    for contender, times in row.targets.items():
        figures = results[contender]
        ratio = figures["images_a_second"] / results[STOCK]["images_a_second"]
        report.add_target(f"{name}: {contender} / {STOCK}", ratio, at_least=times, unit="×")
        assert figures["max_error"] < RECIPES[row.recipe].max_error, contender
        used = {key for key, count in figures["stats"].items() if count and "decoded/" in key}
        allowed = {f"decoded/{decoder}" for decoder in row.decoders[contender]}
        assert set() < used <= allowed, f"{contender} is mislabelled"
