"""Takes samples from a loader's dataset, in a way that the loader cannot notice."""

from __future__ import annotations

import contextlib
import copy
import itertools
import random
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ... import _core
from ..._base.frameworks import loaded
from ..._batch.collation import collate as collate_arrays
from ..._order.share import Share
from ...datasets import Stream
from ...datasets._streaming.base import Streamed
from .pixels import to_numpy

_SPARE_KEYS = 100  # to stand in for bad samples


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


def _keys(loader: Any, count: int, seed: int) -> Generator[Any, None, None]:
    dataset = loader.dataset
    if isinstance(dataset, Streamed):
        yield from dataset._records(Share(seed))  # Shuffling would download a whole buffer.
        return
    if not loader._owns_sampler:
        # A sampler may stand for a split of the dataset, and may change as it is read.
        is_batched = loader.batch_sampler is not None
        try:
            order = loader.batch_sampler if is_batched else loader.sampler
            order = copy.deepcopy(order, {id(dataset): dataset})
        except (TypeError, RuntimeError):
            pass  # It holds a generator or a file. The dataset's own indices will do.
        else:
            yield from itertools.chain.from_iterable(order) if is_batched else order
            return
    yield from random.Random(seed).sample(range(len(dataset)), min(count, len(dataset)))


def fetch_samples(loader: Any, count: int, seed: int) -> list[Any]:
    dataset = loader.dataset
    is_one_shot = isinstance(dataset, Iterator) and loader._is_plain_iterable
    if isinstance(dataset, Stream):
        is_one_shot = dataset._is_one_shot
    if is_one_shot:
        raise TypeError("preview() would use up samples of a dataset that is read only once")
    if isinstance(dataset, Streamed):
        dataset = dataset._by_record()
    elif loader._is_plain_iterable:
        return list(itertools.islice(dataset, count))
    samples = []
    with contextlib.closing(_keys(loader, count + _SPARE_KEYS, seed)) as keys:
        for key in itertools.islice(keys, count + _SPARE_KEYS):
            try:
                samples.append(dataset[key])
            except Exception:
                if loader._added_options.on_error == "raise":
                    raise
            if len(samples) == count:
                break
    return samples


def fetch_batched(loader: Any, samples: list[Any]) -> list[Any]:
    """The samples after collate_fn and batch_transform, which get the arrays that they expect."""
    from ..._loader.loader import Loader

    options, collate = loader._added_options, loader.collate_fn
    if collate is not None and collate is type(loader)._stock_collate:
        collate = loader._collate_for_dataset(collate)
    elif collate is None:
        collate = loader._collate_for_dataset(collate_arrays)
    with Loader(
        samples,
        len(samples),
        collate_fn=collate,
        output=options.output,
        device=options.device,
        layout=options.layout,
        batch_transform=options.batch_transform,
        native=False,
    ) as one_batch:
        batch = next(iter(one_batch))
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
