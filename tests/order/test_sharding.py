"""distributed=, with the ranks as loaders in one process."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from orders import Lines, Numbers, augmented
from torch.utils import data

from fastloader import DataLoader, Loader, samplers
from fastloader.datasets import Arrays, ImageList, Stream

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def ranks(size, dataset, *args, cls=Loader, distributed=True, **options):
    return [
        cls(dataset, *args, distributed=distributed, rank=rank, world_size=size, **options)
        for rank in range(size)
    ]


def numbers(batches):
    return [n for batch in batches for n in np.asarray(batch).ravel().tolist()]


@seeded
@given(st.integers(1, 40), st.integers(1, 7), st.integers(1, 6), st.booleans(), st.booleans())
def test_ranks_have_equal_batches_and_cover_the_data(count, size, batch, shuffle, drop_last):
    loaders = ranks(size, Arrays(np.arange(count)), batch, shuffle, drop_last=drop_last)
    epochs = [list(loader) for loader in loaders]
    assert {len(epoch) for epoch in epochs} == {len(loader) for loader in loaders}
    assert len({tuple(len(batch[0]) for batch in epoch) for epoch in epochs}) == 1
    seen = [n for epoch in epochs for n in numbers(epoch)]
    assert len(seen) - len(set(seen)) < size
    assert drop_last or set(seen) == set(range(count))


@seeded
@given(st.integers(1, 40), st.integers(1, 7), st.integers(1, 6), st.booleans())
def test_exact_gives_each_sample_once(count, size, batch, shuffle):
    loaders = ranks(size, Arrays(np.arange(count)), batch, shuffle, distributed="exact")
    assert sorted(n for loader in loaders for n in numbers(loader)) == list(range(count))
    assert all(len(list(loader)) == len(loader) for loader in loaders)


@seeded
@given(st.integers(1, 60), st.lists(st.integers(1, 5), min_size=3, max_size=3), st.data())
def test_other_worlds_finish_the_epoch(count, sizes, draw):
    dataset, seen, state = Arrays(np.arange(count)), Counter(), {}
    for stage, size in enumerate(sizes):
        loaders, rests = ranks(size, dataset, 3, True), []
        steps = draw.draw(st.integers(1, 3)) if stage < 2 else count
        for loader in loaders:
            loader.load_state_dict(state)
            rests.append([batch for _, batch in zip(range(steps), loader, strict=False)])
        assert len(set(map(len, rests))) == 1
        seen.update(n for rest in rests for n in numbers(rest))
        # Only a rank that would have had no last batch repeats a sample, and the first world pads.
        state = json.loads(json.dumps(loaders[-1].state_dict()))
        if state["epoch"]:
            break
    assert set(seen) == set(range(count)) and seen.total() - count < max(sizes)


def test_a_new_world_repeats_nothing_where_every_rank_has_a_last_batch():
    dataset, seen = Arrays(np.arange(25)), []
    for loader in ranks(2, dataset, 4, True):
        seen += numbers([next(iter(loader))])
    for resumed in ranks(3, dataset, 4, True):
        resumed.load_state_dict(loader.state_dict())
        seen += numbers(resumed)
    assert sorted(seen) == list(range(25))


@pytest.mark.parametrize("cls", [Loader, DataLoader])
def test_a_sample_has_the_same_pixels_in_any_world(folder, cls):
    def pixels(size):
        loaders = ranks(size, augmented(folder), 2, True, cls=cls, native=True)
        return sorted(np.asarray(i).tobytes() for one in loaders for b, _ in one for i in b)

    assert pixels(1) == pixels(3)


@pytest.mark.parametrize("workers", [0, 2])
def test_every_epoch_is_shuffled_anew_whatever_torch_was_seeded_with(workers):
    epochs = [[], []]
    for seed, loader in enumerate(
        ranks(2, Numbers(), 3, True, cls=DataLoader, num_workers=workers)
    ):
        torch.manual_seed(seed)
        for epoch in epochs:
            epoch += numbers(loader)
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(12)) and epochs[0] != epochs[1]


@pytest.mark.parametrize(
    "order",
    [
        lambda: {"batch_size": 2, "sampler": data.SubsetRandomSampler(range(12))},
        lambda: {"batch_sampler": samplers.LengthBuckets(range(1, 13), 2)},
        lambda: {"batch_sampler": data.BatchSampler(data.RandomSampler(range(12)), 2, False)},
        lambda: {"batch_size": None, "shuffle": True},
    ],
)
@pytest.mark.parametrize("dataset", [Numbers(), Arrays(np.arange(12))])
def test_a_sampler_is_shared_out(order, dataset):
    loaders = [
        DataLoader(dataset, distributed=True, rank=r, world_size=3, **order()) for r in (0, 1, 2)
    ]
    epochs = [[n for loader in loaders for n in numbers(loader)] for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(12)) and epochs[0] != epochs[1]


def test_skipped_samples_leave_the_ranks_in_step(folder):
    whole = augmented(folder)
    paths = [path if i % 2 else "missing.jpg" for i, path in enumerate(whole.paths)]
    loaders = ranks(2, ImageList(paths, transform=whole.transform), 4, on_error="skip")
    assert [len(list(loader)) for loader in loaders] == [3, 3]


@pytest.mark.parametrize("cls", [Loader, DataLoader])
def test_streams_are_shared_out(cls):
    loaders = ranks(3, Stream(range(10), length=10), 2, cls=cls)
    assert [(len(loader), len(list(loader))) for loader in loaders] == [(2, 2)] * 3
    exact = ranks(3, Stream(range(10)), 2, cls=cls, distributed="exact")
    assert sorted(n for loader in exact for n in numbers(loader)) == list(range(10))


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, range(12)),
        ({"RANK": "1", "WORLD_SIZE": "4", "SLURM_PROCID": "0", "SLURM_NTASKS": "2"}, [1, 5, 9]),
        ({"SLURM_PROCID": "2", "SLURM_NTASKS": "4"}, [2, 6, 10]),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_JOB_ID": "7"}, range(12)),
        ({"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "4"}, [3, 7, 11]),
    ],
)
def test_the_launcher_is_read_when_the_loader_is_used(monkeypatch, environment, expected):
    loader = Loader(Numbers(), 1, distributed=True)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert numbers(loader) == list(expected) and len(loader) == len(expected)


@pytest.mark.parametrize("cls", [Loader, DataLoader])
def test_what_cannot_be_shared_out_says_why(cls, monkeypatch):
    sampler = data.DistributedSampler(Numbers(), 2, 0)
    for dataset, options, complaint in [
        (Numbers(), {"sampler": sampler}, "DistributedSampler does already"),
        (Numbers(), {"batch_sampler": data.BatchSampler(sampler, 2, False)}, "does already"),
        (Numbers(), {"distributed": "exact", "drop_last": True}, "drop_last"),
        (Numbers(), {"rank": 2, "world_size": 2}, "less than"),
        (Numbers(), {"rank": 0}, "both or neither"),
        (Numbers(), {"distributed": False, "rank": 0, "world_size": 2}, "need distributed"),
        (Lines(), {}, "wrap an iterable"),
        (Stream(iter(range(4))), {}, "needs length="),
    ]:
        with pytest.raises(ValueError, match=complaint):
            cls(dataset, **{"distributed": True} | options)
    monkeypatch.setenv("RANK", "4")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(ValueError, match="RANK=4 is not a rank among WORLD_SIZE=4"):
        iter(cls(Numbers(), distributed=True))
