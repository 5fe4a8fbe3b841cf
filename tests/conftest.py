import gc
import multiprocessing
import os
import platform
import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import photograph

from fastloader import _core

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ON_ARM = platform.machine() in ("aarch64", "arm64")
CPU_LEVELS = ["c", "neon"] if ON_ARM else ["c", "avx2", "avx512"]


def pytest_runtest_setup(item):
    if _core.SYSTEM != "linux" and item.get_closest_marker("linux_layer"):
        pytest.skip("the POSIX version of the system layer is in use")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keeps the tests, and the processes that they start, out of the user's cache folder."""
    os.environ["FASTLOADER_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _importable_package():
    """The processes that tests start import the same fastloader, from any folder."""
    folders = str(Path(_core.__file__).parents[1]), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


@pytest.fixture(scope="session", autouse=True)
def _heed_ctrl_c():
    """A shell's background job ignores it, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _fork_by_default():
    """Many tests' datasets cannot be pickled. A test of another start method names it."""
    multiprocessing.set_start_method("fork", force=True)


@pytest.fixture(scope="session", autouse=True)
def _one_torch_thread():
    """On small images torch's threads only spin, which slows the tests on a busy machine."""
    import torch

    torch.set_num_threads(1)


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """A collection would otherwise spend a second on the objects of the imported libraries."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(f"no sample data in {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture(params=CPU_LEVELS)
def cpu_level(request):
    before = _core.cpu_level()
    _core.cap_cpu(request.param)
    try:
        if _core.cpu_level() != request.param:
            pytest.skip(f"this processor lacks {request.param}")
        yield request.param
    finally:
        _core.cap_cpu(before)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """24 JPEGs of various sizes and samplings, in three classes. Tests must not change it."""
    root = tmp_path_factory.mktemp("folder")
    rng = np.random.default_rng(0)
    for i in range(24):
        path = root / ("cat", "dog", "owl")[i % 3] / f"{i:02}.jpg"
        path.parent.mkdir(exist_ok=True)
        width, height = rng.integers(60, 160, 2)
        photograph(width, height, seed=i).save(path, quality=90, subsampling=i // 3 % 3)
    return root
