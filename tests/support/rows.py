"""Compares batches with those of torch's own loader."""

import numpy as np
import torch
from torch.utils import data

from fastloader import DataLoader


def assert_same(ours, expected):
    """In structure, types, dtypes and values."""
    assert type(ours) is type(expected)
    if isinstance(expected, torch.Tensor | np.ndarray):
        assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
        assert ours.tolist() == expected.tolist()
    elif isinstance(expected, dict):
        assert list(ours) == list(expected)
        assert_same(list(ours.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for one, other in zip(ours, expected, strict=True):
            assert_same(one, other)
    else:
        assert ours == expected


def joined(*parts):
    return data.ConcatDataset(parts)


def both_loaders(dataset, **arguments):
    return DataLoader(dataset, **arguments), data.DataLoader(dataset, **arguments)


def check_against_torch(dataset, **arguments):
    ours, theirs = both_loaders(dataset, **arguments)
    assert ours.explain().route == "native", ours.explain()
    results = []
    for loader in ours, theirs:
        torch.manual_seed(0)
        results.append(list(loader))
    assert results[1]
    assert_same(*results)
    assert ours.verify().samples > 0
    assert ours.verify().max_difference < 1e-5
