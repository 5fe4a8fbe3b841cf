"""Seeded loaders over the sources, and a way to compare what they give."""

import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastloader import Loader, collate


def loader_of(sources, name, transform=None, **options):
    usual = {"batch_size": 4, "shuffle": name != "stream", "seed": 0, "num_workers": 2}
    if name == "ragged":
        usual["collate_fn"] = collate.pad
    return Loader(sources.make(name, transform), **usual | options)


def at_once(*functions):
    barrier = threading.Barrier(len(functions))

    def run(function):
        barrier.wait()
        return function()

    with ThreadPoolExecutor(len(functions)) as threads:
        return list(threads.map(run, functions))


def digest(value, so_far=0):
    """Of every byte of a batch, or of a list of batches."""
    if isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            so_far = digest(part, so_far)
        return so_far
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    array = np.from_dlpack(value) if is_foreign else np.asarray(value)
    return zlib.crc32(array.tobytes(), so_far)


def digests(batches):
    return [digest(batch) for batch in batches]
