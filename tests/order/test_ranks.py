"""What differs from rank to rank: the launcher's word, torch's seed, and the place in a state."""

import json
import os
import subprocess

import numpy as np
import pytest
import torch
from orders import Numbers, augmented
from torch.utils import data

from fastloader import DataLoader, Loader
from fastloader.datasets import Arrays, Stream


def slurm(rank, size):
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": size}
    return step | {"SLURM_PROCID": rank, "SLURM_NTASKS": size}


def open_mpi(rank, size):
    return {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": size, "PMIX_RANK": rank}


def pmi(rank, size):
    return {"PMI_RANK": rank, "PMI_SIZE": size}


SHELL = slurm(0, 4) | {"SLURM_PTY_PORT": 40405}


def samples_under(monkeypatch, environment, distributed=True):
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    loader = Loader(Numbers(), distributed=distributed)
    loader.load_state_dict(loader.state_dict())
    return [int(batch[0]) for batch in loader]


@pytest.mark.parametrize(
    ("environment", "rank", "size"),
    [
        (slurm(0, 4), 0, 4),
        (slurm(0, 2) | open_mpi(3, 4), 3, 4),
        (slurm(1, 2) | open_mpi(0, 4), 0, 4),
        (slurm(0, 1) | pmi(3, 4), 3, 4),
        (slurm(2, 4) | pmi(2, 4), 2, 4),
        (slurm(2, 4) | {"PMIX_RANK": 2}, 2, 4),
        (pmi(1, 3), 1, 3),
        ({"MV2_COMM_WORLD_RANK": 1, "MV2_COMM_WORLD_SIZE": 3}, 1, 3),
        (SHELL, 0, 1),
        (SHELL | pmi(0, 4), 0, 1),
        (SHELL | {"PMIX_RANK": 0}, 0, 1),
        (SHELL | pmi(0, 4) | open_mpi(1, 2), 1, 2),
        (SHELL | pmi(0, 4) | {"MPI_LOCALNRANKS": 4}, 0, 4),
        (SHELL | {"RANK": 1, "WORLD_SIZE": 2}, 1, 2),
        (slurm(0, 4) | {"SLURM_STEP_ID": 0xFFFFFFFA}, 0, 1),
        (open_mpi(1, 2) | {"RANK": 2, "WORLD_SIZE": 4}, 2, 4),
        (slurm(1, 2) | {"RANK": 0, "WORLD_SIZE": 3, "TORCHELASTIC_RUN_ID": "a"}, 0, 3),
    ],
)
def test_the_innermost_launcher_gives_the_rank(monkeypatch, environment, rank, size):
    assert samples_under(monkeypatch, environment) == list(range(rank, 12, size))


@pytest.mark.parametrize(
    ("environment", "complaint"),
    [
        (open_mpi(1, 4) | pmi(0, 2), "OMPI_COMM_WORLD_RANK=1 .* but PMI_RANK=0"),
        (open_mpi(1, 4) | {"RANK": 0, "WORLD_SIZE": 1}, "RANK=0 of WORLD_SIZE=1, but OMPI"),
        (slurm(2, 4) | {"RANK": 0, "WORLD_SIZE": 4}, "but SLURM_PROCID=2"),
        ({"PMI_RANK": 1}, "PMI_RANK=1, but nothing tells the count"),
        ({"PMIX_RANK": 0}, "PMIX_RANK=0, but nothing tells the count"),
    ],
)
def test_an_unclear_rank_raises_only_where_it_is_needed(monkeypatch, environment, complaint):
    with pytest.raises(ValueError, match=complaint):
        samples_under(monkeypatch, environment)
    assert samples_under(monkeypatch, environment, distributed=False) == list(range(12))
    assert len(Loader(Numbers(), distributed=True, rank=0, world_size=2)) == 6


def test_an_srun_inside_the_interactive_shell_shares_the_samples_out(monkeypatch):
    master, terminal = os.openpty()
    for stdin, size in (terminal, 1), (subprocess.PIPE, 4):
        with subprocess.Popen(["sleep", "600"], stdin=stdin) as task:
            try:
                seen = samples_under(monkeypatch, SHELL | {"SLURM_TASK_PID": task.pid})
            finally:
                task.kill()
        assert seen == list(range(0, 12, size))
    os.close(master), os.close(terminal)
    assert samples_under(monkeypatch, SHELL | {"SLURM_TASK_PID": os.getpid()}) == [0, 4, 8]


class Noisy(Numbers):
    def __getitem__(self, index):
        return torch.rand(1), index


def pixels_and_labels(batches):
    batches = list(batches)
    return [np.asarray(b[0]).tobytes() for b in batches], [b[1].tolist() for b in batches]


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (Loader, {"native": True}),
        (DataLoader, {"native": True, "num_workers": 2, "persistent_workers": True}),
        (DataLoader, {"native": False, "num_workers": 2, "worker_mode": "thread"}),
        (DataLoader, {"native": False, "num_workers": 1}),
        (DataLoader, {"native": False}),
        (DataLoader, {"dataset": Noisy(), "num_workers": 1}),
    ],
)
def test_torchs_seed_decides_the_augmentation_but_not_the_order(folder, cls, options):
    def run(seed):
        given = {"dataset": augmented(folder), "rank": 1, "world_size": 2} | options
        loader = cls(batch_size=4, shuffle=True, distributed=True, **given)
        torch.manual_seed(seed)
        return pixels_and_labels([*loader, *loader])

    one, two = run(1), run(2)
    assert one == run(1) and one[1] == two[1] and not set(one[0]) & set(two[0])


def test_torchs_seed_leaves_a_seeded_loader_and_a_streams_order_alone(folder):
    def run(seed):
        torch.manual_seed(seed)
        images = DataLoader(augmented(folder), 4, True, seed=0, distributed=True)
        stream = DataLoader(Stream(range(40), length=40).shuffle(8), 4, True, distributed=True)
        return pixels_and_labels(images), [batch.tolist() for batch in stream]

    assert run(1) == run(2)


def unseeded(folder, rank=0, **options):
    given = {"distributed": True, "rank": rank, "world_size": 2} | options
    return DataLoader(augmented(folder), 4, True, num_workers=2, persistent_workers=True, **given)


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def test_an_epoch_that_began_early_follows_a_new_torch_seed(folder):
    loader, fresh = unseeded(folder), unseeded(folder)
    torch.manual_seed(1)
    list(loader)
    torch.manual_seed(2)
    fresh.set_epoch(1)
    assert pixels_and_labels(loader) == pixels_and_labels(fresh)


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_a_state_keeps_the_augmentation_whatever_torch_is_seeded_with(folder, steps):
    torch.manual_seed(1)
    loader, resumed = unseeded(folder), unseeded(folder)
    batches = iter(loader)
    for _ in range(steps):
        next(batches)
    state, rest = saved(loader), pixels_and_labels([*batches, *loader])
    torch.manual_seed(2)
    resumed.load_state_dict(state)
    assert saved(resumed) == state and pixels_and_labels([*resumed, *resumed]) == rest


def test_the_first_ranks_state_serves_ranks_with_their_own_torch_seeds(folder):
    states = []
    for rank in 0, 1:
        torch.manual_seed(rank)
        next(batches := iter(loader := unseeded(folder, rank)))
        states.append(saved(loader))
    (resumed := unseeded(folder, 1)).load_state_dict(states[0])
    assert pixels_and_labels([*resumed, *resumed]) == pixels_and_labels([*batches, *loader])


def test_a_state_without_an_augmentation_seed_goes_on_with_seed_0(folder):
    next(batches := iter(loader := unseeded(folder, seed=0)))
    state = saved(loader)
    state["setup"]["seed"] = None
    (resumed := unseeded(folder)).load_state_dict(state)
    assert pixels_and_labels([*resumed, *resumed]) == pixels_and_labels([*batches, *loader])


class Remaining:
    """Its state is the samples that this rank has still to give."""

    def __init__(self):
        self.left = list(range(int(os.environ["RANK"]), 12, 2))

    def __iter__(self):
        while self.left:
            yield self.left.pop(0)

    def state_dict(self):
        return {"left": self.left}

    def load_state_dict(self, state):
        self.left = state["left"]


class RemainingDataset(Remaining, data.IterableDataset):
    pass


@pytest.mark.parametrize(
    "make",
    [
        lambda: DataLoader(RemainingDataset(), 2),
        lambda: DataLoader(RemainingDataset(), 2, num_workers=1),
        lambda: Loader(Arrays(np.arange(12)), 2, sampler=Remaining()),
    ],
)
def test_the_first_ranks_state_gives_another_rank_its_own_samples(monkeypatch, make):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    next(iter(loader := make()))
    state = saved(loader)
    for rank in 0, 1:
        monkeypatch.setenv("RANK", str(rank))
        (resumed := make()).load_state_dict(state)
        assert np.ravel(list(resumed)).tolist() == list(range(4 + rank, 12, 2))
