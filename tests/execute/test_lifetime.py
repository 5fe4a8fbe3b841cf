"""Who owns memory and threads, and how everything ends."""

import gc
import itertools
import os
import select
import signal
import subprocess
import sys
import textwrap
import threading
import weakref

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_same, photograph, run_python
from PIL import Image

from fastloader import DataLoader, Loader, _core
from fastloader import transforms as T
from fastloader._base.dtypes import DType
from fastloader._batch.outputs import Output, Role
from fastloader._execute.engine import EngineExecutor
from fastloader._execute.threads import ThreadExecutor
from fastloader._loader.runtime import runtime_of
from fastloader.datasets import ImageFolder, ImageList
from fastloader.transforms._apply import make_recipe
from fastloader.transforms._lowering import ImageType, SampleSpec, lower

SMALL = T.Compose([T.Resize((8, 8)), T.ToTensor()])


def worker_threads():
    names = []
    for task in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{task}/comm") as file:
                names.append(file.read())
        except OSError:
            continue
    python = [t for t in threading.enumerate() if t.name.startswith("fastloader")]
    return names.count("fastloader\n") + len(python)


@pytest.mark.parametrize("output", ["torch", "numpy", "dlpack"])
def test_kept_batches_and_views_outlive_the_loader(tmp_path, output):
    for i in range(64):
        Image.new("RGB", (4, 4), (i, i, i)).save(tmp_path / f"{i}.png")
    dataset = ImageList([tmp_path / f"{i}.png" for i in range(64)], transform=T.PILToTensor())
    loader = DataLoader(dataset, 4, num_workers=2, output=output)
    kept = [np.from_dlpack(batch)[1:2] for batch in loader]
    for batch in loader:
        torch.from_dlpack(batch).zero_()
    loader.close()
    del loader
    gc.collect()
    assert [np.unique(view).tolist() for view in kept] == [[i] for i in range(1, 64, 4)]


def test_memory_is_reused_and_given_back(folder):
    loader = Loader(ImageFolder(folder, T.Resize((200, 200))), 4, num_workers=2)
    addresses = {images.ctypes.data for _ in range(10) for images, _ in loader}
    assert len(addresses) <= 6
    assert runtime_of(loader).pool.idle_bytes() > 0
    loader.close()
    assert runtime_of(loader).pool.idle_bytes() == 0


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("persistent", [True, False])
def test_threads_end_with_their_iterator_or_loader(tmp_path, native, persistent):
    photograph(40, 40).save(tmp_path / "a.bmp")
    dataset = ImageList([tmp_path / "a.bmp"] * 40, transform=SMALL)
    gc.collect()
    before = worker_threads()
    gc.disable()  # nothing may depend on the collector
    try:
        loader = Loader(dataset, 2, num_workers=3, persistent_workers=persistent, native=native)
        for _ in loader:
            assert worker_threads() > before
            break
        assert (worker_threads() > before) == persistent
        del loader
        assert worker_threads() == before
    finally:
        gc.enable()


class Counting(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(6))


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return index**2


@pytest.mark.parametrize("batches", [1, None])
@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (1, False), (1, True)])
@pytest.mark.parametrize("kind", [Counting, Squares])
def test_a_dataset_is_freed_with_its_loader(kind, workers, persistent, seed, batches):
    """It may hold a file or a database that the script opens again."""
    gc.disable()
    try:
        loader = DataLoader(
            kind(), 2, num_workers=workers, persistent_workers=persistent, seed=seed
        )
        dataset = weakref.ref(loader.dataset)
        assert len(list(itertools.islice(loader, batches))) == (batches or 3)
        del loader
        assert dataset() is None
    finally:
        gc.enable()


def test_closing_ends_an_epoch_but_not_the_loader(folder):
    with Loader(ImageFolder(folder, SMALL), 2, num_workers=2) as loader:
        batches = iter(loader)
        next(batches)
    assert list(batches) == []
    assert len(list(loader)) == 12


def test_an_endless_sampler(folder):
    loader = Loader(
        ImageFolder(folder, SMALL), 7, sampler=itertools.cycle(range(24)), num_workers=2
    )
    assert sum(len(labels) for _, labels in itertools.islice(loader, 50)) == 350


def test_the_engine_takes_pushed_records_and_the_callers_memory(folder):
    path = folder / "cat/00.jpg"
    program = lower(T.CenterCrop(9), SampleSpec(ImageType.PIL, 3))
    fields = [str(path), path.read_bytes(), np.asarray(Image.open(path))]
    memory = torch.zeros(3, 9, 9, 3, dtype=torch.uint8)
    dense = Output(Role.IMAGE, DType.UINT8, True).for_engine((3, 9, 9), memory.numpy())
    records = [(make_recipe(program), 0, field, None, None) for field in fields]
    engine, batch = _core.Engine(2), _core.Batch(_core.Pool(), (dense,), records)
    engine.submit(batch)
    assert engine.wait((batch,), False, 60) == 0
    assert np.array_equal(memory, [np.asarray(T.CenterCrop(9)(Image.open(path)))] * 3)


@pytest.fixture
def stalled(tmp_path):
    """Four files, of which the first cannot be read until the function is called."""
    paths = [tmp_path / f"{i}.jpg" for i in range(4)]
    for path in paths[1:]:
        photograph(30, 30).save(path)
    os.mkfifo(paths[0])
    return ImageList(paths, range(4), transform=SMALL), lambda: paths[0].write_bytes(
        paths[1].read_bytes()
    )


def test_a_timeout_loses_nothing(stalled):
    dataset, release = stalled
    batches = iter(DataLoader(dataset, num_workers=2, timeout=1))
    with pytest.raises(RuntimeError, match="timed out after 1 seconds"):
        next(batches)
    release()
    assert [int(label) for _, label in batches] == [0, 1, 2, 3]


def test_out_of_order_batches_pass_a_slow_one(stalled):
    dataset, release = stalled
    batches = iter(DataLoader(dataset, num_workers=2, in_order=False))
    assert sorted(int(next(batches)[1]) for _ in range(3)) == [1, 2, 3]
    release()
    assert [int(label) for _, label in batches] == [0]


SCRIPT = """
    import sys, time, fastloader
    class Slow:
        def __len__(self): return 10**6
        def __getitem__(self, index): return time.sleep(0.05) or index
    kind, workers, first, good = sys.argv[1:]
    files = fastloader.datasets.ImageList([good] * 4 + [first] * 10**5)
    loader = fastloader.Loader(Slow() if kind == "python" else files, 4, num_workers=int(workers))
    batches = iter(loader)
    kept = next(batches)
    print("running", flush=True)
"""


def start(folder, stalled, kind, workers, ending):
    good = folder / "cat/00.jpg"
    arguments = [kind, workers, stalled[0].paths[0] if kind == "stuck" else good, good]
    command = [sys.executable, "-c", textwrap.dedent(SCRIPT) + ending, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = subprocess.Popen(command, cwd=ROOT, text=True, **pipes)
    assert select.select([child.stdout], [], [], 60)[0] and child.stdout.readline() == "running\n"
    return child


def finish(child):
    try:
        return child.communicate(timeout=20)[1]
    finally:
        child.kill()


CASES = [("native", 0), ("native", 2), ("stuck", 2), ("python", 0), ("python", 2)]


@pytest.mark.parametrize(("kind", "workers"), CASES)
def test_ctrl_c(folder, stalled, kind, workers):
    child = start(folder, stalled, kind, workers, "for _ in batches: pass")
    child.send_signal(signal.SIGINT)
    assert finish(child).count("KeyboardInterrupt") == 1
    assert child.returncode == -signal.SIGINT


@pytest.mark.parametrize(("kind", "workers"), CASES)
@pytest.mark.parametrize("ending", ["", "del batches, loader"])
def test_exit_with_a_half_used_iterator(folder, stalled, kind, workers, ending):
    child = start(folder, stalled, kind, workers, ending)
    assert (finish(child), child.returncode) == ("", 0)


def test_a_forked_child_gets_an_error_or_its_own_workers(folder):
    script = """
        import os, sys, fastloader
        dataset = fastloader.datasets.ImageFolder(sys.argv[1], fastloader.transforms.CenterCrop(9))
        loader = fastloader.Loader(dataset, 2, num_workers=2, persistent_workers=True)
        batches = iter(loader)
        next(batches)
        if os.fork() == 0:
            try:
                next(batches)
            except RuntimeError as error:
                print("forked" in str(error), len(list(loader)))
            sys.exit()
        print(os.wait()[1], len(list(batches)))
    """
    assert run_python(script, folder).split() == ["True", "12", "0", "11"]


def test_a_callback_that_leads_back_to_the_loader_keeps_nothing_alive(folder):
    class Owner:
        def __init__(self):
            self.batches = iter(DataLoader(ImageFolder(folder, SMALL, self.label), num_workers=2))

        def label(self, label):
            return label

    gc.collect()
    before = worker_threads()
    next(Owner().batches)
    gc.collect()
    assert worker_threads() == before


def test_a_tensor_may_move_to_shared_memory_in_mid_epoch():
    script = """
        import torch, fastloader
        from fastloader import transforms as T
        for transform in None, T.Compose([T.Resize(600), T.Resize(8)]):
            pixels = torch.full((400, 3, 256, 256), 7, dtype=torch.uint8)
            dataset = fastloader.datasets.Arrays(pixels, transform=transform)
            batches = iter(fastloader.DataLoader(dataset, 200, num_workers=1, native=True))
            pixels.share_memory_()
            assert all((batch == 7).all() for (batch,) in batches)
    """
    run_python(script)


def test_exit_while_threads_are_in_torch():
    script = """
        import torch, fastloader
        class Products:
            def __len__(self): return 4096
            def __getitem__(self, index): return (torch.ones(400, 400) @ torch.ones(400, 400))[0, 0]
        torch.set_num_threads(1)
        dataset = torch.utils.data.Subset(Products(), range(4096))
        next(iter(fastloader.DataLoader(dataset, 256, num_workers=2, worker_mode="thread")))
    """
    run_python(script)


def test_exit_while_an_endless_sample_is_in_torch():
    script = """
        import threading, torch, fastloader
        begun = threading.Event()
        class Endless:
            def __len__(self): return 1
            def __getitem__(self, index):
                begun.set()
                while True: torch.ones(200, 200) @ torch.ones(200, 200)
        torch.set_num_threads(1)
        batches = iter(fastloader.DataLoader(Endless(), num_workers=1, worker_mode="thread"))
        begun.wait()
    """
    run_python(script)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("step", ["_start", "_wait", "_collect", "_cancel"])
def test_going_on_after_ctrl_c_loses_no_batch(folder, monkeypatch, native, step):
    def loader():
        return Loader(ImageFolder(folder, SMALL), 2, num_workers=2, native=native)

    route = EngineExecutor if native else ThreadExecutor
    original, batches = getattr(route, step), iter(loader())

    def interrupted(*arguments):
        original(*arguments)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(route, step, interrupted)
        next(batches)
    assert_same(list(batches), list(loader()))


def test_ctrl_c_inside_pillow_spoils_no_sample(tmp_path, monkeypatch):
    photograph(9, 9).save(tmp_path / "a.bmp")
    batches = iter(Loader(ImageList([tmp_path / "a.bmp"]), on_error="skip"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Image, "open", lambda _: signal.raise_signal(signal.SIGINT))
        next(batches)
    assert np.array_equal(next(batches)[0], photograph(9, 9))
