"""Length buckets and weighted sampling."""

import pickle

import numpy as np
import pytest
import torch
from rows import assert_same
from scipy import stats

from fastloader import DataLoader, Loader
from fastloader.collate import pad
from fastloader.datasets import Arrays, Ragged
from fastloader.samplers import ClassBalanced, LengthBuckets, Weighted

LENGTHS = np.random.default_rng(0).lognormal(4, 1, 3001).astype(int).clip(0, 900)


def padded_size(batch, multiple=1):
    return len(batch) * -(-LENGTHS[batch].max() // multiple) * multiple


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize(
    "arguments",
    [
        {"batch_size": 16},
        {"max_tokens": 1000},
        {"max_tokens": 1000, "multiple": 64},
        {"max_tokens": 1000, "batch_size": 16},
    ],
)
def test_every_sequence_once_with_little_padding(arguments, shuffle):
    sampler = LengthBuckets(LENGTHS, **arguments, shuffle=shuffle)
    multiple = arguments.get("multiple", 1)
    for _ in range(3):
        batches = list(sampler)
        sizes = [padded_size(batch, multiple) for batch in batches]
        assert len(batches) == len(sampler)
        assert sorted(i for batch in batches for i in batch) == list(range(len(LENGTHS)))
        assert max(map(len, batches)) <= arguments.get("batch_size", len(LENGTHS))
        assert max(sizes) <= arguments.get("max_tokens", np.inf)
        assert sum(sizes) < 1.1 * sum(padded_size([i], multiple) for i in range(len(LENGTHS)))
        if "batch_size" not in arguments:
            assert np.mean(sizes) > 750


def test_batches_and_their_order_change_even_if_no_lengths_are_equal():
    sampler = LengthBuckets(np.arange(1000, 3000), 8)
    first, second = list(sampler), list(sampler)
    assert len({frozenset(batch) for batch in first} & {frozenset(batch) for batch in second}) < 5
    assert abs(stats.spearmanr(range(len(first)), [batch[0] for batch in first])[0]) < 0.25


def test_drop_last_favours_no_length():
    sampler = LengthBuckets(2 ** np.arange(10), 4, drop_last=True)
    epochs = [list(sampler) for _ in range(500)]
    assert {tuple(map(len, batches)) for batches in epochs} == {(4, 4)}
    assert stats.chisquare(np.bincount(np.ravel(epochs))).pvalue > 0.01


def test_draws_follow_the_weights():
    weights = np.array([0, 1, 5, 0, 2.5, 0])
    counts = np.bincount(list(Weighted(weights, 20_000)), minlength=6)
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] / weights.sum() * 20_000
    assert stats.chisquare(counts[weights > 0], expected).pvalue > 0.01


@pytest.mark.parametrize("convert", [list, torch.tensor, lambda labels: list(map(str, labels))])
def test_classes_are_equally_likely(convert):
    labels = np.repeat([7, -1, 300], [3000, 30, 3])
    draws = list(ClassBalanced(convert(labels.tolist())))
    assert len(draws) == len(labels)
    assert stats.chisquare(np.unique(labels[draws], return_counts=True)[1]).pvalue > 0.01


@pytest.mark.parametrize(
    "make",
    [lambda seed: LengthBuckets(LENGTHS, 8, seed=seed), lambda seed: Weighted(LENGTHS, seed=seed)],
)
def test_the_order_depends_on_the_seed_and_the_epoch(make):
    sampler = make(1)
    first, second = list(sampler), list(sampler)
    assert first != second
    assert list(make(2)) not in (first, second)
    sampler.set_epoch(1)
    assert list(pickle.loads(pickle.dumps(sampler))) == second


@pytest.mark.parametrize("workers", [0, 2])
def test_every_loader_gives_the_same_epochs(workers):
    tokens = Ragged([np.full(n, i) for i, n in enumerate(LENGTHS[:60])])
    results = []
    for cls in torch.utils.data.DataLoader, DataLoader, Loader:
        loader = cls(
            Arrays(tokens),
            batch_sampler=LengthBuckets(tokens.lengths, max_tokens=1000),
            collate_fn=pad,
            num_workers=workers,
            **({"output": "torch"} if cls is Loader else {}),
        )
        results.append([list(loader), list(loader)])
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])
    loader.set_epoch(1)
    assert_same(list(loader), results[0][1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LengthBuckets([1, 2]), "batch_size or max_tokens"),
        (lambda: LengthBuckets([1, 9], max_tokens=10, multiple=8), "sequence 1 takes 16 tokens"),
        (lambda: LengthBuckets([1], max_tokens=4, drop_last=True), "drop_last"),
        (lambda: LengthBuckets([1.5], 2), "integers"),
        (lambda: LengthBuckets([1], 0), "batch_size must be a positive"),
        (lambda: LengthBuckets([], 2), "one value for each sample"),
        (lambda: Weighted([1, -1]), r"weights\[1\] is -1"),
        (lambda: Weighted([1, float("nan")]), r"weights\[1\] is nan"),
        (lambda: Weighted([0, 0]), "every weight is 0"),
        (lambda: ClassBalanced([[0, 1]]), "one value for each sample"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(ValueError, match=message):
        make()
