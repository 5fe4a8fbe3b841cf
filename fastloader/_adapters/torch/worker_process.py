"""Turns one of torch's worker processes into ours: hooks are on, and batches go by our memory."""

from __future__ import annotations

import functools
import gc
from typing import Any

from torch.utils.data import get_worker_info

from ..._base import deferring
from ..._base.options import JpegIndex
from ..._base.patches import look_again
from ..._base.system import system
from ..._io.store import jpeg_index_store
from .. import hooks
from ..fetches import FetchFunction
from .fork_server import end_with_consumer
from .queues import PacketSocket
from .segments import Lender
from .shared_batches import pack


def tune_memory(worker: int) -> None:
    """Runs before the user's worker_init_fn, which can therefore choose otherwise."""
    gc.freeze()  # A full collection would visit, and so copy, every object of the parent.
    system.keep_freed_memory()


class Packing:
    """The innermost layer, where a batch's samples have been dropped and it can be packed.

    Its hooks leave alone what the user's worker_init_fn has patched.
    """

    def __init__(self, workers: int, descriptors: PacketSocket, jpeg_index: JpegIndex) -> None:
        self._workers, self._descriptors, self._jpeg_index = workers, descriptors, jpeg_index

    def prepare(self, worker: int) -> None:
        assert get_worker_info() is not None, "the hooks stay on only in our own processes"
        end_with_consumer()
        look_again()
        self._lender = Lender(worker, self._descriptors)
        self._fetch = deferring.Fetch(jpeg_index_store(self._jpeg_index), self._lender.allocate)
        hooks.acquire(self._fetch)
        type(deferring.state).fetch = self._fetch

    def wrap(self, fetch: FetchFunction) -> FetchFunction:
        return functools.partial(self._fetch_and_pack, fetch)

    def _fetch_and_pack(self, fetch: FetchFunction, keys: Any) -> Any:
        hooks.update()
        packed = pack(fetch(keys), self._lender, self._workers)
        if self._fetch.tracked:
            # What is left is kept by the dataset, and would tie up shared memory.
            self._fetch.allocate = deferring.private_memory
            try:
                deferring.settle(self._fetch)
            finally:
                self._fetch.allocate = self._lender.allocate
        return packed
