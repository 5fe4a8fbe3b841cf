"""Measures the samples a second that our loader and torch's give for the same work."""

import contextlib
import importlib
import importlib.util
import itertools
import math
import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import Any

from .. import Loader
from .output import CommandError, complain, counted
from .pipelines import make_transform
from .sources import Samples

_PREFETCH_FACTOR = 2  # Both loaders have this default.


class _Cycle:
    """Repeats the keys without end, so that no measurement includes the start of an epoch."""

    def __init__(self, keys: list[int]) -> None:
        self._keys = keys

    def __iter__(self) -> Iterator[int]:
        return itertools.cycle(self._keys)


def _length(batch: Any) -> int:
    while isinstance(batch, list | tuple):
        batch = batch[0]
    return len(batch)


def _rate(batches: Iterable[Any], workers: int, seconds: float) -> float:
    """Returns samples a second. It times whole rounds, since workers' batches arrive together."""
    sizes, at_once = map(_length, batches), max(workers, 1)
    for _ in itertools.islice(sizes, _PREFETCH_FACTOR * at_once):
        pass  # These were made while the loader started.
    start, count = perf_counter(), 0
    while count == 0 or perf_counter() - start < seconds:
        count += sum(itertools.islice(sizes, at_once))
    return count / (perf_counter() - start)


def _torch_transform(text: str) -> tuple[Callable[..., Any], str]:
    """Returns the transform as a user of torch would write it, and the library that it is from."""
    if importlib.util.find_spec("torchvision") is not None:
        with contextlib.suppress(CommandError):  # It may name a step that torchvision lacks.
            v2 = importlib.import_module("torchvision.transforms.v2")
            return make_transform(text, v2), "torchvision"
    return make_transform(text), "fastloader"


class Bench:
    """Times loaders on one source, for `seconds` at each setting."""

    def __init__(self, source: Samples, transform: str, batch_size: int, seconds: float) -> None:
        self._source, self._transform = source, transform
        self._dataset = source.dataset(make_transform(transform))
        self._batch_size, self._seconds = batch_size, seconds
        self._keys: list[int] = []
        self._torch_dataset: Any = None
        self.samples = 0
        self.torch_transforms: str | None = None
        self.explanation = self._loader(0).explain()

    def _loader(self, workers: int, **options: Any) -> Loader:
        options = {"batch_size": self._batch_size, "on_error": "replace", **options}
        return Loader(
            self._dataset,
            num_workers=workers,
            persistent_workers=workers > 0,
            seed=0,
            max_errors=None,
            jpeg_index="memory",
            **options,
        )

    def first_pass(self, samples: int, workers: int) -> float:
        """Reads samples from all over the source, which warms the caches, and returns the rate."""
        count = self._source.count
        if count is not None:
            self._keys = random.Random(0).sample(range(count), min(samples, count))
        size, start = self._batch_size, perf_counter()
        with self._loader(workers, sampler=self._keys or None, on_error="skip") as loader:
            batches = itertools.islice(loader, math.ceil(samples / size))
            self.samples = sum(map(_length, batches))
            seconds, broken = perf_counter() - start, loader.errors
        if broken:
            complain(f"leaving out {counted(len(broken), 'broken sample')}, such as {broken[0]}")
        if self._keys:
            bad = {sample.index for sample in broken}
            self._keys = [key for key in self._keys if key not in bad]
        return self.samples / seconds

    def our_rate(self, workers: int) -> float:
        with self._loader(workers, sampler=_Cycle(self._keys) if self._keys else None) as loader:
            # A stream has no keys to repeat, so its epochs follow one another.
            epochs = itertools.chain.from_iterable(itertools.repeat(loader))
            return _rate(epochs, workers if self._keys else 1, self._seconds)

    @property
    def why_not_torch(self) -> str | None:
        """The reason why torch's loader cannot be timed, or None if it can."""
        if self._source.count is None:
            return "it is compared only on sources that can be indexed"
        return None if importlib.util.find_spec("torch") else "it is not installed"

    def torch_rate(self, workers: int) -> float:
        from torch.utils.data.dataloader import DataLoader

        if self._torch_dataset is None:
            transform, self.torch_transforms = _torch_transform(self._transform)
            self._torch_dataset = self._source.dataset(transform)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This DataLoader will create")
            loader: Any = DataLoader(
                self._torch_dataset,
                self._batch_size,
                sampler=_Cycle(self._keys),
                num_workers=workers,
                multiprocessing_context="fork" if workers else None,
            )
            return _rate(loader, workers, self._seconds)
