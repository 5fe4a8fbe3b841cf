"""A loader's epochs for tf.data and Keras, which also start passes only to look at a batch."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._batch.delivery import is_text
from ..._batch.values import length_of
from ..runtime import runtime_of

# Keras looks at one batch, tf.distribute reads three more ahead, and a prefetch() some beyond that.
_LONGEST_LOOK = 8
# Beyond this it is a loop around next(iter(dataset)) or take(), which must not see one batch only.
_MOST_LOOKS_IN_A_ROW = 3


@dataclass
class _History:
    """What the passes over one loader share."""

    lock: threading.RLock = field(default_factory=threading.RLock)  # It guards next() too.
    started: int = 0
    looks_in_a_row: int = 0
    put_back: Iterator[Any] | None = None  # This is an epoch that could not be started over.


_histories: weakref.WeakKeyDictionary[Any, _History] = weakref.WeakKeyDictionary()


def check_options(loader: Any, user: str) -> None:
    options = runtime_of(loader).options
    if options.on_gpu:
        raise ValueError(
            f'{user} cannot go with device="{options.device}": it takes batches on the CPU and '
            "moves them itself. Leave device out"
        )
    if options.layout == "channels_last":
        raise ValueError(f'{user} has no strided arrays for layout="channels_last"; choose "NHWC"')


def _can_be_read_only_once(loader: Any) -> bool:
    source, order = runtime_of(loader).view(loader)
    if not order.has_sampler:
        return source.is_one_shot
    return isinstance(loader.sampler, Iterator) or isinstance(loader.batch_sampler, Iterator)


def with_tuples(nest: Any) -> Any:
    """Both frameworks read a tuple as (inputs, targets), and a list as something else."""
    if isinstance(nest, Mapping):
        return {key: with_tuples(value) for key, value in nest.items()}
    if not isinstance(nest, list | tuple) or is_text(nest):
        return nest
    parts = map(with_tuples, nest)
    return type(nest)(*parts) if hasattr(nest, "_fields") else tuple(parts)


class Pass(Iterator[Any]):
    """The loader's next epoch, NHWC unless it has a layout. If the pass is dropped within its first
    few batches it was a look, and the next pass gets the same epoch.

    Frameworks make iterators that they never use, so make one only when a batch is wanted.
    """

    def __init__(self, loader: Any, *, only_looks: bool = False) -> None:
        self._is_over = True  # __del__ sees this if the epoch fails to start.
        self._loader, self._only_looks = loader, only_looks
        self._length, self._count = length_of(loader), 0
        self._seen: list[Any] | None = [] if _can_be_read_only_once(loader) else None
        runtime = runtime_of(loader)
        options = runtime.options
        # A batch_transform gets the arrays that it was written for.
        output = "numpy" if options.batch_transform is None else options.output
        self._history = history = _histories.setdefault(loader, _History())
        with history.lock:
            self._rewind = runtime.bookmark(loader)
            batches, history.put_back = history.put_back, None
            if batches is None or runtime.timeline.loaded is not None:
                batches = runtime.iterate(loader, output=output, prefers_nhwc=True)
            self._batches = batches
            history.started += 1
            self._number, self._is_over = history.started, False

    def __next__(self) -> Any:
        with self._history.lock:
            if self._is_over:
                raise StopIteration
            if self._loader.persistent_workers and self._number != self._history.started:
                raise RuntimeError(
                    "another pass over this loader has begun, and persistent_workers=True allows "
                    "one at a time; give each its own loader"
                )
            self._count += 1
            try:
                batch = next(self._batches)
            except StopIteration:
                self.close(at_end=True)
                raise
            if self._seen is not None and self._count <= _LONGEST_LOOK:
                self._seen.append(batch)
            if self._count == self._length and not self._only_looks:
                self._end_on_time()
            return batch

    def _end_on_time(self) -> None:
        """A caller that knows the length asks no further, so the loader would not see the end."""
        surplus = list(itertools.islice(self._batches, 1))
        self.close(at_end=True)
        if surplus:
            raise RuntimeError(
                f"len(loader) is {self._length}, but the epoch has more batches, which would be "
                "lost. Correct or remove the __len__ of the dataset or the sampler"
            )

    def close(self, at_end: bool = False) -> None:
        if self._is_over:
            return
        history = self._history
        with history.lock:
            self._is_over, batches, seen = True, self._batches, self._seen
            self._batches, self._seen = iter(()), None
            if not self._only_looks:
                was_short = not at_end and self._count <= _LONGEST_LOOK
                history.looks_in_a_row = history.looks_in_a_row + 1 if was_short else 0
                if not 0 < history.looks_in_a_row <= _MOST_LOOKS_IN_A_ROW:
                    return
            if seen is None:
                self._rewind()
            elif self._number == history.started:
                history.put_back = itertools.chain(seen, batches)

    def __del__(self) -> None:
        self.close()
