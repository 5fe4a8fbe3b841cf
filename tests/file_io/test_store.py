"""The store as a loader uses it. tests/c/test_store.c tests its inside."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_helpers import run_json
from PIL import Image

from fastloader import Loader, _core, datasets, transforms
from fastloader._io import store

COUNT = 48


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTLOADER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("FASTLOADER_CACHE_BYTES", raising=False)
    return tmp_path / "cache" / "jpeg-index"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    (root / "noise").mkdir()
    random = np.random.default_rng(0)
    for number in range(COUNT):
        pixels = random.integers(64, 192, (120, 160, 3), np.uint8)
        Image.fromarray(pixels).save(root / "noise" / f"{number}.jpg")
    return root


def run_epoch(root, between_batches=None, **options):
    """The pixels, and how many images were decoded from an index."""
    dataset = datasets.ImageFolder(root, transforms.RandomResizedCrop(32))
    with Loader(dataset, batch_size=4, seed=1, **{"num_workers": 2, **options}) as loader:
        batches = []
        for images, _ in loader:
            batches.append(images)
            if between_batches:
                between_batches()
        return np.concatenate(batches), loader.stats().decoded["jpeg_indexed"]


@pytest.fixture(scope="module")
def expected(photos):
    return run_epoch(photos, jpeg_index=None)[0]


def count_indexed_in_new_process(root):
    script = f"import os, test_store; print(test_store.run_epoch({str(root)!r})[1]); os._exit(0)"
    tests = Path(__file__).parent
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tests), *sys.path])}
    return int(subprocess.check_output([sys.executable, "-uc", script], env=environment))


def test_later_processes_find_the_index_warm(photos, expected):
    assert count_indexed_in_new_process(photos) == 0
    assert count_indexed_in_new_process(photos) == COUNT
    pixels, indexed = run_epoch(photos)
    assert indexed == COUNT
    assert np.array_equal(pixels, expected)
    assert run_json("cache")["jpeg_index"]["entries"] == COUNT


def test_an_index_follows_the_content(photos, tmp_path):
    run_epoch(photos)
    copy = shutil.copytree(photos, tmp_path / "copy")
    Image.new("RGB", (160, 120), "teal").save(copy / "noise" / "0.jpg")
    pixels, indexed = run_epoch(copy)
    assert indexed == COUNT - 1
    assert np.array_equal(pixels, run_epoch(copy, jpeg_index=None)[0])


def flip_bits(folder):
    for path in folder.iterdir():
        content = np.fromfile(path, np.uint8)
        content[::101] += 1
        with path.open("r+b") as file:
            file.write(content.tobytes())


def truncate(folder):
    for path in folder.iterdir():
        os.truncate(path, path.stat().st_size // 2)


def delete(folder):
    shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.parametrize("harm", [flip_bits, truncate, delete])
def test_harm_changes_no_pixel(photos, expected, cache, tmp_path, harm):
    run_epoch(photos)
    harmed = shutil.copytree(cache, tmp_path / "harmed" / cache.name)
    harm(harmed)
    pixels, indexed = run_epoch(photos, jpeg_index=harmed.parent)
    assert indexed < COUNT
    assert np.array_equal(pixels, expected)

    while_in_use = run_epoch(photos, between_batches=lambda: harm(cache), num_workers=0)[0]
    assert np.array_equal(while_in_use, expected)


def test_memory_serves_where_the_folder_cannot(photos, expected, cache):
    cache.parent.touch()
    assert run_epoch(photos)[1] == 0
    pixels, indexed = run_epoch(photos)
    assert indexed == COUNT
    assert np.array_equal(pixels, expected)


def test_memory_and_none_write_nothing(photos, cache):
    run_epoch(photos, jpeg_index="memory")
    assert run_epoch(photos, jpeg_index="memory")[1] == COUNT
    assert run_epoch(photos, jpeg_index=None)[1] == 0
    assert not cache.parent.exists()


def test_the_cap_holds(photos, monkeypatch):
    monkeypatch.setenv("FASTLOADER_CACHE_BYTES", "2K")
    run_epoch(photos)
    stored = run_json("cache")["jpeg_index"]
    assert 0 < stored["entries"] < COUNT
    assert stored["bytes"] <= 2048


@pytest.mark.parametrize(
    ("text", "size"),
    [("0", 0), ("1000", 1000), ("500M", 500 << 20), ("20gb", 20 << 30), ("1.5 TiB", 3 << 39)],
)
def test_sizes(monkeypatch, text, size):
    monkeypatch.setenv("FASTLOADER_CACHE_BYTES", text)
    assert store.disk_cap() == size


@pytest.mark.parametrize("text", ["lots", "-1", "G", "20X"])
def test_a_wrong_size_is_named(photos, monkeypatch, text):
    monkeypatch.setenv("FASTLOADER_CACHE_BYTES", text)
    with pytest.raises(ValueError, match=f"FASTLOADER_CACHE_BYTES.*'{text}'"):
        run_epoch(photos)


def test_the_default_folder(monkeypatch):
    monkeypatch.delenv("FASTLOADER_CACHE_DIR")
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("XDG_CACHE_HOME", "/scratch")
    assert store.cache_folder() == "/scratch/fastloader"
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert store.cache_folder() == "/home/ada/.cache/fastloader"


def test_a_full_index_that_never_hits_is_left_alone(monkeypatch):
    file = io.BytesIO()
    Image.new("L", (16, 16)).save(file, "JPEG")
    files = [file.getvalue() + bytes(size) for size in range(2000)]
    monkeypatch.setattr(store, "_MEMORY_BYTES", 1000)
    index = store.jpeg_index_store("memory")
    decoders = [_core.decode(data, "RGB", False, None, 1, index)[1] for data in files]
    assert set(decoders[:1000]) == {"jpeg_first_visit"}
    assert 0 < decoders[-900:].count("jpeg_first_visit") < 45
    assert set(decoders[-900:]) == {"jpeg", "jpeg_first_visit"}
