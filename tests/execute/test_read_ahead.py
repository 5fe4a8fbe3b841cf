"""The engine on storage that takes 5 ms a read."""

import json
import os
import shutil
import textwrap

import pytest
import slow_storage
from helpers import run_python

PRELUDE = """
import ctypes, glob, hashlib, json, os, resource, signal, sys, threading
from fastloader import Loader, datasets, transforms

paths = sorted(glob.glob(sys.argv[1] + "/*/*"))

def loader_of(paths, **options):
    dataset = datasets.ImageList(paths, transform=transforms.RandomResizedCrop(32))
    return Loader(dataset, 32, seed=0, **{"num_workers": 2} | options)

def readers():
    names = [open(file).read() for file in glob.glob("/proc/self/task/*/comm")]
    return names.count("fastloader-read\\n")

def report(loader):
    digest, most = hashlib.sha256(), 0
    for number, batch in enumerate(loader):
        digest.update(batch.tobytes())
        most = readers() if number == len(loader) - 1 else most
    stats = loader.stats()
    print(json.dumps({
        "digest": digest.hexdigest(), "readers": most, "left": readers(), "table": str(stats),
        "errors": sorted(bad.index for bad in loader.errors), "verdict": stats.verdict,
    }))
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return slow_storage.build_library(tmp_path_factory.mktemp("library"))


@pytest.fixture
def run(library, monkeypatch):
    def run(code, folder, delay=0.005):
        for name, value in slow_storage.slowing(library, folder, delay).items():
            monkeypatch.setenv(name, value)
        if not delay:
            monkeypatch.delenv("SLOW_FOLDER")
        return json.loads(run_python(PRELUDE + textwrap.dedent(code), folder, timeout=60))

    return run


def test_readers_come_only_for_slow_storage_and_change_nothing(run, folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "copy")
    (root / "cat/broken.jpg").write_bytes(b"not an image")
    code = "report(loader_of([*paths, 'missing.jpg'] * 20, on_error='replace', shuffle=True))"
    quick, slow = run(code, root, delay=0), run(code, root)
    assert quick["readers"] == 0 and slow["readers"] > 8 and slow["left"] == 0
    assert slow["digest"] == quick["digest"]
    assert slow["errors"] == quick["errors"] and len(slow["errors"]) == 40
    assert "reading ahead" in slow["table"] and "reading ahead" not in quick["table"]


def test_readers_leave_most_descriptors_free(run, folder):
    code = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        report(loader_of(paths * 20))
    """
    assert 0 < run(code, folder)["readers"] <= 10


@pytest.mark.parametrize("allowed", [0, 3])
def test_loading_goes_on_when_the_system_refuses_readers(run, folder, allowed):
    code = f"""
        batches = iter(loader_of(paths * 8, jpeg_index=None))
        ctypes.CDLL(None).allow_threads({allowed})
        print([sum(map(len, batches)), ctypes.CDLL(None).allow_threads(100)])
    """
    samples, refused = run(code, folder)
    assert samples == 24 * 8 and refused > 0


@pytest.mark.parametrize(("workers", "repeats", "delay"), [(0, 3, 0.01), (2, 20, 0.1)])
def test_slow_storage_is_the_verdict(run, folder, workers, repeats, delay):
    result = run(f"report(loader_of(paths * {repeats}, num_workers={workers}))", folder, delay)
    assert result["verdict"] == "storage", result["table"]
    assert (result["readers"] > 0) == (workers > 0)


def test_stuck_readers_hang_neither_ctrl_c_nor_exit(run, folder, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    code = f"""
        batches = iter(loader_of(paths * 4 + [{str(tmp_path / "pipe")!r}] * 32))
        for _ in range(3):
            next(batches)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            next(batches)
        except KeyboardInterrupt:
            print(readers())
    """
    assert run(code, folder) > 0
