"""The warnings of silent mistakes. That of too many workers is tested with the tuning."""

import warnings

import numpy as np
import pytest
import torch
from helpers import run_python
from orders import Numbers
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

from fastloader import DataLoader
from fastloader import transforms as T
from fastloader.datasets import ImageFolder

OF_BYTES = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


def warnings_of(loader, before_epoch=lambda epoch: None):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for epoch in range(3):
            before_epoch(epoch)
            list(loader)
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("steps", "is_wrong"),
    [
        ([v1.ToTensor(), v1.Normalize(*OF_BYTES)], True),
        ([T.ToTensor(), T.RandomHorizontalFlip(), T.Normalize(*OF_BYTES)], True),
        ([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*OF_BYTES)], True),
        ([v1.Lambda(np.float32), v1.ToTensor(), v1.Normalize(*OF_BYTES)], False),
        ([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize(*OF_BYTES)], False),
        ([v1.ToTensor(), v1.Lambda(lambda x: x * 255), v1.Normalize(*OF_BYTES)], False),
        ([v1.ToTensor(), v1.Normalize(0, 1 / 255), v1.Normalize(*OF_BYTES)], False),
        ([v1.ToTensor(), v1.Normalize(0.5, 0.5)], False),
    ],
)
def test_normalize_with_the_statistics_of_bytes(folder, steps, is_wrong):
    dataset = data.Subset(ImageFolder(folder, v1.Compose([v1.CenterCrop(8), *steps])), [0])
    found = warnings_of(DataLoader(dataset))
    assert ["Divide the mean" in message for message in found] == [True] * is_wrong


def test_normalize_is_left_alone_where_the_images_may_not_be_of_bytes(folder):
    def floats(path):
        return np.full((2, 2, 3), 200, np.float32)

    of_floats = v1.Compose([v1.ToTensor(), v1.Normalize(*OF_BYTES)])
    of_grey = v1.Compose([v1.CenterCrop(8), v1.ToTensor(), v1.Normalize(120, 60)])
    assert warnings_of(DataLoader(datasets.ImageFolder(folder, of_floats, loader=floats))) == []
    assert warnings_of(DataLoader(data.Subset(ImageFolder(folder, of_grey, mode="F"), [0]))) == []


def test_a_distributed_sampler_whose_epoch_never_advances():
    def loader(**options):
        return DataLoader(Numbers(), 2, sampler=data.DistributedSampler(Numbers(), 2, 0, **options))

    (message,) = warnings_of(loader())
    assert "still at epoch 0" in message
    assert warnings_of(loader(shuffle=False)) == []
    for tell_sampler in True, False:
        peeked = loader()
        next(iter(peeked))
        assert warnings_of(peeked, (peeked.sampler if tell_sampler else peeked).set_epoch) == []


def test_ranks_that_read_the_same_data(folder, tmp_path):
    printed = run_python(
        """
        import os, sys, warnings
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        import torch
        from torch.utils import data
        from fastloader import DataLoader, datasets, transforms as T

        rank = int(os.fork() == 0)
        store = f"file://{sys.argv[2]}"
        torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
        whole = datasets.ImageFolder(sys.argv[1], T.Compose([T.CenterCrop(4), T.ToTensor()]))
        loaders = {
            "sharded": DataLoader(whole, distributed=True),
            "sampled": DataLoader(whole, sampler=data.DistributedSampler(whole, shuffle=False)),
            "split": DataLoader(data.Subset(whole, range(rank, 24, 2))),
            "alone": DataLoader(data.Subset(whole, range(3))) if rank else [],
            "some": DataLoader(whole, sampler=data.RandomSampler(whole, num_samples=2)),
            "dispatched": DataLoader(data.Subset(whole, range(5))),
            "same": DataLoader(whole, shuffle=True),
        }
        for name, loader in loaders.items():
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                use = iter if rank and name == "dispatched" else list
                use(loader), use(loader)
            for warning in caught:
                print(name, warning.message, flush=True)
        torch.distributed.barrier()
        os._exit(0) if rank else os.wait()
        """,
        folder,
        tmp_path / "store",
    )
    (line,) = printed.splitlines()
    assert line.startswith("same rank ") and "read all of the same ImageFolder" in line
