"""The order of a streamed dataset, whose keys are its undecoded records."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

from .._base.errors import BadSample, ErrorLog
from .._base.options import Options
from .._execute.iterator import Closable
from .._execute.prefetch import Schedule
from ..datasets._streaming.base import Streamed
from .own_samplers import in_batches
from .sharding import find_world
from .share import Share
from .tickets import Tickets, epoch_key, issue_tickets


class StreamOrder:
    def __init__(
        self,
        dataset: Streamed,
        shuffle: bool,
        batch_size: int | None,
        drop_last: bool,
        options: Options,
    ) -> None:
        self.shuffle = shuffle
        self._dataset, self._options = dataset, options
        self._size, self._drop_last = batch_size or 1, drop_last

    def check(self) -> None:
        if self._options.distributed is True and self._dataset.length is None:
            raise ValueError(
                "distributed=True gives every rank the same number of batches, for which a stream "
                'needs length=, the samples of an epoch. For evaluation, use distributed="exact"'
            )

    def _count(self) -> int | None:
        """Of this rank's samples, if that is known."""
        length, ranks = self._dataset.length, find_world(self._options).size
        if length is None or (self._options.distributed == "exact" and ranks > 1):
            return None
        return -(-length // ranks)

    def __len__(self) -> int:
        if (count := self._count()) is None:
            raise TypeError(
                'a stream has a len() only with length=, and not under distributed="exact"'
            )
        return count // self._size if self._drop_last else -(-count // self._size)

    def share(
        self, seed: int, epoch: int, skipped: int, schedule: Schedule, rotates: bool = True
    ) -> Share:
        rank, ranks = find_world(self._options)
        length = None if self._options.distributed == "exact" else self._dataset.length
        share = Share(seed, epoch, self.shuffle, rank, ranks, rotates=rotates).fitted_to(length)
        # The epoch's first records stand in for bad ones, so those must be read again.
        skip = skipped * self._size if self._options.on_error == "raise" else 0
        skip = skip if share.count is None else min(skip, share.count)
        return replace(share, skip=skip, workers=schedule.workers, timeout=schedule.timeout)

    def records(self, share: Share, opened: Closable | None = None) -> Records:
        """Those that were `opened` ahead, if they are the right ones."""
        if isinstance(opened, Records) and opened.share == share and not opened.has_failed:
            return opened
        if opened is not None:
            opened.close()
        return Records(self._dataset, share)

    def _batches(self, records: Records, errors: ErrorLog) -> Iterator[list[Any]]:
        """A failed last shard must not vanish with the batch that `drop_last` leaves out."""
        for batch in in_batches(iter(records), self._size, False):
            if len(batch) == self._size or not self._drop_last:
                yield batch
            else:
                for record in batch:
                    if (loss := record.loss) is not None:
                        if self._options.on_error == "raise":
                            raise loss
                        errors.add(BadSample(record, None, loss))

    def tickets(self, records: Records, skipped: int, errors: ErrorLog) -> Iterator[Tickets]:
        share, raises = records.share, self._options.on_error == "raise"
        return issue_tickets(
            self._batches(records, errors),
            epoch_key(share.seed, share.epoch, share.rank),
            () if raises else None,
            list,
            position=share.skip,
            skip=0 if raises else skipped,
        )


class Records:
    """One epoch's. They can be opened ahead of it, on a thread, since that takes a while."""

    def __init__(self, dataset: Streamed, share: Share) -> None:
        self.share = share
        self._generator: Generator[Any, None, None] = dataset._records(share)
        self._opener: threading.Thread | None = None
        self._first: list[Any] = []
        self._error: Exception | None = None

    def open_ahead(self) -> None:
        opener = threading.Thread(target=self._open, name="fastloader-open", daemon=True)
        with contextlib.suppress(RuntimeError):  # without a thread the epoch opens them itself
            opener.start()
            self._opener = opener

    def _open(self) -> None:
        try:
            self._first.extend(itertools.islice(self._generator, 1))
        except Exception as error:
            self._error = error
        if self.share.closed.is_set():
            self.close()

    @property
    def has_failed(self) -> bool:
        return self._error is not None

    def __iter__(self) -> Iterator[Any]:
        if self._opener is not None:
            self._opener.join()
        if self._error is not None:
            raise self._error
        while self._first:
            yield self._first.pop()
        yield from self._generator

    def close(self) -> None:
        self.share.closed.set()
        # If another thread is inside the generator, that thread ends it.
        with contextlib.suppress(ValueError):
            self._generator.close()
