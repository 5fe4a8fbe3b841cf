"""What draft=True gains on 12-megapixel photographs, and what it does to their pixels."""

import numpy as np

from benchmarks.corpus import lay_out
from benchmarks.race import race
from benchmarks.recipes import DRAFT, EXACT
from examples.demo import landscape

PHOTOGRAPHS = 6


def test_draft(effort, report, tmp_path):
    rng = np.random.default_rng(0)
    originals = [tmp_path / f"{number}.jpg" for number in range(PHOTOGRAPHS)]
    for path in originals:
        landscape(rng, 4000, 3000).save(path, quality=90, subsampling="4:2:0")
    corpus = lay_out(originals, tmp_path, effort.files, distinct=False)

    results = race([EXACT, DRAFT], "train", corpus, effort)

    report.add_race("train, 12 megapixels", results)
    assert results[DRAFT]["max_error"] > 0, "draft=True changed nothing"
