"""A batch, and every view of it, keeps its values whatever torch does with its storage."""

import functools
import gc
import multiprocessing
import os
import pickle
import random
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
import torch.multiprocessing
from helpers import assert_same
from PIL import Image
from torch.utils.data import DataLoader as TorchLoader
from torch.utils.data import Subset, SubsetRandomSampler, TensorDataset, default_collate
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from fastloader import DataLoader

# Two of these images are large enough for pooled shared memory.
TRANSFORM = T.Compose([T.Resize((80, 80)), T.ToTensor()])


class Photos(torch.utils.data.Dataset):
    def __init__(self, folder):
        self.paths, self.transform = sorted(folder.glob("*/*")), TRANSFORM

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index / 2


def rows(_):
    return TensorDataset(torch.arange(24 * 20_000.0).view(24, -1), torch.arange(24))


def native(folder):
    return ImageFolder(folder, TRANSFORM, target_transform=float)


ROUTES = {
    "torch's own": (Photos, TorchLoader),  # This shows that the tests ask no more than torch gives.
    "native": (native, DataLoader),
    "rows": (rows, DataLoader),
    "processes": (Photos, DataLoader),
    "threads": (Photos, functools.partial(DataLoader, worker_mode="thread")),
}


class Child:
    """A forked process that holds arrays, and says later whether they have changed."""

    def __init__(self, held):
        wait, self.go = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self.go)  # The read then ends even if a failed test never says so.
                os.read(wait, 1)
                os._exit(int(not all(map(is_intact, held))))
            finally:
                os._exit(2)
        os.close(wait)

    def saw_no_change(self):
        os.write(self.go, b"!")
        os.close(self.go)
        return os.waitpid(self.pid, 0)[1] == 0


def is_intact(entry):
    value, expected = entry
    return np.array_equal(np.asarray(value), expected)


def through_a_queue(tensor):
    return pickle.loads(ForkingPickler.dumps(tensor))


def replace_storage(tensor):
    view = tensor.numpy()
    tensor.set_(tensor.clone().share_memory_())
    return view


def replace_data(tensor):
    view = tensor.numpy()
    tensor.data = tensor.clone().share_memory_()
    return view


ACTIONS = [
    torch.Tensor.numpy,
    torch.Tensor.detach,
    torch.Tensor.share_memory_,
    through_a_queue,
    replace_storage,
    replace_data,
    lambda tensor: np.from_dlpack(tensor.detach()),
    lambda tensor: torch.from_dlpack(tensor.detach()).numpy(),
    lambda tensor: tensor[-1:],
    lambda tensor: tensor.transpose(0, -1),
    lambda tensor: torch.from_numpy(tensor.numpy()[:1]).detach().numpy(),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("route", ROUTES)
def test_random_uses_of_held_batches_leave_them_equal_to_copies(folder, route, seed):
    make, cls = ROUTES[route]
    loader = cls(make(folder), 2, True, num_workers=1, persistent_workers=True)
    torch.manual_seed(seed)
    rng, held, children = random.Random(seed), [], []
    for _ in range(4):
        for batch in loader:
            held += [(tensor, tensor.numpy().copy()) for tensor in batch]
            for _ in range(6):
                tensor = rng.choice([value for value, _ in held if torch.is_tensor(value)])
                result = rng.choice(ACTIONS)(tensor)
                held.append((result, np.asarray(result).copy()))
            if rng.random() < 0.05:
                children.append(Child(held))
            held = rng.sample(held, min(len(held), 12))
            assert all(map(is_intact, held))
    del loader, batch, tensor, result
    gc.collect()
    assert all([child.saw_no_change() for child in children])  # noqa: C419 (each must be ended)
    assert all(map(is_intact, held))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("move", [torch.Tensor.share_memory_, through_a_queue])
def test_a_numpy_view_outlives_the_move_to_shared_memory(folder, route, move):
    make, cls = ROUTES[route]
    held = []
    for batch in cls(make(folder), 2, num_workers=1):
        for tensor in batch:
            held.append((tensor.numpy(), tensor.numpy().copy()))
            move(tensor)
    assert all(map(is_intact, held))


def segments_mapped():
    with open("/proc/self/maps") as maps:
        return maps.read().count("fastloader-batch")


def test_a_forked_child_keeps_its_batch_and_the_memory_is_not_lost(folder):
    gc.collect()
    before, children = segments_mapped(), []
    loader = DataLoader(Photos(folder), 2, num_workers=1, persistent_workers=True)
    for images, _ in loader:
        children.append(Child([(images, images.numpy().copy())]))
    for images, _ in loader:
        assert 0 < segments_mapped() - before <= 6
        images.zero_()
    assert all([child.saw_no_change() for child in children])  # noqa: C419 (each must be ended)


class KeepsViews:
    """A collate_fn that holds NumPy views of earlier batches, as a memory bank would."""

    def __init__(self, how):
        self.how, self.held = how, []

    def __call__(self, samples):
        images, _ = default_collate(samples)
        self.held.append((images.numpy(), images.numpy().copy()))
        return self.how(images), all(map(is_intact, self.held))


@pytest.mark.parametrize(
    "how", [torch.Tensor.share_memory_, lambda x: x[:, :, ::2], lambda x: x.to_sparse()]
)
def test_views_in_the_worker_are_safe_too(folder, how):
    loader = DataLoader(Photos(folder), 2, num_workers=1, collate_fn=KeepsViews(how))
    assert [is_whole for _, is_whole in loader] == [True] * 12


class ForksASaver:
    def __init__(self):
        self.child, self.calls = None, 0

    def __call__(self, samples):
        images, _ = default_collate(samples)
        self.child = self.child or Child([(images, images.numpy().copy())])
        self.calls += 1
        return images, self.calls < 12 or self.child.saw_no_change()


def test_a_child_of_the_worker_keeps_its_batch(folder):
    loader = DataLoader(Photos(folder), 2, num_workers=1, collate_fn=ForksASaver())
    assert [is_whole for _, is_whole in loader] == [True] * 12


def with_views(samples):
    images, labels = default_collate(samples)
    scaled = images * 2
    return images, images[:1], images[..., 1::2], scaled, scaled[1], labels, labels[1:]


def test_tensors_that_share_memory_in_the_worker_share_it_afterwards(folder):
    batches = []
    for cls in TorchLoader, DataLoader:
        batches.append(next(iter(cls(Photos(folder), 2, num_workers=1, collate_fn=with_views))))
        for whole in 0, 3, 5:
            batches[-1][whole].add_(1)
    assert_same(*batches)


def test_a_worker_of_another_loader_keeps_the_batches_that_it_was_forked_with(folder):
    first = iter(DataLoader(Photos(folder), 2, num_workers=1))
    kept = [next(first)[0]]
    expected = kept[0].clone()
    context = multiprocessing.get_context("fork")
    second = TorchLoader(
        kept, None, num_workers=1, persistent_workers=True, multiprocessing_context=context
    )
    iter(second)
    kept[0] = None
    for _ in first:
        pass
    assert torch.equal(next(iter(second)), expected)


LABELS = torch.tensor([0, 1, 0, 1, 1, 0])
ODD_KEYS = {
    "nonzero": (LABELS == 1).nonzero(),
    "argwhere": np.argwhere(LABELS.numpy() == 1),
    "list of tensors": list((LABELS == 1).nonzero()),
    "booleans": [True, True, True],
    "scalar tensors": torch.tensor([4, 1, 3]),
}


@pytest.mark.parametrize("name", ODD_KEYS)
def test_rows_have_the_shape_that_indexing_with_their_keys_gives(name):
    dataset, keys = TensorDataset(torch.arange(12.0).view(6, 2), LABELS), ODD_KEYS[name]
    results = []
    for cls in TorchLoader, DataLoader:
        torch.manual_seed(0)
        sampled = cls(dataset, 3, sampler=SubsetRandomSampler(keys))
        results.append([list(sampled), list(cls(Subset(dataset, keys), 3))])
    assert_same(*results)
