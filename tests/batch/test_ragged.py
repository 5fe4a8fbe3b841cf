"""Ragged columns and collate.pad, against torch's pad_sequence and its loader."""

import functools
import pickle
from collections import namedtuple

import numpy as np
import pytest
import torch
from rows import assert_same, both_loaders, check_against_torch, joined
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data

from fastloader import DataLoader, Loader, transforms
from fastloader.collate import Padded, pad
from fastloader.datasets import Arrays, Ragged


def sequences(count=23, step=(), dtype="i4", seed=0):
    rng = np.random.default_rng(seed)
    return [rng.uniform(1, 99, (n, *step)).astype(dtype) for n in rng.integers(0, 12, count)]


def padded(rows, value=0, multiple=1):
    rows = [torch.as_tensor(row) for row in rows]
    width = -(-max(map(len, rows)) // multiple) * multiple
    ruler = rows[0].new_zeros(width, *rows[0].shape[1:])
    values = pad_sequence([*rows, ruler], batch_first=True, padding_value=value)[:-1]
    return Padded(values, torch.arange(width) < torch.tensor([[len(row)] for row in rows]))


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f2", "f4", "c8"])
@pytest.mark.parametrize("step", [(), (3,), (2, 3)])
@pytest.mark.parametrize(("value", "multiple"), [(0, 1), (7, 8)])
def test_padding_equals_pad_sequence(dtype, step, value, multiple, tmp_path):
    rows = sequences(step=step, dtype=dtype)
    values, offsets = np.concatenate(rows), np.cumsum([0, *map(len, rows)], dtype="u2")
    swapped = values.astype(values.dtype.newbyteorder())
    np.save(tmp_path / "values.npy", swapped)
    np.save(tmp_path / "offsets.npy", offsets)
    dataset = Arrays(
        Ragged(rows),
        Ragged(np.asfortranarray(swapped), offsets),
        Ragged(tmp_path / "values.npy", tmp_path / "offsets.npy"),
    )
    collate = pad(value=value, multiple=multiple)
    expected = [[padded(rows[i : i + 5], value, multiple)] * 3 for i in range(0, len(rows), 5)]
    assert_same(list(DataLoader(dataset, 5, collate_fn=collate, native=True)), expected)
    assert_same(list(data.DataLoader(dataset, 5, collate_fn=collate)), expected)


def text(seed=0):
    rows = sequences(seed=seed)
    return Arrays(
        input_ids=Ragged(rows),
        labels=Ragged([row + 1 for row in rows]),
        features=np.random.rand(len(rows), 3),
        name=[f"{seed}/{i}" for i in range(len(rows))],
    )


@pytest.mark.parametrize(
    "collate",
    [pad, functools.partial(pad, multiple=4), pad(value={"input_ids": 1, "labels": -100})],
)
def test_other_columns_are_stacked_and_parts_joined(collate):
    dataset = data.Subset(joined(text(0), text(1)), range(45, 3, -2))
    check_against_torch(dataset, batch_size=6, shuffle=True, collate_fn=collate, num_workers=1)
    batch = next(iter(Loader(dataset, 6, collate_fn=collate, native=True)))
    assert batch["features"].shape == (6, 3)
    assert_same(batch, next(iter(Loader(dataset, 6, collate_fn=collate, native=False))))


def test_each_field_has_its_value():
    collate = pad(value={"input_ids": 1, "labels": -100})
    batch = next(iter(DataLoader(text(), 23, collate_fn=collate, native=True)))
    assert_same(batch["labels"], padded([row + 1 for row in sequences()], -100))


def test_captions_beside_transformed_images():
    images = np.random.randint(0, 256, (23, 8, 8, 3), np.uint8)
    transform = transforms.Compose([transforms.CenterCrop(5), transforms.ToTensor()])
    dataset = Arrays(images, Ragged(sequences()), transform=transform)
    check_against_torch(dataset, batch_size=6, shuffle=True, collate_fn=pad(multiple=8))


def test_a_batch_of_empty_rows():
    dataset = Arrays(Ragged([[], [], [1.5]]))
    check_against_torch(dataset, batch_size=2, collate_fn=pad(multiple=8))
    assert next(iter(Loader(dataset, 2, collate_fn=pad)))[0].values.shape == (2, 0)


@pytest.mark.parametrize(
    ("dataset", "collate"),
    [
        (Arrays(Ragged([[1], [2]])), None),
        (Arrays(np.ones((2, 3))), pad(multiple=4)),
        (Arrays(Ragged([[1], [2, 3]]), np.ones((2, 3))), pad(value={0: 0, 1: 0}, multiple=4)),
    ],
)
def test_other_uses_run_in_python(dataset, collate):
    ours, theirs = both_loaders(dataset, batch_size=2, collate_fn=collate)
    assert ours.explain().route != "native"
    assert "collate.pad" in str(ours.explain())
    assert_same(list(ours), list(theirs))


def test_hand_written_samples():
    rows, Pair = [[1, 2], [], [3, 4, 5]], namedtuple("Pair", "x y")
    expected, labels = padded([torch.tensor(r, dtype=torch.int64) for r in rows]), torch.arange(3)
    assert_same(pad(rows), expected)
    assert_same(pad(rows[1:] + rows[:1]).values, expected.values.roll(-1, 0))
    assert_same(pad([(row, i) for i, row in enumerate(rows)]), [expected, labels])
    assert_same(pad([[i, row] for i, row in enumerate(rows)]), [labels, expected])
    assert_same(pad([Pair(row, i) for i, row in enumerate(rows)]), Pair(expected, labels))
    nested = [{"in": {"ids": row}, "text": "a"} for row in rows]
    assert_same(pad(nested), {"in": {"ids": expected}, "text": ["a"] * 3})
    frames = [torch.rand(n, 2).bfloat16() for n in (3, 1)]
    assert_same(pad(frames, value=0.3), padded(frames, 0.3))
    images = torch.rand(3, 1, 2, 2)
    assert_same(pad(list(zip(images, rows, strict=True)), value={1: 0}), [images, expected])


def test_it_all_pickles():
    dataset, collate = pickle.loads(pickle.dumps((text(), pad(multiple=4))))
    batch = collate([dataset[0], dataset[-1]])
    assert_same(pickle.loads(pickle.dumps(batch)), batch)
    assert_same(batch["input_ids"], padded([sequences()[0], sequences()[-1]], multiple=4))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ragged(np.ones(6), [3, 1, 2]), r"offsets\[1\] is 1 after 3.*cumsum"),
        (lambda: Ragged(np.ones(6), [0, 2, 4]), "from 0 to the count of values, 6"),
        (lambda: Ragged(np.ones(6), [2, 6]), "run from 2 to 6"),
        (lambda: Ragged(np.ones(6), [0.0, 6.0]), "integers"),
        (lambda: Ragged(np.ones(6)), "single value"),
        (lambda: Ragged([["a"]]), "must be numbers"),
        (lambda: Ragged([np.ones((1, 2)), np.ones((1, 3))]), "only the first axis"),
        (lambda: Arrays(Ragged([[1]]), [1, 2]), "column 0 has 1, column 1 has 2"),
        (lambda: pad(multiple=0), "positive integer"),
        (lambda: pad(value="0"), "must be a number"),
        (lambda: pad([{"a": [1]}], value={"a": 0, "b": 0}), r"lack: \['b'\]"),
        (lambda: pad([[1]], value=0.5), "cannot be padded with 0.5"),
        (
            lambda: list(Loader(Arrays(Ragged(sequences(dtype="u2"))), collate_fn=pad(value=-100))),
            "uint16, which cannot be padded with -100",
        ),
    ],
)
def test_mistakes(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
