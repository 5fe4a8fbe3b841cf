"""Failures that people have reported of other loaders, with inputs like theirs."""

import contextlib
import gc
import io
import os
import pickle
import queue
import signal
import subprocess
import sys
import textwrap
import warnings

import datasets
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import torchvision
from helpers import ROOT, assert_same, photograph, run_python
from PIL import Image, ImageOps
from sample_files import (
    write_hdf5_pair,
    write_image_lmdb,
    write_photographs,
    write_segmentation,
    write_turned_photograph,
)
from shard_files import encoded, labelled, write_tar
from torchvision.transforms import v2

from fastloader import DataLoader, Loader
from fastloader import transforms as T
from fastloader._io import images as _images
from fastloader.datasets import (
    HDF5,
    LMDB,
    Arrays,
    HuggingFace,
    ImageFolder,
    ImageList,
    Stream,
    WebDataset,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*num_workers="
)
CROP = T.Compose([T.CenterCrop(8), T.PILToTensor()])


def ranks(size, *arguments, **options):
    return [Loader(*arguments, rank=rank, world_size=size, **options) for rank in range(size)]


# Memory and lifetime


@pytest.mark.parametrize("kind", ["python", "native"])
def test_workers_do_not_copy_a_million_strings(tmp_path, kind):
    """A part of a shuffled epoch is enough, since it touches most pages of the list."""
    script = """
        import itertools, re, sys, psutil, fastloader
        def private_bytes():
            assert not psutil.Process().children()
            return int(re.search("RssAnon:(.*)kB", open("/proc/self/status").read())[1]) << 10
        if sys.argv[1] == "python":
            dataset, count = [f"{i:0100}" for i in range(10**6)], 100
        else:
            paths = itertools.repeat(sys.argv[2].rjust(100, "/"), 10**6)
            dataset, count = fastloader.datasets.ImageList(paths), 40
        before = private_bytes()
        for workers in 1, 8:
            with fastloader.Loader(dataset, 1000, True, num_workers=workers) as loader:
                batches = enumerate(itertools.islice(loader, count), 1)
                print(*(private_bytes() - before for i, _ in batches if i % (count // 4) == 0))
    """
    np.save(tmp_path / "a.npy", np.zeros(3))
    one, eight = np.loadtxt(io.StringIO(run_python(script, kind, tmp_path / "a.npy")))
    # The strings take 100 MB and more.
    assert max(one[-1] - one[0], eight[-1] - eight[0]) < 10e6
    assert eight.max() - one.max() < 30e6


def test_whole_batches_slices_and_views_keep_their_values(tmp_path):
    for i in range(64):
        Image.new("RGB", (8, 8), (i, i, i)).save(tmp_path / f"{i}.png")
    dataset = ImageList([tmp_path / f"{i}.png" for i in range(64)], range(64), transform=CROP)
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=True, native=True)
    ways = (lambda x: x), (lambda x: x[:]), (lambda x: x.numpy())
    kept = [list(map(ways[i % 3], batch)) for i, batch in enumerate(loader)]
    for images, labels in loader:
        images.zero_(), labels.zero_()
    del loader
    gc.collect()
    images, labels = map(np.concatenate, zip(*kept, strict=True))
    assert labels.tolist() == list(range(64))
    assert (images == labels[:, None, None, None]).all()


@contextlib.contextmanager
def session(script, *arguments):
    """A script in a process group of its own, as a terminal would run it."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as child:
        try:
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


@pytest.mark.parametrize("is_interrupted", [True, False])
def test_ctrl_c_and_exit_leave_no_worker_process(is_interrupted):
    script = """
        import multiprocessing, sys, time, fastloader
        multiprocessing.set_start_method("fork", force=True)
        class Slow:
            def __len__(self): return 10**6
            def __getitem__(self, index): return time.sleep(0.05) or index
        batches = iter(fastloader.DataLoader(Slow(), 2, num_workers=2))
        next(batches), next(batches)
        print("running", flush=True)
        while sys.argv[1] == "True":
            next(batches)
    """
    with session(script, is_interrupted) as child:
        assert child.stdout.readline() == "running\n"
        if is_interrupted:
            os.killpg(child.pid, signal.SIGINT)
        errors = child.communicate(timeout=60)[1]
        assert errors.count("KeyboardInterrupt") == is_interrupted and "Fatal" not in errors
        assert child.returncode == (-signal.SIGINT if is_interrupted else 0)
        with pytest.raises(ProcessLookupError):
            os.killpg(child.pid, 0)


def test_opencv_in_use_before_the_workers_and_a_fork_after_them():
    script = """
        import multiprocessing, os, cv2, numpy as np, fastloader
        multiprocessing.set_start_method("fork", force=True)
        cv2.setNumThreads(4)
        large = np.full((2000, 2000, 3), 7, np.uint8)
        cv2.resize(large, (1500, 1500))
        class Resized:
            def __len__(self): return 8
            def __getitem__(self, index): return int(cv2.resize(large, (900, 900))[0, 0, 0])
        for mode in "process", "thread":
            loader = fastloader.DataLoader(Resized(), 2, num_workers=4, worker_mode=mode)
            print(int(sum(map(sum, loader))), flush=True)
            if os.fork() == 0:
                print(int(sum(map(sum, loader))), flush=True)
                os._exit(0)
            os.wait()
    """
    with session(script) as child:
        printed, errors = child.communicate(timeout=120)
    assert printed.split() == ["56"] * 4, errors


def test_with_three_batches_an_epoch_each_next_epoch_is_ready_before_it_starts():
    class Counted:
        made = queue.SimpleQueue()

        def __len__(self):
            return 6

        def __getitem__(self, index):
            self.made.put(True)
            return index

    loader = DataLoader(
        Counted(), 2, True, num_workers=2, persistent_workers=True, worker_mode="thread", seed=0
    )
    plain = DataLoader(range(6), 2, True, seed=0)
    for epoch in range(10):
        assert_same(list(loader), list(plain))
        # Six more samples than the epochs so far have given, and none of them is made twice.
        assert all(Counted.made.get(timeout=30) for _ in range(6 if epoch else 12))
        assert Counted.made.empty()


# Order, randomness and sharding


class Digits(torch.utils.data.IterableDataset):
    def __init__(self, splits=False, make=int):
        self.splits, self.make = splits, make

    def __iter__(self):
        worker = torch.utils.data.get_worker_info() if self.splits else None
        return map(self.make, range(worker.id, 10, worker.num_workers) if worker else range(10))


def values(loader):
    return sorted(torch.cat(list(loader)).tolist())


def test_an_iterable_that_every_worker_repeats_keeps_torchs_copies_and_warns_once():
    loader = DataLoader(Digits(), 2, num_workers=4)
    with pytest.warns(UserWarning, match="Digits, so each sample comes 4 times") as caught:
        assert values(loader) == values(loader) == sorted(list(range(10)) * 4)
    assert [each.filename for each in caught if "Digits" in str(each.message)] == [__file__]


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        (Digits(splits=True), list(range(10))),
        (Stream(Digits()), list(range(10))),
        (Digits(splits=True, make=lambda _: 0), [0] * 10),
    ],
    ids=["self-splitting", "stream", "constant"],
)
def test_an_iterable_that_is_split_gives_each_value_once_without_a_warning(dataset, expected):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*the same batches")
        assert values(DataLoader(dataset, 2, num_workers=4)) == expected
        assert values(DataLoader(dataset, 1, num_workers=4)) == expected


@pytest.mark.parametrize(("shards", "batches"), [("image{1..4}.tar", 3), ("image1.tar", 1)])
@pytest.mark.parametrize("workers", [0, 1, 4])
def test_uneven_shards_give_every_rank_len_batches(tmp_path, shards, batches, workers):
    for number, count in enumerate([4, 3, 2, 2], start=1):
        write_tar(tmp_path / f"image{number}.tar", labelled(range(count)))
    dataset = WebDataset(tmp_path / shards, fields="jpg", transform=CROP)
    for loader in ranks(2, dataset, 2, True, num_workers=workers, distributed=True):
        assert len(list(loader)) == len(loader) == batches


def test_a_checkpoint_after_three_of_twelve_gives_the_other_nine(folder):
    def make(workers):
        paths = sorted(folder.rglob("*.jpg"))[:12]
        crop = T.Compose([T.RandomCrop(16), T.PILToTensor()])
        dataset = ImageList(paths, range(12), transform=crop)
        return DataLoader(dataset, 1, True, num_workers=workers, seed=5)

    first, second = make(4), make(1)
    batches = iter(first)
    used = [next(batches) for _ in range(3)]
    second.load_state_dict(first.state_dict())
    assert_same(used + list(second), list(make(0)))


# Decoding


def test_the_evaluation_crop_of_photographs_is_pillows(tmp_path):
    paths = write_photographs(tmp_path, 4)
    transform = v2.Compose([v2.Resize(256), v2.CenterCrop(224), v2.PILToTensor()])
    (images,) = DataLoader(ImageList(paths, transform=transform), 4, native=True)
    assert_same(images, torch.stack([transform(Image.open(p).convert("RGB")) for p in paths]))


@pytest.mark.parametrize("in_a_shard", [False, True])
def test_a_cut_and_an_empty_file_are_named_or_skipped(tmp_path, in_a_shard):
    files = [encoded(i) for i in range(11)]
    files[3], files[8] = files[3][:-150], b""
    if in_a_shard:
        members = [m for i in range(11) for m in [(f"{i}.jpg", files[i]), (f"{i}.cls", b"%d" % i)]]
        dataset = WebDataset(write_tar(tmp_path / "a.tar", members), transform=CROP)
    else:
        for i, data in enumerate(files):
            (tmp_path / f"{i}.jpg").write_bytes(data)
        dataset = ImageList([tmp_path / f"{i}.jpg" for i in range(11)], range(11), transform=CROP)
    with pytest.raises(OSError, match=r"a\.tar, sample '3'" if in_a_shard else r"3\.jpg"):
        list(Loader(dataset, 2, num_workers=2))
    loader = Loader(dataset, 2, num_workers=2, on_error="skip")
    images, labels = map(np.concatenate, zip(*loader, strict=True))
    assert labels.tolist() == [0, 1, 2, 4, 5, 6, 7, 9, 10]
    assert np.array_equal(images, [dataset[label][0] for label in labels])
    assert [bad.index for bad in loader.errors] == [3, 8]
    pair = ranks(2, dataset, 2, on_error="skip", distributed=True)
    assert [len(list(each)) for each in pair] == [3, 3]


def test_photographs_are_turned_only_on_request_or_as_hugging_face_turns_them(tmp_path):
    sizes = {1: (120, 180), 3: (120, 180), 6: (180, 120), 8: (180, 120)}
    paths = [write_turned_photograph(tmp_path / f"{n}.jpg", size, n) for n, size in sizes.items()]
    shapes = [images.shape[1:3] for images in Loader(ImageList(paths), native=True)]
    assert shapes == [(180, 120)] * 2 + [(120, 180)] * 2
    features = datasets.Features({"image": datasets.Image()})
    table = datasets.Dataset.from_dict({"image": list(map(str, paths))}, features)
    upright = np.stack([ImageOps.exif_transpose(Image.open(path)) for path in paths])
    assert upright.shape == (4, 180, 120, 3)
    for dataset in ImageList(paths, exif=True), HuggingFace(table, fields="image"):
        assert np.array_equal(next(iter(Loader(dataset, 4, native=True))), upright)


def test_a_16_bit_png_is_scaled_or_else_white_with_one_warning(tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    ramp = np.arange(0, 1 << 16, 64, dtype=np.uint16).reshape(32, 32)
    Image.fromarray(ramp).save(tmp_path / "a/ramp.png")
    assert next(iter(Loader(ImageFolder(tmp_path))))[0].mean() == pytest.approx(127.5, abs=1)
    monkeypatch.setattr(_images, "_warned_of_clipping", False)
    loader = Loader(torchvision.datasets.ImageFolder(tmp_path))
    with pytest.warns(UserWarning, match=r"ramp\.png") as caught:
        assert all((images == 255).mean() > 0.99 for _ in range(2) for images, _ in loader)
    assert len(caught) == 1


@pytest.mark.parametrize(("transform", "shape"), [(None, (338, 500)), (T.Resize(99), (99, 146))])
def test_a_palette_mask_keeps_its_class_numbers(tmp_path, transform, shape):
    image, mask, _ = write_segmentation(tmp_path)
    ((_, masks),) = Loader(ImageList([image], masks=[mask], transform=transform))
    assert (masks.squeeze().shape, np.unique(masks).tolist()) == (shape, [0, 5, 15, 255])


# Folders and containers


def test_hidden_files_shift_no_label_of_ours_and_torchvision_keeps_its_listing(tmp_path):
    for name in "cat/a.jpg", "dog/b.jpg", ".ipynb_checkpoints/c.jpg":
        (tmp_path / name).parent.mkdir()
        photograph(9, 9).save(tmp_path / name)
    for name in "cat/._a.jpg", ".DS_Store":
        (tmp_path / name).write_bytes(b"\0\5\x16\7")
    assert next(iter(Loader(ImageFolder(tmp_path), 9)))[1].tolist() == [0, 1]
    theirs = Loader(torchvision.datasets.ImageFolder(tmp_path), 9, on_error="skip")
    assert (next(iter(theirs))[1].tolist(), len(theirs.errors)) == ([0, 1, 2], 1)


@pytest.mark.parametrize("mode", ["process", "thread"])
def test_hdf5_files_opened_first_give_each_row_its_label_for_100_epochs(tmp_path, mode):
    paths = write_hdf5_pair(tmp_path)
    with h5py.File(paths[0]) as first, h5py.File(paths[1]) as second:
        data, label = (np.concatenate([first[name], second[name]]) for name in ("data", "label"))
        dataset = HDF5(paths, fields=("data", "label"))
        dataset[0], dataset[19]
        rng = np.random.default_rng(0)
        order = list(range(20))
        options = {"num_workers": 4, "persistent_workers": True, "worker_mode": mode}
        with DataLoader(dataset, 5, sampler=order, **options) as loader:
            for _ in range(100):
                rng.shuffle(order)
                rows, labels = map(np.concatenate, zip(*loader, strict=True))
                assert np.array_equal(rows, data[order]) and np.array_equal(labels, label[order])


def test_a_read_only_lmdb_serves_two_loaders_and_a_new_process(tmp_path):
    path = write_image_lmdb(tmp_path / "images.lmdb", 10)
    (path / "data.mdb").chmod(0o444)
    path.chmod(0o555)
    try:
        one, other = (LMDB(path, fields="image-{:09d}", transform=CROP) for _ in range(2))
        pairs = list(zip(Loader(one, num_workers=2), Loader(other, num_workers=2), strict=True))
        assert len(pairs) == 10 and all(np.array_equal(*pair) for pair in pairs)
        script = """
            import pickle, sys, fastloader
            print(len(list(fastloader.Loader(pickle.loads(bytes.fromhex(sys.argv[1]))))))
        """
        assert run_python(script, pickle.dumps(one).hex()) == "10\n"
        assert os.listdir(path) == ["data.mdb"]
    finally:
        path.chmod(0o755)


def test_twenty_parquet_files_take_the_memory_of_five(tmp_path):
    image, rng = encoded(0), np.random.default_rng(0)
    column = [image + rng.bytes(50_000 - len(image)) for _ in range(1000)]
    pq.write_table(pa.table({"image": column}), tmp_path / "0.parquet")
    for i in range(1, 20):
        os.link(tmp_path / "0.parquet", tmp_path / f"{i}.parquet")
    script = """
        import re, sys, fastloader
        for count in 5, 20:
            files = [f"{sys.argv[1]}/{i}.parquet" for i in range(count)]
            dataset = fastloader.datasets.Parquet(files, fields="image")
            loader = fastloader.Loader(dataset, 50, True, num_workers=3)
            assert sum(map(len, loader)) == count * 1000
            print(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
    """
    few, many = map(int, run_python(script, tmp_path).split())
    assert many - few < 50_000  # kB: one row group, of fifteen more


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "complex64", ">i4"])
@pytest.mark.parametrize("order", "CF")
def test_npy_files_of_everyday_types_give_numpys_values(tmp_path, dtype, order):
    np.save(path := tmp_path / "a.npy", np.arange(6).reshape(2, 3).astype(dtype, order=order))
    assert np.array_equal(next(iter(Loader(ImageList([path]))))[0], np.load(path))
    assert np.array_equal(next(iter(Loader(Arrays(path), 2)))[0], np.load(path))


def test_an_npy_file_of_signed_integers_gives_numpys_values(tmp_path):
    _, _, path = write_segmentation(tmp_path)
    assert_same(next(iter(Loader(ImageList([path]))))[0], np.load(path))
