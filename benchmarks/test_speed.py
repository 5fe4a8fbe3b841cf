"""Every recipe, against the peers that its targets name."""

import pytest

from benchmarks.race import race
from benchmarks.recipes import FIRST_VISIT, FULL_INDEX, NO_INDEX, RECIPES, STOCK, Target

# What a contender must not have used while it was timed. Those not listed have a warm index.
FOREIGN_DECODERS = {
    NO_INDEX: ["jpeg_indexed", "jpeg_first_visit"],
    FIRST_VISIT: ["jpeg_indexed", "jpeg"],
}


@pytest.mark.parametrize("name", RECIPES)
def test_recipe(name, corpus, effort, report):
    recipe = RECIPES[name]
    contenders = {STOCK, *recipe.also}
    for target in recipe.targets:
        contenders.update([target.contender, *target.against])

    results = race(contenders, name, corpus, effort)

    report.add_race(name, results)
    for target in recipe.targets:
        rivals = "the fastest peer" if len(target.against) > 1 else target.against[0]
        what = f"{name}: {target.contender} / {rivals}"
        report.add_target(what, ratio(target, results), at_least=target.times, unit="×")
    for contender, figures in results.items():
        if contender.startswith("fastloader"):
            assert figures["max_error"] < recipe.max_error, contender
            for decoder in FOREIGN_DECODERS.get(contender, ["jpeg_first_visit", "jpeg"]):
                assert figures["stats"][f"decoded/{decoder}"] == 0, f"{contender} is mislabelled"


def ratio(target, results):
    figures = [results[name] for name in (target.contender, *target.against)]
    if None in figures:
        return None
    ours, *rivals = (each["images_a_second"] for each in figures)
    return ours / max(rivals)


def test_full_index(corpus, effort, report):
    """A stream that is read once must cost no more than it does without an index."""
    results = race([NO_INDEX, FULL_INDEX], "train", corpus, effort)
    report.add_race("train, files read once", results)
    speed = ratio(Target(FULL_INDEX, 0.95, against=[NO_INDEX]), results)
    report.add_target(f"train: {FULL_INDEX} / {NO_INDEX}", speed, at_least=0.95, unit="×")
    stats = results[FULL_INDEX]["stats"]
    assert stats["decoded/jpeg"] > stats["samples"] / 2 and not stats["decoded/jpeg_indexed"]


def test_index_size(corpus, report):
    share = corpus.index_percent()
    report.add_target("index on disk / the images' bytes", share, at_most=3.5, unit="%")
