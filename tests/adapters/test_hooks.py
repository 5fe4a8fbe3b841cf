"""Hooks reach a library's functions during a fetch, and leave no trace outside one."""

import gc
import inspect
import itertools
import os
import random
import re
import sys
import textwrap
import threading
import types

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
import user_datasets as user
from helpers import assert_same
from PIL import Image, ImageOps
from torch.utils import data
from torchvision.transforms import functional, v2

import fastloader
from fastloader._adapters import hooks
from fastloader._base import deferring, versions

LIBRARY = """
    __version__ = "2.0"
    length = len

    def plain(a, b=2, /, c=3, *rest, d=4, **more):
        return a, b, c, rest, d, more

    def _closure(offset):
        return lambda x: x + offset

    shifted = _closure(10)

    class Base:
        def method(self, x):
            return x

        @staticmethod
        def static(x):
            return x

        @property
        def size(self):
            return 0

        def __getitem__(self, index):
            return index

    class Heir(Base):
        pass
"""
WAYS = {
    "no workers": {},
    "threads": {"num_workers": 2, "worker_mode": "thread"},
    "processes": {"num_workers": 1},
}


def new_library():
    module = types.ModuleType("pictures")
    exec(textwrap.dedent(LIBRARY), vars(module))
    return module


@pytest.fixture
def library(monkeypatch):
    """A library of the tests' own. Hooks that a test declares end with it."""
    monkeypatch.setitem(sys.modules, "pictures", new_library())
    yield sys.modules["pictures"]
    # An adapter may have been imported meanwhile, and its hooks must stay.
    hooks._declarations[:] = [it for it in hooks._declarations if "pictures:" not in it.place]


def marking(original, *arguments, **options):
    deferring.ran_in_c("marking")
    return "hooked", original(*arguments, **options)


class Calling(data.Dataset):
    def __init__(self, function, size=1):
        self.function, self.size = function, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.function()


def results(function, size=1, **options):
    loader = fastloader.DataLoader(Calling(function, size), collate_fn=list, **options)
    return [sample for [sample] in loader]


def test_a_function_is_hooked_under_every_name_and_keeps_its_signature(library):
    alias, signature = library.plain, inspect.signature(library.plain)
    hooks.hook("pictures:plain", "pictures:shifted")(marking)
    with hooks.hooked():
        assert alias(1, c=5, e=6) == ("hooked", (1, 2, 5, (), 4, {"e": 6}))
        assert library.shifted(1) == ("hooked", 11)
        assert library.plain is alias and inspect.signature(alias) == signature
        with pytest.raises(TypeError, match=r"plain\(\) missing 1 required"):
            alias()
        with deferring.suspended():
            assert library.shifted(1) == 11
    assert library.shifted(1) == 11


def test_builtins_and_inherited_methods_are_put_back(library):
    hooks.hook("pictures:length", "pictures:Heir.method", "pictures:Base.static")(marking)
    with hooks.hooked():
        assert library.length("ab") == library.Heir().method(2) == ("hooked", 2)
        assert (library.Base().method(2), library.Heir.static(2)) == (2, ("hooked", 2))
    assert library.length is len and "method" not in vars(library.Heir)


def test_a_hot_loop_sees_hooks_come_and_go(library):
    """The interpreter specialises each call in a loop for the function that it found there."""
    library.from_numpy, library.cat = torch.from_numpy, torch.cat
    hooks.hook("pictures:shifted", "pictures:Heir.method", "pictures:length")(marking)
    hooks.hook("pictures:Base.static", "pictures:Base.size", "pictures:Base.__getitem__")(marking)
    hooks.hook("pictures:from_numpy", "pictures:cat", under_any_name=True)(marking)
    shifted, from_numpy, cat = library.shifted, library.from_numpy, library.cat
    heir, tensors, array = library.Heir(), [torch.zeros(1)], np.zeros(1)

    def are_hooked():
        seen = set()
        for _ in range(300):
            found = shifted(0), heir.method(0), heir.static(0), heir.size, heir[0]
            found += library.length(""), from_numpy(array), cat(tensors)
            seen.update(type(result) is tuple for result in found)
        return seen

    for _ in range(3):
        assert are_hooked() == {False}
        with hooks.hooked():
            assert are_hooked() == {True}


def test_what_keeps_a_hook_off(library, monkeypatch):
    hooks.hook("pictures:missing", "pictures:Missing.method", "pictures:shifted")(marking)
    hooks.hook("pictures:plain")(lambda original, only_one: "hooked")
    hooks.hook("pictures:length", unless=lambda: "a reason")(marking)
    library.shifted = lambda x: "the user's"
    with hooks.hooked():
        assert (library.shifted(1), library.plain(1)[0], library.length("")) == ("the user's", 1, 0)
    said = "\n".join(hooks.obstacles())
    assert "pictures.shifted has been patched" in said and "a reason" in said
    assert "pictures.plain has other parameters" in said

    hooks.hook("pictures:Base.static")(marking)
    monkeypatch.setitem(versions.MINIMUMS, "pictures", "2.1")
    with hooks.hooked():
        assert library.Base.static(1) == 1


def test_a_patch_that_is_made_during_a_fetch_stays(library):
    hooks.hook("pictures:length")(marking)
    results(lambda: setattr(library, "length", abs))
    assert library.length is abs


@pytest.mark.parametrize("way", WAYS)
def test_a_library_that_is_imported_later_is_hooked(library, way):
    del sys.modules["pictures"]
    hooks.hook("pictures:shifted")(marking)

    def sample():
        deferring.ran_in_c("something else")
        return sys.modules.setdefault("pictures", library).shifted(0)

    assert results(sample, 4, **WAYS[way])[-1] == ("hooked", 10)


@pytest.mark.parametrize("way", WAYS)
def test_native_false_has_no_hooks(library, way):
    hooks.hook("pictures:shifted")(marking)
    assert results(lambda: library.shifted(0), **WAYS[way]) == [("hooked", 10)]
    assert results(lambda: library.shifted(0), **WAYS[way], native=False) == [10]


@pytest.mark.parametrize("context", ["spawn", "forkserver"])
def test_workers_that_start_afresh_have_hooks(folder, context):
    dataset = user.Photos(folder, user.training())
    loader = fastloader.DataLoader(dataset, 24, num_workers=1, multiprocessing_context=context)
    assert next(iter(loader))[1].all()


def test_other_threads_and_nested_loaders_see_no_hooks(library):
    hooks.hook("pictures:shifted")(marking)
    inner = Calling(lambda: library.shifted(0))

    def sample():
        seen = []
        thread = threading.Thread(target=lambda: seen.append(library.shifted(0)))
        thread.start()
        thread.join()
        seen += fastloader.DataLoader(inner, None, native=False)
        seen += data.DataLoader(inner, None, num_workers=1)
        seen += [tuple(hooked) for hooked in fastloader.DataLoader(inner, None)]
        return [*seen, library.shifted(0)]

    assert results(sample) == [[10, 10, 10, ("hooked", 10), ("hooked", 10)]]


def test_hooks_that_are_on_are_not_put_on_again(library, monkeypatch):
    hooks.hook("pictures:shifted")(marking)
    installed = []
    with hooks.hooked():
        hooks.update()
        monkeypatch.setattr(hooks._CodeSwap, "install", lambda swap: installed.append(swap))
        with hooks.hooked(is_repeat=True):
            assert library.shifted(0) == ("hooked", 10)
    assert installed == []


def test_a_loader_inside_a_worker_gives_plain_batches():
    inner = data.DataLoader(range(4), 2)
    assert results(lambda: [batch.tolist() for batch in inner], num_workers=1) == [[[0, 1], [2, 3]]]


def libraries_as_they_are():
    owners = Image, Image.Image, ImageOps, functional, v1.Compose, v2.Transform, torch.Tensor
    values = [value for owner in owners for value in vars(owner).values()] + [torch.stack]
    functions = [value.fget if isinstance(value, property) else value for value in values]
    return [*map(id, values), *(f.__code__ for f in functions if inspect.isfunction(f))]


def test_the_libraries_are_the_originals_between_fetches(folder):
    Image.init()
    loader = fastloader.DataLoader(user.Photos(folder, user.training()), 8)
    list(data.DataLoader(loader.dataset, 8))
    gc.collect()  # A deferred image that an earlier test has dropped still holds `Image.im`.
    before = libraries_as_they_are()
    for _, was_deferred in loader:
        assert was_deferred.all() and libraries_as_they_are() == before
    with pytest.raises(ZeroDivisionError):
        results(lambda: user.open_rgb(folder / "cat/00.jpg").width / 0)
    assert libraries_as_they_are() == before
    with hooks.hooked():
        user.open_rgb(folder / "cat/00.jpg")
    assert libraries_as_they_are() == before and deferring.state.fetch is None


def test_a_dataset_whose_images_come_late_gets_the_hooks(library, monkeypatch):
    hooks.hook("pictures:shifted")(marking)
    clock, rng = itertools.count(step=0.001), random.Random(1)
    stopwatch = types.SimpleNamespace(monotonic=lambda: next(clock))
    monkeypatch.setattr(fastloader._adapters.fetches, "time", stopwatch)
    seen = results(lambda: int(rng.random() > 0.5) and library.shifted(0), 200)
    assert 10 in seen and set(seen[-100:]) == {0, ("hooked", 10)}


class Box:
    """Neither torch nor we know how to look inside it."""

    def __init__(self, samples):
        self.samples = samples


class Streamed(data.IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return map(self.dataset.__getitem__, range(len(self.dataset)))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("style", ["batched", "unbatched", "iterable", "on_error"])
def test_nothing_deferred_leaves_a_fetch(folder, way, style):
    def sample():
        image = user.open_rgb(folder / "cat/00.jpg").resize((30, 20))
        return {"image": image, "tensor": functional.to_tensor(image)}

    dataset = Streamed(Calling(sample, 2)) if style == "iterable" else Calling(sample, 2)
    options = {"batch_size": None if style == "unbatched" else 2, "collate_fn": Box, **WAYS[way]}
    options |= {"on_error": "skip"} if style == "on_error" else {}
    box = next(iter(fastloader.DataLoader(dataset, **options)))
    found, expected = box.samples if style == "unbatched" else box.samples[0], sample()
    assert type(found["tensor"]) is torch.Tensor
    assert type(found["image"]) is Image.Image
    assert {*map(type, vars(found["image"]).values())} == {
        *map(type, vars(expected["image"]).values())
    }
    assert_same(found["tensor"], expected["tensor"])
    assert found["image"] == expected["image"]


def test_a_forked_child_of_a_fetch_has_no_hooks(library):
    hooks.hook("pictures:length")(marking)

    def sample():
        if not (child := os.fork()):
            os._exit(library.length is not len or deferring.state.fetch is not None)
        return os.waitpid(child, 0)[1]

    assert results(sample) == results(sample, num_workers=1) == [0]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("compiler", ["script", "compile"])
def test_torchs_compilers_take_hooked_functions(compiler):
    def sample():
        steps = torch.nn.Sequential(v1.CenterCrop(5), v1.Normalize([0.5], [0.25]))
        is_scripted = compiler == "script"
        compiled = torch.jit.script(steps) if is_scripted else torch.compile(steps, backend="eager")
        return compiled(functional.to_tensor(Image.linear_gradient("L").resize((9, 9))))

    assert_same(results(sample, num_workers=1), results(sample, num_workers=1, native=False))


@pytest.mark.parametrize("kind", [tuple, dict, user.Pair, list])
def test_samples_of_unequal_lengths_fail_as_under_torch(kind):
    rows = [("a", 1), ("b", 2)], [("a", 1)]
    samples = [user.Pair(row, 0) if kind is user.Pair else kind(row) for row in rows]
    with pytest.raises(Exception) as expected:
        list(data.DataLoader(samples, 2))
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        list(fastloader.DataLoader(samples, 2))
