"""`fastloader check`."""

import json
import os

import numpy as np
import pytest
from command_helpers import image_bytes, jpeg, refusal, run, run_json, write
from helpers import ROOT, photograph
from PIL import Image

PINNED_REPORT = ROOT / "tests/stored/report-v1.json"


def names(entries):
    return sorted(os.path.basename(entry) for entry in entries)


def test_the_figures_are_those_of_pillows_pixels(folder):
    images = [np.asarray(Image.open(path)) for path in folder.glob("*/*.jpg")]
    pixels = np.concatenate([image.reshape(-1, 3) for image in images]) / 255
    report = run_json("check", folder)
    assert report["mean"] == pytest.approx(pixels.mean(axis=0), abs=1e-6)
    assert report["std"] == pytest.approx(pixels.std(axis=0), abs=1e-6)
    widths = sorted(image.shape[1] for image in images)
    assert [report["width"][key] for key in ("min", "median", "max")] == [
        widths[i] for i in (0, 11, 23)
    ]
    assert [tuple(row.values()) for row in report["classes"]] == [
        (0, "cat", 8),
        (1, "dog", 8),
        (2, "owl", 8),
    ]
    assert (report["samples"], report["broken"], report["odd"]) == (24, [], {})
    assert report == run_json("check", folder, "--workers", 1)


def test_damage_is_seen_wherever_it_is(tmp_path):
    for kind, options in {"baseline": {}, "progressive": {"progressive": True}}.items():
        data = jpeg(size=(200, 160), quality=95, **options)
        for tenth in range(2, 10):
            at = len(data) * tenth // 10
            write(tmp_path / f"{kind}-cut-{tenth}.jpg", data[:at])
            write(tmp_path / f"{kind}-mended-{tenth}.jpg", data[:at] + b"\xff\xd9")
            write(tmp_path / f"{kind}-gap-{tenth}.jpg", data[:at] + data[at + 300 :])
            write(tmp_path / f"{kind}-twice-{tenth}.jpg", data[:at] + data[at - 300 :])
    # By chance this one is a valid JPEG again, as djpeg agrees. The format has no checksum.
    (tmp_path / "progressive-gap-8.jpg").unlink()
    png = image_bytes(photograph(40, 30), "PNG")
    write(tmp_path / "checksum.png", png[:-13] + bytes([png[-13] ^ 1]) + png[-12:])
    frames = [photograph(40, 30, seed) for seed in range(3)]
    gif = image_bytes(frames[0], "GIF", save_all=True, append_images=frames[1:])
    write(tmp_path / "last-frame.gif", gif[:-200])
    write(tmp_path / "empty.jpg", b"")
    write(tmp_path / "page.jpg", b"<html>")
    (tmp_path / "dangling.jpg").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.jpg")
    report = run_json("check", tmp_path, status=1)
    assert names(sample["name"] for sample in report["broken"]) == names(tmp_path.iterdir())
    assert run("check", tmp_path, "--max-broken", report["samples"]).status == 0
    assert run("check", tmp_path, "--max-broken", report["samples"] - 1).status == 1


def test_sloppy_and_extreme_files_are_not_broken(tmp_path):
    data = jpeg()
    write(tmp_path / "padded.jpg", data[:-2] + b"\1\2\3" + data[-2:])
    write(tmp_path / "zeros.jpg", data[:-2] + bytes(500) + data[-2:])
    write(tmp_path / "trailer.jpg", data + b"a video follows \xff\xda")
    write(tmp_path / "late-comment.jpg", data[:-2] + b"\xff\xfe\0\4hi" + data[-2:])
    noise = np.random.default_rng(0).integers(0, 2, (64, 64, 3), np.uint8) * 255
    for i, image in enumerate([Image.fromarray(noise), Image.new("RGB", (400, 400))]):
        for quality in 1, 100:
            for option in "optimize", "progressive", "keep_rgb":
                image.save(tmp_path / f"{i}-{quality}-{option}.jpg", quality=quality, **{option: 1})
    assert run_json("check", tmp_path)["broken"] == []


def test_of_published_jpegs_only_the_one_of_12_bits_is_broken(shared_data):
    report = run_json("check", shared_data / "formats/jpeg", "--label", "none", status=1)
    assert names(sample["name"] for sample in report["broken"]) == ["testorig12.jpg"]


def test_odd_files_are_listed_and_pass(tmp_path):
    image, exif = photograph(40, 30), Image.Exif()
    exif[0x0112] = 6
    image.save(tmp_path / "plain.jpg")
    image.save(tmp_path / "rotated.jpg", exif=exif)
    image.save(tmp_path / "progressive.jpg", progressive=True)
    image.save(tmp_path / "misnamed.jpg", "PNG")
    image.save(tmp_path / "pillow.bmp")
    for name, mode in {"cmyk.jpg": "CMYK", "grey.jpg": "L", "palette.png": "P"}.items():
        image.convert(mode).save(tmp_path / name)
    image.convert("RGBA").save(tmp_path / "transparent.png")
    odd = run_json("check", tmp_path)["odd"]
    assert {kind: names(found["names"]) for kind, found in odd.items()} == {
        path.stem: [path.name] for path in tmp_path.iterdir() if path.stem != "plain"
    }


def test_16_bits_are_scaled_as_the_datasets_do(tmp_path):
    Image.fromarray(np.full((8, 8), 257 * 51, np.uint16)).save(tmp_path / "wide.png")
    report = run_json("check", tmp_path)
    assert report["mean"] == [0.2] * 3
    assert "wide" in report["odd"] and "grey" not in report["odd"]


@pytest.fixture
def split(folder, tmp_path):
    """Without cats, and with two images of `folder` in other files."""
    val = tmp_path / "val"
    write(val / "dog/copy.jpg", (folder / "dog/01.jpg").read_bytes() + b"trailer")
    write(val / "owl/lossless.png", image_bytes(Image.open(folder / "owl/02.jpg"), "PNG"))
    write(val / "owl/new.jpg", jpeg(99))
    return val


def test_against_finds_duplicates_and_drift(folder, split, tmp_path):
    against = run_json("check", split, "--against", folder)["against"]
    assert against["duplicates"] == {
        "count": 2,
        "pairs": [
            [str(split / "dog/copy.jpg"), str(folder / "dog/01.jpg")],
            [str(split / "owl/lossless.png"), str(folder / "owl/02.jpg")],
        ],
    }
    assert against["drift"]["classes"] == pytest.approx(1 / 3, abs=1e-5)
    assert against["classes_only_there"] == ["cat"]
    assert against["classes_renumbered"] == ["dog", "owl"]
    saved = tmp_path / "train.json"
    assert run("check", folder, "--save", saved).status == 0
    assert run_json("check", split, "--against", saved)["against"] == against
    itself = run_json("check", folder, "--against", saved, "--max-drift", 0)["against"]
    assert set(itself["drift"].values()) == {0}

    largest = max(against["drift"].values())
    for option, limit, status in (
        ("--max-duplicates", 1, 1),
        ("--max-duplicates", 2, 0),
        ("--max-drift", largest - 0.001, 1),
        ("--max-drift", largest, 0),
    ):
        result = run("check", split, "--against", saved, option, limit)
        assert (result.status, option in result.out) == (status, bool(status))


def test_drift_in_colour_and_size(tmp_path):
    for name, levels, width in ("a", (0, 102), 10), ("b", (51, 153), 20):
        for level in levels:
            write(
                tmp_path / name / f"{level}.png",
                image_bytes(Image.new("L", (width, 9), level), "PNG"),
            )
    drift = run_json("check", tmp_path / "a", "--against", tmp_path / "b")["against"]["drift"]
    assert drift == {"mean": 1, "std": 0, "width": 1, "height": 0}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_redirected_json_serves_for_drift(folder, tmp_path, encoding):
    saved = write(tmp_path / "out.txt", run("check", folder, "--json").out.encode(encoding))
    against = run_json("check", folder, "--against", saved, "--max-drift", 0)["against"]
    assert against["duplicates"] is None
    assert "--save" in refusal("check", folder, "--against", saved, "--max-duplicates", 0)


def test_a_report_of_version_1_is_read(tmp_path):
    write(tmp_path / "red/same.png", image_bytes(Image.new("RGB", (4, 3), "red"), "PNG"))
    against = run_json("check", tmp_path, "--against", PINNED_REPORT)["against"]
    assert against["duplicates"]["pairs"] == [[str(tmp_path / "red/same.png"), "train/red/a.png"]]
    assert (against["classes_only_there"], against["drift"]["classes"]) == (["blue"], 0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "coco"}, "not a report"),
        ({"mean": [1, 2]}, "'mean'"),
        ({"std": None}, "damaged"),
        ({"width": {"counts": {}, "median": 1}}, "'width'"),
        ({"classes": [{"label": 0}]}, "lacks 'name'"),
        ({"roster": {"digests": "", "names": "AAAA"}}, "damaged"),
        ({"roster": {"digests": "AAAAAAAAAAA=", "names": ""}}, "'roster'"),
    ],
)
def test_a_wrong_report_is_refused(folder, tmp_path, change, message):
    report = tmp_path / "report.json"
    report.write_text(json.dumps({**json.loads(PINNED_REPORT.read_text()), **change}))
    assert message in refusal("check", folder, "--against", report)


def test_names_print_as_text(tmp_path):
    write(tmp_path / "[bold]\x1b[2J" / "good.jpg", jpeg())
    write(tmp_path / "[bold]\x1b[2J" / os.fsdecode(b"two\nlines\xff.jpg"), b"")
    result = run("check", tmp_path, "--save", tmp_path / "report.json")
    assert "\x1b" not in result.out
    assert r"[bold]\x1b[2J/two\nlines\xff.jpg: cannot identify" in result.out
    (broken,) = run_json("check", tmp_path, status=1)["broken"]
    assert os.path.exists(broken["name"])
