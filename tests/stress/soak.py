"""Uses loaders in every way for a long time, and fails unless what the process holds stays flat."""

import argparse
import array
import contextlib
import gc
import itertools
import multiprocessing
import os
import random
import statistics
import sys
import time
import warnings
from collections import Counter

from fastloader import Loader, _core
from fastloader.datasets import ImageList

from . import probe, usage
from .epochs import digests, loader_of
from .scripts import Scripts
from .sources import temporary_sources, training

# By how much the median of the last quarter may exceed that of the second. The first warms up.
ALLOWED_GROWTH = {
    "resident kB": 8192,
    "malloc kB": 2048,
    "C blocks": 8,
    "objects": 1000,
    "threads": 0,
    "files": 0,
    "workers": 0,
    "their kB": 8192,
    "their files": 0,
}


def whole_epochs(make, expected):
    with make() as loader:
        assert [digests(loader) for _ in expected] == expected


def abandoning(make, expected):
    assert digests(itertools.islice(make(), 2)) == expected[0][:2]


def resuming(make, expected):
    first, second = make(), make()
    seen = digests(itertools.islice(first, 2))
    second.load_state_dict(first.state_dict())
    assert seen + digests(second) == expected[0]


def on_slow_storage(make, expected):
    with probe.slow_reads(500):
        whole_epochs(make, expected)


class Soak:
    def __init__(self, sources):
        self.sources, self.random, self.done = sources, random.Random(0), Counter()
        self.scripts = Scripts(sources.paths, self.random, self.done)
        self.expected = {}
        for name in sources.ALL:
            loader = loader_of(sources, name, num_workers=0)
            self.expected[name] = [digests(loader), digests(loader)]
        # As in a training run, some loaders live throughout.
        self.lasting = [
            loader_of(sources, name, persistent_workers=True, cache=cache)
            for name, cache in [("folder", None), ("tar", "memory"), ("gzip", None), ("rows", None)]
        ]
        (sources.root / "broken.jpg").write_bytes(sources.paths[0].read_bytes()[:2000])

    def _options(self, name):
        pick = self.random.choice
        workers = pick([0, 1, 2, 5, "auto"])
        caches = [None, "memory", self.sources.root / "samples"]
        return {
            "num_workers": workers,
            "persistent_workers": workers != 0 and pick([False, True]),
            "cache": pick(caches) if name in self.sources.CACHEABLE else None,
            "jpeg_index": pick(["auto", "memory", None]),
            "output": pick(["numpy", "dlpack"]),
        }

    def _use(self, name):
        use = self.random.choice([whole_epochs, abandoning, resuming, on_slow_storage])
        options = self._options(name)
        try:
            use(lambda: loader_of(self.sources, name, **options), self.expected[name])
        except Exception as error:
            raise AssertionError(f"{use.__name__} of {name} with {options}") from error
        self.done[use.__name__] += 1

    def _meet_bad_files(self, on_error):
        root = self.sources.root
        paths = [*self.sources.paths, root / "broken.jpg", root / "missing.jpg"]
        dataset, native = ImageList(paths, transform=training()), self.random.choice([True, False])
        loader = Loader(dataset, 4, True, num_workers=2, on_error=on_error, native=native)
        with contextlib.suppress(OSError):
            list(loader)
            assert len(loader.errors) == 2
        self.done["bad files"] += 1

    def round(self):
        for name in self.sources.ALL:
            self._use(name)
        for on_error in "raise", "skip", "replace":
            self._meet_bad_files(on_error)
        for loader in self.lasting:
            self.done["samples of lasting loaders"] += sum(len(batch[0]) for batch in loader)
        self.scripts.round()


def holdings():
    gc.collect()
    time.sleep(0.2)  # for threads that are ending
    _core.close_idle_files()
    usage.return_free_memory()
    workers = [worker.pid for worker in multiprocessing.active_children()]
    return {
        "resident kB": usage.resident_bytes() >> 10,
        "malloc kB": usage.allocated_bytes() >> 10,
        "C blocks": probe.blocks(),
        "objects": sys.getallocatedblocks(),
        "threads": usage.threads(),
        "files": usage.descriptors(),
        "workers": len(workers),
        "their kB": sum(map(usage.resident_bytes, workers)) >> 10,
        "their files": sum(map(usage.descriptors, workers)),
    }


def judge(history):
    """Prints each quarter's medians, and returns the names of what grew."""
    quarter, grown = len(history["threads"]) // 4, []
    assert quarter >= 3, "too short a run to judge"
    for name, allowed in ALLOWED_GROWTH.items():
        values = history[name][-4 * quarter :]
        medians = [statistics.median_low(values[i * quarter :][:quarter]) for i in range(4)]
        print(f"{name:12}", *(f"{median:9}" for median in medians))
        growth = medians[3] - medians[1]
        # A falling count of blocks means that the probe misses some, which would hide a leak.
        if (abs(growth) if name == "C blocks" else growth) > allowed:
            grown.append(name)
    return grown


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--cores", type=float, default=2, help="to use at most, on average")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "num_workers=")
    # Arrow's own allocator would be neither counted nor trimmed.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    with temporary_sources(24) as sources:
        # Arrays, so that the record itself adds no objects.
        history = {name: array.array("q") for name in ALLOWED_GROWTH}
        soak, rounds, start = Soak(sources), 0, time.monotonic()
        while (elapsed := time.monotonic() - start) < 60 * arguments.minutes:
            time.sleep(max(time.process_time() / arguments.cores - elapsed, 0))
            soak.round()
            for name, value in (held := holdings()).items():
                history[name].append(value)
            if rounds % 25 == 0:
                print(f"{elapsed:5.0f} s", held, flush=True)
            rounds += 1
    print(f"{rounds} rounds, {time.process_time():.0f} s of CPU:", dict(soak.done))
    if grown := judge(history):
        sys.exit(f"grew: {', '.join(grown)}")


if __name__ == "__main__":
    main()
