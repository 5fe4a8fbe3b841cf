"""DataLoader against torch's, on the native route."""

import copy
import gc
import itertools
import pickle
import threading

import numpy as np
import pytest
import torch
import torchvision
import torchvision.transforms as v1
from helpers import MEAN, STD, assert_same, photograph
from sample_files import write_photographs
from torch.utils import data
from torchvision.transforms import v2

import fastloader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
EVAL = v1.Compose([v1.Resize(40), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)])
TRAIN = v1.Compose([v1.RandomResizedCrop(32), v1.RandomHorizontalFlip(), v1.ToTensor()])


def numbered(folder, transform=EVAL, **options):
    """Each label is the sample's index."""
    dataset = torchvision.datasets.ImageFolder(folder, transform, **options)
    dataset.samples = [(path, i) for i, (path, _) in enumerate(dataset.samples)]
    return dataset


def epochs(kind, dataset, options, count=2, take=None):
    """The batches, with the draws that a training loop makes between them."""
    torch.manual_seed(7)
    loader = kind(dataset, **options())
    if kind is fastloader.DataLoader:
        assert loader.explain().route == "native"
    return [
        [(batch, torch.rand(1)) for batch in itertools.islice(loader, take)] for _ in range(count)
    ]


class LazyRandom(data.Sampler):
    def __iter__(self):
        while True:
            yield int(torch.randint(24, ()))


class EagerRandom(data.Sampler):
    def __iter__(self):
        return iter(torch.randperm(24).view(6, 4).tolist())


ORDERS = {
    "plain": lambda: {"batch_size": 5},
    "shuffle": lambda: {"batch_size": 5, "shuffle": True, "drop_last": True},
    "generator": lambda: {
        "shuffle": True,
        "batch_size": 7,
        "generator": torch.Generator().manual_seed(1),
    },
    "weighted": lambda: {"batch_size": 4, "sampler": data.WeightedRandomSampler(range(24), 10)},
    "tensor of keys": lambda: {"batch_size": 2, "sampler": torch.tensor([3, -1, 3])},
    "endless": lambda: {"batch_size": 3, "sampler": LazyRandom()},
    "batch sampler": lambda: {"batch_sampler": EagerRandom()},
    "uneven": lambda: {"batch_sampler": [[0], np.array([5, 1, 2]), (7, 7)]},
}
WORKERS = [
    {},
    {"num_workers": 2},
    {"num_workers": 2, "persistent_workers": True, "prefetch_factor": 3},
]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("workers", WORKERS, ids=["inline", "workers", "persistent"])
def test_batches_and_generator_use_equal_torchs(folder, order, workers):
    def options():
        return ORDERS[order]() | workers

    ours = epochs(fastloader.DataLoader, numbered(folder), options, take=6)
    assert_same(ours, epochs(data.DataLoader, numbered(folder), options, take=6))


@pytest.mark.parametrize(("workers", "count"), [(0, 1), (2, 3)])
def test_order_equals_torchs_with_random_transforms(folder, workers, count):
    def order(kind):
        torch.manual_seed(0)
        loader = kind(numbered(folder, TRAIN), 5, True, num_workers=workers)
        return [labels.tolist() for _ in range(count) for _, labels in loader]

    assert order(fastloader.DataLoader) == order(data.DataLoader)


@pytest.mark.parametrize(
    "target_transform",
    [None, float, str, lambda y: {"y": torch.tensor([y, 1]), "pair": (y, y > 3)}, np.int32],
)
def test_subsets_and_concatenations(folder, target_transform):
    other = v2.Compose([v2.Resize((32, 32)), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    parts = [numbered(folder, t, target_transform=target_transform) for t in (EVAL, other)]
    dataset = data.Subset(parts[0] + data.Subset(parts[1], np.arange(5, 20)), [*range(10, 39), -1])

    def options():
        return {"batch_size": 8, "shuffle": True}

    assert_same(
        epochs(fastloader.DataLoader, dataset, options), epochs(data.DataLoader, dataset, options)
    )


def test_a_random_target_transform_leaves_the_order_alone(folder):
    def run(kind):
        torch.manual_seed(0)
        dataset = numbered(folder, target_transform=lambda y: (y, torch.rand(1)))
        loader = kind(dataset, 6, True, num_workers=1)
        return [labels for _ in range(2) for _, labels in loader]

    ours, stock = run(fastloader.DataLoader), run(data.DataLoader)
    assert [y.tolist() for y, _ in ours] == [y.tolist() for y, _ in stock]
    assert len({float(draw) for _, draws in ours for draw in draws}) == 48


@pytest.mark.parametrize("kind", [fastloader.DataLoader, fastloader.Loader])
@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": -1},
        {"timeout": -1},
        {"timeout": 1},
        {"prefetch_factor": 2},
        {"num_workers": 1, "prefetch_factor": -1},
        {"num_workers": 1, "prefetch_factor": 0},
        {"persistent_workers": True},
        {"sampler": [0], "shuffle": True},
        {"batch_sampler": [[0]], "batch_size": 2},
        {"batch_sampler": [[0]], "drop_last": True},
        {"batch_size": None, "drop_last": True},
        {"batch_size": 0},
        {"batch_size": 2.0},
        {"drop_last": 1},
        {"sampler": [99]},
        {"sampler": ["0"]},
        {"batch_sampler": [[]]},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # torch's __del__
def test_mistakes_raise_what_torch_raises(folder, kind, options):
    with pytest.raises(Exception) as stock:
        next(iter(data.DataLoader(numbered(folder), **options)))
    with pytest.raises(stock.type):
        next(iter(kind(numbered(folder), **options)))
    del stock
    gc.collect()


@pytest.mark.parametrize("kind", [fastloader.DataLoader, fastloader.Loader])
def test_what_torch_fixes_cannot_be_changed(folder, kind):
    with pytest.raises(ValueError, match="batch_size"):
        kind(numbered(folder)).batch_size = 2


def test_it_is_a_torch_loader_with_torchs_iterator_habits(folder):
    loader = fastloader.DataLoader(numbered(folder), 5, num_workers=1, persistent_workers=True)
    assert isinstance(loader, data.DataLoader)
    assert iter(loader) is iter(loader)
    assert len(loader) == len(iter(loader)) == len(list(loader)) == 5
    assert_same(list(pickle.loads(pickle.dumps(loader))), list(copy.deepcopy(loader)))


def test_each_epoch_sees_the_current_dataset(folder):
    dataset = numbered(folder)
    loader = fastloader.DataLoader(dataset, 2, num_workers=1, persistent_workers=True)
    assert next(iter(loader))[0].shape[-1] == 32
    dataset.transform = v1.Compose([v1.Resize((8, 8)), v1.ToTensor()])
    dataset.samples[1] = (dataset.samples[1][0], 77)
    images, labels = next(iter(loader))
    assert (images.shape[-1], labels.tolist()) == (8, [0, 77])


def test_sizes_that_no_transform_fixes(tmp_path):
    (tmp_path / "a").mkdir()
    for i, size in enumerate([(20, 10)] * 8 + [(7, 9)] * 3 + [(5, 5)]):
        photograph(*size, seed=i).save(tmp_path / "a" / f"{i:02}.png")
    dataset = torchvision.datasets.ImageFolder(tmp_path, v1.ToTensor())
    batches = iter(fastloader.DataLoader(dataset, 2, num_workers=1, native=True))
    for stock in itertools.islice(data.DataLoader(dataset, 2), 5):
        assert_same(next(batches), stock)
    with pytest.raises(
        RuntimeError, match=r"10\.png gives \[3, 9, 7\] and .*11\.png gives \[3, 5, 5\]"
    ):
        next(batches)


def test_several_iterators_and_several_consumers(folder):
    loader = fastloader.DataLoader(numbered(folder), 2, num_workers=3)
    for first, second in zip(loader, loader, strict=True):
        assert_same(first, second)
    shared, seen = iter(loader), []
    threads = [
        threading.Thread(target=lambda: seen.extend(y for _, ys in shared for y in ys.tolist()))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == list(range(24))


class Inverted(torchvision.datasets.ImageFolder):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return -image, label


class Darker(v1.ToTensor):
    def __call__(self, image):
        return super().__call__(image) / 2


def hooked(transform):
    transform.register_forward_hook(lambda module, inputs, output: output.rotate(90))
    return transform


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda root: Inverted(root, EVAL), "Inverted overrides __getitem__"),
        (
            lambda root: numbered(root, v1.Compose([v1.CenterCrop(8), Darker()])),
            "Darker overrides __call__",
        ),
        (
            lambda root: numbered(root, v1.Compose([hooked(v1.CenterCrop(8)), v1.ToTensor()])),
            "hooks",
        ),
        (lambda root: numbered(root, v1.Compose([EVAL, v1.Lambda(torch.sin)])), "Lambda"),
        (lambda root: numbered(root, v1.Compose([v1.Pad(-2), EVAL])), "Pad: negative padding"),
        (lambda root: numbered(root, loader=lambda path: photograph(50, 50)), "loader of its own"),
    ],
)
def test_what_is_not_recognised_works_and_is_explained(folder, make, reason):
    loader = fastloader.DataLoader(make(folder), 4)
    assert loader.explain().route != "native"
    assert reason in str(loader.explain())
    assert_same(list(loader), list(data.DataLoader(make(folder), 4)))
    with pytest.raises(ValueError, match=reason):
        fastloader.DataLoader(make(folder), native=True)


def test_a_patched_library_is_not_trusted(folder, monkeypatch):
    monkeypatch.setattr(v1.RandomResizedCrop, "get_params", staticmethod(lambda *_: (0, 0, 9, 9)))
    assert "get_params has been patched" in str(
        fastloader.DataLoader(numbered(folder, TRAIN)).explain()
    )


def test_subclasses_that_only_configure_stay_native(folder):
    class Preset(v1.Compose):
        def __init__(self):
            super().__init__(EVAL.transforms)

    class Cats(torchvision.datasets.ImageFolder):
        def find_classes(self, directory):
            return ["cat"], {"cat": 0}

    assert len(list(fastloader.DataLoader(Cats(folder, Preset()), native=True))) == 8


@pytest.mark.parametrize("native", ["auto", False])
def test_a_subclass_may_use_the_usual_private_names(folder, native):
    names = [
        *("_seed", "_stream", "_options", "_running", "_plan", "_schedule", "_tracker", "_skip"),
        *("_iterate", "_is_iterable", "_default_collate", "_next_epoch", "_epoch", "_epoch_seed"),
        *("_shuffle", "_resumed", "_state", "_rank", "_device", "_cache", "_queue", "_thread"),
    ]

    class Busy(fastloader.DataLoader):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            for name in names:
                setattr(self, name, name)

    options = {"shuffle": True, "seed": 1, "native": native}
    loader = Busy(numbered(folder), 4, **options)
    assert_same(list(loader), list(fastloader.DataLoader(numbered(folder), 4, **options)))
    loader.load_state_dict(loader.state_dict())
    assert [getattr(loader, name) for name in names] == names


def test_batches_of_large_photographs_equal_torchs(tmp_path):
    write_photographs(tmp_path / "a", 40)
    transform = v1.Compose(
        [v1.Resize(256), v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    )
    dataset = torchvision.datasets.ImageFolder(tmp_path, transform)
    loader, stock = (
        fastloader.DataLoader(dataset, 16, num_workers=2),
        list(data.DataLoader(dataset, 16)),
    )
    for _ in ("first visit", "indexed"):
        assert_same(list(loader), stock)
    assert loader.stats().decoded["jpeg_indexed"] >= 40
