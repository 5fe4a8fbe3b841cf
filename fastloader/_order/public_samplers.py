"""The classes of fastloader.samplers."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import positive
from .._base.dtypes import Array
from .._base.seeds import SeedUse
from .._batch.collation import as_array

# Lengths within about 9% of each other share a bucket, so that batches differ from epoch to epoch
# even where no two lengths are equal.
_BUCKETS_PER_DOUBLING = 8
_PIECE = 4096


def _one_a_sample(name: str, values: Any) -> Array:
    array = np.asarray(as_array(list(values) if isinstance(values, Iterator) else values))
    if array.ndim != 1 or array.size == 0:
        raise ValueError(f"{name} must hold one value for each sample, not the shape {array.shape}")
    return array


class CountsItself:
    """Each pass is the next epoch, whose order depends only on the seed and its number."""

    def __init__(self, seed: int) -> None:
        self.seed = operator.index(seed)
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass the one with the number `epoch`."""
        self.epoch = operator.index(epoch)

    def _begin(self) -> int:
        """For a generator's first step, since torch also makes iterators that it never uses."""
        self.epoch += 1
        return _core.key(self.seed, self.epoch - 1)


class Weighted(CountsItself):
    """A `sampler` that draws indices, with replacement, in proportion to their weights.

    Args:
        weights: A number for each sample, 0 or more.
        num_samples: How many indices an epoch has. By default it is the count of samples.
        seed: The draws follow from it and the epoch's number.
    """

    def __init__(self, weights: Any, num_samples: int | None = None, *, seed: int = 0) -> None:
        super().__init__(seed)
        values = _one_a_sample("weights", weights).astype(np.float64)
        if (bad := np.flatnonzero(~np.isfinite(values) | (values < 0))).size:
            raise ValueError(f"weights[{bad[0]}] is {values[bad[0]]}, but must be 0 or more")
        if not values.any():
            raise ValueError("every weight is 0")
        totals = np.cumsum(values / values.max())
        self._shares = totals / totals[-1]
        self._count = len(values) if num_samples is None else positive("num_samples", num_samples)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int]:
        # Unlike a Generator's methods, the raw stream is the same in every release of NumPy.
        stream = np.random.PCG64(_core.key(SeedUse.WEIGHTED_DRAWS, self._begin()))
        for start in range(0, self._count, _PIECE):
            fractions = (stream.random_raw(min(_PIECE, self._count - start)) >> 11) * 2.0**-53
            yield from np.searchsorted(self._shares, fractions, "right").tolist()


class ClassBalanced(Weighted):
    """A `sampler` under which every class is equally likely, however few its samples.

    Args:
        labels: The class of each sample.
        num_samples: How many indices an epoch has. By default it is the count of samples.
        seed: The draws follow from it and the epoch's number.
    """

    def __init__(self, labels: Any, num_samples: int | None = None, *, seed: int = 0) -> None:
        labels = _one_a_sample("labels", labels)
        _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        super().__init__(1 / counts[classes], num_samples, seed=seed)


class LengthBuckets(CountsItself):
    """A `batch_sampler` that puts sequences of similar length together, so that little is padded.

    It needs `batch_size`, `max_tokens` or both. Every epoch has the same count of batches.

    Sequences whose lengths are within about 9% of each other are shuffled together, and the order
    of the batches is shuffled too. A sequence that exceeds `max_tokens` on its own raises.

    Args:
        lengths: The length of each sequence.
        batch_size: The most sequences in a batch.
        max_tokens: The most tokens in a batch, once its sequences are padded to the longest.
        multiple: Each length is first rounded up to a multiple of it.
        shuffle: Whether each epoch has a new order. If not, the longest sequences come first.
        drop_last: Whether to leave out a last batch that is not full. It excludes `max_tokens`.
        seed: The order follows from it and the epoch's number.
    """

    def __init__(
        self,
        lengths: Any,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        multiple: int = 1,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(seed)
        lengths = _one_a_sample("lengths", lengths)
        if lengths.dtype.kind not in "iu" or lengths.min() < 0:
            raise ValueError("lengths must be integers, 0 or more")
        if batch_size is None and max_tokens is None:
            raise ValueError("LengthBuckets needs a batch_size or max_tokens")
        if drop_last and max_tokens is not None:
            raise ValueError("drop_last cannot go with max_tokens, under which no batch is short")
        multiple = positive("multiple", multiple)
        widths = np.maximum(-(-lengths.astype(np.int64) // multiple) * multiple, 1)
        most = len(widths) if batch_size is None else positive("batch_size", batch_size)
        self._shuffle = shuffle
        self._widths = _bucket_ceilings(widths) if shuffle else widths
        if max_tokens is None:
            end = len(widths) // most * most if drop_last else len(widths)
            self._bounds = [*range(0, end, most), end]
            return
        if widths.max() > positive("max_tokens", max_tokens):
            i = widths.argmax()
            raise ValueError(f"sequence {i} takes {widths[i]} tokens, but max_tokens={max_tokens}")
        longest_first = np.sort(self._widths)[::-1]
        self._bounds = [0]
        while (start := self._bounds[-1]) < len(widths):
            size = min(most, int(max_tokens // longest_first[start]), len(widths) - start)
            self._bounds.append(start + size)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __iter__(self) -> Iterator[list[int]]:
        key, count, spans = self._begin(), len(self._widths), list(itertools.pairwise(self._bounds))
        order = np.arange(count)
        if self._shuffle:
            order = _core.permutation(_core.key(SeedUse.BUCKET_SAMPLES, key), count)
            spans = [
                spans[i]
                for i in _core.permutation(_core.key(SeedUse.BUCKET_BATCHES, key), len(spans))
            ]
        # What drop_last leaves out goes before the sorting, lest it always be the shortest.
        order = order[: self._bounds[-1]]
        order = order[np.argsort(-self._widths[order], kind="stable")]
        for start, end in spans:
            yield order[start:end].tolist()


def _bucket_ceilings(widths: Array) -> Array:
    """For each width, the largest in its bucket."""
    buckets = (np.log2(widths) * _BUCKETS_PER_DOUBLING + 1e-6).astype(np.int64)
    ceilings = np.zeros(buckets.max() + 1, np.int64)
    np.maximum.at(ceilings, buckets, widths)
    return np.asarray(ceilings[buckets])
