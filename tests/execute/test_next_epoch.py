"""Persistent workers begin the next epoch early, and nothing else shows it."""

import gc
import multiprocessing
import queue
import threading
import weakref

import numpy as np
import pytest
import torch
from helpers import assert_same, photograph
from orders import Numbers, augmented
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1

from fastloader import DataLoader, Loader
from fastloader import transforms as T
from fastloader._adapters.sources import source_of
from fastloader._execute import next_epoch
from fastloader._loader.runtime import runtime_of
from fastloader._order.share import Share
from fastloader._order.stream_order import Records
from fastloader.datasets import Stream


@pytest.fixture
def taken(monkeypatch):
    """For each early start that an iter() found, whether it was used."""
    verdicts, check = [], next_epoch._StartedEpoch._still_holds

    def still_holds(*arguments):
        verdicts.append(check(*arguments))
        return verdicts[-1]

    monkeypatch.setattr(next_epoch._StartedEpoch, "_still_holds", still_holds)
    return verdicts


def run(make, between, monkeypatch=None):
    torch.manual_seed(0)
    if monkeypatch:
        monkeypatch.setattr(next_epoch, "can_start_early", lambda *_: False)
    loader, batches = make(), []
    for epoch in range(3):
        batches += loader
        between(loader, epoch)
    return batches, torch.rand(1)


def stock_folder(folder):
    return datasets.ImageFolder(folder, v1.Compose([v1.RandomResizedCrop(16), v1.ToTensor()]))


def nothing(loader, epoch):
    pass


def resize(loader, epoch):
    loader.dataset.transform.transforms[0].size = (8 + epoch, 8)


def replace_transform(loader, epoch):
    loader.dataset.transform = T.Compose([T.RandomCrop(8 + epoch), T.ToTensor()])


def relabel(loader, epoch):
    samples = loader.dataset.samples
    samples[:] = [(path, label + 1) for path, label in samples]


def in_sequence(loader, epoch):
    loader.set_epoch(epoch + 1)


def jump(loader, epoch):
    loader.set_epoch(epoch * 2 + 5)


def draw(loader, epoch):
    torch.rand(1)


def grow_batches(loader, epoch):
    loader.batch_sampler.batch_size += 1


def reseed_sampler(loader, epoch):
    loader.set_epoch(epoch + 1)
    loader.sampler.seed += 7


def distributed(dataset):
    return {"sampler": data.DistributedSampler(dataset, 2, 1)}


@pytest.mark.parametrize(
    ("options", "between", "is_used"),
    [
        ({"seed": 1}, nothing, True),
        ({"seed": 1}, in_sequence, True),
        ({"seed": 1}, draw, True),
        ({"distributed": True, "rank": 1, "world_size": 2}, nothing, True),
        ({"shuffle": False}, draw, True),
        ({}, nothing, True),
        (distributed, in_sequence, True),
        (distributed, jump, False),
        ({}, draw, False),
        ({"seed": 1}, resize, False),
        ({"seed": 1}, replace_transform, False),
        ({"seed": 1}, relabel, False),
        ({"seed": 1}, jump, False),
        ({"seed": 1}, grow_batches, False),
        (distributed, reseed_sampler, False),
    ],
)
def test_the_batches_are_what_they_would_have_been(
    folder, taken, monkeypatch, options, between, is_used
):
    def make():
        dataset = stock_folder(folder)
        dataset.samples *= 3  # too long for each to be watched
        given = options(dataset) if callable(options) else {"shuffle": True} | options
        return DataLoader(dataset, 20, num_workers=2, persistent_workers=True, native=True, **given)

    early = run(make, between)
    assert taken == [is_used] * 2
    assert_same(early, run(make, between, monkeypatch))
    assert len(taken) == 2


def test_a_generator_of_the_users_moves_as_under_torch(folder, taken):
    def labels(cls):
        generator = torch.Generator().manual_seed(1)
        options = {"num_workers": 1, "persistent_workers": True, "generator": generator}
        loader = cls(stock_folder(folder), 12, True, **options)
        return [([y for _, y in loader], generator.get_state()) for _ in range(3)]

    assert_same(labels(DataLoader), labels(data.DataLoader))
    assert taken == [True, True]


class Watched(Numbers):
    def __init__(self):
        self.offset = 0
        self.calls = queue.SimpleQueue()

    def __getitem__(self, index):
        self.calls.put(True)
        return index + self.offset


def test_the_next_epochs_samples_are_made_before_it_starts(taken):
    dataset = Watched()
    loader = Loader(dataset, 4, True, num_workers=2, persistent_workers=True)
    list(loader)
    assert all(dataset.calls.get(timeout=30) for _ in range(24))
    assert sorted(n for batch in loader for n in batch) == list(range(12))
    dataset.offset = 100
    assert min(n for batch in loader for n in batch) == 100
    assert taken == [True, False]


OFFSET = 0


def test_a_change_that_the_users_code_can_see_discards_it(taken, monkeypatch):
    enclosed, array, shared = 0, np.zeros(1, int), multiprocessing.RawValue("i", 0)

    class Scheduled(Numbers):
        offset = 0

        def __getitem__(self, index):
            return OFFSET + enclosed + array[0] + shared.value + self.offset

    def enclose():
        nonlocal enclosed
        enclosed = 1

    loader = Loader(Scheduled(), 12, num_workers=1, persistent_workers=True)
    list(loader), list(loader)
    changes = [
        lambda: monkeypatch.setitem(globals(), "OFFSET", 1),
        enclose,
        lambda: array.fill(1),
        lambda: setattr(shared, "value", 1),
        lambda: setattr(Scheduled, "offset", 1),
    ]
    for count, change in enumerate(changes, 1):
        change()
        assert [batch.tolist() for batch in loader] == [[count] * 12]
    assert taken == [True] + [False] * 5


def test_a_stream_is_read_even_if_no_thread_can_open_it_ahead(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    records = Records(source_of(Stream(range(3))), Share())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    records.open_ahead()
    assert len(list(records)) == 3


def test_a_subclasss_length_does_not_end_the_epoch(folder):
    class Short(DataLoader):
        def __len__(self):
            return 1

    loader = Short(augmented(folder), 8, num_workers=1, persistent_workers=True)
    assert [len(list(loader)) for _ in range(2)] == [3, 3]


@pytest.mark.parametrize(("seed", "expected"), [(1, [True, True, False]), (None, [])])
def test_worker_processes_start_early_only_with_a_seed(taken, seed, expected):
    def orders(**options):
        loader = DataLoader(Numbers(), 4, bool(seed), seed=seed, **options)
        epochs = [list(loader) for _ in range(3)]
        loader.set_epoch(9)
        return [*epochs, list(loader)]

    assert_same(orders(num_workers=2, persistent_workers=True), orders())
    assert taken == expected


def test_the_errors_and_the_state_stay_those_of_the_epoch_that_ended(folder, taken):
    dataset = stock_folder(folder)
    dataset.samples[0] = ("missing.jpg", 0)
    loader = DataLoader(dataset, 8, num_workers=2, persistent_workers=True, on_error="skip")
    for epoch in range(2):
        for _ in loader:
            state = loader.state_dict()
        assert (state["epoch"], state["batches"], len(loader.errors)) == (epoch, 3, 1)
        assert (loader.state_dict()["epoch"], loader.state_dict()["batches"]) == (epoch + 1, 0)
    assert taken == [True]


def test_an_early_start_does_not_keep_the_loader_alive(folder):
    gc.disable()
    try:
        loader = Loader(augmented(folder), 8, num_workers=2, persistent_workers=True)
        list(loader)
        workers, reference = runtime_of(loader)._persistent[1], weakref.ref(loader)
        assert workers.next_epoch is not None
        del loader
        assert reference() is None and workers.next_epoch is None
    finally:
        gc.enable()


def test_a_file_that_is_rewritten_between_epochs_is_read_again(tmp_path, taken):
    (tmp_path / "a").mkdir()
    photograph(20, 20).save(path := tmp_path / "a/0.png")
    dataset = datasets.ImageFolder(tmp_path, v1.PILToTensor())
    with DataLoader(dataset, num_workers=1, persistent_workers=True) as loader:
        assert_same(list(loader), list(loader))
        photograph(30, 20, seed=1).save(path)
        assert_same(list(loader), list(data.DataLoader(dataset)))
    assert taken == [True, False]
