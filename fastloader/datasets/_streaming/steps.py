"""The steps of a `Stream`.

A map of single values commutes with every other step, so it is only noted on the item, and runs
when the loader asks for the sample: on its workers, and never for what is skipped or another
rank's. A map of batches may change the count, so it runs here, and ranks part before it.
"""

from __future__ import annotations

import abc
import bisect
import contextlib
import functools
import importlib
import itertools
import operator
import re
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, TypeVar

from ..._base.cached import cached_property
from ..._base.errors import with_lost_count
from ..._base.frameworks import loaded
from ..._base.seeds import SeedUse
from ..._base.threads import results_in_order
from ..._order.share import Share
from .base import Streamed
from .order import FEW_SHARDS, Records, draws, round_robin, shuffled
from .rotation import Cursor, alternating

T = TypeVar("T")
Function = Callable[[Any], Any]


class SpentError(RuntimeError):
    """An iterator was used up. That is no bad sample, so `on_error` does not pass over it."""


@dataclass(slots=True)
class Item:
    """A value, its number in its source, and the maps that it still needs."""

    number: int
    value: Any
    pending: tuple[int, ...] = ()  # These are positions in the stream's list of functions.
    error: Exception | None = None
    loss: Exception | None = None  # It is set if reading broke off here.

    def __repr__(self) -> str:
        return f"item {self.number}"

    def finish(self, functions: Sequence[Function]) -> Any:
        if self.error is not None:
            raise self.error
        value = self.value
        for place in self.pending:
            value = functions[place](value)
        return value


Items = Generator[Item, None, None]


class Run(NamedTuple):
    """One pass over a stream."""

    share: Share
    functions: list[Function]
    is_padding: bool = False

    def place(self, function: Function) -> int:
        return next(i for i, listed in enumerate(self.functions) if listed is function)


class Step(abc.ABC):
    inputs: Sequence[Step] = ()
    length: int | None = None
    function: Function | None = None  # It runs only when an item's sample is asked for.

    @abc.abstractmethod
    def _items(self, run: Run) -> Items: ...

    @property
    def is_sharded(self) -> bool:
        """Whether `_items` gives one rank's items. Otherwise it gives all, and they are dealt."""
        return any(step.is_sharded for step in self.inputs)

    def items(self, run: Run) -> Items:
        share = run.share
        if self.is_sharded or share.world_size == 1:
            return self._items(run)
        everything = self._items(run._replace(share=replace(share, rank=0, world_size=1)))
        return _items_of_rank(everything, share)

    def _quota(self, share: Share) -> int | None:
        """Returns the most items that this rank can take, if the epoch's count is fixed."""
        if self.length is None or share.length is None:
            return None
        return share.quota if self.length == share.length else _share_of(self.length, share)

    @cached_property
    def _cursor(self) -> Cursor:
        return Cursor(looks_ahead=True)

    def _rotated(
        self, read: Callable[[int], Generator[T, None, None]], count: int | None, run: Run
    ) -> Generator[T, None, None]:
        """Yields up to `count` of what `read` gives for an epoch. Other epochs give the rest."""
        share = run.share
        if not count or run.is_padding or not share.rotates:
            return _first(read(share.epoch), count)
        if share.world_size == 1:
            return self._cursor.values(read, count, share.epoch)
        return alternating(functools.partial(read, share.epoch), count, share.epoch)

    def walk(self) -> Iterator[Step]:
        for step in self.inputs:
            yield from step.walk()
        yield self


def _items_of_rank(items: Items, share: Share) -> Items:
    """Yields a rank's items and every loss, since each rank reads the source for itself."""
    with contextlib.closing(items):
        for number, item in enumerate(items):
            if number % share.world_size == share.rank or item.loss is not None:
                yield item


def _first(items: Generator[T, None, None], count: int | None) -> Generator[T, None, None]:
    with contextlib.closing(items):
        yield from itertools.islice(items, count)


def _share_of(count: int, share: Share) -> int:
    return len(range(share.rank, count, share.world_size))


def _is_hugging_face_stream(source: object) -> bool:
    return isinstance(source, getattr(loaded("datasets"), "IterableDataset", ()))


class Iterate(Step):
    """Reads the user's iterable."""

    # The adapter for torch sets this, so that the iterable cannot tell that it runs in a worker.
    wrap_values: ClassVar[Callable[[Records], Records]]

    def __init__(self, source: Iterable[Any] | Callable[[], Iterable[Any]], length: int | None):
        self._source, self.length = source, length
        self._has_begun = self._has_given = False

    @property
    def is_sharded(self) -> bool:
        # Hugging Face splits by files where it can, which saves downloads.
        return _is_hugging_face_stream(self._source)

    @property
    def is_one_shot(self) -> bool:
        return isinstance(self._source, Iterator)

    def _spent(self) -> SpentError:
        return SpentError(
            f"this Stream's {type(self._source).__name__} was used up by an earlier pass. For more "
            "than one epoch, give Stream a list, or a function that returns a new iterator"
        )

    def _values(self, share: Share) -> Records:
        source: Any = self._source
        if share.world_size > 1:
            splitting = importlib.import_module("datasets.distributed")
            source = splitting.split_dataset_by_node(source, share.rank, share.world_size)
        if hasattr(source, "set_epoch"):
            source.set_epoch(share.epoch)
        # Not `yield from`, which would close an iterator that is the user's.
        for value in source() if is_factory(source) else source:  # noqa: UP028
            yield value

    @cached_property
    def _cursor(self) -> Cursor:
        return Cursor(operator.length_hint(self._source) or None)

    def _has_many_files(self, share: Share) -> bool:
        """Whether Hugging Face's own order of files decides what an epoch leaves out."""
        return self.is_sharded and getattr(self._source, "n_shards", 0) > (
            FEW_SHARDS * share.world_size
        )

    def _items(self, run: Run) -> Items:
        if self._has_begun and self.is_one_shot:
            raise self._spent()
        self._has_begun, count, share = True, 0, run.share
        limit = self.length
        if self.is_sharded:
            limit = self._quota(share) if share.rotates else None

        def read(epoch: int) -> Records:
            return Iterate.wrap_values(self._values(replace(share, epoch=epoch)))

        if self.is_one_shot or self._has_many_files(share):
            values = _first(read(share.epoch), limit)
        else:
            values = self._rotated(read, limit, run)
        try:
            with contextlib.closing(values):
                for value in values:
                    self._has_given = True
                    yield Item(count, value)
                    count += 1
        except Exception as error:
            with_lost_count((limit or 0) - count, error)
            yield Item(count, None, error=error, loss=error)
            return
        if count == 0 and self._has_given and not self.is_sharded:
            raise self._spent()

    def __repr__(self) -> str:
        return f"Stream({_name(self._source)}, length={self.length})"


def is_factory(source: object) -> bool:
    return callable(source) and not isinstance(source, Iterable)


def _name(thing: object) -> str:
    """Returns a name that is never the repr, which may hold an address or credentials."""
    return str(getattr(thing, "__name__", type(thing).__name__))


class Nested(Step):
    """Streamed shards, or another Stream, whose records stay undecoded until they are wanted."""

    is_sharded = True

    def __init__(self, source: Streamed, length: int | None) -> None:
        self.source, self.length = source, source.length if length is None else length
        self.function = source._by_record().__getitem__

    def _records(self, run: Run) -> Records:
        quota = self._quota(run.share) if run.share.rotates else None
        length = None if quota is None else self.length
        share = replace(run.share, length=length, quota=quota)
        if self.source._keeps_to_quota or self.source.length == self.length:
            return self.source._records(share)
        # The pass may outlast this epoch.
        share = replace(share.fitted_to(None), closed=threading.Event())
        return self._rotated(lambda n: self.source._records(replace(share, epoch=n)), quota, run)

    def _items(self, run: Run) -> Items:
        assert self.function is not None
        pending = (run.place(self.function),)
        with contextlib.closing(self._records(run)) as records:
            for number, record in enumerate(records):
                yield Item(number, record, pending, loss=record.loss)

    def __repr__(self) -> str:
        # A saved state holds this, so it must be the same in another process.
        source = re.sub(r" at 0x\w+", "", repr(self.source))
        return f"Stream({source}, length={self.length})"


class Map(Step):
    function: Function

    def __init__(self, step: Step, function: Function) -> None:
        self.inputs, self.length, self.function = [step], step.length, function

    def _items(self, run: Run) -> Items:
        place = run.place(self.function)
        with contextlib.closing(self.inputs[0].items(run)) as items:
            for item in items:
                item.pending += (place,)
                yield item

    def __repr__(self) -> str:
        return f"{self.inputs[0]}.map({_name(self.function)})"


class MapBatches(Step):
    is_sharded = True

    def __init__(self, step: Step, function: Function, size: int) -> None:
        self.inputs, self.length, self._function, self._size = [step], step.length, function, size

    def _mapped(self, batch: list[Item], functions: list[Function]) -> list[Item]:
        good, bad = [], {}
        for place, item in enumerate(batch):
            try:
                good.append(Item(item.number, item.finish(functions)))
            except Exception as error:
                bad[place] = Item(item.number, None, error=error, loss=item.loss)
        try:
            results = self._function([item.value for item in good]) if good else []
            if hasattr(results, "keys") or isinstance(results, str | bytes):
                raise TypeError(f"a batched map must return a list, not {type(results).__name__}")
            results = list(results)
            if len(results) != len(good) and self.length is not None:
                raise ValueError(
                    f"a batched map made {len(results)} values of {len(good)}, so the stream's "
                    "length no longer holds. Give it an iterator or a function without length=, "
                    "and declare the new one afterwards, with Stream(stream, length=...)"
                )
        except Exception as error:
            done = [Item(item.number, None, error=error) for item in good]
        else:
            done = [Item(good[min(i, len(good) - 1)].number, v) for i, v in enumerate(results)]
        for place, item in bad.items():
            done.insert(place, item)
        return done

    def _items(self, run: Run) -> Items:
        with contextlib.closing(self.inputs[0].items(run)) as items:
            batches = iter(lambda: list(itertools.islice(items, self._size)), [])
            if (workers := run.share.workers) < 2:
                for batch in batches:
                    yield from self._mapped(batch, run.functions)
                return
            threads = ThreadPoolExecutor(workers, "fastloader-map")
            mapped = functools.partial(self._mapped, functions=run.functions)
            try:
                for batch in results_in_order(threads, mapped, batches, workers):
                    yield from batch
            finally:
                threads.shutdown(wait=False, cancel_futures=True)

    def __repr__(self) -> str:
        return f"{self.inputs[0]}.map({_name(self._function)}, batch_size={self._size})"


class Shuffle(Step):
    def __init__(self, step: Step, size: int, seed: int | None) -> None:
        self.inputs, self.length, self._size, self._seed = [step], step.length, size, seed

    def _items(self, run: Run) -> Items:
        share, depth = run.share, sum(1 for _ in self.walk())
        seed = share.seed if self._seed is None else self._seed
        draw = draws(SeedUse.STREAM_SHUFFLE, seed, share.epoch, share.rank, depth)
        run = run._replace(share=replace(share, held=share.held + self._size))
        with contextlib.closing(self.inputs[0].items(run)) as items:
            yield from shuffled(items, self._size, draw)

    def __repr__(self) -> str:
        return f"{self.inputs[0]}.shuffle({self._size}, seed={self._seed})"


class Take(Step):
    def __init__(self, step: Step, count: int) -> None:
        self.inputs, self._count = [step], count
        self.length = None if step.length is None else min(step.length, count)

    def _items(self, run: Run) -> Items:
        step = self.inputs[0]
        if step.length is None or self._count < step.length:
            run = run._replace(share=replace(run.share, rotates=False))
        return _first(step.items(run), _share_of(self._count, run.share))

    def __repr__(self) -> str:
        return f"{self.inputs[0]}.take({self._count})"


class Interleave(Step):
    def __init__(self, steps: Sequence[Step], weights: Sequence[float] | None) -> None:
        self.inputs, self._weights = steps, weights
        lengths = [step.length for step in steps if step.length is not None]
        self.length = sum(lengths) if len(lengths) == len(steps) else None

    def _sources(self, run: Run) -> Iterator[Items]:
        """Yields each input's items, dealt on from the rank where the last input ended."""
        share = run.share
        for step in self.inputs:
            yield step.items(run._replace(share=share))
            if share.rotates and share.length is not None:
                share = replace(share, rank=(share.rank - (step.length or 0)) % share.world_size)

    def _items(self, run: Run) -> Items:
        with contextlib.ExitStack() as stack:
            sources = [stack.enter_context(contextlib.closing(s)) for s in self._sources(run)]
            if self._weights is None:
                yield from round_robin(sources, len(sources))
                return
            share, weights = run.share, list(self._weights)
            draw = draws(
                SeedUse.STREAM_INTERLEAVE,
                share.seed,
                share.epoch,
                share.rank,
                len(list(self.walk())),
            )
            while sources:
                ends = list(itertools.accumulate(weights))
                while item := next(sources[chosen := _choose(ends, draw())], None):
                    yield item
                del sources[chosen], weights[chosen]

    def __repr__(self) -> str:
        others = ", ".join(map(repr, self.inputs[1:]))
        return f"{self.inputs[0]}.interleave({others}, weights={self._weights})"


def _choose(ends: list[float], fraction: float) -> int:
    return bisect.bisect(ends, fraction * ends[-1], hi=len(ends) - 1)
