"""Fixtures of the checks, which test_torch_frameworks.py launches."""

import datetime
import os
import tarfile
from pathlib import Path

import pytest
import torch.distributed as dist

from .common import RANK, WORLD_SIZE, assert_learned_natively, of_all_ranks, paths_in


@pytest.fixture(scope="session", autouse=True)
def _process_group():
    if WORLD_SIZE > 1:
        meeting = Path(os.environ["CHECKS_FOLDER"], "group").as_uri()
        patience = datetime.timedelta(seconds=120)
        dist.init_process_group("gloo", meeting, patience, WORLD_SIZE, RANK)
    yield
    if dist.is_initialized():
        dist.destroy_process_group()


@pytest.fixture(scope="session")
def images(folder):
    """One folder for all ranks."""
    return of_all_ranks(folder)[0]


@pytest.fixture
def shared_path(tmp_path):
    return of_all_ranks(tmp_path)[0]


@pytest.fixture(scope="session")
def streamed_shards(images, tmp_path_factory):
    """Four compressed shards, which can only be streamed. A label is its sample's index."""
    root = tmp_path_factory.mktemp("shards")
    for shard in range(4):
        with tarfile.open(root / f"{shard}.tar.gz", "w:gz") as tar:
            for index in range(shard * 6, shard * 6 + 6):
                (root / "label").write_text(str(index))
                tar.add(paths_in(images)[index], f"{index}.jpg")
                tar.add(root / "label", f"{index}.cls")
    return of_all_ranks(sorted(map(str, root.glob("*.gz"))))[0]


@pytest.fixture
def run_example(capsys):
    def run(main, *args):
        main(*args)
        assert_learned_natively(of_all_ranks(capsys.readouterr().out)[0])

    return run
