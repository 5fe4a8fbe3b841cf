"""`fastloader bench`. What it measures here is not judged, since tests share their cores."""

import itertools
import shutil

import pytest
from command_helpers import refusal, run, run_json, write

from fastloader._cli import timing
from fastloader._cli.bench import best_row

QUICK = ("--seconds", 0, "--batch-size", 4)


def test_it_sweeps_both_loaders_and_plots_a_name_as_text(folder, tmp_path):
    source = shutil.copytree(folder, tmp_path / "$\\frac$ <b>\x1b")
    plot = tmp_path / "plot.svg"
    result = run_json("bench", source, *QUICK, "--workers", "2,0", "--plot", plot)
    assert [row["workers"] for row in result["rates"]] == [0, 2]
    assert all(row["fastloader"] > 0 and row["torch"] > 0 for row in result["rates"])
    assert (result["route"], result["torch_transforms"]) == ("native", "torchvision")
    assert result["best"] in result["rates"]
    assert r"$\frac$ &lt;b&gt;\x1b" in plot.read_text()


def test_a_broken_sample_is_left_out_of_both(folder, tmp_path):
    source = shutil.copytree(folder, tmp_path / "source")
    write(source / "cat/empty.jpg", b"")
    result = run("bench", source, *QUICK, "--workers", 0, "--batch-size", 25, "--transform", "eval")
    assert result.status == 0
    assert "leaving out 1 broken sample" in result.err
    assert "24 samples" in result.out and "Best: num_workers=0" in result.out
    assert "torch's best" in result.out


def test_images_that_cannot_be_stacked_give_one_line(folder):
    assert "size" in refusal("bench", folder, *QUICK, "--transform", "none", status=1)


def test_the_best_is_the_fewest_workers_near_the_top():
    rows = [{"workers": 2**i, "fastloader": rate} for i, rate in enumerate([50, 94, 96, 100, 70])]
    assert best_row(rows)["workers"] == 4


def test_batches_made_during_the_start_do_not_count(monkeypatch):
    now = 0

    def four_workers_at_one_batch_a_second():
        nonlocal now
        yield from [range(10)] * 8
        for batch in itertools.count():
            now += batch % 4 == 0
            yield range(10)

    monkeypatch.setattr(timing, "perf_counter", lambda: now)
    assert timing._rate(four_workers_at_one_batch_a_second(), 4, 2.5) == pytest.approx(40)
