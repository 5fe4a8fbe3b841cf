"""The order of a streamed dataset, whose keys are its undecoded records."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any

from .._base.config import Config
from .._base.errors import BadSample, ErrorLog
from .._base.options import Options
from .order import Order, Samples
from .own_samplers import in_batches
from .position import FIRST_STREAM_ORDER, STREAM_ORDER, Cursor, Position
from .sharding import find_world
from .share import Share
from .tickets import Keys, Tickets, epoch_key, issue_tickets


class StreamOrder(Order):
    """The stream shuffles and shares out its own records."""

    deals_itself = True

    @classmethod
    def check(cls, source: Samples, options: Options, drop_last: bool) -> None:
        if not options.owns_sampler:
            raise ValueError(
                "a stream takes no sampler; it takes shuffle=True and distributed=True"
            )
        super().check(source, options, drop_last)
        if options.distributed is True and source.length is None:
            raise ValueError(
                "distributed=True gives every rank the same number of batches, for which a stream "
                'needs length=, the samples of an epoch. For evaluation, use distributed="exact"'
            )

    def __len__(self) -> int:
        config, length, ranks = self.config, self._source.length, find_world(self.config).size
        if length is None or (config.distributed == "exact" and ranks > 1):
            raise TypeError(
                'a stream has a len() only with length=, and not under distributed="exact"'
            )
        count, size = -(-length // ranks), config.batch_size or 1
        return count // size if config.drop_last else -(-count // size)

    def new_pass(self, cursor: Cursor, errors: ErrorLog) -> StreamPass:
        return StreamPass(self.config, self._source, cursor, errors)

    def _share_out_the_rest(self, position: Position, ranks: int) -> None:
        raise ValueError(
            f"the state is from the middle of a stream's epoch on {position.world_size} "
            f"ranks, but there are now {ranks}. set_epoch() starts another epoch instead"
        )

    def position_to_save(self, without_latest_batch: bool) -> Position:
        position = super().position_to_save(without_latest_batch)
        position.stream_order = position.stream_order or STREAM_ORDER
        return position

    def load(self, position: Position) -> None:
        position.stream_order = position.stream_order or FIRST_STREAM_ORDER
        super().load(position)


class StreamPass:
    """One epoch's way through a stream."""

    def __init__(self, config: Config, source: Samples, cursor: Cursor, errors: ErrorLog) -> None:
        self._config, self._source, self._cursor, self._errors = config, source, cursor, errors
        self._batch_size = config.batch_size or 1
        self._tickets: Iterator[Tickets] | None = None
        self.records: Records | None = None  # They may have been opened in advance.

    def _share(self, seed: int) -> Share:
        config, position = self._config, self._cursor.position
        length = None if config.distributed == "exact" else self._source.length
        rotates = position.stream_order != FIRST_STREAM_ORDER
        share = Share(seed, position.epoch, config.shuffle, *find_world(config), rotates=rotates)
        share = share.fitted_to(length)
        # The epoch's first records stand in for bad ones, so those must be read again.
        skip = self._cursor.skipped * self._batch_size if config.on_error == "raise" else 0
        skip = skip if share.count is None else min(skip, share.count)
        return replace(share, skip=skip, workers=config.num_workers, timeout=config.timeout)

    def open_ahead(self, seed: int) -> None:
        self.records = Records(self._source, self._share(seed))
        self.records.open_ahead()

    def begin(self, keys: Keys) -> Callable[[int], Iterator[Tickets]]:
        return self._tickets_for

    def _tickets_for(self, seed: int) -> Iterator[Tickets]:
        """A stream is read once, however often torch asks for an iterator."""
        if self._tickets is None:
            share, raises = self._share(seed), self._config.on_error == "raise"
            if self.records is None or self.records.share != share or self.records.has_failed:
                self.close()
                self.records = Records(self._source, share)
            self._cursor.padding_starts = self.records.share.padding_starts
            self._tickets = issue_tickets(
                _batches(self.records, self._config, self._errors),
                epoch_key(share.seed, share.epoch, share.rank),
                () if raises else None,
                list,
                position=share.skip,
                skip=0 if raises else self._cursor.skipped,
            )
        return self._tickets

    def close(self) -> None:
        records, self.records, self._tickets = self.records, None, None
        if records is not None:
            records.close()


def _batches(records: Records, config: Config, errors: ErrorLog) -> Iterator[list[Any]]:
    """A failed last shard must not vanish with the batch that `drop_last` leaves out."""
    size = config.batch_size or 1
    for batch in in_batches(iter(records), size, False):
        if len(batch) == size or not config.drop_last:
            yield batch
            continue
        for record in batch:
            if (loss := record.loss) is not None:
                if config.on_error == "raise":
                    raise loss
                errors.add(BadSample(record, None, loss))


class Records:
    """One epoch's records. Opening them takes a while, so a thread can do that in advance."""

    def __init__(self, source: Samples, share: Share) -> None:
        self.share = share
        self._generator: Generator[Any, None, None] = source.records(share)
        self._opener: threading.Thread | None = None
        self._first: list[Any] = []
        self._error: Exception | None = None

    def open_ahead(self) -> None:
        opener = threading.Thread(target=self._open, name="fastloader-open", daemon=True)
        with contextlib.suppress(RuntimeError):  # Without a thread the epoch opens them itself.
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
