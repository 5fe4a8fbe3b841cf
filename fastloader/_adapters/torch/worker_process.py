"""Turns one of torch's worker processes into ours: hooks are on, and batches go by our memory."""

from __future__ import annotations

import functools
import gc
import threading
import weakref
from collections.abc import Callable
from typing import Any

from torch.utils.data import _DatasetKind, get_worker_info

from ..._base import deferring
from ..._base.options import JpegIndex
from ..._base.patches import look_again
from ..._base.system import system
from ..._io.store import jpeg_index_store
from .. import hooks
from .queues import PacketSocket
from .segments import Lender
from .shared_batches import pack


class WorkerSetup:
    """A worker_init_fn that calls the user's first, and then leaves alone what that patched."""

    def __init__(
        self,
        workers: int,
        descriptors: PacketSocket,
        jpeg_index: JpegIndex,
        then: Callable[[int], None] | None,
    ) -> None:
        self._workers, self._descriptors = workers, descriptors
        self._jpeg_index = jpeg_index
        self._then = then

    def __call__(self, number: int) -> None:
        assert get_worker_info() is not None, "the hooks stay on only in our own processes"
        gc.freeze()  # A full collection would visit, and so copy, every object of the parent.
        system.keep_freed_memory()
        if self._then is not None:
            self._then(number)
            look_again()
        _Worker(self._workers, Lender(number, self._descriptors), self._jpeg_index).start()


class _Worker:
    """Comes between torch's loop and its fetcher, where a batch's samples have been dropped."""

    def __init__(self, workers: int, lender: Lender, jpeg_index: JpegIndex) -> None:
        self._workers, self._lender = workers, lender
        self._fetch = deferring.Fetch(jpeg_index_store(jpeg_index), lender.allocate)
        self._create: Any = _DatasetKind.create_fetcher
        # The dataset may have a loader of its own, whose fetchers are left as they are.
        self._thread, self._is_in_dataset = threading.get_ident(), False

    def start(self) -> None:
        hooks.acquire(self._fetch)
        type(deferring.state).fetch = self._fetch
        _DatasetKind.create_fetcher = self._create_fetcher  # type: ignore[method-assign]

    def _create_fetcher(self, *arguments: Any, **options: Any) -> Any:
        if self._is_in_dataset or threading.get_ident() != self._thread:
            return self._create(*arguments, **options)
        fetcher = self._in_dataset(self._create, *arguments, **options)
        # A strong reference would be a cycle, and keep an iterable's files open after its epoch.
        fetcher.fetch = functools.partial(self._fetch_and_pack, weakref.WeakMethod(fetcher.fetch))
        return fetcher

    def _in_dataset(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._is_in_dataset = True
        try:
            return function(*arguments, **options)
        finally:
            self._is_in_dataset = False

    def _fetch_and_pack(self, method: Callable[[], Any], keys: Any) -> Any:
        hooks.update()
        packed = pack(self._in_dataset(method(), keys), self._lender, self._workers)
        if self._fetch.tracked:
            # What is left is kept by the dataset, and would tie up shared memory.
            self._fetch.allocate = deferring.private_memory
            try:
                deferring.settle(self._fetch)
            finally:
                self._fetch.allocate = self._lender.allocate
        return packed
