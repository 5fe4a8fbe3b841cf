"""Reads copies of a script's loader: once to see what it gives, and then against the clock."""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from ..._batch.values import length_of
from ..._execute.measuring.batch_sizes import stacked_samples
from ..._loader.runtime import has_runtime, runtime_of
from .copies import Side, epochs_of
from .digests import Digests, digests_of

_LEAST_COMPARED = 8
_SECONDS_TO_STALL = 30


def compared_batches(loader: Any) -> int:
    """Returns how many batches are compared: enough to have two of each worker's."""
    return max(_LEAST_COMPARED, 2 * int(loader.num_workers))


def _starting_batches(loader: Any) -> int:
    """Returns how many batches are begun as the workers start, which a rate must leave out."""
    return max(int(loader.num_workers * (loader.prefetch_factor or 0)), 1)


@dataclass
class Survey:
    """What a loader gave when it was read without timing.

    Attributes:
        digests: Those of the first batches.
        batches: How many batches were read.
        is_whole_epoch: Whether the epoch ended there.
        is_by_fastloader: Whether fastloader made any of them.
    """

    digests: list[Digests] = field(default_factory=list)
    batches: int = 0
    is_whole_epoch: bool = False
    is_by_fastloader: bool = False


def _exit_if_stalled(found: Survey) -> None:
    seen = -1
    while found.batches > seen:
        seen = found.batches
        time.sleep(_SECONDS_TO_STALL)
    os._exit(1)


def survey(side: Side, seconds: float | None = None, *, may_stall: bool = False) -> Survey:
    """Reads the batches to compare. With `seconds`, it goes on to find how many take that long.

    `may_stall` is for a forked copy, which is ended if it waits for a thread that it lacks.
    """
    found, compared = Survey(), compared_batches(side.original)
    starting, at_once = _starting_batches(side.original), max(side.original.num_workers, 1)
    least = compared if seconds is None else max(compared, 3 * starting)
    if may_stall:
        threading.Thread(target=_exit_if_stalled, args=[found], daemon=True).start()
    with side.new_loader() as loader:
        deadline = 0.0
        for found.batches, batch in enumerate(next(epochs_of(loader)), 1):
            if found.batches <= compared:
                found.digests.append(digests_of(batch))
            if seconds and found.batches == starting:
                deadline = perf_counter() + seconds
            # Workers' batches arrive together, so only whole rounds of them give a true rate.
            is_round = seconds is None or found.batches % at_once == 0
            if found.batches >= least and is_round and perf_counter() >= deadline:
                break
        else:
            found.is_whole_epoch = True
        found.is_by_fastloader = (
            has_runtime(loader) and "batches" in runtime_of(loader).meter.counts
        )
    if seconds is not None and not found.batches:
        raise ValueError("it gives no batch")
    return found


@dataclass(frozen=True)
class Pass:
    """The samples that were timed and their seconds, and the seconds until the first batch."""

    samples: int
    seconds: float
    first_batch_seconds: float


def _samples_in(loader: Any, batches: int, last: Any) -> int:
    """Returns the samples in an epoch of a loader with a batch_size, whose last may be smaller."""
    if not batches or loader.drop_last:
        return int(batches * loader.batch_size)
    before_last = (batches - 1) * loader.batch_size
    length = length_of(loader.sampler)
    rest = stacked_samples(last) if length is None else length - before_last
    return int(before_last + min(max(rest, 1), loader.batch_size))


def _timed(loader: Any, epochs: Iterator[Iterator[Any]], skip: int, stop: int | None) -> Pass:
    """Times the next epoch, from the arrival of `skip` batches to that of `stop` or to its end."""
    began = start = first = perf_counter()
    size, samples, count, batch = loader.batch_size, 0, 0, None
    batches = next(epochs)
    for count, batch in enumerate(itertools.islice(batches, stop), 1):
        if count == 1:
            first = perf_counter()
        if count == skip:
            start = perf_counter()
        elif count > skip:
            samples += size or stacked_samples(batch)
    seconds = perf_counter() - start  # `batches` still lives, so ending it early is not timed.
    if size and stop is None:
        samples = _samples_in(loader, count, batch)
    return Pass(samples, seconds, first - began)


def _passes(side: Side, found: Survey) -> Iterator[Pass]:
    if found.is_whole_epoch:
        with side.new_loader() as loader:
            epochs = epochs_of(loader)
            while True:
                yield _timed(loader, epochs, 0, None)
    while True:
        with side.new_loader() as loader:
            done = _timed(loader, epochs_of(loader), _starting_batches(loader), found.batches)
        del loader  # torch's persistent workers end with it.
        yield done


@dataclass(frozen=True)
class Timing:
    """Has samples a second, on the first visit and on later ones if the dataset allows any."""

    first_visit: float
    later: float | None
    first_batch_seconds: float


def _start_fork_server(loader: Any) -> None:
    """It takes seconds, once for the whole program, which would drown the first visit's figures."""
    if loader.num_workers and runtime_of(loader).options.is_torch:
        from ..._adapters.torch import fork_server, iterators  # They import torch.

        if iterators.uses_fork_server(loader):
            fork_server.start_server()


def timing(side: Side, found: Survey, seconds: float) -> Timing:
    """Times the batches of the survey once, and then again and again for `seconds`.

    Epochs that are shorter than that are timed whole, with the start of their workers.
    """
    _start_fork_server(side.original)
    passes = _passes(side, found)
    first = next(passes)
    if not first.samples:
        raise ValueError("its dataset can be read only once, and not in a copy of the process")
    later: list[Pass] = []
    goes_on = isinstance(side.original.dataset, Iterator) and not side.original.num_workers
    deadline = perf_counter() + seconds
    while not goes_on and (done := next(passes)).samples:
        later.append(done)
        if perf_counter() >= deadline:
            break
    rate = sum(p.samples for p in later) / sum(p.seconds for p in later) if later else None
    return Timing(first.samples / first.seconds, rate, first.first_batch_seconds)
