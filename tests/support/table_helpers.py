"""What the tests of record datasets share."""

import functools
import io

import torch
from helpers import assert_same, photograph
from torchvision import transforms as T

from fastloader import DataLoader

SMALL = T.Compose([T.Resize((12, 12)), T.PILToTensor()])


@functools.cache
def encoded(seed, size=(40, 30), format="JPEG", mode="RGB", **options):
    file = io.BytesIO()
    photograph(*size, seed=seed, mode=mode).save(file, format, **options)
    return file.getvalue()


def assert_like_stock(dataset, route="native", reference=None, batch_size=5, **options):
    """In a shuffled order, against torch's loader on `reference`, by default the same dataset."""
    order = torch.randperm(len(dataset), generator=torch.Generator().manual_seed(0)).tolist()
    loader = DataLoader(dataset, batch_size, sampler=order, **options)
    assert loader.explain().route == route, loader.explain()
    reference = dataset if reference is None else reference
    assert_same(
        list(loader), list(torch.utils.data.DataLoader(reference, batch_size, sampler=order))
    )
    return loader
