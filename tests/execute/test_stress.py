"""Strain that takes a process of its own. The rest is in stress/."""

import os
import subprocess
import sys
import textwrap

import pytest
from helpers import ROOT

CASES = [
    "forking",
    "harmless_signals",
    "few_descriptors",
    "abandoned_iterators",
    "exit_with_batches_alive",
]


def assert_ends_quietly(*command):
    environment = os.environ | {"PYTHONPATH": f"{ROOT}/tests{os.pathsep}{ROOT}/tests/support"}
    done = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr


@pytest.mark.parametrize("case", CASES)
def test_in_a_process(case, tmp_path):
    assert_ends_quietly(sys.executable, "-m", "stress.processes", case, tmp_path)


def test_a_forked_child_leaves_worker_processes_alone():
    script = """
        import gc, multiprocessing, os, warnings, fastloader
        multiprocessing.set_start_method("fork", force=True)
        warnings.simplefilter("ignore", DeprecationWarning)
        loader = fastloader.DataLoader(range(24), 2, num_workers=2, timeout=60)
        batches = iter(loader)
        next(batches)
        if os.fork() == 0:
            try:
                next(batches)
                os._exit(0)
            except RuntimeError as error:
                assert "forked" in str(error)
            del batches
            gc.collect()
            os._exit(len(list(loader)))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 12
        assert len(list(batches)) == 11
    """
    assert_ends_quietly(sys.executable, "-c", textwrap.dedent(script))


@pytest.mark.linux_layer
def test_a_small_dev_shm(folder):
    """Docker's default, in a mount namespace of the test's own. One batch would overfill it."""
    mount = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run(["env", *confined, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no private mounts")
    script = """
        import multiprocessing, shutil, sys, fastloader, torchvision
        multiprocessing.set_start_method("fork", force=True)
        from torchvision import transforms as T
        assert shutil.disk_usage("/dev/shm").total == 64 << 20
        for route, extra in ("native", []), ("mixed", [T.Lambda(lambda image: image)]):
            transform = T.Compose([*extra, T.Resize((700, 700)), T.ToTensor()])
            dataset = torchvision.datasets.ImageFolder(sys.argv[1], transform)
            loader = fastloader.DataLoader(dataset, 12, num_workers=2)
            assert loader.explain().route == route
            assert [images.nbytes >> 20 for images, _ in loader] == [67, 67]
        import numpy, torch
        kinds = torch.stack, numpy.stack, lambda rows: {"clips": [row + 1 for row in rows]}
        for collate in None, *kinds:
            rows = [torch.ones(9 << 20)] * 4
            assert len(list(fastloader.DataLoader(rows, 2, num_workers=2, collate_fn=collate))) == 2
    """
    assert_ends_quietly(*confined, sys.executable, "-c", textwrap.dedent(script), folder)
