"""Takes samples from a loader's dataset, in a way that the loader cannot notice."""

import contextlib
import copy
import itertools
import random
from collections.abc import Callable, Generator, Mapping
from typing import Any

from ..._base.config import Config
from ..._execute import collating
from ..._order.order import Order
from ..._order.share import Share
from ...datasets._source import Source
from .pixels import to_numpy

_SPARE_KEYS = 100  # These stand in for bad samples.

# It gives the batch that a loader with this Config makes of some samples and a collate function.
MakeBatch = Callable[[Config, list[Any], collating.Collate], Any]


def _keys(source: Source, order: Order, count: int, seed: int) -> Generator[Any, None, None]:
    config, dataset = order.config, source.dataset
    if order.deals_itself:
        yield from source.records(Share(seed))  # Shuffling would download a whole buffer.
        return
    if not config.owns_sampler:
        # A sampler may stand for a split of the dataset, and may change as it is read.
        try:
            keys = copy.deepcopy(order.key_sampler, {id(dataset): dataset})
        except (TypeError, RuntimeError):
            pass  # It holds a generator or a file. The dataset's own indices will do.
        else:
            yield from itertools.chain.from_iterable(keys) if config.is_batched else keys
            return
    yield from random.Random(seed).sample(range(len(dataset)), min(count, len(dataset)))


def fetch_samples(source: Source, order: Order, count: int, seed: int) -> list[Any]:
    """Returns up to `count` samples. It skips bad ones unless on_error is "raise"."""
    if source.is_one_shot:
        raise TypeError("preview() would use up samples of a dataset that is read only once")
    dataset, samples = source.samples, []
    if not order.has_keys:
        return list(itertools.islice(dataset, count))
    with contextlib.closing(_keys(source, order, count + _SPARE_KEYS, seed)) as keys:
        for key in itertools.islice(keys, count + _SPARE_KEYS):
            try:
                samples.append(dataset[key])
            except Exception:
                if order.config.on_error == "raise":
                    raise
            if len(samples) == count:
                break
    return samples


def fetch_batched(
    source: Source, config: Config, make_batch: MakeBatch, samples: list[Any]
) -> list[Any]:
    """Returns the samples after collate_fn and batch_transform, which get their usual arrays."""
    batch = make_batch(config, samples, collating.for_samples(config, source))
    return [_row(batch, row, len(samples), is_whole=True) for row in range(len(samples))]


def _row(value: Any, row: int, count: int, is_whole: bool = False) -> Any:
    if isinstance(value, Mapping):
        return {name: _row(part, row, count) for name, part in value.items()}
    if isinstance(value, list | tuple):
        are_views = all(len(getattr(part, "shape", ())) == 4 for part in value)
        if len(value) == count and not (is_whole or are_views):
            return value[row]
        return [_row(part, row, count) for part in value]
    return to_numpy(value)[row] if tuple(getattr(value, "shape", ()))[:1] == (count,) else value
