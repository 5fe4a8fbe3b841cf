"""What the command takes as SOURCE, and how it refuses the rest."""

import contextlib
import io
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from command_helpers import (
    image_bytes,
    jpeg,
    packed_samples,
    refusal,
    run,
    run_json,
    write,
    write_tar,
)
from helpers import photograph
from PIL import Image
from sample_files import write_tfrecord
from shard_server import Server, serving

IMAGES = [jpeg(seed) for seed in range(6)]
PIXELS = np.stack([np.asarray(Image.open(io.BytesIO(data))) for data in IMAGES])
LABELS = [0, 1, 1, 2, 2, 2]
TEXTS = [f"text {i}" for i in range(6)]
MEMBERS = {
    f"{i}.{name}": data
    for i in range(6)
    for name, data in {"jpg": IMAGES[i], "cls": b"%d" % LABELS[i]}.items()
}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def class_folders(root):
    for i, data in enumerate(IMAGES):
        write(root / f"data/c{LABELS[i]}/{i}.jpg", data)
    return ["data"]


def listing(root):
    class_folders(root)
    (root / "list.txt").write_text("".join(f"c{n}/{i}.jpg {n}\n" for i, n in enumerate(LABELS)))
    return ["list.txt", "--root", "data"]


def tar_folder(root):
    (root / "data").mkdir()
    members = list(MEMBERS.items())
    write_tar(root / "data/a-0.tar", dict(members[:4]))
    write_tar(root / "data/a-1.tar", dict(members[4:]))
    return ["data"]


def tar_pattern(root):
    return tar_folder(root) and ["data/a-{0..1}.tar"]


def expanded_by_a_shell(root):
    return tar_folder(root) and ["data/a-0.tar", "data/a-1.tar"]


def gzip_without_a_suffix(root):
    return [write_tar(root / "data", MEMBERS, "w:gz")]


def hugging_face_table():
    import datasets

    features = {
        "picture": datasets.Image(),
        "label": datasets.ClassLabel(names=["c0", "c1", "c2"]),
        "text": datasets.Value("string"),
    }
    columns = {
        "picture": [{"bytes": b, "path": None} for b in IMAGES],
        "label": LABELS,
        "text": TEXTS,
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def parquet(root):
    hugging_face_table().to_parquet(root / "a.parquet")
    return ["a.parquet"]


def saved_to_disk(root):
    table = hugging_face_table().shuffle(seed=0).with_format("numpy", ["label"])
    table.save_to_disk(root / "saved", num_shards=2)
    return ["saved"]


def hdf5(root):
    import h5py

    with h5py.File(root / "a.h5", "w") as file:
        file.update({"x": PIXELS, "y": LABELS, "text": TEXTS, "names": ["a", "b", "c"]})
    return ["a.h5"]


def lmdb(root):
    import lmdb

    with lmdb.open(str(root / "db")) as database, database.begin(write=True) as transaction:
        for i, data in enumerate(IMAGES):
            transaction.put(b"image-%09d" % (i + 1), data)
            transaction.put(b"label-%09d" % (i + 1), b"%d" % LABELS[i])
            transaction.put(b"text-%09d" % (i + 1), TEXTS[i].encode())
    return ["db"]


def npy(root):
    np.save(root / "x.npy", PIXELS.transpose(0, 3, 1, 2))
    np.save(root / "y.npy", LABELS)
    return ["x.npy", "--label", "y.npy"]


def assert_is_the_data(report):
    assert report["mean"] == pytest.approx(PIXELS.mean(axis=(0, 1, 2)) / 255, abs=1e-6)
    assert [(row["label"], row["count"]) for row in report["classes"]] == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.parametrize(
    "make",
    [
        class_folders,
        listing,
        tar_folder,
        tar_pattern,
        expanded_by_a_shell,
        gzip_without_a_suffix,
        parquet,
        saved_to_disk,
        hdf5,
        lmdb,
        npy,
    ],
)
def test_every_command_reads_it(tmp_path, make):
    source = make(tmp_path)
    report = run_json("check", *source)
    assert_is_the_data(report)
    names = [row["name"] for row in report["classes"]]
    has_names = make in (class_folders, parquet, saved_to_disk)
    assert names == (["c0", "c1", "c2"] if has_names else [None] * 3)

    labels = [sample["labels"] for sample in run_json("preview", *source)["samples"]]
    assert sorted(labels) == [[names[label] or str(label)] for label in LABELS]

    options = source[1:] if make in (listing, npy) else []
    assert run("pack", *source[: len(source) - len(options)], "out", *options).status == 0
    after = run_json("check", "out")
    assert_is_the_data(after)
    assert after["classes"] == report["classes"]
    if make in (parquet, saved_to_disk, hdf5, lmdb):
        texts = [
            json.loads(sample["json"]).popitem()[1] for sample in packed_samples(tmp_path / "out")
        ]
        assert sorted(texts) == TEXTS


def test_tfrecord_files(tmp_path):
    file = write_tfrecord(tmp_path / "a.tfrecord", 100)
    assert run("pack", file, "out").status == 0
    report = run_json("check", "out", "--against", file, "--max-drift", 0)
    assert (report["against"]["duplicates"]["count"], len(report["classes"])) == (100, 10)
    assert all("id" in json.loads(sample["json"]) for sample in packed_samples(tmp_path / "out"))
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    (broken,) = run_json("check", write(tmp_path / "flipped", data), status=1)["broken"]
    assert "checksum" in broken["error"]


def test_a_url_is_read_and_its_password_is_not_shown(tmp_path):
    with serving(Server()) as server:
        server.files["a.tar"] = write_tar(tmp_path / "a.tar", MEMBERS).read_bytes()
        url = f"{server.url}/a.tar?token=hunter2".replace("://", "://me:hunter2@")
        results = [
            run("check", url, "--save", "report.json"),
            run("pack", url, "out"),
            run("preview", url),
            run("bench", url, "--workers", 1, "--seconds", 0),
            run("check", url.replace("a.tar", "b.tar")),
            run("check", url.replace("a.tar", "b.parquet")),
        ]
    assert [result.status for result in results] == [0, 0, 0, 0, 2, 2]
    assert_is_the_data(run_json("check", "out"))
    stored = [path.read_bytes() for path in (tmp_path / "report.json", *tmp_path.glob("out/*"))]
    assert "hunter2" not in repr(results) + repr(stored)


def test_a_cut_off_shard_is_a_broken_sample(tmp_path):
    whole = write_tar(tmp_path / "a.tar", MEMBERS).read_bytes()
    write(tmp_path / "a.tar", whole[: whole.index(IMAGES[4]) + 100])
    report = run_json("check", "a.tar", status=1)
    assert report["samples"] - len(report["broken"]) == 4
    assert "4.jpg" in report["broken"][-1]["error"]


def test_formats_may_change_late_in_a_tar(tmp_path):
    members = {f"{i:02}.jpg": IMAGES[0] for i in range(20)}
    write_tar(tmp_path / "a.tar", {**members, "20.png": image_bytes(photograph(9, 9), "PNG")})
    assert run_json("check", "a.tar")["formats"] == {"JPEG": 20, "PNG": 1}


def test_ambiguous_fields_are_listed_with_their_option(tmp_path):
    members = {"left.jpg": IMAGES[0], "right.jpg": IMAGES[1], "fine.cls": b"7", "coarse.cls": b"3"}
    write_tar(tmp_path / "a.tar", {f"0.{name}": data for name, data in members.items()})
    assert "'left.jpg', 'right.jpg'; choose with --image" in refusal("check", "a.tar")
    command = "check", "a.tar", "--image", "right.jpg"
    assert "'fine.cls', 'coarse.cls'; choose with --label" in refusal(*command)
    assert "it has 'left.jpg', 'fine.cls'" in refusal(*command, "--label", "cls")
    report = run_json(*command, "--label", "fine.cls")
    assert report["classes"][0]["label"] == 7
    assert report["mean"] == pytest.approx(PIXELS[1].mean(axis=(0, 1)) / 255, abs=1e-6)


def test_images_beside_classes_are_not_dropped_in_silence(tmp_path):
    class_folders(tmp_path)
    write(tmp_path / "data/loose.jpg", IMAGES[0])
    assert "leaving out 1 image" in run("check", "data").err
    assert run_json("check", "data", "--label", "none")["samples"] == 7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check nowhere", "nowhere: no such file or folder"),
        ("check nowhere/*.tar", "No shard matches"),
        ("check empty", "holds no images"),
        ("check splits", "such as splits/test"),
        ("check shards", "several splits (test, train)"),
        ("check notes.txt", "--root sets that folder"),
        ("check data notes.txt", "is not a file"),
        ("check data --image jpg", "--image does not apply"),
        ("check data --label x", "--label does not apply"),
        ("check data --max-drift 0.1", "needs --against"),
        ("check data --max-broken -1", "at least 0"),
        ("check data --against nowhere", "no such file"),
        ("check data --against data --max-drift nan", "not a number"),
        ("check data --save nowhere/a.json", "no folder nowhere"),
        ("check data --jso", "unrecognized"),
        ("pack data", "OUT"),
        ("pack data notes.txt", "must be a folder"),
        ("pack data out --quality 80", "needs --max-side"),
        ("pack data out --max-side 9 --quality 101", "at most 100"),
        ("preview data --save notes.txt", "must end in .png"),
        ("preview data --transform Resise(9)", "did you mean Resize?"),
        ("preview data --transform Resize(", "--transform: "),
        ("preview data --transform Resize()", "size"),
        ("preview data --transform Resize(open('x'))", "open is neither"),
        ("preview data --transform nowhere.py:train", "No such file"),
        ("preview data --masks empty", "no image has one match"),
        ("preview data --boxes notes.txt", "not COCO's JSON"),
        ("bench data --workers 1,x", "'x' is not a whole number"),
    ],
)
def test_a_mistake_gives_one_line(tmp_path, line, message):
    class_folders(tmp_path)
    (tmp_path / "empty").mkdir()
    write(tmp_path / "notes.txt", b"some words\n")
    for split in "train", "test":
        write(tmp_path / f"splits/{split}/cat/a.jpg", IMAGES[0])
        write(tmp_path / f"shards/{split}-0.tar", b"")
    assert message in refusal(*line.split())
    assert not (tmp_path / "out").exists()


def test_on_a_terminal_without_torch(tmp_path):
    class_folders(tmp_path)
    script = """
import sys
sys.modules.update(torch=None, torchvision=None)
from fastloader._cli import main
for line in "check data", "pack data out", "preview out", "bench out --seconds 0 --workers 1":
    assert main(line.split()) == 0
"""
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", script],
        env={**os.environ, "TERM": "xterm"},
        stdout=terminal,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
    assert process.returncode == 0, shown
    for words in b"Checking", b"Packing", b"Timing", b"left out: it is not installed":
        assert words in shown


def test_a_saved_dataset_dict_is_read_by_its_splits(tmp_path):
    import datasets

    table = hugging_face_table()
    files = [{"bytes": data, "path": None} for data in (IMAGES[0], b"no image")]
    broken = datasets.Dataset.from_dict({"picture": files}).cast_column("picture", datasets.Image())
    datasets.DatasetDict(train=table, test=broken).save_to_disk("both")
    datasets.DatasetDict(train=table).save_to_disk("one")
    assert_is_the_data(run_json("check", "one"))
    assert "'train', 'test'; give one, such as both/train" in refusal("check", "both")
    report = run_json("check", "both/test", "--against", "both/train", status=1)
    assert [sample["name"] for sample in report["broken"]] == ["both/test, row 1"]
    assert report["against"]["duplicates"]["count"] == 1
    assert run_json("bench", "one", "--seconds", 0, "--workers", 0)["route"] == "native"
    next(tmp_path.glob("one/train/*.arrow")).write_bytes(b"cut")
    assert "one/train: " in refusal("check", "one")
