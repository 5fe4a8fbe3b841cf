"""Subclasses that were written for torch, keep one iterator for ever and use its private names."""

import itertools
import os
import subprocess
import sys
import textwrap

import pytest
import torch
from helpers import assert_same
from torch.utils.data import TensorDataset
from torch.utils.data.dataloader import DataLoader as TorchLoader

from fastloader import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

# It is text so that a script can hold it too. `Base` is torch's class or ours.
ENDLESS = """
class Noise:
    level = 1
    def __len__(self):
        return 10
    def __getitem__(self, index):
        return index, self.level * torch.rand(3)

class Repeating:
    def __init__(self, batches):
        self.batches = batches
    def __iter__(self):
        while True:
            yield from self.batches

class Endless(Base):
    def __init__(self, *arguments, starts_at_once=False, **options):
        super().__init__(*arguments, **options)
        object.__setattr__(self, "batch_sampler", Repeating(self.batch_sampler))
        self.iterator = super().__iter__() if starts_at_once else None
    def __len__(self):
        return len(self.batch_sampler.batches)
    def __iter__(self):
        if self.iterator is None:
            self.iterator = self._get_iterator()
        for _ in range(len(self)):
            yield next(self.iterator)
    def reset(self):
        workers = getattr(self.iterator, "_workers", [])
        for worker in workers:
            assert worker.is_alive()
            worker.terminate()
        if workers:
            self.iterator._shutdown_workers()
        assert not any(worker.is_alive() for worker in workers)
        self.iterator = None
        return len(workers)

def train(**options):
    torch.manual_seed(0)
    loader, seen = Endless(Noise(), 4, shuffle=True, **options), []
    for epoch in range(4):
        seen += [(batch, torch.rand(1)) for batch in loader]
        if epoch % 2:
            loader.dataset.level += 1
            seen.append(loader.reset())
    return loader, seen
"""


def trained(base, **options):
    names = {"Base": base, "torch": torch}
    exec(ENDLESS, names)
    return names["train"](**options)


@pytest.mark.parametrize("starts_at_once", [False, True])
@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}], ids=str
)
def test_one_iterator_for_ever_gives_torchs_batches(starts_at_once, workers):
    loader, seen = trained(DataLoader, starts_at_once=starts_at_once, **workers)
    assert_same(seen, trained(TorchLoader, starts_at_once=starts_at_once, **workers)[1])
    assert loader.stats().batches == 12


def test_it_gains_under_fastloader_run(tmp_path):
    ending = """
        for starts_at_once in False, True:
            _, seen = train(num_workers=2, starts_at_once=starts_at_once)
            print(seen, file=open(sys.argv[1], "a"))
            print(seen[0][0][1].is_shared())
    """
    start = "import sys, torch\nfrom torch.utils.data.dataloader import DataLoader as Base\n"
    start += "torch.multiprocessing.set_start_method('fork', force=True)\n"
    (script := tmp_path / "train.py").write_text(start + ENDLESS + textwrap.dedent(ending))
    command = [sys.executable, "-m", "fastloader", "run", script, tmp_path / "seen"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.split()) == (0, ["False", "False"]), done.stderr
    stock = [trained(TorchLoader, num_workers=2, starts_at_once=at)[1] for at in (False, True)]
    assert (tmp_path / "seen").read_text() == f"{stock[0]}\n{stock[1]}\n"


class Pids:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return os.getpid()


@pytest.mark.parametrize("native", ["auto", False])
def test_workers_are_the_processes_that_make_the_batches(native):
    batches = iter(DataLoader(Pids(), None, num_workers=2, native=native))
    assert list(batches) == 2 * [worker.pid for worker in batches._workers]
    assert [worker.exitcode for worker in batches._workers] == [0, 0]


@pytest.mark.parametrize("taken", [0, 1, 4])
def test_workers_that_are_held_end_with_their_iterator(taken):
    batches = iter(DataLoader(Pids(), None, num_workers=2))
    workers = batches._workers
    assert len(list(itertools.islice(batches, taken))) == taken
    del batches
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0, 0]


def test_workers_exist_whenever_torch_has_them_and_threads_are_not_among_them():
    assert not hasattr(iter(DataLoader(Pids())), "_workers")
    assert not iter(DataLoader(Pids(), num_workers=2, worker_mode="thread"))._workers
    assert not iter(DataLoader(TensorDataset(torch.ones(4)), num_workers=2))._workers


@pytest.mark.parametrize("is_persistent", [False, True])
def test_torchs_own_iter_and_reset_work_on_our_loader(is_persistent):
    loader = DataLoader(Pids(), None, num_workers=1, persistent_workers=is_persistent)
    first, second = (list(TorchLoader.__iter__(loader)) for _ in range(2))
    assert len(first) == len(second) == 4 and (first == second) == is_persistent
    batches = loader._get_iterator()
    assert next(batches) not in second
    batches._reset(loader)
    assert len(list(batches)) == 4
