"""The Python route under DataLoader: torch's own iterators and worker processes."""

from __future__ import annotations

import functools
import itertools
import os
import pickle
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import _DatasetKind, get_worker_info
from torch.utils.data.dataloader import DataLoader as TorchDataLoader

from .._adapters.torch.shared_batches import forget
from .._adapters.worker import WorkerSetup, collate_and_pack
from .._base.errors import BadSample, ErrorLog
from .._base.options import JpegIndex, OnError
from .._order.epoch_tickets import unchanged
from .._order.tickets import Tickets
from ..transforms._lazy_images import using_index
from .dataset_state import Tracker
from .fetching import fetch_batch, fetch_each
from .measuring.meter import Meter
from .measuring.torch_iterators import measured_next

_numbers = itertools.count()
_iterators: weakref.WeakSet[Any] = weakref.WeakSet()


def _disown_workers() -> None:
    """A forked child that dropped one of torch's iterators would end its parent's workers."""
    for iterator in _iterators:
        iterator._shutdown = True


os.register_at_fork(after_in_child=_disown_workers)


class _Epoch:
    def __init__(
        self,
        iterator: Iterator[Any],
        jpeg_index: JpegIndex,
        unwrap: Callable[[Any], Any],
        meter: Meter,
    ) -> None:
        self._meter = meter
        self._iterator = iterator
        self._jpeg_index = jpeg_index
        self._unwrap = unwrap

    def __next__(self) -> Any:
        with using_index(self._jpeg_index):
            return self._unwrap(measured_next(self._iterator, self._meter))

    def close(self) -> None:
        self._iterator = iter(())


def _portable(error: Exception) -> Exception:
    """One that survives the way back from a worker."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


class _Guarded:
    """Stands in for the dataset in the workers: makes a whole batch from its tickets."""

    def __init__(self, loader: TorchDataLoader[Any], on_error: OnError) -> None:
        self._dataset: Any = loader.dataset
        self._collate = loader.collate_fn
        self._initialise = loader.worker_init_fn
        self._is_batched = loader.batch_sampler is not None
        self._on_error = on_error

    def initialise(self, number: int) -> None:
        object.__setattr__(get_worker_info(), "dataset", self._dataset)
        if self._initialise is not None:
            self._initialise(number)

    def _fetch_one(self, _: int, key: Any) -> Any:
        return fetch_batch(self._dataset, [key])[0] if self._is_batched else self._dataset[key]

    def __getitem__(self, tickets: Tickets) -> tuple[Any, list[BadSample]]:
        bad: list[BadSample] = []
        samples = fetch_each(self._fetch_one, tickets, self._on_error, bad)
        batch = self._collate(samples if self._is_batched else samples[0])
        return batch, [BadSample(s.index, s.path, _portable(s.error)) for s in bad]


class _Relay:
    """A sampler that gives the current epoch's order, which persistent workers keep asking."""

    begin: Callable[[], Iterator[Any]]
    sized: Any = ()

    def __iter__(self) -> Iterator[Any]:
        return self.begin()

    def __len__(self) -> int:
        return len(self.sized)

    def __reduce__(self) -> tuple[Any, ...]:
        """A subclass may hand a method of the loader to spawned workers, and so all of it."""
        return _Relay, ()


def _prepare_tracker(tracker: Tracker, then: Callable[[int], None] | None, number: int) -> None:
    info: Any = get_worker_info()
    is_iterable, tracker.worker = info.dataset is tracker, number
    object.__setattr__(info, "dataset", tracker.dataset)
    if then is not None:
        then(number)
    if not is_iterable:
        tracker.load()


def track(loader: TorchDataLoader[Any], tracker: Tracker, is_iterable: bool) -> None:
    """Has each batch bring the state of the dataset that made it."""
    vars(loader).update(
        dataset=tracker if is_iterable else tracker.dataset,
        collate_fn=tracker.collate,
        worker_init_fn=functools.partial(_prepare_tracker, tracker, loader.worker_init_fn),
    )


class Processes:
    """Holds torch's iterator, whose workers may persist from epoch to epoch.

    Its methods change the loader that they are given, which is a copy of the user's.
    """

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._iterator: Any = None
        self._relay = _Relay()
        self._number = next(_numbers)

    @property
    def follows(self) -> bool:
        """Whether torch's iterator has been given the relay, which it keeps."""
        return hasattr(self._relay, "begin")

    @property
    def base_seed(self) -> int | None:
        return getattr(self._iterator, "_base_seed", None)

    def accelerate(self, loader: TorchDataLoader[Any], jpeg_index: JpegIndex) -> None:
        loader.worker_init_fn = WorkerSetup(self._number, jpeg_index, loader.worker_init_fn)
        loader.collate_fn = functools.partial(collate_and_pack, loader.collate_fn)

    def follow(
        self, loader: TorchDataLoader[Any], begin: Callable[[], Iterator[Tickets]], sized: Any
    ) -> None:
        """Has torch take its keys from tickets."""
        is_batched = loader.batch_sampler is not None
        self._relay.begin = lambda: (t.keys if is_batched else t.keys[0] for t in begin())
        self._relay.sized = sized
        order = "batch_sampler" if is_batched else "sampler"
        vars(loader).update({order: self._relay, "_dataset_kind": _DatasetKind.Map})

    def guard(
        self,
        loader: TorchDataLoader[Any],
        tickets: Iterator[Tickets],
        on_error: OnError,
        errors: ErrorLog,
    ) -> Callable[[Any], Any]:
        """Has the workers pass over bad samples. Returns what takes a batch out of their result."""
        self._relay.begin = lambda: tickets
        guarded = _Guarded(loader, on_error)
        vars(loader).update(
            dataset=guarded,
            _dataset_kind=_DatasetKind.Map,
            sampler=self._relay,
            batch_sampler=None,
            collate_fn=unchanged,
            worker_init_fn=guarded.initialise,
        )

        def unwrap(result: tuple[Any, list[BadSample]]) -> Any:
            batch, bad = result
            for sample in bad:
                errors.add(sample)
            return batch

        return unwrap

    def start(
        self,
        loader: TorchDataLoader[Any],
        jpeg_index: JpegIndex,
        unwrap: Callable[[Any], Any] = unchanged,
    ) -> _Epoch:
        if self._iterator is None:
            self._iterator = loader._get_iterator()
            _iterators.add(self._iterator)
        else:
            self._iterator._reset(loader)
        return _Epoch(self._iterator, jpeg_index, unwrap, self._meter)

    def close(self) -> None:
        iterator, self._iterator = self._iterator, None
        if hasattr(iterator, "_shutdown_workers"):
            iterator._shutdown_workers()
        forget(self._number)
