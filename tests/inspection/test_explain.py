"""Off the native route, explain() and verify() make real samples that nobody can notice."""

import inspect
import os
import random
import re
import time

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
import user_datasets as user
from helpers import assert_same, seed_all
from PIL import ImageFilter
from torch.utils import data

from fastloader import DataLoader
from fastloader._base import deferring
from fastloader._inspect import observation


class Mapped(data.Dataset):
    def __init__(self, function, items):
        self.function, self.items = function, items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.function(self.items[index])


def line_that_starts(loader, start):
    [line] = [reason for reason in loader.explain().reasons if reason.startswith(start)]
    return line


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}])
def test_it_names_what_ran_in_c_and_no_more(folder, options):
    dataset = user.Photos(folder, user.training())
    dataset.unused = v1.CenterCrop(5)
    loader = DataLoader(dataset, 4, **options)
    in_c = line_that_starts(loader, "in C: ")
    assert "RandomResizedCrop" in in_c and "CenterCrop" not in in_c
    explanation = loader.explain()
    assert explanation.route == "mixed" and "computed early" not in str(explanation)
    assert re.search(r"takes [\d.]+ ms, of which [\d.]+ ms are left in Python", str(explanation))


def test_it_names_the_line_that_needed_pixels(folder):
    def sharpen(path):
        image = user.open_rgb(path).resize((20, 20))
        return v1.functional.to_tensor(image.filter(ImageFilter.MedianFilter(3)))

    loader = DataLoader(Mapped(sharpen, sorted(folder.glob("*/*"))), 4)
    place = f"{__file__}:{inspect.getsourcelines(sharpen)[1] + 2}"
    assert line_that_starts(loader, "pixels computed early").endswith(place)


def test_it_says_why_a_known_transform_stays_in_python(folder):
    transform = v1.Compose([v1.Resize((9, 9)), v1.Pad(-1), v1.ToTensor()])
    loader = DataLoader(user.Photos(folder, transform), num_workers=1)
    assert "in Python: Pad: negative padding" in str(loader.explain())


def test_it_names_where_the_time_goes_without_images():
    def count_up(limit):
        total = 0
        for number in range(limit):
            total += number
        return total

    explanation = DataLoader(Mapped(count_up, [50_000] * 4), 2).explain()
    assert explanation.route == "python" and "no call ran in C" in str(explanation)
    assert f"mostly in count_up ({__file__}:" in str(explanation)


class Stateful(data.Dataset):
    """It has every kind of state that reading a sample can change."""

    def __init__(self, folder, file):
        self.image, self.file, self.rng = folder / "cat/00.jpg", file, np.random.default_rng(0)
        self.pipe, self.calls = os.pipe(), 0
        os.write(self.pipe[1], bytes(range(200)))

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.calls += 1
        image = v1.functional.to_tensor(user.open_rgb(self.image).resize((4, 4)))
        draws = self.rng.random(), random.random(), np.random.rand(), torch.rand(1)
        return image, index, self.calls, draws, self.file.read(1), os.read(self.pipe[0], 1)


def test_neither_disturbs_the_next_epoch(folder):
    def epoch(is_inspected):
        seed_all(0)
        with open(folder / "cat/00.jpg", "rb", buffering=0) as file:
            loader = DataLoader(Stateful(folder, file), 2, shuffle=True)
            if is_inspected:
                assert loader.explain().route == "mixed"
                assert (loader.verify(4).samples, loader.verify(4).max_difference) == (4, 0)
            batches = list(loader)
        for descriptor in loader.dataset.pipe:
            os.close(descriptor)
        return batches

    assert_same(epoch(True), epoch(False))


def test_a_one_shot_iterable_is_not_read():
    class Once(data.IterableDataset):
        numbers = iter(range(3))

        def __iter__(self):
            return self

        def __next__(self):
            return next(self.numbers)

    loader = DataLoader(Once(), None)
    assert "would use them up" in str(loader.explain()) and loader.verify().samples == 0
    assert list(loader) == [0, 1, 2]


def test_samples_are_made_as_a_worker_makes_them(folder):
    def start(number):
        data.get_worker_info().dataset.transform = user.training()

    loader = DataLoader(user.Photos(folder, None), 4, num_workers=2, worker_init_fn=start)
    assert "RandomResizedCrop" in line_that_starts(loader, "in C: ")
    assert loader.verify(2).samples == 2 and loader.dataset.transform is None


def test_a_dataset_that_fails_hangs_or_dies_is_still_explained(monkeypatch):
    failing = DataLoader(Mapped(lambda number: 1 / number, [0]))
    assert "raised ZeroDivisionError" in str(failing.explain())
    with pytest.raises(ZeroDivisionError):
        failing.verify()
    assert "died" in str(DataLoader(Mapped(os._exit, [1])).explain())
    monkeypatch.setattr(observation, "_SECONDS", 0.05)
    assert "more than 0.05 seconds" in str(DataLoader(Mapped(time.sleep, [60])).explain())


def test_an_epoch_examines_nothing(folder, monkeypatch):
    monkeypatch.delattr(os, "fork")
    assert len(list(DataLoader(user.Photos(folder, user.training()), 8))) == 3


@pytest.mark.parametrize("is_iterable", [False, True])
def test_verify_sees_what_the_hooks_change(folder, is_iterable):
    def load(path):
        is_hooked = deferring.state.fetch is not None
        image = user.training()(user.open_rgb(path))
        return {"image": image + 0.5 * (is_hooked and path.name == "00.jpg")}

    class Iterated(data.IterableDataset):
        def __iter__(self):
            return map(load, paths)

    paths = sorted(folder.glob("*/*"))[1::-1]
    result = DataLoader(Iterated() if is_iterable else Mapped(load, paths)).verify(2)
    assert (result.samples, result.worst) == (2, "sample 1")
    assert result.max_difference == pytest.approx(0.5)
