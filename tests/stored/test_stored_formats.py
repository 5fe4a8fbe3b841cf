"""Everything that we store, with its version. A new version needs a new saved sample."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fastloader import _core
from fastloader._io import store as _store

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests/stored"

# By name: the version, the source file that declares it and how, and the test that opens a sample.
FORMATS = {
    "store": (
        1,
        "csrc/io/store/segment.c",
        r'fastloader-v(\d+)\.keys"',
        "c/test_store.c::version_1_still_opens",
    ),
    "jpeg-index": (
        1,
        "csrc/codec/jpeg/index.c",
        r"FORMAT_VERSION = (\d+)",
        "stored/test_stored_formats.py::test_a_saved_jpeg_index_is_used",
    ),
    "png index": (
        1,
        "csrc/codec/png/index.c",
        r"FORMAT_VERSION = (\d+)",
        "stored/test_stored_formats.py::test_a_saved_png_index_is_used",
    ),
    "webp index": (
        1,
        "csrc/codec/webp.c",
        r"FORMAT_VERSION = (\d+)",
        "stored/test_stored_formats.py::test_a_saved_webp_index_is_used",
    ),
    "samples": (
        1,
        "csrc/engine/cache/value.h",
        r"FL_CACHED_SAMPLE_VERSION = (\d+)",
        "c/test_cache.c::test_pinned_value",
    ),
    "shard-offsets": (
        1,
        "fastloader/datasets/_shards/index.py",
        r"_VERSION = (\d+)",
        "dataset/test_shard_index.py::test_version_1_is_still_read_and_written",
    ),
    "parquet chunks": (
        1,
        "fastloader/datasets/_tables/parquet_columns.py",
        r'"parquet chunks (\d+)"',
        "dataset/test_parquet.py::test_stored_places_of_version_1",
    ),
    "parquet places": (
        1,
        "fastloader/datasets/_tables/parquet_columns.py",
        r'"parquet places (\d+)"',
        "dataset/test_parquet.py::test_stored_places_of_version_1",
    ),
    "table-rows": (
        1,
        "fastloader/datasets/_tables/parquet_columns.py",
        r'"parquet rows (\d+)"',
        "dataset/test_parquet.py::test_stored_rows_of_version_1",
    ),
    "shards": (
        1,
        "fastloader/_io/remote/download.py",
        r'"shard-piece-(\d+)"',
        "file_io/test_stream_transport.py::test_the_caches_keys_are_pinned",
    ),
    "state": (
        2,
        "fastloader/_order/position.py",
        r"STATE_VERSION = (\d+)",
        "order/test_resume.py::test_a_state_of_version_1_still_resumes",
    ),
    "manifest": (
        1,
        "fastloader/_inspect/fingerprint.py",
        r"MANIFEST_VERSION = (\d+)",
        "inspection/test_fingerprint.py::test_a_manifest_of_version_1_is_still_made",
    ),
    "check's report": (
        1,
        "fastloader/_cli/checking/report.py",
        r'"fastloader-check", (\d+)',
        "cli/test_check_command.py::test_a_report_of_version_1_is_read",
    ),
    "pack's progress": (
        1,
        "fastloader/_cli/manifest.py",
        r'"fastloader-pack", (\d+)',
        "cli/test_pack_command.py::test_a_manifest_of_version_1_is_read",
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_has_its_version_and_a_test_that_opens_it(name):
    version, source, declaration, test = FORMATS[name]
    assert re.findall(declaration, (ROOT / source).read_text()) == [str(version)]
    file, function = test.split("::")
    assert f" {function}(" in (ROOT / "tests" / file).read_text()


def test_every_folder_of_the_cache_is_listed():
    assert {kind.value for kind in _store.StoreKind} <= set(FORMATS)


@pytest.mark.parametrize("name", ["jpeg-index-version-1", "progressive-index-version-1"])
def test_a_saved_jpeg_index_is_used(name, tmp_path, cpu_level):
    folder = shutil.copytree(STORED / name, tmp_path / "index")
    store, path = _core.Store(folder, 1 << 24, 0), folder / "image.jpg"
    expected = np.asarray(Image.open(path)).transpose(2, 0, 1)
    for top in range(0, 120, 8):
        pixels, decoder = _core.decode(path.read_bytes(), "RGB", False, (96, top, 64, 8), 1, store)
        assert decoder == "jpeg_indexed"
        np.testing.assert_array_equal(pixels, expected[:, top : top + 8, 96:])


def test_a_saved_png_index_is_used(tmp_path, cpu_level):
    folder = shutil.copytree(STORED / "png-index-version-1", tmp_path / "index")
    store, path = _core.Store(folder, 1 << 24, 0), folder / "image.png"
    assert _core.measure_store(folder)[0] > 2, "The sample has restart points."
    expected = np.asarray(Image.open(path)).transpose(2, 0, 1)
    for top in range(0, 600, 40):
        pixels, decoder = _core.decode(path.read_bytes(), "RGB", False, (0, top, 600, 9), 1, store)
        assert decoder == "png_indexed"
        np.testing.assert_array_equal(pixels, expected[:, top : top + 9])


def test_a_saved_webp_index_is_used(tmp_path):
    """A file that was not found would get a second value."""
    folder = shutil.copytree(STORED / "webp-index-version-1", tmp_path / "index")
    store, path = _core.Store(folder, 1 << 24, 0), folder / "image.webp"
    pixels, _ = _core.decode(path.read_bytes(), "RGB", False, (0, 0, 9, 9), 1, store)
    np.testing.assert_array_equal(pixels.transpose(1, 2, 0), np.asarray(Image.open(path))[:9, :9])
    store.flush()
    assert _core.measure_store(folder)[0] == 1
