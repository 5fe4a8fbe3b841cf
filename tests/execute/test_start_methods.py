"""Workers that come from a fork server, as they do by default from Python 3.14."""

import os
import select
import shutil
import signal
import subprocess
import sys
import textwrap
from multiprocessing import forkserver

import psutil
import pytest
import torch
import user_datasets as user
from helpers import ROOT, assert_same, seed_all
from torch.utils import data

from fastloader import DataLoader, Loader, datasets
from fastloader._adapters import hooks
from fastloader._adapters.torch.fork_server import prepare_hooks_in_server

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

SERVED = {"num_workers": 2, "multiprocessing_context": "forkserver"}
FORKED = {"num_workers": 2, "multiprocessing_context": "fork"}
# These are the hooks that a process has compiled by the time it has imported this module.
COMPILED_AT_IMPORT = len(hooks.code_swaps)


@pytest.fixture(scope="module", autouse=True)
def _server_with_our_imports():
    """It imports `user_datasets` as Python 3.14's imports a script."""
    server = forkserver._forkserver
    if server._forkserver_pid is not None:  # An earlier test's processes would keep it alive.
        os.kill(server._forkserver_pid, signal.SIGKILL)
        server._stop()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, [ROOT, ROOT / "tests/support"])))
        patch.setattr(server, "_preload_modules", ["user_datasets", "pytest"])
        yield


def epochs(kind, dataset, **options):
    seed_all(0)
    loader = kind(dataset, 4, **options)
    return [list(loader), list(loader)]


@pytest.mark.parametrize("persistent", [False, True])
def test_a_hand_written_dataset_is_deferred_and_draws_as_under_torch(folder, persistent):
    dataset = user.Photos(folder, user.training())
    options = {"shuffle": True, "persistent_workers": persistent}
    found = epochs(DataLoader, dataset, **options, **SERVED)
    expected = epochs(data.DataLoader, dataset, **options, **FORKED)
    for ours, theirs in zip(found, expected, strict=True):
        assert_same([images for images, _ in ours], [images for images, _ in theirs])
        assert all(was_deferred.all() for _, was_deferred in ours)


def compiled_at_import(_):
    return COMPILED_AT_IMPORT


def test_the_server_compiles_the_hooks_for_all_workers():
    """A worker imports this module as it unpickles its task, before any code of ours runs."""
    assert all(DataLoader(range(2), collate_fn=compiled_at_import, **SERVED))


def test_workers_fill_the_jpeg_index(folder, tmp_path):
    dataset = user.Photos(folder, user.training())
    list(DataLoader(dataset, 4, jpeg_index=tmp_path / "index", **SERVED))
    copy = shutil.copytree(tmp_path / "index", tmp_path / "copy")
    list(check := Loader(datasets.ImageFolder(folder, user.training()), 24, jpeg_index=copy))
    assert check.stats().decoded["jpeg_indexed"] == 24


NOISY = 24, ("float", "array", "half")
CASES = {
    "torch's seeds": (user.MapStyle(*NOISY, None, True), {"shuffle": True}),
    "a seed": (user.MapStyle(*NOISY, None, True), {"shuffle": True, "seed": 3}),
    "bad samples": (user.MapStyle(*NOISY, 5, True), {"on_error": "skip"}),
    "iterable": (user.StreamStyle(*NOISY, None, True), {"persistent_workers": True}),
    "callbacks": (
        user.BatchStyle(24, "worker", None, False),
        {"collate_fn": user.collate_with_noise, "worker_init_fn": user.mark_worker},
    ),
}


@pytest.mark.filterwarnings("ignore:.*sample")
@pytest.mark.parametrize("case", CASES)
def test_a_run_is_resumed_as_forked_workers_go_on(case):
    dataset, options = CASES[case]
    expected, _ = epochs(DataLoader, dataset, **options, **FORKED)
    seed_all(0)
    batches = iter(loader := DataLoader(dataset, 4, **options, **SERVED))
    first = [next(batches) for _ in range(3)]
    (resumed := DataLoader(dataset, 4, **options, **SERVED)).load_state_dict(loader.state_dict())
    assert_same([*first, *resumed], expected)


def test_a_bare_server_stays_bare(monkeypatch):
    monkeypatch.setattr(forkserver._forkserver, "_preload_modules", ["__main__"])
    monkeypatch.setitem(sys.modules, "__main__", torch)  # It has a name, as under `python -m`.
    prepare_hooks_in_server()
    assert forkserver._forkserver._preload_modules == ["__main__"]


def test_workers_end_when_the_consumer_is_killed(tmp_path):
    script = """
        import multiprocessing, time, fastloader
        from torch.utils.data._utils import worker
        worker.MP_STATUS_CHECK_INTERVAL = 0.05
        if __name__ == "__main__":
            multiprocessing.set_start_method("forkserver")
            next(batches := iter(fastloader.DataLoader(range(9), num_workers=1)))
            print("running", flush=True)
            time.sleep(600)
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(script))
    with subprocess.Popen([sys.executable, tmp_path / "train.py"], stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"running\n"
        others = psutil.Process(child.pid).children(recursive=True)
        child.kill()
        # The server and the worker hold the pipe too.
        has_ended = select.select([child.stdout], [], [], 60)[0]
    if not has_ended:
        for process in others:
            process.kill()
    assert has_ended
