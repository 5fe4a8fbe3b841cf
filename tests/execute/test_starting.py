"""What may happen to a loader while iter() is starting an epoch."""

import threading

import pytest

from fastloader import DataLoader, Loader
from fastloader import transforms as T
from fastloader.datasets import ImageFolder


class Calling:
    """A sampler that calls `action` with the count of its passes, as each begins."""

    def __init__(self, size, action):
        self.size, self.action, self.passes = size, action, 0

    def __len__(self):
        return self.size

    def __iter__(self):
        self.passes += 1
        self.action(self.passes)
        return iter(range(self.size))


def test_closing_while_the_processes_start_leaves_the_epoch_whole():
    sampler = Calling(12, lambda passes: passes == 1 and loader.close())
    loader = DataLoader(range(12), None, sampler=sampler, num_workers=2)
    assert list(loader) == list(range(12))


@pytest.mark.parametrize("native", [True, False])
def test_the_former_epochs_consumer_takes_nothing_from_an_epoch_that_is_starting(folder, native):
    def ask_on_a_thread(passes):
        if passes == 2:
            thread = threading.Thread(target=lambda: taken.append(next(former, None)))
            thread.start()
            thread.join()

    taken, dataset = [], ImageFolder(folder, T.Resize((8, 8)))
    options = {"num_workers": 2, "persistent_workers": True, "native": native}
    loader = Loader(dataset, 4, sampler=Calling(24, ask_on_a_thread), **options)
    former = iter(loader)
    next(former)
    assert len(list(loader)) == 6
    assert taken == [None]


def test_an_epoch_that_fails_to_start_leaves_the_errors_of_the_last():
    class Broken(list):
        def __getitem__(self, index):
            return 1 // index

    def fail_the_second(passes):
        if passes == 2:
            raise KeyboardInterrupt

    loader = Loader(Broken(), 2, sampler=Calling(4, fail_the_second), on_error="skip")
    list(loader)
    loader.num_workers, loader.prefetch_factor = 1, 2
    with pytest.raises(KeyboardInterrupt):
        iter(loader)
    assert [bad.index for bad in loader.errors] == [0]
    assert loader.state_dict()["batches"] == 0
