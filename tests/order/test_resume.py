"""state_dict() and load_state_dict()."""

import itertools
import json
import random
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_same
from orders import Lines, Numbers, augmented
from torch.utils import data
from torchvision import datasets
from torchvision.transforms import v2

from fastloader import DataLoader, Loader, samplers
from fastloader import transforms as T
from fastloader.datasets import Arrays, ImageList, Stream


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def record(loader, epochs=2):
    """Every batch, and every state with the count of batches before it and the epochs left."""
    batches, states = [], []
    for left in range(epochs, 0, -1):
        states.append((saved(loader), len(batches), left))
        iterator = iter(loader)
        states.append((saved(loader), len(batches), left))
        for batch in iterator:
            batches.append(batch)
            states.append((saved(loader), len(batches), left))
    return batches, states


def assert_resumes_everywhere(make, make_other=None, epochs=2, every=1):
    batches, states = record(make(), epochs)
    assert len(batches) > epochs
    for state, done, left in states[::every]:
        loader = (make_other or make)()
        loader.load_state_dict(state)
        assert_same([batch for _ in range(left) for batch in loader], batches[done:])


@pytest.mark.parametrize("cls", [Loader, DataLoader])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drop_last": True, "persistent_workers": True},
        {"batch_transform": T.MixUp(num_classes=3)},
        {"distributed": True, "rank": 2, "world_size": 3, "batch_size": 3},
        {"distributed": "exact", "rank": 4, "world_size": 5, "batch_size": 2},
    ],
    ids=str,
)
def test_the_native_route_resumes_from_every_step_with_other_workers(folder, cls, options):
    def make(workers):
        given = {"batch_size": 5, "shuffle": True, "seed": 7} | options
        return cls(augmented(folder), num_workers=workers, native=True, **given)

    assert_resumes_everywhere(lambda: make(3), lambda: make(1))


def test_a_loader_without_a_seed_takes_over_that_of_the_state(folder):
    assert_resumes_everywhere(lambda: Loader(augmented(folder), 5, True, num_workers=2))


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize("sampler", [None, range(0, 24, 2)])
def test_bad_samples_are_treated_as_in_an_unbroken_run(folder, on_error, sampler):
    whole = augmented(folder)
    paths = [path if i % 4 else "missing.jpg" for i, path in enumerate(whole.paths)]
    dataset = ImageList(paths, range(24), transform=whole.transform)
    assert_resumes_everywhere(
        lambda: Loader(dataset, 3, sampler=sampler, seed=1, num_workers=2, on_error=on_error)
    )


def test_a_batch_that_raised_counts_as_received(folder):
    dataset = ImageList(["missing.jpg", *augmented(folder).paths[:2]], range(3))
    loader, resumed = Loader(dataset), Loader(dataset)
    with pytest.raises(FileNotFoundError):
        next(iter(loader))
    resumed.load_state_dict(saved(loader))
    assert [int(labels[0]) for _, labels in resumed] == [1, 2]


class Drawing:
    """A hand-written sampler."""

    def __init__(self, generator=None):
        self.rng = generator

    def __len__(self):
        return 12

    def __iter__(self):
        order = list(range(12))
        (self.rng or random).shuffle(order)
        return iter(order)


ORDERS = {
    "shuffle": lambda: {"shuffle": True},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler([1.0] * 12, 12)},
    "subset": lambda: {"sampler": data.SubsetRandomSampler(range(12))},
    "python": lambda: {"sampler": Drawing()},
}
OWN_ORDERS = {
    "generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(3)},
    "numpy": lambda: {"sampler": Drawing(np.random.default_rng(3))},
    "legacy numpy": lambda: {"sampler": Drawing(np.random.RandomState(3))},
    "ours": lambda: {"sampler": samplers.Weighted([1] * 12)},
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("dataset", "workers"), [(Numbers(), 0), (Arrays(np.arange(12)), 2)])
def test_an_order_from_a_global_generator_is_drawn_again(order, dataset, workers):
    batches, states = record(DataLoader(dataset, 5, num_workers=workers, **ORDERS[order]()), 1)
    for state, done, _ in states[2:]:
        loader = DataLoader(dataset, 5, **ORDERS[order]())
        loader.load_state_dict(state)
        before = torch.get_rng_state(), random.getstate()
        assert_same(list(loader), batches[done:])
        assert torch.equal(torch.get_rng_state(), before[0]) and random.getstate() == before[1]


@pytest.mark.parametrize("order", OWN_ORDERS)
@pytest.mark.parametrize(("dataset", "workers"), [(Numbers(), 0), (Arrays(np.arange(12)), 2)])
def test_a_samplers_own_generator_gives_the_later_epochs_too(order, dataset, workers):
    assert_resumes_everywhere(
        lambda: DataLoader(dataset, 5, num_workers=workers, **OWN_ORDERS[order]()), epochs=3
    )


def test_without_a_seed_the_rest_of_the_epoch_has_its_pixels(folder):
    batches, states = record(DataLoader(augmented(folder), 5, True, num_workers=2), 1)
    loader = DataLoader(augmented(folder), 5, True)
    loader.load_state_dict(states[3][0])
    assert_same(list(loader), batches[2:])


def test_one_ranks_state_serves_every_rank_of_a_distributed_sampler(folder):
    def make(rank):
        dataset = augmented(folder)
        return DataLoader(dataset, 3, sampler=data.DistributedSampler(dataset, 2, rank), seed=0)

    first, second, resumed = make(0), make(1), make(1)
    for loader in first, second:
        loader.sampler.set_epoch(5)
    next(iter(first))
    resumed.load_state_dict(saved(first))
    assert_same(list(resumed), list(second)[1:])


def test_setting_the_epoch_keeps_the_position_only_in_that_epoch():
    def make():
        return Loader(Arrays(np.arange(12)), 4, True, seed=0)

    loader = make()
    epochs = [list(loader) for _ in range(3)]
    loader.set_epoch(1)
    next(iter(loader))
    for epoch, expected in (1, epochs[1][1:]), (2, epochs[2]):
        resumed = make()
        resumed.load_state_dict(saved(loader))
        resumed.set_epoch(epoch)
        assert_same(list(resumed), expected)


def test_a_loaded_state_is_saved_again_as_it_was():
    loader, resumed = (Loader(Arrays(np.arange(12)), 4, True) for _ in range(2))
    next(iter(loader))
    resumed.load_state_dict({})
    resumed.load_state_dict(saved(loader))
    assert saved(resumed) == saved(loader)


class Counting:
    """Keeps its place, as torchdata asks of a sampler, and gives an order that no replay would."""

    def __init__(self):
        self.given = 0

    def __len__(self):
        return 10

    def __iter__(self):
        while True:
            self.given += 1
            yield self.given * 7 % 12
            if self.given % 10 == 0:
                return

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.given = state["given"]


@pytest.mark.parametrize(("dataset", "workers"), [(Numbers(), 2), (Arrays(np.arange(12)), 2)])
def test_a_samplers_state_is_that_of_the_last_batch_received(dataset, workers):
    assert_resumes_everywhere(
        lambda: DataLoader(dataset, 4, sampler=Counting(), num_workers=workers),
        lambda: DataLoader(dataset, 4, sampler=Counting()),
    )


def test_torchdatas_distributed_sampler_resumes():
    stateful = pytest.importorskip("torchdata.stateful_dataloader.sampler")
    assert_resumes_everywhere(
        lambda: DataLoader(
            Numbers(), 4, sampler=stateful.StatefulDistributedSampler(Numbers(), 2, 0, False)
        )
    )


class Eager(Counting):
    def __iter__(self):
        return iter(torch.randperm(12).view(4, 3).tolist())


class Failing(Eager):
    def state_dict(self):
        raise NotImplementedError


@pytest.mark.parametrize("sampler", [Eager, Failing])
@pytest.mark.parametrize("dataset", [Numbers(), Arrays(np.arange(12))])
def test_a_sampler_with_a_state_has_torchs_order(sampler, dataset):
    def epochs(cls):
        torch.manual_seed(0)
        loader = cls(dataset, batch_sampler=sampler())
        return list(loader), list(loader), torch.rand(1)

    assert_same(epochs(DataLoader), epochs(data.DataLoader))


class SelfCounting(Drawing):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        self.epoch += 1
        yield from np.random.default_rng(self.epoch).permutation(12).tolist()


def test_a_sampler_that_counts_its_own_epochs_resumes():
    assert_resumes_everywhere(lambda: DataLoader(Numbers(), 5, sampler=SelfCounting()))


@pytest.mark.parametrize(
    "sampler",
    [
        lambda: Drawing(np.random.default_rng(3)),
        lambda: data.RandomSampler(range(12), generator=torch.Generator().manual_seed(3)),
    ],
)
def test_a_sampler_with_a_generator_resumes_when_it_is_shared_out(sampler):
    world = {"distributed": True, "rank": 1, "world_size": 2}
    assert_resumes_everywhere(lambda: DataLoader(Numbers(), 2, sampler=sampler(), **world))


@pytest.mark.parametrize("cls", [Loader, DataLoader])
def test_a_batch_that_the_order_failed_to_give_is_still_to_come(cls):
    class Remote:
        is_down = True

        def __len__(self):
            return 12

        def __iter__(self):
            yield from range(5)
            if Remote.is_down:
                raise ConnectionError
            yield from range(5, 12)

    loader, resumed = (cls(Numbers(), 4, sampler=Remote()) for _ in range(2))
    with pytest.raises(ConnectionError):
        list(loader)
    Remote.is_down = False
    resumed.load_state_dict(saved(loader))
    assert [int(n) for batch in resumed for n in batch] == list(range(4, 12))


def test_ctrl_c_in_the_batch_transform_loses_no_batch():
    interruptions = [KeyboardInterrupt]

    def transform(numbers):
        if interruptions:
            raise interruptions.pop()
        return numbers

    loader = Loader(Arrays(np.arange(12)), 4, batch_transform=transform)
    batches = iter(loader)
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    assert saved(loader)["batches"] == 0
    assert np.ravel(list(batches)).tolist() == list(range(12))


def test_ctrl_c_in_the_sampler_does_not_end_the_epoch_in_silence():
    def sampler():
        yield from range(5)
        raise KeyboardInterrupt

    loader = Loader(Numbers(), 4, sampler=sampler())
    batches = iter(loader)
    with pytest.raises(KeyboardInterrupt):
        list(batches)
    with pytest.raises(RuntimeError, match="this epoch cannot go on"):
        list(batches)
    assert (saved(loader)["epoch"], saved(loader)["batches"]) == (0, 1)


class KeptLines(Lines):
    def __init__(self, may_replay=True):
        self.done, self.may_replay = 0, may_replay

    def __iter__(self):
        assert self.may_replay or self.done or data.get_worker_info().id > 0
        for line in itertools.islice(super().__iter__(), self.done, None):
            self.done += 1
            yield line
        self.done = 0

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


@pytest.mark.parametrize("dataset", [Lines, KeptLines])
@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 1, "worker_mode": "thread"}, {"num_workers": 3}], ids=str
)
def test_an_iterable_dataset_resumes(dataset, options):
    epochs = 1 if options.get("num_workers") == 3 else 2
    assert_resumes_everywhere(lambda: DataLoader(dataset(), 2, **options), epochs=epochs)


def test_an_iterable_with_a_state_is_not_read_again():
    batches, states = record(DataLoader(KeptLines(), 2, num_workers=2), 1)
    loader = DataLoader(KeptLines(may_replay=False), 2, num_workers=2)
    loader.load_state_dict(states[2][0])
    assert_same(list(loader), batches[1:])


def test_a_hugging_face_iterable_goes_back_to_its_state_only_once():
    hugging_face = pytest.importorskip("datasets")
    rows = hugging_face.Dataset.from_dict({"n": range(7)})
    assert_resumes_everywhere(lambda: DataLoader(rows.to_iterable_dataset(), 2), epochs=3)


class Unsendable(KeptLines):
    def state_dict(self):
        return {"done": lambda: 0}


class Weights(torch.nn.Module, Lines):
    def _save_to_state_dict(self, *arguments):
        raise SystemExit("the weights were copied")


class Shuffling(KeptLines):
    def __iter__(self):
        return iter(torch.randperm(6).tolist())


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (Unsendable, {"num_workers": 1, "timeout": 20}),
        (Weights, {}),
        (Shuffling, {}),
    ],
)
def test_a_dataset_that_happens_to_have_a_state_runs_as_under_torch(dataset, options):
    def epoch(cls):
        torch.manual_seed(0)
        batches = iter(cls(dataset(), 2, **options))
        return torch.rand(1), list(batches)

    assert_same(epoch(DataLoader), epoch(data.DataLoader))


def test_a_subclasss_own_iterator_sees_plain_batches():
    class Doubling(DataLoader):
        def _get_iterator(self):
            return (batch * 2 for batch in super()._get_iterator())

    class Halved(DataLoader):
        @property
        def _index_sampler(self):
            return list(self.batch_sampler)[::2]

    assert next(iter(Doubling(KeptLines(), 2))).tolist() == [0, 2]
    assert len(list(Halved(Arrays(np.arange(12)), 3))) == 2


class Visits(Numbers):
    visits = 0

    def __getitem__(self, index):
        self.visits += 1
        return index, self.visits

    def state_dict(self):
        return self.visits

    def load_state_dict(self, state):
        self.visits = state


def test_an_indexed_datasets_state_is_restored():
    assert_resumes_everywhere(lambda: DataLoader(Visits(), 5))
    persistent = {"num_workers": 1, "persistent_workers": True}
    assert_resumes_everywhere(lambda: DataLoader(Visits(), 5, **persistent), every=2)


def test_a_python_dataset_resumes_its_order_in_any_number_of_processes():
    def make(workers):
        return DataLoader(Numbers(), 5, True, seed=1, num_workers=workers)

    assert_resumes_everywhere(lambda: make(2), lambda: make(1), every=3)


@pytest.mark.parametrize("cls", [Loader, DataLoader])
def test_a_stream_resumes(cls):
    def make(workers):
        return cls(Stream(range(23)).shuffle(8, 0), 5, seed=0, num_workers=workers)

    assert_resumes_everywhere(lambda: make(2), lambda: make(0))


def test_a_streams_own_set_epoch_counts():
    stream = Stream(range(23)).shuffle(8)
    loader = Loader(stream, 23, seed=0)
    epochs = [list(loader) for _ in range(3)]
    for epoch in 1, 1, 0:
        stream.set_epoch(epoch)
        assert saved(loader)["epoch"] == epoch
        assert_same(list(loader), epochs[epoch])
    assert_same(list(loader), epochs[1])


class Part(Drawing):
    def __init__(self, global_rank):
        super().__init__()
        self.global_rank = global_rank


class Repeated(data.Subset):
    def __len__(self):
        return 3 * len(self.indices)

    def __getitems__(self, indices):
        return [self.dataset[index % 12] for index in indices]


def test_a_right_state_is_taken_and_accepted():
    def make(rank):
        return DataLoader(Repeated(Numbers(), range(12)), sampler=Part(rank))

    make(1).load_state_dict(saved(make(0)))


def test_the_steps_of_a_sequential_are_compared(folder):
    def make(size):
        return DataLoader(datasets.ImageFolder(folder, torch.nn.Sequential(v2.CenterCrop(size))))

    with pytest.raises(ValueError, match=r"size was \[8, 8\] and is now \[9, 9\]"):
        make(9).load_state_dict(saved(make(8)))


def test_a_state_stays_small_for_many_parts_and_a_long_range(folder):
    dataset = data.ConcatDataset([augmented(folder)] * 500)
    assert len(json.dumps(DataLoader(dataset, sampler=range(10**12)).state_dict())) < 8000


def test_a_subclass_may_use_everyday_private_names():
    class Named(DataLoader):
        def __init__(self):
            super().__init__(Numbers(), 12)
            self._rank = self._source = self._order = self._position = self._setup = 0

    assert len(list(Named())) == 1 and saved(Named())["epoch"] == 0


def test_a_state_from_another_loader_is_refused_with_the_difference(folder, tmp_path):
    def make(dataset=None, **options):
        given = {"batch_size": 4, "shuffle": True, "seed": 1} | options
        return DataLoader(dataset or augmented(folder), **given)

    state, relabelled, flipless = saved(make()), augmented(folder), augmented(folder)
    relabelled.targets[5] = 2
    del flipless.transform.transforms[1]
    for loader, difference in [
        (make(augmented(folder, 32)), r"transforms\[0\].size was \[16, 16\] and is now \[32, 32\]"),
        (make(flipless), r"RandomHorizontalFlip, ToTensor\] and is now \[RandomResizedCrop, ToT"),
        (make(data.Subset(augmented(folder), range(9))), "was ImageFolder and is now Subset"),
        (make(relabelled), "files, labels or rows"),
        (make(batch_size=5), "batch_size was 4 and is now 5"),
        (make(seed=2), "seed was 1 and is now 2"),
        (make(shuffle=False), "order was 'shuffled' and is now 'in order'"),
    ]:
        with pytest.raises(ValueError, match=difference):
            loader.load_state_dict(state)
    for change, complaint in [
        ({"version": 99}, "version 99"),
        ({"batches": "3"}, "'batches' is missing or wrong"),
        ({"epoch": None}, "'epoch' is missing or wrong"),
        ({"format": None}, "not a state"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            make().load_state_dict(state | change)
    (tmp_path / "moved").symlink_to(folder)
    make(augmented(tmp_path / "moved")).load_state_dict(state)


def test_a_state_is_small_and_loads_without_pickle(folder, tmp_path):
    transform = v2.Compose([v2.RandomResizedCrop(8), v2.RandAugment(), v2.PILToTensor()])
    loader = DataLoader(datasets.ImageFolder(folder, transform), 4, True, seed=0)
    next(iter(loader))
    assert len(json.dumps(loader.state_dict())) < 2000
    torch.save(loader.state_dict(), tmp_path / "state")
    assert torch.load(tmp_path / "state", weights_only=True) == saved(loader)


def test_a_state_of_version_1_still_resumes():
    """The file is never made again: it stands for what users have saved."""
    pinned = json.loads((ROOT / "tests/stored/state-version-1.json").read_text())
    pixels = (np.arange(12 * 8 * 8 * 3) * 37 % 251).astype(np.uint8).reshape(12, 8, 8, 3)
    transform = T.Compose([T.RandomCrop(4), T.RandomHorizontalFlip()])
    loader = Loader(Arrays(pixels, np.arange(12), transform=transform), 5, True, seed=3)
    loader.load_state_dict(pinned["state"])
    rest = [[images[:, 0, 0, 0].tolist(), labels.tolist()] for images, labels in loader]
    assert rest == pinned["rest"]


TRAINING = """
    import json, os, sys, zlib
    from fastloader import Loader, datasets, transforms as T

    folder, checkpoint, workers, last = sys.argv[1], sys.argv[2], *map(int, sys.argv[3:])
    dataset = datasets.ImageFolder(folder, T.RandomResizedCrop(16))
    loader, epoch, step = Loader(dataset, 5, True, seed=1, num_workers=workers), 0, 0
    if os.path.exists(checkpoint):
        epoch, step, state = json.load(open(checkpoint))
        loader.load_state_dict(state)
    for epoch in range(epoch, 3):
        for images, labels in loader:
            print(zlib.crc32(images), labels.tolist(), flush=True)
            step += 1
            with open(checkpoint, "w") as file:
                json.dump([epoch, step, loader.state_dict()], file)
            if step == last:
                os.kill(os.getpid(), 9)
"""


def test_a_run_that_is_killed_again_and_again_gives_the_same_batches(folder, tmp_path):
    def run(name, workers, last):
        arguments = map(str, [folder, tmp_path / name, workers, last])
        command = [sys.executable, "-c", textwrap.dedent(TRAINING), *arguments]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
        assert done.returncode == (-signal.SIGKILL if last else 0), done.stderr
        return done.stdout

    broken = run("broken", 2, 3) + run("broken", 0, 5) + run("broken", 4, 12) + run("broken", 1, 0)
    assert broken == run("whole", 2, 0) and broken.count("\n") == 15
