"""The photographs saved again in other formats. A new case is one row of FORMATS."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

from benchmarks.corpus import lay_out
from benchmarks.race import race
from benchmarks.recipes import FIRST_VISIT, RECIPES, STOCK, WARM

PHOTOGRAPHS = 300


@dataclass(frozen=True)
class Format:
    save_options: Mapping  # Pillow's
    targets: Mapping  # for each contender, how many times as fast as stock it must be
    decoders: Mapping  # for each contender, the decoder that must read every image
    recipe: str = "train"


FORMATS = {
    "progressive JPEG": Format(
        {"format": "JPEG", "quality": 90, "progressive": True},
        targets={WARM: 6, FIRST_VISIT: 3},
        decoders={WARM: "jpeg_indexed", FIRST_VISIT: "jpeg_first_visit"},
    ),
}


def saved_again(originals, folder, options):
    chosen = originals[:: max(len(originals) // PHOTOGRAPHS, 1)][:PHOTOGRAPHS]
    paths = [folder / f"original-{number}" for number in range(len(chosen))]
    for original, path in zip(chosen, paths, strict=True):
        with Image.open(original) as image:
            image.convert("RGB").save(path, **options)
    return paths


@pytest.mark.parametrize("name", FORMATS)
def test_format(name, originals, effort, report):
    row = FORMATS[name]
    # Not pytest's temporary folder, which would keep gigabytes from earlier runs.
    with tempfile.TemporaryDirectory(prefix="fastloader-bench-") as scratch:
        files = saved_again(originals, Path(scratch), row.save_options)
        corpus = lay_out(files, Path(scratch), effort.files, distinct=FIRST_VISIT in row.targets)
        results = race({STOCK, *row.targets}, row.recipe, corpus, effort)

    report.add_race(f"{row.recipe}, {name}", results)
    for contender, times in row.targets.items():
        figures = results[contender]
        ratio = figures["images_a_second"] / results[STOCK]["images_a_second"]
        report.add_target(f"{name}: {contender} / {STOCK}", ratio, at_least=times, unit="×")
        assert figures["max_error"] < RECIPES[row.recipe].max_error, contender
        used = {key for key, count in figures["stats"].items() if count and "decoded/" in key}
        assert used == {f"decoded/{row.decoders[contender]}"}, f"{contender} is mislabelled"
