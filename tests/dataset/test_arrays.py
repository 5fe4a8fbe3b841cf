"""Rows of arrays, tensors and .npy files, against torch's loader and NumPy."""

import gc
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from rows import assert_same, both_loaders, check_against_torch, joined
from torch.utils import data

import fastloader
from fastloader import DataLoader, Loader
from fastloader.datasets import Arrays, ImageList

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


def values(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    numbers = rng.uniform(0, 120, shape)
    if np.dtype(dtype).kind == "c":
        numbers = numbers + 1j * rng.random(shape)
    return (numbers > 60 if dtype == "?" else numbers).astype(dtype)


def arrangements(array):
    """The same values, laid out in other ways."""
    wide = np.repeat(array, 2, axis=-1)
    unaligned = np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    yield from (array, np.asfortranarray(array), wide[..., ::2], unaligned)
    yield np.flip(np.flip(array).copy())
    yield array.astype(array.dtype.newbyteorder())
    yield np.asfortranarray(array.astype(array.dtype.newbyteorder()))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(11,), (11, 5), (11, 2, 1, 3), (11, 0)])
def test_every_type_stride_and_byte_order(dtype, shape, tmp_path):
    array, order = values(shape, dtype), [3, -1, 0, 3, 7]
    columns = list(arrangements(array))
    for i, column in enumerate(columns[:]):
        np.save(tmp_path / f"{i}.npy", column)
        columns.append(tmp_path / f"{i}.npy")
        if array.size:
            columns.append(np.load(tmp_path / f"{i}.npy", mmap_mode="r"))
    dataset = Arrays(*columns)
    (batch,) = Loader(dataset, batch_sampler=[order], native=True)
    for column in batch:
        assert column.flags.c_contiguous
        assert_same(column, array[order])
    check_against_torch(dataset, batch_size=4, shuffle=True)


def test_a_broadcast_column():
    column = np.broadcast_to(np.arange(3.0), (4, 2, 3))
    assert_same(next(iter(Loader(Arrays(column), 4, native=True))), [column.copy()])


def tensor_rows(count=50, start=0):
    generator = torch.Generator().manual_seed(start)
    return data.TensorDataset(
        torch.randn(7, count, generator=generator).T,
        torch.arange(start, start + count),
        torch.randn(count, 2, generator=generator).bfloat16(),
    )


def named_rows(count=50, start=0):
    names = np.array([f"row {start + i}" for i in range(count)])
    return Arrays(x=values((count, 3), "f4", start), self=np.arange(count) + start, name=names)


def positional_rows(count=50, start=0):
    names = np.array([f"é{i}" for i in range(count)], object)
    return Arrays(torch.rand(count, 2).bfloat16(), list(range(start, start + count)), names)


@pytest.mark.parametrize("make", [tensor_rows, named_rows, positional_rows])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda make: make(),
        lambda make: data.Subset(make(), [5, -1, 7, 7, 30]),
        lambda make: data.Subset(make(), torch.arange(40, 0, -3)),
        lambda make: data.random_split(joined(make(), make(9, 50)), [40, 19])[0],
        lambda make: data.Subset(make(), range(9, 30, 2)) + joined(make(3, 70), make(0), make(8)),
    ],
)
def test_subsets_and_concatenations(make, wrap):
    dataset = wrap(make)
    check_against_torch(dataset, batch_size=8, shuffle=True)
    check_against_torch(dataset, batch_sampler=[[-1, 0, -2], np.array([1, 2]), torch.tensor([3])])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        lambda rows, generator: {"shuffle": True, "generator": generator},
        lambda rows, generator: {"shuffle": True, "generator": generator, "drop_last": True},
        lambda rows, generator: {"generator": generator},
        lambda rows, generator: {"sampler": data.RandomSampler(rows, False, 123, generator)},
        lambda rows, generator: {"sampler": data.RandomSampler(rows, True, 40, generator)},
        lambda rows, generator: {"sampler": data.DistributedSampler(rows, 3, 1)},
    ],
)
def test_the_order_and_the_generators_are_torchs(arguments, own_generator, workers):
    dataset, histories = data.TensorDataset(torch.arange(50)), []
    for cls in data.DataLoader, DataLoader:
        torch.manual_seed(1)
        generator = torch.Generator().manual_seed(2) if own_generator else None
        loader = cls(
            dataset,
            8,
            num_workers=workers,
            persistent_workers=bool(workers),
            **arguments(dataset, generator),
        )
        history = []
        for stop in 99, 3, 99:
            for _, batch in zip(range(stop), loader, strict=False):
                history.append([batch, torch.rand(1, generator=generator)])
        histories.append(history)
    assert loader.explain().route == "native"
    assert_same(histories[1], histories[0])


def test_a_samplers_subclass_keeps_its_order():
    class Backwards(data.SequentialSampler):
        def __iter__(self):
            return reversed(range(len(self)))

    dataset = tensor_rows()
    check_against_torch(dataset, batch_size=8, sampler=Backwards(dataset))


def test_a_seed_gives_the_python_routes_order():
    dataset = Arrays(np.arange(70_000))
    for shuffle in True, False:
        native, python = (
            Loader(dataset, 30_000, shuffle, seed=3, native=native) for native in (True, False)
        )
        assert_same(list(native), list(python))


class Doubled(data.TensorDataset):
    def __getitem__(self, index):
        return self.tensors[0][index] * 2


@pytest.mark.parametrize(
    ("dataset", "reason"),
    [
        (Doubled(torch.arange(6)), "overrides __getitem__"),
        (data.TensorDataset(torch.ones(6, requires_grad=True)), "gradients"),
        (data.TensorDataset(torch.ones(6).to(torch.float8_e5m2)), "not a plain array"),
        (Arrays(np.ones(3, "f4")), None),
        (data.ConcatDataset([Arrays(np.ones(3, "f4")), Arrays(np.ones(3))]), "types or shapes"),
        (Arrays(np.ones((6, 2)), transform=np.negative), "uint8 images"),
        (Arrays(np.ones(6), np.ones(6), target_transform=int), "target_transform"),
    ],
)
def test_what_is_not_native_runs_as_under_torch(dataset, reason):
    ours, theirs = both_loaders(dataset, batch_size=4)
    assert (ours.explain().route == "native") == (reason is None)
    assert reason is None or reason in str(ours.explain())
    for a, b in zip(ours, theirs, strict=True):
        assert repr(a) == repr(b)


def test_odd_keys_and_bad_indices_behave_as_under_torch():
    dataset = tensor_rows()
    check_against_torch(dataset, batch_sampler=[[[1, 2], [3, 4]], [slice(0, 2)]])
    batches = iter(DataLoader(dataset, batch_sampler=[[1], [50], [2]], native=True))
    assert next(batches)[1] == 1
    with pytest.raises(IndexError, match="50"):
        next(batches)
    assert next(batches)[1] == 2


@pytest.mark.parametrize(("policy", "expected"), [("skip", 2), ("replace", 3)])
def test_on_error(policy, expected):
    loader = Loader(Arrays(np.arange(9)), batch_sampler=[[1, 99, 2]], on_error=policy, native=True)
    ((rows,),) = loader
    assert len(rows) == expected == loader.stats().samples
    assert set(rows) == {1, 2}
    assert [bad.index for bad in loader.errors] == [99]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("width", [3, 40_000])
def test_batches_outlive_the_loader(workers, width):
    array = np.arange(64, dtype="f4")[:, None].repeat(width, 1)
    loader = DataLoader(Arrays(array), 8, num_workers=workers, native=True)
    kept = [x[1:3].numpy() for (x,) in loader]
    for (x,) in loader:
        x.fill_(-1)
    del loader
    gc.collect()
    assert_same(kept, [array[i + 1 : i + 3] for i in range(0, 64, 8)])


def test_only_large_batches_take_threads():
    for width, threads in (3, 0), (40_000, 2):
        with Loader(Arrays(np.zeros((64, width), "f4")), 8, num_workers=2) as loader:
            before = threading.active_count()
            batches = iter(loader)
            assert threading.active_count() - before == threads
            assert len(list(batches)) == 8


def test_changes_to_the_arrays_are_seen():
    dataset = tensor_rows()
    loader = DataLoader(dataset, 50)
    list(loader)
    dataset.tensors[1].neg_()
    assert_same(next(iter(loader))[1], -torch.arange(50))


def test_a_tensor_may_move_to_shared_memory():
    tensor = torch.zeros(64, 1 << 17)
    batches = iter(DataLoader(Arrays(tensor), 1, native=True))
    next(batches)
    tensor.share_memory_()[1] = 5
    assert (next(batches)[0] == 5).all()


def test_output_layout_batch_transform_and_reports():
    images = values((10, 3, 4, 5), "f4")
    dataset = Arrays(images, np.arange(10))
    x, _ = next(iter(DataLoader(dataset, 4, layout="NHWC", output="numpy", native=True)))
    assert_same(x, images[:4].transpose(0, 2, 3, 1))
    x, _ = next(iter(Loader(dataset, 4, output="dlpack", native=True)))
    assert_same(np.from_dlpack(x), images[:4])
    loader = DataLoader(dataset, 4, batch_transform=lambda x, y: y.sum(), native=True)
    assert [int(total) for total in loader] == [6, 22, 17]
    assert "gather rows" in str(loader.explain())
    assert (loader.stats().batches, loader.stats().samples) == (3, 10)
    assert (loader.verify(5).samples, loader.verify(5).max_difference) == (5, 0)


def test_verify_notices_a_wrong_row(monkeypatch):
    gather = fastloader._core.gather
    monkeypatch.setattr(fastloader._core, "gather", lambda a, i, *rest: gather(a, i - 1, *rest))
    assert DataLoader(tensor_rows()).verify().max_difference == float("inf")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Arrays(np.ones(3), np.ones(4)), "column 0 has 3, column 1 has 4"),
        (lambda: Arrays(x=np.ones(3), y=[1]), "column 'x' has 3, column 'y' has 1"),
        (lambda: Arrays(np.ones(3), y=np.ones(3)), "to all or to none"),
        (lambda: Arrays(), "at least one"),
        (lambda: Arrays(3.0), "single value"),
        (lambda: Arrays([[1], [1, 2]]), "Ragged"),
        (lambda: Arrays(np.ma.masked_equal([1, 2], 1)), "masked"),
        (lambda: Arrays([1], target_transform=int), "second column"),
        (lambda: Arrays(__file__), "test_arrays.py: it is not a .npy"),
    ],
)
def test_mistakes_raise_at_construction(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_file_that_shrinks_raises(tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, np.ones((4096, 64)))
    loader = Loader(Arrays(path), 64, num_workers=2)
    os.truncate(path, 4096)
    with pytest.raises(OSError, match=r"rows\.npy: the file has been cut short"):
        list(loader)
    with pytest.raises(ValueError, match=r"rows\.npy: the file has been cut short"):
        Arrays(path)


def test_files_and_maps_are_pickled_by_name(tmp_path):
    array, path = values((1000, 50), "f4"), tmp_path / "rows.npy"
    np.save(path, array)
    pickled = pickle.dumps(Arrays(path, np.load(path, mmap_mode="r")))
    assert len(pickled) < 2000
    assert_same(pickle.loads(pickled)[7], (array[7], array[7]))
    part = np.load(path, mmap_mode="r")[5:9]
    assert_same(pickle.loads(pickle.dumps(Arrays(part)))[0], (array[5],))


def save_each(folder, arrays):
    paths = [folder / f"{i}.npy" for i in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return paths


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "c8", ">i4"])
def test_one_file_a_sample(dtype, order, tmp_path):
    array = values((5, 2, 3), dtype)
    paths = save_each(tmp_path, [np.array(row, order=order) for row in array])
    loader = Loader(ImageList(paths), 5, num_workers=2)
    assert (loader.explain().route == "native") == (order == "C" and dtype != ">i4")
    assert_same(next(iter(loader)), array.astype(array.dtype.newbyteorder("=")))
    labelled = ImageList(paths, "abcde")
    ours, theirs = both_loaders(data.ConcatDataset([labelled, labelled]), batch_size=3)
    assert_same(list(ours), list(theirs))


def test_unusual_and_bad_files_among_others(tmp_path):
    array = values((6, 2, 3), "i4")
    paths = save_each(tmp_path, array)
    np.save(paths[1], np.asfortranarray(array[1].astype(">i4")))
    os.truncate(paths[3], 140)
    np.save(paths[4], np.array([{}], object))
    dataset = ImageList(paths, range(6))
    with pytest.raises(ValueError, match=r"3\.npy: the file has been cut short"):
        list(Loader(dataset, 6, native=True))
    loader = Loader(dataset, 6, on_error="skip", native=True)
    assert_same(next(iter(loader)), [array[[0, 1, 2, 5]], np.array([0, 1, 2, 5])])
    assert "4.npy: it holds pickled Python objects" in str(loader.errors[1])


def test_nothing_needs_torch():
    script = """
import sys
import numpy as np
from fastloader import Loader, collate, samplers, transforms as T
from fastloader.datasets import Arrays, Ragged
tokens = Ragged([[1], [2, 3], [4, 5, 6]])
rows = Arrays(np.zeros((3, 8, 8, 3), "u1"), tokens, transform=T.RandomCrop(4))
for native in True, False:
    buckets = samplers.LengthBuckets(tokens.lengths, max_tokens=4, shuffle=False)
    loader = Loader(rows, batch_sampler=buckets, collate_fn=collate.pad, native=native)
    shapes = sorted((x.shape, y.values.shape) for x, y in loader)
    assert shapes == [((1, 4, 4, 3), (1, 3)), ((2, 4, 4, 3), (2, 2))], shapes
assert len(list(Loader(Arrays([5, 6]), sampler=samplers.ClassBalanced([0, 1])))) == 2
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
