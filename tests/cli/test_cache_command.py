import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_helpers import main
from helpers import ROOT
from PIL import Image

import fastloader
from fastloader._io import store

COMMAND = [sys.executable, "-m", "fastloader"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTLOADER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("FASTLOADER_CACHE_BYTES", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache" / "jpeg-index"


@pytest.fixture
def photos(tmp_path):
    """40 JPEG files that can be indexed."""
    random = np.random.default_rng(0)
    for number in range(40):
        path = tmp_path / "photos" / f"class{number % 3}" / f"{number}.JPEG"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(64, 192, (96, 128, 3), np.uint8)).save(path)
    return tmp_path / "photos"


@pytest.fixture
def run(capsys):
    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


def summary(built=0, present=0, other=0, unreadable=0):
    return (
        f"{built} built, {present} already there, {other} not indexable, {unreadable} unreadable\n"
    )


def listed(run, *options):
    return json.loads(run("cache", "list", "--json", *options)[1])["jpeg_index"]


def test_building_and_clearing_report_as_json(run, photos, cache):
    counts = {"already_there": 0, "not_indexable": 0, "unreadable": 0, "not_saved": 0}
    built = json.loads(run("cache", "build", photos, "--json")[1])
    assert built == {"folder": str(cache), "built": 40, **counts}
    size = listed(run)["bytes"]
    cleared = json.loads(run("cache", "--json", "clear")[1])["jpeg_index"]
    assert cleared == {"folder": str(cache), "entries": 40, "bytes": size}


def test_help_and_version():
    def output(*arguments):
        return subprocess.check_output([*COMMAND, *arguments], cwd=ROOT, text=True)

    assert output("--version") == f"fastloader {fastloader.__version__}\n"
    assert "cache" in output("--help")
    assert "--dir" in output("cache", "build", "--help")


def test_an_empty_cache_is_listed_and_cleared_without_being_made(run, cache):
    assert run("cache") == run("cache", "list")
    assert str(cache) in run("cache")[1]
    assert run("cache", "--json") == run("cache", "list", "--json")
    assert listed(run) == {"folder": str(cache), "entries": 0, "bytes": 0, "max_bytes": 16 << 30}
    assert run("cache", "clear")[0] == 0
    assert not cache.parent.exists()


def test_build_list_and_clear(run, photos, cache):
    before = sorted(photos.rglob("*"))
    assert run("cache", "build", photos) == (0, summary(built=40), "")
    assert run("cache", "build", photos) == (0, summary(present=40), "")
    assert sorted(photos.rglob("*")) == before
    assert listed(run)["entries"] == 40
    assert listed(run)["bytes"] == sum(file.stat().st_size for file in cache.iterdir())

    (cache / "notes.txt").write_text("mine")
    assert "40 deleted" in run("cache", "clear")[1]
    assert [file.name for file in cache.iterdir()] == ["notes.txt"]


def test_dir_is_the_folder_that_a_loader_is_given(run, photos, cache):
    assert run("cache", "build", "--dir", "index", photos)[0] == 0
    assert listed(run, "--dir", "index")["entries"] == 40
    loader = fastloader.Loader(
        fastloader.datasets.ImageFolder(photos, fastloader.transforms.CenterCrop(32)),
        batch_size=8,
        jpeg_index="index",
    )
    assert len(list(loader)) == 5
    assert loader.stats().decoded["jpeg_indexed"] == 40
    assert run("cache", "--dir", "index", "clear")[0] == 0
    assert os.listdir("index/jpeg-index") == []
    assert not cache.exists()


@pytest.mark.parametrize("kind", store.StoreKind)
def test_each_kind_is_listed_and_cleared(run, cache, kind):
    def entries():
        listing = json.loads(run("cache", "--json")[1])
        return {name: found["entries"] for name, found in listing.items()}

    for each in store.StoreKind:
        assert store.open_store(each, cache.parent).put(b"key", b"value")
    assert kind.folder(cache.parent) in run("cache")[1]
    assert "1 deleted" in run("cache", "clear", "--kind", kind.value)[1]
    assert entries() == {each.name.lower(): int(each is not kind) for each in store.StoreKind}
    run("cache", "clear")
    assert not any(entries().values())


def test_build_sorts_out_awkward_files(run, photos):
    image = Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 50)
    image.save(photos / "jpeg inside.png", "JPEG")
    image.save(photos / "png inside.jpg", "PNG")
    image.save(photos / "progressive.jpg", progressive=True)
    (photos / "empty.jpg").touch()
    (photos / "cut.jpg").write_bytes((photos / "class0" / "0.JPEG").read_bytes()[:2000])
    (photos / "labels.csv").touch()
    (photos / "._resource.jpg").touch()
    (photos / "loop").symlink_to(photos)
    os.mkfifo(photos / "pipe.jpg")
    os.symlink("nowhere", os.fsencode(photos) + b"/caf\xe9\n\x1b.jpg")

    status, out, err = run("cache", "build", photos, photos / "class1")
    assert (status, out) == (1, summary(built=42, other=3, unreadable=2))
    assert len(err.splitlines()) == 2
    assert f"fastloader: {photos}/caf\\xe9\\n\\x1b.jpg: No such file or directory\n" in err


def test_build_says_what_did_not_fit(run, photos, monkeypatch):
    monkeypatch.setenv("FASTLOADER_CACHE_BYTES", "1K")
    status, out, err = run("cache", "build", photos)
    kept = listed(run)["entries"]
    assert 0 < kept < 40
    assert (status, out) == (1, summary(built=kept))
    assert f"{40 - kept} not saved" in err
    assert "FASTLOADER_CACHE_BYTES" in err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "COMMAND"),
        (["cash"], 2, "invalid choice"),
        (["cache", "--jason"], 2, "--jason"),
        (["cache", "build"], 2, "FOLDER"),
        (["cache", "build", "missing"], 2, "missing: no such folder"),
        (["cache", "build", "file"], 2, "file: not a folder"),
        (["cache", "build", "empty"], 2, "no images under empty"),
        (["cache", "build", "photos", "--dir", "file"], 2, "file: not a folder"),
        (["cache", "build", "photos", "--dir", ""], 2, "'': no such folder"),
        (["cache", "build", "photos", "--dir", "file/index"], 1, "file/index: Not a directory"),
        (["cache", "list", "--dir", "missing"], 2, "missing: no such folder"),
        (["cache", "clear", "--dir", "missing"], 2, "missing: no such folder"),
    ],
)
def test_a_mistake_gives_one_line(run, photos, arguments, status, message):
    Path("file").touch()
    Path("empty").mkdir()
    result, out, err = run(*arguments)
    assert (result, out, err.count("\n")) == (status, "", 1)
    assert err.startswith("fastloader: ")
    assert message in err


def test_a_wrong_cap_gives_one_line(run, monkeypatch):
    monkeypatch.setenv("FASTLOADER_CACHE_BYTES", "lots")
    status, _, err = run("cache")
    assert (status, err.count("\n")) == (2, 1)
    assert "FASTLOADER_CACHE_BYTES" in err


def test_a_terminal_shows_progress(photos):
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "cache", "build", photos],
        cwd=ROOT,
        env={**os.environ, "TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
    ) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # The end of a terminal's output is an error.
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert process.stdout.read() == summary(built=40)
    assert b"Indexing" in shown
    assert b"/40" in shown
    assert b"%" in shown


def test_a_closed_pipe_is_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*COMMAND, "cache"], cwd=ROOT, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, b"")
