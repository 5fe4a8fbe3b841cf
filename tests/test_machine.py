"""A rank's share of the machine, from made-up cgroup trees and launchers' variables."""

import os

import pytest

from fastloader._common import machine as _machine

GIB = 1 << 30
V1 = "4:memory:/pod/box\n3:cpuset:/pod/box\n2:cpu,cpuacct:/pod/box\n1:name=systemd:/\n"
V2 = "0::/pod/box\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up one with 64 cores."""
    for name in (*_machine._LOCAL_RANKS, "SLURM_STEP_TASKS_PER_NODE", "SLURM_NODEID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(_machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(_machine, "_MEMBERSHIPS", tmp_path / "memberships")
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
