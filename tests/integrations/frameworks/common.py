"""What the checks share. Every rank runs the same check at the same time."""

import os
import re

import torch.distributed as dist

from fastloader import transforms
from fastloader.datasets import ImageList, WebDataset

RANK, WORLD_SIZE = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def paths_in(folder):
    return sorted(folder.glob("*/*.jpg"))


def augmentation():
    return transforms.Compose([transforms.RandomResizedCrop(16), transforms.ToTensor()])


def numbered(folder, count=24):
    """Images whose labels are their indices."""
    return ImageList(paths_in(folder)[:count], list(range(count)), transform=augmentation())


def streamed(shards, length=24):
    return WebDataset(shards, transform=augmentation(), length=length)


def contents(images, labels):
    """Of a batch, in a form that can be compared and gathered."""
    return labels.tolist(), images.numpy().tobytes()


def indices(batches):
    return [index for labels, _ in batches for index in labels]


def of_all_ranks(value):
    values = [value] * WORLD_SIZE
    if WORLD_SIZE > 1:
        dist.all_gather_object(values, value)
    return values


def assert_shared_out(batches, count=24):
    """The ranks had equally many batches, and each sample once between them."""
    shares = of_all_ranks(batches)
    assert len({len(share) for share in shares}) == 1
    assert sorted(index for share in shares for index in indices(share)) == list(range(count))


def assert_ran_natively(loader):
    assert loader.explain().route == "native"
    assert loader.stats().samples > 0


def assert_learned_natively(output):
    """From what an example printed."""
    losses = [float(loss) for loss in re.findall(r"epoch \d: loss ([\d.]+)", output)]
    assert "native route" in output
    assert len(losses) == 3 and losses[-1] < min(losses[0], 0.55), output  # chance is 1.1
