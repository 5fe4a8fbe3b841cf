"""Fails the nth allocation, thread start, read or write of a job, for every n. The job must raise
or give its usual result, and leave nothing behind."""

import contextlib
import functools
import gc
import itertools
import os
import shutil
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

import fastloader
from fastloader import _core
from fastloader import transforms as T
from fastloader._io import store
from fastloader.transforms import _substitute
from fastloader.transforms._trace import POOLED_BYTES, Trace, pool

from . import probe, usage
from .epochs import digest, digests, loader_of
from .probe import Kind
from .sources import temporary_sources

FOR_EVER = 1 << 60


@contextlib.contextmanager
def failing_python_threads(first, last):
    start, calls = threading.Thread.start, []

    def start_or_fail(thread):
        calls.append(None)
        if first <= len(calls) - 1 <= last:
            raise RuntimeError("can't start new thread")
        start(thread)

    with mock.patch.object(threading.Thread, "start", start_or_fail):
        yield calls.__len__


# What is made to fail, and what that may raise.
FAULTS = {
    "memory": (functools.partial(probe.failing, Kind.MEMORY), "MemoryError|Cannot allocate"),
    "object": (functools.partial(probe.failing, Kind.OBJECT), "MemoryError"),
    "C thread": (functools.partial(probe.failing, Kind.THREAD), "cannot start"),
    "input": (functools.partial(probe.failing, Kind.INPUT), "Input/output error"),
    "output": (functools.partial(probe.failing, Kind.OUTPUT), "nothing"),
    "Python thread": (failing_python_threads, "start new thread"),
}


def jobs_on(sources):
    """Functions that start from nothing and give the same result every time."""

    def epochs(name, count=1, **options):
        usual = {"jpeg_index": None, "batch_size": sources.count}
        loader = loader_of(sources, name, **usual | options)
        return [digests(loader) for _ in range(count)]

    def after_another_process():
        epochs("folder", cache=os.environ["FASTLOADER_CACHE_DIR"], jpeg_index="auto")
        store._stores.clear()
        return epochs("folder", cache=os.environ["FASTLOADER_CACHE_DIR"], jpeg_index="auto")

    def read_ahead():
        with probe.slow_reads(1000):
            return epochs("folder", sampler=[0] * 14, shuffle=False, batch_size=7)

    def single_sample():
        steps = T.Compose([T.Resize(40), T.PILGaussianBlur((1, 1)), T.FiveCrop(9)])
        return digest([steps(fastloader.open_image(sources.paths[0])), np.asarray(opened())])

    def shared_trace():
        photo = Trace.open(sources.paths[0].read_bytes()).resize(40, 30, 3)
        sheet = Trace.plain(50, 50, (1, 2, 3)).paste(photo, 5, 5).reduce(2, 2)
        red = photo.channel(0).point(bytes(range(256)))
        views = [sheet.transpose(2), red.merge(red, red).box_blur(1, 2), photo.crop(-3, 2, 9, 9)]
        every_other = np.zeros((3, 30, 80), np.float32)[:, :, ::2]
        photo.to_float().compute_into(every_other)
        return digest([every_other, np.array(red.histogram()), *(it.compute() for it in views)])

    def opened():
        return fastloader.open_image(sources.paths[1].read_bytes())

    augmenting = T.Compose(
        [T.Resize((32, 32)), T.AugMix(), T.RandomPerspective(p=1), T.GaussianBlur(3), T.ToTensor()]
    )
    names = ["tfrecord", "masks", "boxes", "python", "parquet", *sources.ROWS]
    return {name: functools.partial(epochs, name) for name in names} | {
        "inline": lambda: epochs("folder", num_workers=0, batch_size=3, output="dlpack"),
        "index in memory": lambda: epochs("folder", 2, jpeg_index="memory"),
        "cache in memory": lambda: epochs(
            "tar", 2, cache="memory", cache_bytes=1 << 20, persistent_workers=True
        ),
        "stores on disk": after_another_process,
        "stream opened ahead": lambda: epochs("gzip", 2, persistent_workers=True),
        "read-ahead": read_ahead,
        "augmenting": lambda: epochs(
            "pixels", transform=augmenting, batch_transform=T.MixUp(num_classes=sources.count)
        ),
        "single sample": single_sample,
        "shared trace": shared_trace,
    }


def holdings():
    """After emptying the process's own caches, so that each job starts from nothing."""
    store._stores.clear()
    _substitute._prepared.clear()
    gc.collect()
    pool.keep(0)
    pool.keep(POOLED_BYTES)
    _core.close_idle_files()
    return {"blocks": probe.blocks(), "threads": usage.threads(), "files": usage.descriptors()}


def attempt(job, fault=contextlib.nullcontext):
    """The result, the error's text and the count of calls. On a thread of its own, since a thread
    keeps its scratch memory until it ends."""

    def run():
        with fault() as calls:
            try:
                return job(), None, calls and calls()
            except Exception as error:
                return None, f"{error!r} from {error.__cause__!r}", calls and calls()

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(run).result()
    shutil.rmtree(os.environ["FASTLOADER_CACHE_DIR"], ignore_errors=True)
    return outcome


def try_every_call(job, expected, fault, allowed, lasts):
    """Yields what became of each attempt: "recovered", "raised", or else what is wrong.

    A fault that `lasts` also fails every later call, and so the cleaning up."""
    before = holdings()
    for n in itertools.count(0, 7 if lasts else 1):
        result, error, calls = attempt(job, functools.partial(fault, n, FOR_EVER if lasts else n))
        if (after := usage.settled(holdings, before)) != before:
            yield f"call {n} left {after}, not {before}"
            return
        if error is None and result != expected:
            yield f"call {n} changed the result"
        elif error is not None and not any(text in error for text in allowed.split("|")):
            yield f"call {n} raised {error}"
        elif calls > n:
            yield "recovered" if error is None else "raised"
        if calls <= n:
            return


def main():
    totals, problems = {name: Counter() for name in FAULTS}, []
    threading.excepthook = lambda lost: problems.append(f"a thread died of {lost.exc_value!r}")
    sys.unraisablehook = lambda lost: problems.append(f"nobody saw {lost.exc_value!r}")
    with temporary_sources(6) as sources:
        for title, job in jobs_on(sources).items():
            if sys.argv[1:] and title not in sys.argv[1:]:
                continue
            expected, error, _ = attempt(job)
            assert error is None, f"{title}: {error}"
            usage.wait_for_ending_threads()
            holdings()
            gc.freeze()  # so that each collection looks only at what is new
            for (name, fault), lasts in itertools.product(FAULTS.items(), (False, True)):
                for outcome in try_every_call(job, expected, *fault, lasts):
                    if outcome in ("recovered", "raised"):
                        totals[name][outcome] += 1
                    else:
                        problems.append(f"{title}, {name}{' for ever' * lasts}: {outcome}")
            print(f"{title}: {len(problems)} problems so far", flush=True)
    for name, counts in totals.items():
        print(f"{name:14} {counts['recovered']:5} recovered {counts['raised']:5} raised")
        if not counts and not sys.argv[1:]:
            problems.append(f"no {name} call was made to fail")
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
