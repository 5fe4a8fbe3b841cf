"""Python datasets on threads, open_image and native()."""

import pickle
import threading

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
import user_datasets as user
from helpers import assert_same, photograph, seed_all
from PIL import Image, ImageOps, UnidentifiedImageError
from torch.utils import data
from user_datasets import Pair, Photos

from fastloader import DataLoader, Loader, open_image
from fastloader import transforms as T


def open_lazily(path):
    return open_image(path).convert("RGB")


@pytest.mark.parametrize("holder", user.HOLDERS)
def test_one_changed_line(folder, holder):
    dataset = Photos(folder, user.HOLDERS[holder](), open_lazily)
    loader = DataLoader(dataset, 8, num_workers=1, worker_mode="thread", seed=0)
    assert loader.explain().route == "mixed"
    seed_all(0)
    batches = list(loader)
    seed_all(0)
    stock = [Photos(folder, dataset.transform)[i][0] for i in range(24)]
    for step, (images, undecoded) in enumerate(batches):
        assert_same(images, data.default_collate(stock[8 * step : 8 * step + 8]))
        assert undecoded.all()


def test_threads_keep_torchs_order_and_structure():
    dataset = user.MapStyle(20, {"a": Pair("int", "text"), "b": ["array", ("float",)]}, None, False)

    def run(kind, **options):
        torch.manual_seed(0)
        loader = kind(dataset, 3, True, **options)
        return list(loader) + list(loader)

    assert_same(run(DataLoader, num_workers=2, worker_mode="thread"), run(data.DataLoader))


def test_loader_collates_to_numpy():
    dataset = user.MapStyle(3, {"a": Pair("int", "text"), "b": ("array", "float")}, None, True)
    ((images, batch),) = Loader(dataset, 3, num_workers=2)
    assert (type(images), images.shape, images.dtype) == (np.ndarray, (3, 1, 8, 8), np.float32)
    expected_arrays = [np.ones((3, 2, 3), np.int16), np.full(3, 0.5)]
    assert_same(batch, {"a": Pair(np.arange(3), ("é0", "é1", "é2")), "b": expected_arrays})


@pytest.mark.parametrize("workers", [0, 4])
def test_an_iterable_is_read_once(workers):
    class Numbers:
        def __iter__(self):
            return iter(range(10))

    loader = Loader(Numbers(), 4, num_workers=workers)
    assert [batch.tolist() for batch in loader] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert len(list(Loader(Numbers(), 4, num_workers=workers, drop_last=True))) == 2
    stream = user.StreamStyle(10, "int", None, False)
    on_threads = DataLoader(stream, 5, num_workers=workers, worker_mode="thread")
    assert torch.cat(list(on_threads)).tolist() == list(range(10))


def test_our_transforms_repeat_on_any_number_of_threads(folder):
    transform = T.Compose([T.RandomResizedCrop(16), T.Lambda(ImageOps.invert), T.ColorJitter(0.5)])
    dataset = Photos(folder, transform, open_lazily)
    results = [
        [x.tobytes() for x, _ in Loader(dataset, 2, seed=1, num_workers=n)] for n in (0, 1, 3)
    ]
    assert results[0] == results[1] == results[2]


def test_where_functions_run_and_errors_surface():
    threads = set()

    def collate(samples):
        threads.add(threading.current_thread())
        return samples

    started = []
    dataset = user.MapStyle(6, "int", 2, False)
    batches = iter(
        Loader(dataset, 2, num_workers=2, collate_fn=collate, worker_init_fn=started.append)
    )
    assert next(batches) == [0, 1]
    with pytest.raises(ZeroDivisionError, match="sample 2"):
        next(batches)
    assert list(batches) == [[4, 5]]
    assert sorted(started) == [0, 1] and threading.current_thread() not in threads


def test_a_timeout_on_threads():
    release = threading.Event()

    class Stuck(user.MapStyle):
        def make(self, index):
            return release.wait()

    batches = iter(Loader(Stuck(1, "int", None, False), num_workers=1, timeout=0.1))
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    release.set()
    assert next(batches).tolist() == [True]


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK", "P"])
@pytest.mark.parametrize("from_bytes", [False, True])
def test_open_image_is_pillows_image(tmp_path, mode, from_bytes):
    path = tmp_path / "image"
    photograph(33, 21, mode=mode).save(path, "PNG" if mode == "P" else "JPEG")

    def opened():
        return open_image(path.read_bytes() if from_bytes else path)

    reference = Image.open(path)
    assert (opened().size, opened().mode, opened().format) == ((33, 21), mode, reference.format)
    assert np.array_equal(opened(), reference)
    for target in "RGB", "L", "HSV":
        assert np.array_equal(opened().convert(target), reference.convert(target))


def test_open_image_names_bad_files(folder, tmp_path):
    (tmp_path / "cut.jpg").write_bytes((folder / "cat/00.jpg").read_bytes()[:-300])
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(OSError, match=r"cut\.jpg: image file is truncated"):
        open_image(tmp_path / "cut.jpg")
    with pytest.raises(UnidentifiedImageError, match=r"empty\.jpg"):
        open_image(tmp_path / "empty.jpg")


@pytest.mark.parametrize("size", [(90, 70), (900, 700)])
def test_native_wraps_any_transform(size):
    original = v1.Compose(
        [user.training(), v1.Lambda(torch.relu), v1.RandomCrop(50), v1.Resize(20, 0)]
    )
    wrapped, image = pickle.loads(pickle.dumps(T.native(original))), photograph(*size)
    assert len(wrapped.transforms) == 4
    for seed in range(12):
        seed_all(seed)
        ours = wrapped(image), torch.rand(1)
        seed_all(seed)
        assert torch.equal(ours[0], original(image)) and ours[1] == torch.rand(1)


@pytest.mark.parametrize("odd", [None, "3"])
def test_a_label_that_is_no_number_among_numbers_raises(odd):
    with pytest.raises(TypeError, match=f"such as 1, but also {odd!r}"):
        list(Loader([1, odd], 2))
