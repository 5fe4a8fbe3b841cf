"""What the cases share. KERAS_BACKEND says which framework a process is for."""

import functools
import os
import re
import runpy
import sys

import discs
import numpy as np
from helpers import ROOT

from fastloader import Loader
from fastloader import transforms as T
from fastloader.datasets import ImageFolder

FRAMEWORK = os.environ["KERAS_BACKEND"]
if FRAMEWORK == "jax":
    sys.modules["tensorflow"] = None  # as if it were not installed
else:
    import tensorflow as tf

    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )

SIZE = (10, 12)


@functools.cache
def folder():
    return discs.make_folder(46)


def images(*last_steps, root=None):
    steps = [T.RandomResizedCrop(SIZE), T.RandomHorizontalFlip(), *(last_steps or [T.ToTensor()])]
    return ImageFolder(root or folder(), T.Compose(steps))


def loader_of(dataset=None, batch_size=4, **options):
    """By default 11 full batches and a short one, on the native route or not at all."""
    options = {"shuffle": True, "seed": 3, "native": True, "num_workers": 2, **options}
    return Loader(images() if dataset is None else dataset, batch_size, **options)


def epochs_of(loader, count):
    return [list(loader) for _ in range(count)]


def assert_equal(got, wanted):
    """Nests of any library's arrays, against NumPy's."""
    if isinstance(wanted, list | tuple | dict):
        assert len(got) == len(wanted)
        for key in wanted if isinstance(wanted, dict) else range(len(wanted)):
            assert_equal(got[key], wanted[key])
    else:
        assert np.shape(got) == np.shape(wanted) and np.array_equal(got, wanted)


def address(array):
    if hasattr(array, "unsafe_buffer_pointer"):
        return array.unsafe_buffer_pointer()
    return np.asarray(memoryview(array)).ctypes.data


def watch_addresses(monkeypatch):
    """A list that gets the address of each batch of images as the engine has written it."""
    from fastloader._execute.engine import EngineExecutor

    written, collect = [], EngineExecutor._collect

    def watched(route, job):
        batch = collect(route, job)
        written.append(batch[0].ctypes.data)
        return batch

    monkeypatch.setattr(EngineExecutor, "_collect", watched)
    return written


def check_example(name):
    names = runpy.run_path(str(ROOT / "examples" / name))
    assert names["losses"][-1] < 0.5 * names["losses"][0]
    assert names["loader"].explain().route == "native"
    assert sum(names["loader"].stats().decoded.values()) >= 4 * 192


def page_blocks():
    page = (ROOT / "docs/tensorflow-and-jax.md").read_text()
    return re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


class Records:
    """Made in Python, with the channels first."""

    def __len__(self):
        return 10

    def __getitem__(self, index):
        image = np.random.default_rng(index).random((3, *SIZE), np.float32)
        return {"image": image, "label": index, "name": f"née {index}", "more": (index / 2, True)}
