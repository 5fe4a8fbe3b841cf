"""The `cache` option: samples are kept as they are just before their first random operation."""

from __future__ import annotations

import errno
import operator
import os
import weakref

import PIL
from PIL import ImageFile

from .. import _core
from .._base.machine import memory_limit, memory_share
from .._base.options import Options
from .._base.release import VERSION
from .._base.text import format_size
from .._io.store import StoreKind, disk_cap, secure_if_default
from .._plan.plan import EnginePlan, Plan
from ..datasets._native.feeds import Pipeline

_LARGEST_BUDGET = 1 << 62
_loaders_caches: weakref.WeakSet[SampleCache] = weakref.WeakSet()


def default_memory_budget() -> int:
    """All loaders share half of this rank's memory, and each takes half of what is left of that."""
    taken = sum(cache.memory_used() for cache in list(_loaders_caches))
    return max(memory_share() // 2 - taken, 0) // 2


def _settings(pipeline: Pipeline) -> bytes:
    """Returns what changes the kept pixels, beside what the recipe knows."""
    by_pillow = PIL.__version__, pipeline.decoding.scales_16_bit, ImageFile.LOAD_TRUNCATED_IMAGES
    return repr((VERSION, *by_pillow)).encode()


def _head(pipeline: Pipeline) -> list[str]:
    """Returns the names of the steps whose result is kept."""
    length = pipeline.recipe.head_length()
    titles = [title for place, title in pipeline.program.titles if place < length]
    return titles if pipeline.source.size else ["decode", *titles]


def _cacheable(whole_plan: Plan) -> EnginePlan:
    if not whole_plan.is_native:
        raise ValueError(f"cache needs the native route, but {whole_plan.reasons[0]}")
    if (plan := whole_plan.engine) is None:
        raise ValueError("cache keeps decoded images, but this dataset's rows are only gathered")
    if any(pipeline.decoding.draft for pipeline in plan.pipelines):
        raise ValueError(
            "cache cannot be used with draft=True, whose decoded pixels depend on each visit's crop"
        )
    if not any(map(_head, plan.pipelines)):
        raise ValueError(
            "cache has nothing to keep: the images are arrays already, and the transform does "
            "no work on them before its first random operation"
        )
    return plan


def _usable_folder(cache: str | os.PathLike[str]) -> str:
    """A folder that cannot be written will do if somebody else has filled it."""
    if "://" in os.fspath(cache):
        raise ValueError('cache must be "memory" or a folder of this machine, not a URL')
    folder = StoreKind.SAMPLES.folder(cache)
    try:
        _core.make_store_folder(folder, secure_if_default(cache))
        if not os.access(folder, os.W_OK | os.X_OK) and not _core.measure_store(folder)[0]:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        raise OSError(
            error.errno, f"cache cannot use this folder: {error.strerror}", folder
        ) from None
    return folder


class SampleCache:
    """The cache of one loader, which outlives its plans."""

    def __init__(self) -> None:
        self.reasons: list[str] = []  # explain() shows these for the latest plan.
        self._cache: _core.Cache | None = None
        self._choice: object = None  # These are the options that it was opened for.
        self._place = ""
        self._known_keys: set[bytes] = set()

    def attach(self, plan: Plan, options: Options) -> None:
        """Makes a fresh plan's recipes use the cache, or raises why they cannot."""
        if options.cache is None:
            self.release()
            return
        pipelines = _cacheable(plan).pipelines
        keys = [pipeline.recipe.cache_key(_settings(pipeline)) for pipeline in pipelines]
        # A new head makes the old values useless. One that comes back is likely to take turns with
        # the others, as when a script swaps its training and its evaluation transform.
        is_outdated = options.cache == "memory" and self._known_keys.isdisjoint(keys)
        self._known_keys.update(keys)
        choice = options.cache, options.cache_bytes
        if self._cache is None or is_outdated or choice != self._choice:
            self.release()
            self._cache, self._choice = self._open(options.cache, options.cache_bytes), choice
        for pipeline, key in zip(pipelines, keys, strict=True):
            pipeline.recipe.use_cache(self._cache, key)
        kept = dict.fromkeys(", ".join(head) for head in map(_head, pipelines) if head)
        self.reasons = [f"cached {self._place}, after: {steps}" for steps in kept]

    def _open(self, cache: str | os.PathLike[str], cache_bytes: int | None) -> _core.Cache:
        folder = None if cache == "memory" else _usable_folder(cache)
        if cache_bytes is None:
            budget = disk_cap() if folder else default_memory_budget()
        else:
            most = _LARGEST_BUDGET if folder else memory_limit()
            budget = min(operator.index(cache_bytes), most)
        self._place = f"in {folder or 'memory'} (up to {format_size(budget)})"
        _loaders_caches.add(self)
        return _core.Cache(folder, budget)

    def memory_used(self) -> int:
        return 0 if self._cache is None else self._cache.memory_used()

    def release(self) -> None:
        """The memory goes once no batch is being made from it."""
        self._cache, self.reasons = None, []
