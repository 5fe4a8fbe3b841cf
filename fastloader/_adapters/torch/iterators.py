"""torch's own iterators and worker processes, which run the user's code for DataLoader."""

from __future__ import annotations

import functools
import itertools
import multiprocessing
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils.data.dataloader
from torch.utils.data import _DatasetKind, default_collate
from torch.utils.data._utils import worker
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter, _SingleProcessDataLoaderIter

from ..._base.options import JpegIndex
from .fetchers import add_layer, run_first
from .fork_server import prepare_hooks_in_server
from .joining import collate_into_the_batch
from .queues import Context, Queue
from .segments import Borrower
from .shared_batches import borrowers
from .subclasses import overrides_iterators, torchs_iterator
from .worker_process import Packing, tune_memory

_CONTEXT = "_DataLoader__multiprocessing_context"
_numbers = itertools.count()
# These are the queues of each set of workers, which no garbage collection may close before them.
_queues: dict[int, list[Queue]] = {}
_iterators: weakref.WeakSet[Any] = weakref.WeakSet()


def _disown_workers() -> None:
    """A forked child that dropped one of torch's iterators would end its parent's workers."""
    for iterator in _iterators:
        iterator._shutdown = True


os.register_at_fork(after_in_child=_disown_workers)


def replace_data_loader(replacement: type) -> None:
    for module in torch.utils.data, torch.utils.data.dataloader:
        vars(module)["DataLoader"] = replacement


def is_default_collate(collate_fn: object) -> bool:
    return collate_fn is default_collate


def _is_standard(context: Any) -> bool:
    return context is None or type(context).__module__ == "multiprocessing.context"


def uses_fork_server(loader: Any) -> bool:
    context = vars(loader).get(_CONTEXT)
    return _is_standard(context) and (context or multiprocessing).get_start_method() == "forkserver"


def pose_as_worker(dataset: Any, num_workers: int) -> None:
    """Makes get_worker_info() answer in this forked process as it would in the first worker."""
    seed = torch.initial_seed()
    worker._worker_info = worker.WorkerInfo(
        id=0, num_workers=num_workers, seed=seed, dataset=dataset
    )


def next_of(iterator: Any) -> Callable[[Any], Any]:
    """Returns what takes a batch from one of torch's iterators.

    Its `__next__` spends longer on a range for the profiler, which we make ourselves, than on a
    batch of tiny samples. Otherwise it only checks the length that an iterable dataset claims.
    """
    cls: Any = type(iterator)
    is_stock = cls in (_SingleProcessDataLoaderIter, _MultiProcessingDataLoaderIter)
    if is_stock and iterator._IterableDataset_len_called is None:
        return cls._next_data  # type: ignore[no-any-return]
    return next


def queue_state(iterator: Any) -> tuple[int, int, list[int]]:
    """Returns how many batches are ready, how many were started, and the workers' ids."""
    try:
        # A task's entry gains a second item when its batch has arrived before its turn.
        entries = list(iterator._task_info.values())
        ready = iterator._data_queue.qsize() + sum(len(entry) == 2 for entry in entries)
        return ready, len(entries), [worker.pid for worker in iterator._workers]
    except (AttributeError, NotImplementedError, OSError):  # A subclass may have its own iterator.
        return 0, 0, []


class _Relay:
    """A sampler that gives the current epoch's keys. Persistent workers keep their first one."""

    keys: Callable[[], Iterator[Any]] | None = None
    sized: Any = ()

    def __iter__(self) -> Iterator[Any]:
        assert self.keys is not None
        return self.keys()

    def __len__(self) -> int:
        return len(self.sized)

    def __reduce__(self) -> tuple[Any, ...]:
        """A subclass may hand a method of the loader to spawned workers, and so all of it."""
        return _Relay, ()


class TorchWorkers:
    """Holds torch's iterator, whose workers may persist from epoch to epoch."""

    def __init__(self) -> None:
        self._number = next(_numbers)
        self._iterator: Any = None
        self._relay = _Relay()

    @property
    def takes_our_keys(self) -> bool:
        return self._relay.keys is not None

    @property
    def base_seed(self) -> int | None:
        return getattr(self._iterator, "_base_seed", None)

    @property
    def processes(self) -> list[Any]:
        return getattr(self._iterator, "_workers", [])

    def adopt(self, loader: Any, jpeg_index: JpegIndex) -> None:
        """Changes the loader so that its workers have our hooks, our memory and our queues."""
        if self._number not in borrowers:
            borrowers[self._number] = Borrower()
        run_first(loader, tune_memory)
        add_layer(loader, Packing(self._number, borrowers[self._number].descriptors, jpeg_index))
        if not is_default_collate(loader.collate_fn):
            loader.collate_fn = functools.partial(collate_into_the_batch, loader.collate_fn)
        if uses_fork_server(loader):
            prepare_hooks_in_server()
        # Another library's iterator or context may ask more of a queue, or pickle in its own way.
        if _is_standard(context := vars(loader).get(_CONTEXT)) and not overrides_iterators(loader):
            queues = _queues.setdefault(self._number, [])
            vars(loader)[_CONTEXT] = Context(context or torch.multiprocessing, queues)

    def give_keys(self, loader: Any, keys: Callable[[], Iterator[Any]], order: Any) -> None:
        """Changes the loader so that its iterator takes each batch's keys from `keys()`."""
        self._relay.keys, self._relay.sized = keys, order
        sampler = "sampler" if loader.batch_sampler is None else "batch_sampler"
        vars(loader)[sampler] = self._relay
        if order.has_keys:
            vars(loader)["_dataset_kind"] = _DatasetKind.Map

    def start_epoch(self, loader: Any) -> Iterator[Any]:
        if self._iterator is None:
            self._iterator = torchs_iterator(loader)
            _iterators.add(self._iterator)
        else:
            self._iterator._reset(loader)
        iterator: Iterator[Any] = self._iterator
        return iterator

    def close(self) -> None:
        iterator, self._iterator = self._iterator, None
        try:
            if hasattr(iterator, "_shutdown_workers"):
                iterator._shutdown_workers()
        finally:
            self._relay = _Relay()  # Its keys refer back to this object, and to the dataset.
            _queues.pop(self._number, None)
            if (borrower := borrowers.pop(self._number, None)) is not None:
                borrower.close()
