"""Any Python iterable as a dataset."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..._base.arguments import positive
from ..._io.background import BackgroundReader, stop_all
from ..._order.access import Access
from ..._order.share import Share
from .._records.source import RecordSource
from .._schema import Schema
from .._source import Describe, Source
from . import steps
from .base import Streamed
from .order import DEFAULT_BUFFER, Records, fitted

_PREFETCHED_ITEMS = 256
_PADDING_RESERVE = 64


class StreamSamples:
    """Runs the maps that an item still needs. It holds no source, which might not be picklable."""

    def __init__(self, functions: list[steps.Function]) -> None:
        self._functions = functions

    def __getitem__(self, item: steps.Item) -> Any:
        return item.finish(self._functions)


class Stream(Streamed):
    """The values of any iterable, each given once whatever the number of workers and ranks.

    The methods return a new Stream.

    The source is read in the main process, on a thread of its own if there are workers. Its
    `set_epoch` is called, if it has one. A source that raises loses the rest of its `length`, which
    counts against the loader's `max_errors`.

    If the source has more values than `length`, or is endless, each epoch goes on where the last
    one ended. After a restart, or an epoch that was broken off, the source is read up to that place
    again, or once to its end, without its maps. In the workers of torch's own DataLoader, call
    `set_epoch` to move on.

    Args:
        iterable: An iterable, or a function that returns a new one for each epoch.
        length: How many values an epoch has. A list's length is known without it.
    """

    def __init__(
        self, iterable: Iterable[Any] | Callable[[], Iterable[Any]], *, length: int | None = None
    ) -> None:
        if not callable(iterable) and not any(
            hasattr(iterable, name) for name in ("__iter__", "__getitem__")
        ):
            raise TypeError(
                "Stream takes an iterable, or a function that returns one, "
                f"not {type(iterable).__name__}"
            )
        if length is not None:
            length = positive("length", length)
        elif isinstance(iterable, Sequence):
            length = len(iterable)
        self._step: steps.Step
        if isinstance(iterable, Streamed):
            self._step = steps.Nested(iterable, length)
        else:
            self._step = steps.Iterate(iterable, length)
        self.length = self._step.length

    def _then(self, step: steps.Step) -> Stream:
        stream = copy.copy(self)
        stream._step, stream.length = step, step.length
        return stream

    def shuffle(self, buffer_size: int, seed: int | None = None) -> Stream:
        """Draws the values from a buffer, in a new order each epoch.

        A loader's `shuffle=True` adds a buffer of 1000 to a stream that has none.

        Args:
            buffer_size: How many values the buffer holds.
            seed: The seed of the order. The default is the loader's.
        """
        size = positive("buffer_size", buffer_size)
        seed = None if seed is None else operator.index(seed)
        return self._then(steps.Shuffle(self._step, size, seed))

    def map(self, function: Callable[[Any], Any], *, batch_size: int | None = None) -> Stream:
        """Applies a function to the values on the loader's workers, and keeps their order.

        A function of one value runs last, so it never runs for a value that is skipped or that
        belongs to another rank. A function of a list runs, together with the maps before it, on as
        many threads as there are workers, after the values have been shared among the ranks.
        Resuming runs it again. It may change the count of values only in a stream without a
        `length`; `Stream(stream, length=n)` declares the count afterwards.

        Args:
            function: A function of one value or, with a batch_size, from a list to a list.
            batch_size: How many values the function takes at once.
        """
        if not callable(function):
            raise TypeError(f"map takes a function, not {type(function).__name__}")
        if batch_size is None:
            return self._then(steps.Map(self._step, function))
        size = positive("batch_size", batch_size)
        return self._then(steps.MapBatches(self._step, function, size))

    def interleave(self, *others: Iterable[Any], weights: Sequence[float] | None = None) -> Stream:
        """Mixes this stream's values with those of others, until all have ended.

        Args:
            *others: Further Streams or iterables.
            weights: The chance of each to give the next value, starting with this stream's. By
                default they take turns.
        """
        streams = [self, *(each if isinstance(each, Stream) else Stream(each) for each in others)]
        if weights is not None:
            weights = [float(weight) for weight in weights]
            if len(weights) != len(streams) or not all(0 < w < math.inf for w in weights):
                raise ValueError(f"weights must be {len(streams)} positive numbers, not {weights}")
        return self._then(steps.Interleave([stream._step for stream in streams], weights))

    def take(self, count: int) -> Stream:
        """Keeps only the first values.

        Args:
            count: How many values to keep, over all ranks.
        """
        if operator.index(count) < 0:
            raise ValueError(f"count must not be negative, but is {count}")
        return self._then(steps.Take(self._step, operator.index(count)))

    def __repr__(self) -> str:
        return repr(self._step)

    def _functions(self) -> list[steps.Function]:
        return [step.function for step in self._step.walk() if step.function is not None]

    def _nested(self) -> list[Streamed]:
        return [step.source for step in self._step.walk() if isinstance(step, steps.Nested)]

    def _files(self) -> list[tuple[str, int | None]]:
        return [file for source in self._nested() for file in source._files()]

    def _by_record(self) -> StreamSamples:
        return StreamSamples(self._functions())

    @property
    def _is_one_shot(self) -> bool:
        sources = (step for step in self._step.walk() if isinstance(step, steps.Iterate))
        return any(source.is_one_shot for source in sources) or any(
            isinstance(source, Stream) and source._is_one_shot for source in self._nested()
        )

    def _records(self, share: Share) -> Records:
        records = fitted(share, functools.partial(self._one_pass, []))
        if share.workers == 0:
            yield from records
            return

        def pieces() -> Records:
            with contextlib.closing(records):
                yield from ((record, 1) for record in records)

        reader = BackgroundReader(pieces(), _PREFETCHED_ITEMS)
        try:
            yield from reader.items(share.timeout, share.closed)
        finally:
            stop_all([reader])

    def _one_pass(self, reserve: list[steps.Item], share: Share, repeat: int) -> Records:
        """Yields a rank's items once. `reserve` keeps some to pad a source that is read once."""
        is_one_shot = self._is_one_shot
        if repeat and is_one_shot:
            if repeat > 1:
                raise ValueError(
                    f"this Stream's iterator gave too few values for its length of {self.length}, "
                    "and cannot be read again to make up for them"
                )
            yield from reserve
            return
        step = self._step
        if share.shuffle and not any(isinstance(each, steps.Shuffle) for each in step.walk()):
            step = steps.Shuffle(step, DEFAULT_BUFFER, None)
        run = steps.Run(replace(share, count=None, skip=0), self._functions(), bool(repeat))
        with contextlib.closing(step.items(run)) as items:
            for item in items:
                is_good = item.error is None and item.loss is None
                if is_one_shot and is_good and len(reserve) < _PADDING_RESERVE:
                    reserve.append(item)
                if is_good or not repeat:
                    yield item


class StreamedSource(Source, of=Streamed):
    """The Source of a Stream, and of shards that are streamed."""

    dataset: Streamed

    @property
    def access(self) -> Access:
        return Access.STREAMED

    @property
    def length(self) -> int | None:
        return self.dataset.length

    @property
    def keyed(self) -> Source:
        return Source.of(self.dataset._by_record())

    def records(self, share: Share) -> Records:
        return self.dataset._records(share)

    @property
    def epoch_told(self) -> tuple[int, int]:
        return self.dataset._epoch_told

    @property
    def makes_samples_itself(self) -> bool:
        return not isinstance(self.keyed, RecordSource)

    @property
    def is_one_shot(self) -> bool:
        return isinstance(self.dataset, Stream) and self.dataset._is_one_shot

    @property
    def schema(self) -> Schema:
        return self.keyed.schema

    @property
    def has_uint8_images(self) -> bool:
        return self.keyed.has_uint8_images

    def files(self) -> list[tuple[str, int | None]]:
        return self.dataset._files()

    def _settings(self, describe: Describe, in_full: bool) -> dict[str, Any]:
        settings = {"shuffle_buffer": getattr(self.dataset, "shuffle_buffer", None)}
        if self.makes_samples_itself:
            return settings | {"steps": repr(self.dataset)}
        return settings | self.keyed._settings(describe, in_full)
