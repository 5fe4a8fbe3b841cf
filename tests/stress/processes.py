"""Cases that each take a process of their own. tests/execute/test_stress.py runs them by name."""

import contextlib
import faulthandler
import gc
import multiprocessing
import os
import resource
import signal
import sys
import threading
import traceback
import warnings

from . import usage
from .epochs import digest, digests, loader_of
from .sources import Sources


def variants(sources):
    yield from ((name, {}) for name in sources.ALL)
    yield "folder", {"num_workers": 0}
    yield "folder", {"cache": "memory", "jpeg_index": "memory"}
    yield "tar", {"cache": sources.root / "samples"}
    yield from ((name, {"persistent_workers": True}) for name in ["folder", "gzip", "python"])


def in_a_child(function):
    if (child := os.fork()) == 0:
        faulthandler.dump_traceback_later(25, exit=True)
        try:
            function()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


@contextlib.contextmanager
def running_meanwhile(loader):
    stop = threading.Event()

    def run():
        while not stop.is_set():
            list(loader)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def forking(sources):
    """While one epoch is half used, and another thread is in the middle of the same dataset."""
    for name, options in variants(sources):
        expected = digests(loader_of(sources, name, **options))
        loader, busy = loader_of(sources, name, **options), loader_of(sources, name, **options)
        held = [iter(loader)]
        first = next(held[0])

        def child(loader=loader, busy=busy, held=held, expected=expected, first=first):
            try:
                next(held.pop())
            except RuntimeError as error:
                assert "forked" in str(error)
            else:
                raise AssertionError("the parent's iterator went on")
            gc.collect()
            for inherited in loader, busy:
                inherited.set_epoch(0)
                assert digests(inherited) == expected
                inherited.close()
            assert digest(first) == expected[0]

        print(name, options, flush=True)
        gc.freeze()
        with running_meanwhile(busy):
            in_a_child(child)
        assert [digest(first), *digests(held[0])] == expected


def harmless_signals(sources):
    """As from a profiler's timer, which interrupts system calls."""
    received = []
    signal.signal(signal.SIGALRM, lambda *_: received.append(None))
    for name, options in variants(sources):
        expected = digests(loader_of(sources, name, **options))
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        assert digests(loader_of(sources, name, **options)) == expected, name
        signal.setitimer(signal.ITIMER_REAL, 0)
    assert received


def few_descriptors(sources):
    expected = [digests(loader_of(sources, name, **it)) for name, it in variants(sources)]
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    running = [
        iter(loader_of(sources, name, **options | {"num_workers": 16}))
        for name, options in variants(sources)
    ]
    assert list(map(digests, running)) == expected


def abandoned_iterators(sources):
    """10,000 of them, with the collector off."""

    def abandon(count):
        for i in range(count):
            batches = iter(loaders[i % len(loaders)])
            if i % 3 == 0:
                next(batches)

    def holdings():
        return usage.threads(), usage.descriptors()

    names = ["pixels"] * 12 + ["mapped_rows"] * 4 + ["folder", "tar", "gzip", "stream"]
    loaders = [
        loader_of(sources, it, batch_size=1, num_workers=1, prefetch_factor=1) for it in names
    ]
    gc.disable()
    abandon(1000)
    usage.wait_for_ending_threads()
    before, memory, objects = holdings(), usage.resident_bytes(), sys.getallocatedblocks()
    abandon(9000)
    assert usage.settled(holdings, before) == before
    gc.collect()
    assert usage.resident_bytes() - memory < 16 << 20
    assert sys.getallocatedblocks() - objects < 3000


def exit_with_batches_alive(sources):
    global alive
    iterators = [
        iter(loader_of(sources, name, output=output, **options))
        for name, options in variants(sources)
        for output in ["numpy", "dlpack"]
    ]
    alive = [iterators, list(map(next, iterators))]
    alive.append(alive)
    endless = loader_of(sources, "tar")
    threading.Thread(target=lambda: [list(endless) for _ in range(10**6)], daemon=True).start()


if __name__ == "__main__":
    multiprocessing.set_start_method("fork", force=True)
    warnings.filterwarnings("ignore", "num_workers=|.*use of fork")
    globals()[sys.argv[1]](Sources(sys.argv[2], 18))
