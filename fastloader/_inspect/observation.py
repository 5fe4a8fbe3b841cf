"""Makes a few real batches off the native route, and puts into words what the hooks did."""

from __future__ import annotations

import cProfile
import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .._adapters.hooks import hooked, obstacles
from .._base.deferring import Report
from .._execute import collating
from .._execute.fetching import fetch_batch
from .._io.store import jpeg_index_store
from .._order.order import Order
from .._order.share import Share
from ..datasets._source import Source
from .rehearsal import rehearse

_SAMPLES = 8
_SECONDS = 30
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# Time is worth mentioning from this much for a sample, and a function from this share of it.
_NOTABLE_MS, _NOTABLE_SHARE = 0.2, 0.15

_NOTHING_IN_C = (
    "no call ran in C: fastloader speeds up the image calls of Pillow, torchvision, timm and "
    "Hugging Face, and OpenCV's reading of JPEGs"
)
_NOT_EXAMINED = "no samples were examined, so it is not known which calls run in C"


def observe(source: Source, order: Order) -> tuple[bool, list[str]]:
    """Returns whether calls run in C, or for all we know may do so, and lines for explain()."""
    if source.is_one_shot:
        return True, [*obstacles(), f"{_NOT_EXAMINED}: reading them would use them up"]
    try:
        return rehearse(source, order.config, functools.partial(_observe, source, order), _SECONDS)
    except Exception as error:
        return True, [*obstacles(), f"{_NOT_EXAMINED}: {type(error).__name__}: {error}"]


def _key_batches(source: Source, order: Order) -> Iterator[list[Any]]:
    config = order.config
    if order.deals_itself:
        keys: Iterator[Any] = source.records(Share())
    elif config.owns_sampler:
        size = len(source.dataset)
        keys = iter(range(0, size, max(size // _SAMPLES, 1)))
    elif config.is_batched:
        return (list(itertools.islice(keys, _SAMPLES)) for keys in config.batch_sampler)
    else:
        keys = iter(config.sampler)
    return _groups(keys, order)


def _groups(items: Iterator[Any], order: Order) -> Iterator[list[Any]]:
    size = min(order.config.batch_size or 1, _SAMPLES)
    return iter(lambda: list(itertools.islice(items, size)), [])


def _first_few(groups: Iterator[list[Any]]) -> Iterator[list[Any]]:
    count = 0
    while count < _SAMPLES and (group := next(groups, None)) is not None:
        count += len(group)
        yield group


class _Batches:
    """Makes a few small batches at each call: the same ones, or an iterable dataset's next."""

    def __init__(self, source: Source, order: Order) -> None:
        self._dataset, self._order = source.samples, order
        self._collate = collating.for_samples(order.config, source)
        self._keys = list(_first_few(_key_batches(source, order))) if order.has_keys else None
        self._items: Iterator[Any] | None = None
        self.count = 0  # The latest call made this many samples.
        self.error: Exception | None = None

    def _samples(self) -> Iterator[list[Any]]:
        if self._keys is None:
            self._items = iter(self._dataset) if self._items is None else self._items
            yield from _first_few(_groups(self._items, self._order))
        for keys in self._keys or ():
            is_batched = self._order.config.is_batched
            yield fetch_batch(self._dataset, keys) if is_batched else [self._dataset[keys[0]]]

    def _batches(self) -> Iterator[Any]:
        for samples in self._samples():
            self.count += len(samples) if isinstance(samples, list) else _SAMPLES
            yield self._collate(samples if self._order.config.is_batched else samples[0])

    def __call__(self) -> Report:
        self.count = 0
        store = jpeg_index_store(self._order.config.jpeg_index)
        with hooked(store, settle=True, is_repeat=True) as report:
            try:
                _kept = list(self._batches())  # What the batches hold is computed at the exit.
            except Exception as error:
                self.error = self.error or error
        return report


def _observe(source: Source, order: Order) -> tuple[bool, list[str]]:
    make = _Batches(source, order)
    lines = obstacles()
    report = make()  # This also compiles the transforms and indexes the files.
    lines += _describe(report)
    if make.error is None:
        lines += _describe_time(make)
    if make.error is not None:
        lines.append(f"a trial batch raised {type(make.error).__name__}: {make.error}")
    elif not report.in_c:
        lines.append(_NOTHING_IN_C)
    return bool(report.in_c), lines


def _describe(report: Report) -> Iterator[str]:
    if report.in_c:
        yield f"in C: {', '.join(report.in_c)}"
    for call, reason in report.declined:
        yield f"in Python: {reason if reason.startswith(call) else f'{call}: {reason}'}"
    for call, line in report.forced:
        yield f"pixels computed early: {call}{line and f', at {line}'}"
    if report.forced:
        yield "a call that needs pixels early costs least after the crop and the resize"


def _describe_time(make: _Batches) -> Iterator[str]:
    with cProfile.Profile() as profile:
        make()
    report = make()
    if not make.count:
        return
    ms, ms_in_c = report.ns / make.count / 1e6, report.ns_in_c / make.count / 1e6
    line = f"a sample takes {ms:.2f} ms, of which {ms - ms_in_c:.2f} ms are left in Python"
    if ms - ms_in_c >= _NOTABLE_MS and (slowest := _slowest(profile)):
        line += f", mostly in {', '.join(slowest)}"
    yield line


def _slowest(profile: cProfile.Profile) -> list[str]:
    """Names the functions, other than ours, that spend the most time in their own bodies."""
    ns: Counter[str] = Counter()
    for entry in profile.getstats():
        code: Any = entry.code
        spent = round(entry.inlinetime * 1e9)
        if isinstance(code, str):
            if "fastloader." not in code and "thread_time_ns" not in code:  # We time our C with it.
                ns[code.strip("<>").removeprefix("built-in method ")] += spent
        elif not code.co_filename.startswith(_PACKAGE):
            ns[f"{code.co_name} ({code.co_filename}:{code.co_firstlineno})"] += spent
    return [name for name, spent in ns.most_common() if spent > _NOTABLE_SHARE * ns.total()]
