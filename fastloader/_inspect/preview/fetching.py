"""Takes samples from a loader's dataset, in a way that the loader cannot notice."""

import contextlib
import copy
import itertools
import random
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ... import _core
from ..._base.config import Config
from ..._base.frameworks import loaded
from ..._execute import collating
from ..._order.order import Order
from ..._order.share import Share
from ...datasets._source import Source
from .pixels import to_numpy

_SPARE_KEYS = 100  # These stand in for bad samples.

# It gives the batch that a loader with this Config makes of some samples and a collate function.
MakeBatch = Callable[[Config, list[Any], collating.Collate], Any]


@contextlib.contextmanager
def own_randomness(objects: Iterable[Any], seed: int) -> Iterator[None]:
    """Seeds the global generators, and afterwards restores them and those among `objects`."""
    torch, key = loaded("torch"), _core.key(seed)
    with contextlib.ExitStack() as stack:
        for value in (*objects, random, np.random, torch and torch.default_generator):
            if value is random or type(value) is random.Random:
                stack.callback(value.setstate, value.getstate())
            elif value is np.random or isinstance(value, np.random.RandomState):
                stack.callback(value.set_state, value.get_state())
            elif isinstance(value, np.random.Generator):
                stack.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
            elif torch and isinstance(value, torch.Generator):
                stack.callback(value.set_state, value.get_state())
        random.seed(key)
        np.random.seed(key >> 32)
        if torch:
            torch.default_generator.manual_seed(key)
            if torch.cuda.is_initialized():
                stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        yield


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
