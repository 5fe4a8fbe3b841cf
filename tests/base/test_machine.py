"""A rank's share of the machine, from made-up cgroup trees and launchers' variables."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from orders import augmented

from fastloader import DataLoader
from fastloader._base import machine as _machine
from fastloader._base.system import linux
from fastloader.datasets import Arrays

pytestmark = pytest.mark.linux_layer

GIB = 1 << 30
V1 = "4:memory:/pod/box\n3:cpuset:/pod/box\n2:cpu,cpuacct:/pod/box\n1:name=systemd:/\n"
V2 = "0::/pod/box\n"
LIGHTNING = {"WORLD_SIZE": 8, "LOCAL_RANK": 0, "NODE_RANK": 0, "MASTER_ADDR": "127.0.0.1"}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up one with 64 cores."""
    for name in list(os.environ):
        if re.match("SLURM|OMPI|MPI|MV2|PMI|PALS|LOCAL_|WORLD_SIZE|MASTER_", name):
            monkeypatch.delenv(name)
    monkeypatch.setattr(linux, "_CGROUPS", tmp_path)
    monkeypatch.setattr(linux, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)

    def set_up(memberships="", files=(), affinity=64, **variables):
        for name, text in {"memberships": memberships, **dict(files)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(affinity)))
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_up


@pytest.mark.parametrize(
    ("memberships", "files", "cpus"),
    [
        ("", {}, 64),
        (V2, {"pod/box/cpu.max": "max 100000"}, 64),
        (V2, {"pod/box/cpu.max": "800000 100000", "pod/cpu.max": "300000 100000"}, 3),
        (V2, {"cpu.max": "150000 100000"}, 2),
        (V2, {"cpu.max": "10000 100000"}, 1),
        (V2, {"cpu.max": "nonsense"}, 64),
        (V1, {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_the_tightest_quota_counts(machine, memberships, files, cpus):
    machine(memberships, files)
    assert _machine.usable_cpus() == cpus


@pytest.mark.parametrize(
    ("setup", "cpus"),
    [
        ({"affinity": 6}, 6),
        ({"LOCAL_WORLD_SIZE": 8}, 8),
        ({"LOCAL_WORLD_SIZE": "many"}, 64),
        (LIGHTNING, 8),
        (LIGHTNING | {"SLURM_STEP_TASKS_PER_NODE": 1}, 8),
        ({"WORLD_SIZE": 8, "RANK": 3, "MASTER_ADDR": "node0"}, 64),  # one rank in each container
        ({"SLURM_STEP_TASKS_PER_NODE": 4, "SLURM_PROCID": 0, "SLURM_PTY_PORT": 1}, 64),
        ({"LOCAL_WORLD_SIZE": 4, "SLURM_STEP_TASKS_PER_NODE": "1(x2)"}, 16),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": 8, "affinity": 8}, 8),  # bound to its share
        ({"MPI_LOCALNRANKS": 8, "affinity": 32}, 8),  # bound to a socket
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": 1}, 16),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": 2}, 32),
        ({"LOCAL_WORLD_SIZE": 4, "memberships": V2, "files": {"cpu.max": "1200000 100000"}}, 3),
        (
            {
                "LOCAL_WORLD_SIZE": 4,
                "affinity": 16,
                "memberships": V2,
                "files": {"cpuset.cpus.effective": "0-7,32-38,40"},
            },
            4,
        ),
    ],
)
def test_ranks_share_the_cores(machine, setup, cpus):
    machine(**setup)
    assert _machine.usable_cpus() == cpus


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        (V2, {"pod/box/memory.max": "max", "pod/memory.max": GIB}),
        (V1, {"memory/pod/box/memory.limit_in_bytes": GIB, "memory/memory.limit_in_bytes": 2**63}),
    ],
)
def test_ranks_share_the_memory_limit(machine, memberships, files):
    machine(memberships, files, LOCAL_WORLD_SIZE=4)
    assert (_machine.memory_limit(), _machine.memory_share()) == (GIB, GIB // 4)


def test_lightning_on_several_machines_has_a_rank_for_each_gpu(machine, monkeypatch):
    machine(**LIGHTNING | {"MASTER_ADDR": "node0"})
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    assert _machine.usable_cpus() == 16


def test_a_loader_made_before_the_ranks_takes_only_its_share(machine, folder):
    machine(V2, {"memory.max": GIB}, affinity=8)
    rows = DataLoader(Arrays(np.arange(4)), num_workers="auto")
    cached = DataLoader(augmented(folder), cache="memory")
    before = str(cached.explain())
    machine(V2, {"cpu.max": "800000 100000"}, **LIGHTNING)
    iter(rows), iter(cached)
    assert rows.num_workers == 1
    late = DataLoader(augmented(folder), cache="memory")
    assert before != str(cached.explain()) == str(late.explain())


SPAWNING = """
import os, sys, torch.distributed, torch.multiprocessing, fastloader._base.system.linux

def work(rank, meeting):
    os.sched_getaffinity, os.cpu_count = lambda _: set(range(64)), lambda: 64
    fastloader._base.system.linux._CGROUPS /= "none"
    torch.distributed.init_process_group("gloo", meeting, world_size=2, rank=rank)
    print(fastloader.Loader([0], num_workers="auto").num_workers, flush=True)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()

if __name__ == "__main__":
    torch.multiprocessing.spawn(work, (sys.argv[1],), nprocs=2)
"""


def test_spawned_ranks_share_the_cores(machine, tmp_path):
    (tmp_path / "train.py").write_text(SPAWNING)
    command = [sys.executable, tmp_path / "train.py", (tmp_path / "group").as_uri()]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    printed = subprocess.check_output(command, env=environment, text=True, timeout=300)
    assert re.findall(r"^(?:32)+$", printed, re.MULTILINE) in (["32", "32"], ["3232"]), printed
