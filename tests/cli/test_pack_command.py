"""`fastloader pack`."""

import fcntl
import io
import json
import os
import shutil
import signal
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
from helpers import ROOT, photograph
from PIL import Image, ImageOps
from shard_server import Server, serving, tar_of

from fastloader import datasets

SMALL = ("--shard-samples", 5)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def packed(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("packed")
    assert run("pack", folder, out, *SMALL).status == 0
    return out


def test_other_readers_find_the_original_bytes_shuffled(folder, packed, tmp_path):
    samples = packed_samples(packed)
    origins = [sample["source.txt"].decode() for sample in samples]
    assert (
        origins != sorted(origins) == sorted(str(p.relative_to(folder)) for p in folder.glob("*/*"))
    )
    for sample, origin in zip(samples, origins, strict=True):
        assert sample["jpg"] == (folder / origin).read_bytes()
        assert ["cat", "dog", "owl"][int(sample["cls"])] == origin[:3]
    done = subprocess.run(
        ["tar", "xf", packed / "shard-000001.tar"], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert (tmp_path / "000000005.jpg").read_bytes() == samples[5]["jpg"]


def test_the_shards_are_the_same_dataset(folder, packed):
    summary = run_json("pack", folder, packed, *SMALL)
    assert (summary["shards"], summary["shards_kept"]) == (5, 5)
    assert len(datasets.WebDataset(summary["pattern"], fields=summary["fields"])) == 24
    before, after = run_json("check", folder), run_json("check", packed)
    assert {**before, "source": ""} == {**after, "source": ""}


def test_only_the_seed_changes_the_bytes(folder, packed, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "moved", copy_function=shutil.copy)
    run("pack", moved, tmp_path / "same", *SMALL, "--workers", 1)
    run("pack", moved, tmp_path / "other", *SMALL, "--seed", 1)
    for shard in packed.glob("*.tar"):
        assert (tmp_path / "same" / shard.name).read_bytes() == shard.read_bytes()
        assert (tmp_path / "other" / shard.name).read_bytes() != shard.read_bytes()


def test_shrinking_keeps_what_an_image_means(tmp_path):
    source, large, exif = tmp_path / "source", photograph(120, 60), Image.Exif()
    source.mkdir()
    exif[0x0112] = 6
    clear = large.convert("RGBA")
    clear.putalpha(Image.linear_gradient("L").resize(large.size).point(lambda v: 255 * (v > 127)))
    photograph(40, 20).save(source / "small.jpg")
    large.save(source / "turned.jpg", exif=exif, icc_profile=b"profile")
    large.save(source / "turned.png", exif=exif)
    large.convert("L").save(source / "grey.jpg")
    large.convert("CMYK").save(source / "cmyk.jpg")
    clear.save(source / "alpha.png")
    clear.convert("LA").save(source / "grey-alpha.png")
    large.convert("P").save(source / "palette.png", transparency=0)
    Image.fromarray(np.full((60, 120), 40000, np.uint16)).save(source / "wide.png")
    assert run_json("pack", source, tmp_path / "out", "--max-side", 40)["resized"] == 8
    files = {}
    for sample in packed_samples(tmp_path / "out"):
        origin = sample.pop("source.txt").decode()
        files[origin] = sample[origin[-3:]]
    images = {name: Image.open(io.BytesIO(data)) for name, data in files.items()}

    assert files["small.jpg"] == (source / "small.jpg").read_bytes()
    assert {image.size for image in images.values()} == {(40, 20)}
    modes = {"grey.jpg": "L", "alpha.png": "RGBA", "grey-alpha.png": "LA", "palette.png": "RGBA"}
    assert {name: images[name].mode for name in modes} == modes
    assert images["turned.jpg"].info["icc_profile"] == b"profile"
    assert np.all(np.asarray(images.pop("wide.png")) == 40000)
    assert images["alpha.png"].getchannel("A").getextrema() == (0, 255)
    for name, image in images.items():
        upright = ImageOps.exif_transpose(image).convert("RGB")
        expected = ImageOps.exif_transpose(Image.open(source / name)).convert("RGB")
        assert (upright.width < upright.height) == name.startswith("turned")
        difference = np.asarray(upright, int) - np.asarray(expected.resize(upright.size))
        assert np.abs(difference).mean() < 10, name

    run("pack", source, tmp_path / "low", "--max-side", 40, "--quality", 10)
    low = {sample["source.txt"].decode(): sample for sample in packed_samples(tmp_path / "low")}
    assert len(low["grey.jpg"]["jpg"]) < len(files["grey.jpg"])
    assert "jpg" in low["turned.png"] and "png" in low["alpha.png"]


def test_a_lists_other_columns_are_kept(tmp_path):
    for name in "a", "b":
        write(tmp_path / f"{name}.jpg", jpeg())
    listing = tmp_path / "list.csv"
    listing.write_text('file;label;caption\na.jpg;zebra;"café; 007"\nb.jpg;ant;\n', "utf-8")
    run("pack", listing, tmp_path / "out")
    found = {
        s["source.txt"]: (s["cls"], json.loads(s["json"])) for s in packed_samples(tmp_path / "out")
    }
    assert found == {b"a.jpg": (b"1", {"caption": "café; 007"}), b"b.jpg": (b"0", {"caption": ""})}
    assert [row["name"] for row in run_json("check", tmp_path / "out")["classes"]] == [
        "ant",
        "zebra",
    ]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tars_members_are_kept(tmp_path, mode):
    mask = image_bytes(Image.new("L", (48, 32)), "PNG")
    samples = [
        {"jpg": jpeg(i), "mask.png": mask, "pkl": bytes([i]), "cls": b"%d" % i} for i in range(7)
    ]
    # Both shards have the same keys.
    for shard, part in enumerate([samples[:4], samples[4:]]):
        members = {f"{i}.{name}": data for i, s in enumerate(part) for name, data in s.items()}
        write_tar(tmp_path / f"{shard}.tar", members, mode)
    out = tmp_path / "out"
    command = "pack", tmp_path / "{0..1}.tar", out, "--shard-samples", 2
    run(*command)
    found = sorted(packed_samples(out), key=lambda sample: sample["cls"])
    assert [{name: sample[name] for name in samples[0]} for sample in found] == samples
    whole = contents(out)
    (out / "shard-000002.tar").unlink()
    assert run_json(*command)["shards_kept"] == 2
    assert contents(out) == whole
    assert "but not their mask.png" in run(*command, "--overwrite", "--max-side", 9).err


def test_broken_samples_stop_it_unless_allowed(folder, tmp_path):
    source, out = shutil.copytree(folder, tmp_path / "source"), tmp_path / "out"
    cut = write(source / "dog/cut.jpg", jpeg()[:-200])
    assert str(cut) in refusal("pack", source, out, *SMALL, status=1)
    summary = run_json("pack", source, out, *SMALL, "--max-broken", 1)
    assert (summary["samples"], [sample["name"] for sample in summary["broken"]]) == (
        24,
        [str(cut)],
    )
    whole = contents(out)
    for lost in range(5):
        (out / f"shard-00000{lost}.tar").write_bytes(b"")
        run("pack", source, out, *SMALL, "--max-broken", 1)
        assert contents(out) == whole


def test_it_resumes_after_kill_9(folder, packed, tmp_path):
    script = """
import os, sys
from fastloader._cli import main
from fastloader._cli.packing import packer
entries, PID = packer.tar_entries, os.getpid()
packer.tar_entries = lambda key, rest: entries(key, rest) if int(key) < 13 else os.kill(PID, 9)
main()
"""
    command = ["pack", folder, tmp_path, *map(str, SMALL)]
    assert (
        subprocess.run([sys.executable, "-c", script, *command], cwd=ROOT).returncode
        == -signal.SIGKILL
    )
    left = contents(tmp_path)
    assert len(left.pop(".shard-000002.tar.partial")) > 0
    assert sorted(left) == ["fastloader-pack.json", "shard-000000.tar", "shard-000001.tar"]
    assert "lacks some of its shards" in refusal("check", tmp_path)
    assert run_json(*command)["shards_kept"] == 2
    assert contents(tmp_path) == contents(packed)


def test_it_resumes_after_a_full_disk(folder, packed, tmp_path):
    """Writes to /dev/full fail as those to a full disk do."""
    command = "pack", folder, tmp_path, *SMALL
    run(*command)
    for number in 3, 4:
        (tmp_path / f"shard-00000{number}.tar").unlink()
    (tmp_path / ".shard-000003.tar.partial").symlink_to("/dev/full")
    assert "shard-000003.tar: No space left on device" in refusal(*command, status=1)
    assert sorted(contents(tmp_path)) == sorted(contents(packed))[:4]
    assert run_json(*command)["shards_kept"] == 3
    assert contents(tmp_path) == contents(packed)


def test_a_stream_that_broke_off_loses_and_repeats_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("fastloader.datasets._shards.schedule.DEFAULT_BUFFER", 30)
    options = "--shard-samples", 2, "--workers", 1
    with serving(Server()) as server:
        image = jpeg(size=(8, 8))
        files = {f"{i}.tar": tar_of(range(30 * i, 30 * i + 30), lambda _: image) for i in range(3)}
        url = server.url + "/{0..2}.tar"
        server.files.update({**files, "1.tar": files["1.tar"][:30000]})
        refusal("pack", url, tmp_path / "out", *options, status=1)
        written = len(list(tmp_path.glob("out/*.tar")))
        server.files.update(files)
        assert 0 < run_json("pack", url, tmp_path / "out", *options)["shards_kept"] < written
        run("pack", url, tmp_path / "at-once", *options)
    assert contents(tmp_path / "out") == contents(tmp_path / "at-once")


def test_other_options_or_a_changed_source_are_refused(folder, tmp_path):
    source, out = shutil.copytree(folder, tmp_path / "source"), tmp_path / "out"
    run("pack", source, out, *SMALL)
    write(out / "notes.txt", b"mine")
    before = contents(out)
    assert "with --shard-samples 5" in refusal("pack", source, out)
    assert "with --seed 0" in refusal("pack", source, out, *SMALL, "--seed", 1)
    assert "without --max-side" in refusal("pack", source, out, *SMALL, "--max-side", 9)
    write(source / "cat/00.jpg", jpeg())
    assert "have changed" in refusal("pack", source, out, *SMALL)
    assert "own shards" in refusal("pack", out / "*.tar", out, "--overwrite")
    assert "outside SOURCE" in refusal("pack", source, source / "shards")
    assert contents(out) == before
    assert run("pack", source, out, "--overwrite").status == 0
    assert sorted(contents(out)) == ["fastloader-pack.json", "notes.txt", "shard-000000.tar"]


def test_foreign_shards_and_a_running_pack_are_left_alone(folder, tmp_path):
    write(tmp_path / "shard-000000.tar", b"theirs")
    assert "--overwrite" in refusal("pack", folder, tmp_path)
    descriptor = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert "another" in refusal("pack", folder, tmp_path, "--overwrite", status=1)
    os.close(descriptor)
    assert contents(tmp_path) == {"shard-000000.tar": b"theirs"}


def test_a_manifest_of_version_1_is_read(tmp_path):
    pinned = (ROOT / "tests/stored/pack-v1.json").read_bytes()
    png = image_bytes(photograph(4, 3), "PNG")
    write_tar(tmp_path / "shard-000000.tar", {"0.png": png, "0.cls": b"1"})
    manifest = write(tmp_path / "fastloader-pack.json", pinned)
    classes = run_json("check", tmp_path)["classes"]
    assert [(row["name"], row["count"]) for row in classes] == [("blue", 0), ("red", 1)]
    write(manifest, pinned.replace(b'"version": 1', b'"version": 2'))
    assert "version 2" in refusal("check", tmp_path)
    write(manifest, pinned[:-20])
    assert "damaged" in refusal("check", tmp_path)
