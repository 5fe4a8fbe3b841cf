"""Under `ulimit -d` and `ulimit -v`, caches in memory take what they need and leave enough."""

import json

import pytest
from helpers import run_python

each_limit = pytest.mark.parametrize("limit", ["DATA", "AS"])

LIMITED = """
import json, resource, sys, zlib
import numpy as np, psutil
from fastloader import Loader, transforms as T
from fastloader._io.store import jpeg_index_store
from fastloader.datasets import ImageFolder

def in_use():
    info = psutil.Process().memory_info()
    return info.data if sys.argv[1] == "DATA" else info.vms

def leave_free(size):
    resource.setrlimit(getattr(resource, "RLIMIT_" + sys.argv[1]), (in_use() + size,) * 2)
"""

CACHING = """
folder, side, budget = sys.argv[2], int(sys.argv[3]), eval(sys.argv[4])
dataset = ImageFolder(folder, T.Compose([T.Resize((side, side), "nearest"), T.RandomCrop(8)]))

def epochs(**options):
    with Loader(dataset, 4, seed=0, jpeg_index=None, num_workers=2, **options) as loader:
        sums = [zlib.crc32(images) for _ in range(2) for images, _ in loader]
        np.ones(16 << 20, np.uint8)  # The program can still allocate.
        return sums, loader.stats().cache_hits

expected, _ = epochs()
leave_free(160 << 20)
sums, hits = epochs(cache="memory", cache_bytes=budget)
print(json.dumps([sums == expected, hits]))
"""


@each_limit
@pytest.mark.parametrize("budget", [None, 1 << 40])
def test_a_budget_above_the_limit_is_not_reserved(folder, limit, budget):
    assert json.loads(run_python(LIMITED + CACHING, limit, folder, 64, budget)) == [True, 24]


@each_limit
def test_running_out_only_stops_the_caching(folder, limit):
    # The 24 samples would take 184 MB.
    is_same, hits = json.loads(run_python(LIMITED + CACHING, limit, folder, 1600, 1 << 40))
    assert is_same
    assert 0 < hits < 24


@each_limit
@pytest.mark.linux_layer
def test_indexes_in_memory_leave_memory_for_the_program(limit):
    script = """
leave_free(64 << 20)
store, value = jpeg_index_store("memory"), bytes(4000)
for number in range(32000):
    store.put(b"%d" % number, value)
np.ones(16 << 20, np.uint8)
print(sum(store.get(b"%d" % number) == value for number in range(32000)))
"""
    assert 4000 < int(run_python(LIMITED + script, limit)) < 12000
