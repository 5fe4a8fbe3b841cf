"""Batches from worker processes equal torch's, and cost no descriptors and no room in /dev/shm."""

import collections
import dataclasses
import gc
import os
import queue
import resource
import shutil
import signal
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import run_python
from torch.nn.utils.rnn import pack_sequence, pad_sequence
from torch.utils import data
from torchvision import tv_tensors

from fastloader import DataLoader
from fastloader._adapters.torch import queues, segments
from fastloader._base.system import system

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

LARGE = 20_000  # So many float32 values go in a segment.


class Made(data.Dataset):
    def __init__(self, make, length):
        self.make, self.length = make, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(index)


def values(index, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(index))


def described(value):
    """Returns all that a user can see of a batch, as plain values."""
    if isinstance(value, torch.Tensor):
        kind = type(value), value.dtype, value.shape, value.layout, value.requires_grad, vars(value)
        if value.layout is not torch.strided:
            return kind, value.to_dense().tolist()
        return kind, value.stride(), (value.int_repr() if value.is_quantized else value).tolist()
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.strides, value.flags.writeable, value.tolist()
    if isinstance(value, dict):
        return type(value), described(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value), list(map(described, value))
    return described(vars(value)) if dataclasses.is_dataclass(value) else value


def both(make, length=6, batch_size=None, **options):
    options = {"num_workers": 1, "timeout": 60} | options
    kinds = DataLoader, data.DataLoader
    return [list(kind(Made(make, length), batch_size, **options)) for kind in kinds]


def mapped_segments():
    """Returns the addresses of each segment that this process has mapped, by its inode."""
    with open("/proc/self/maps") as maps:
        rows = [line.split() for line in maps if "fastloader-batch" in line]
    return {row[4]: range(*(int(bound, 16) for bound in row[0].split("-"))) for row in rows}


def segment_of(array):
    address = array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()
    return next((inode for inode, span in mapped_segments().items() if address in span), None)


def is_pooled(array):
    return segment_of(array) is not None


def segments_mapped():
    return len(mapped_segments())


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def as_it_is(sample):
    return sample


@dataclasses.dataclass
class Clip:
    frames: torch.Tensor
    notes: dict


class Tagged(torch.Tensor):
    pass


Pair = collections.namedtuple("Pair", "first second")


def read_only(array):
    array.flags.writeable = False
    return array


def every_kind(index, size):
    x = values(index, size // 100, 100)
    array = x.numpy().copy()
    boxes = tv_tensors.BoundingBoxes(x[:, :4].clone(), format="XYWH", canvas_size=(7, 9))
    tensors = [x.t(), x[1:], x[:1].expand(3, 100), x.bfloat16(), x > 0.5, x * 1j, x.sum(), x[:0]]
    special = [torch.nn.Parameter(x + 1), x.to_sparse(), x.as_subclass(Tagged), boxes]
    arrays = [array, array.T, array[::2], array[None].transpose(2, 0, 1), read_only(array + 1)]
    odd = [array.astype(kind) for kind in (">f4", "U3", object, [("a", "i2")])]
    return {
        "tensors": Pair(tensors, [*special, (x + 2).requires_grad_(), torch.empty(0, 3)]),
        "arrays": (*arrays, *odd, (array * 99).astype("i8").view("M8[s]")),
        "objects": Clip(x, collections.OrderedDict(text="word " * size, packed=pack_sequence([x]))),
    }


@pytest.mark.parametrize("size", [200, 2 * LARGE])
def test_every_kind_of_value_arrives_as_under_torch(size):
    ours, stock = both(lambda index: every_kind(index, size), 2, collate_fn=as_it_is)
    assert described(ours) == described(stock)
    tensors, special = ours[0]["tensors"]
    assert not any(t.is_shared() for t in [*tensors, *special] if t.layout is torch.strided)
    assert is_pooled(tensors[0]) == is_pooled(ours[0]["arrays"][0]) == (size > LARGE)
    assert tensors[0].data_ptr() % 64 == 0


def growing(index):
    return values(index, 1 + index * 7919 % 60_000)


def test_shapes_may_change_with_every_batch():
    gc.collect()
    before = segments_mapped()
    loader = DataLoader(Made(growing, 300), None, num_workers=1)
    for index, batch in enumerate(loader):
        assert torch.equal(batch, growing(index))
        assert segments_mapped() - before <= 12
    assert index == 299


def test_the_memory_of_an_unusual_batch_is_freed_later():
    dataset = Made(lambda index: torch.ones(LARGE if index else 1 << 22), 100)
    batches = iter(DataLoader(dataset, None, num_workers=1))
    segment = segment_of(next(batches))
    next(batches)
    assert segment in mapped_segments()
    for _ in range(97):
        next(batches)
    assert segment not in mapped_segments()


@pytest.mark.parametrize("context", ["spawn", "forkserver"])
def test_workers_that_are_not_forked_use_the_pool(context):
    rows = list(values(0, 6, LARGE))
    options = {"collate_fn": pad_sequence, "multiprocessing_context": context}
    batches = list(DataLoader(rows, 2, num_workers=1, **options))
    assert torch.equal(torch.cat(batches, 1), pad_sequence(rows)) and all(map(is_pooled, batches))


NUMBERS = torch.arange(1 << 20)
KEPT = {
    "numbers": lambda index: index,
    "tensors": lambda index: torch.full((9000,), index),
    "slices": lambda index: NUMBERS[index : index + 1],
    "subclasses": lambda index: tv_tensors.Mask(torch.full((1, 1), index)),
}


@pytest.mark.parametrize("kind", KEPT)
def test_keeping_batches_uses_no_descriptors(kind):
    count = 5000 if kind == "numbers" else 700
    collate = None if kind in ("numbers", "tensors") else lambda samples: samples[0]
    loader = DataLoader(Made(KEPT[kind], count), num_workers=2, timeout=60, collate_fn=collate)
    gc.collect()
    limits, before, kept = resource.getrlimit(resource.RLIMIT_NOFILE), segments_mapped(), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors() + 100, limits[1]))
    try:
        kept.extend(loader)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [batch.unique().item() for batch in kept] == list(range(count))
    assert segments_mapped() - before <= 2 * segments._MAX_BORROWED
    kept.clear()
    assert segments_mapped() == before


def test_keeping_the_batches_of_many_epochs_uses_few_mappings(monkeypatch):
    gc.collect()
    before = segments_mapped()
    monkeypatch.setattr(segments, "_MAX_BORROWED_IN_ALL", len(segments._loans) + 6)
    loader = DataLoader(Made(KEPT["tensors"], 4), num_workers=1)
    for _ in range(2):
        kept = [batch for _ in range(3) for batch in loader]
        assert [batch.unique().item() for batch in kept] == [0, 1, 2, 3] * 3
        assert segments_mapped() - before == 6
        del kept


def test_a_batch_may_have_more_tensors_than_a_worker_has_segments():
    count = segments._MAX_SEGMENTS + 50
    dataset = Made(lambda i: [torch.full((4096,), i + n) for n in range(count)], 4)
    for index, batch in enumerate(DataLoader(dataset, None, num_workers=1)):
        assert [t.unique().item() for t in batch] == list(range(index, index + count))
        assert not any(tensor.is_shared() for tensor in batch)


def test_batches_arrive_where_no_segment_can_be_made():
    with mock.patch.object(system, "shared_file", side_effect=OSError("not allowed")):
        ours, stock = both(
            lambda i: (values(i, 300_000), values(i, LARGE).numpy()), 4, 2, num_workers=2
        )
    assert described(ours) == described(stock) and not is_pooled(ours[0][0])


def test_only_the_shown_part_of_a_large_tensor_travels():
    whole = values(0, 2000, 500)

    def views(index):
        row = whole[index * 7]
        return row[:-1], row[1:], row.view(torch.uint8)[5:], whole[-1], whole[:, index], whole[3:3]

    ours, stock = both(views, collate_fn=as_it_is)
    for found, expected in zip(ours, stock, strict=True):
        assert all(map(torch.equal, found, expected))
        assert max(view.untyped_storage().nbytes() for view in found) <= 8000
        found[0][1] = -1
        assert found[1][0] == -1


def test_a_tensor_that_the_user_has_shared_stays_shared():
    counts = torch.zeros(LARGE).share_memory_()
    for batch in DataLoader(Made(lambda _: counts, 3), None, num_workers=1):
        batch += 1
    assert counts.unique().item() == 3


@pytest.mark.parametrize(
    ("free", "refills"), [(1 << 40, False), (64 << 20, False), (1 << 40, True)]
)
@pytest.mark.linux_layer
def test_a_large_constant_is_not_copied_for_ever(free, refills):
    whole = torch.zeros(1 << 19)
    dataset = Made(whole.fill_ if refills else lambda _: whole, 8)
    with mock.patch.object(shutil, "disk_usage", return_value=mock.Mock(free=free)):
        batches = list(DataLoader(dataset, None, num_workers=1))
    assert batches[-1].is_shared() == (free > 1 << 30 and not refills)
    assert [batch.unique().item() for batch in batches] == [i * refills for i in range(8)]


def cut(samples):
    return [sample[: len(sample) - 3 * n] for n, sample in enumerate(samples)]


def channels_last(samples):
    return [sample.view(10, 50, -1).permute(2, 0, 1) for sample in samples]


# Each has whether its result is written straight into the pool.
JOINS = {
    "default_collate": (data.default_collate, True),
    "arrays": (lambda s: data.default_collate([x.numpy() for x in s]), True),
    "stack": (lambda s: torch.stack(s), True),  # It is looked up in the worker.
    "stack, last": (lambda s: torch.stack(tuple(s), dim=-1), True),
    "stack, images": (lambda s: torch.stack([x.view(4, 50, -1) for x in s], 1), True),
    "cat": (lambda s: torch.cat(cut(s)), True),
    "cat, columns": (lambda s: torch.cat(s, 1), True),
    "pad_sequence": (lambda s: pad_sequence(cut(s)), True),
    "pad, rows": (lambda s: pad_sequence([x.long() for x in cut(s)], True, -100), True),
    "pad, left": (lambda s: pad_sequence(cut(s), True, 0.1, "left"), True),
    "pad, bfloat16": (lambda s: pad_sequence([x.bfloat16() for x in cut(s)]), False),
    "pad, broadcast": (lambda s: pad_sequence([s[0], s[1][:, :1]]), False),
    "channels last": (lambda s: torch.cat([x[None] for x in channels_last(s)]), False),
    "promotion": (lambda s: torch.stack([s[0], s[1].double()]), False),
    "gradients": (lambda s: torch.stack([x.requires_grad_() for x in s]).detach(), False),
    "out": (lambda s: torch.stack(s, out=torch.empty(0)), False),
    "vmap": (lambda s: torch.vmap(lambda x: torch.stack([x, x]))(s[0].view(2, -1)), False),
}


@pytest.mark.parametrize("name", JOINS)
def test_a_collate_fn_writes_straight_into_the_pool(name):
    join, is_direct = JOINS[name]

    def collate(samples):
        return (batch := join(samples)), is_pooled(batch)

    ours, stock = both(lambda i: values(i, 2000, 10), 3, 3, collate_fn=collate)
    (found, was_pooled), (expected, _) = ours[0], stock[0]
    assert described(found) == described(expected) and was_pooled == is_direct


class Asks(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        return function is torch.stack


def test_the_rest_of_a_worker_sees_torchs_own_functions():
    stack = torch.stack

    def collate(samples):
        return samples, torch.stack([torch.ones(LARGE).as_subclass(Asks)])

    loader = DataLoader(Made(lambda _: torch.stack is stack, 2), num_workers=1, collate_fn=collate)
    assert list(loader) == [([True], True)] * 2


@pytest.mark.parametrize(
    ("collate", "message"),
    [
        (lambda s: torch.stack(cut(s)), "stack expects each tensor to be equal size"),
        (lambda s: pad_sequence([x.byte() for x in s], True, 300), "without overflow"),
        (lambda s: (torch.stack(s), lambda: 0), "local object"),
    ],
)
def test_a_batch_that_fails_raises_and_holds_no_memory(collate, message):
    gc.collect()
    before = segments_mapped()

    def last_one_works(samples):
        return collate(samples) if samples[0][0] < 38 else torch.stack(samples)

    dataset = Made(lambda index: torch.full((LARGE,), index), 40)
    batches = iter(DataLoader(dataset, 2, num_workers=1, collate_fn=last_one_works))
    for _ in range(19):
        with pytest.raises(Exception, match=message):
            next(batches)
    assert next(batches)[:, 0].tolist() == [38, 39] and segments_mapped() - before <= 2


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_worker_that_ends_raises_and_leaves_the_held_batches(number):
    batches = iter(DataLoader(Made(lambda i: values(i, LARGE), 99), None, num_workers=2))
    kept = [next(batches) for _ in range(4)]
    with pytest.raises(RuntimeError, match=r"DataLoader worker \(pid"):
        os.kill(batches._workers[1].pid, number)
        kept.extend(batches)
    batches._shutdown_workers()
    assert all(torch.equal(batch, values(i, LARGE)) for i, batch in enumerate(kept))


def test_long_lists_of_keys_and_a_deep_prefetch():
    keys = [list(range(start, start + 30_000)) for start in range(12)]
    options = {
        "batch_sampler": keys,
        "num_workers": 2,
        "prefetch_factor": 6,
        "collate_fn": as_it_is,
    }
    assert list(DataLoader(range(40_000), **options, timeout=60)) == keys


def test_a_queue_takes_more_than_its_socket_holds_and_keeps_the_order():
    channel = queues.Queue()
    messages = [bytes([n % 256]) * (n * 997 % 70_000) for n in range(400)]
    for message in messages:
        channel.put(message)
    assert 0 < channel.qsize() <= len(messages)
    assert [channel.get(60) for _ in messages] == messages
    with pytest.raises(queue.Empty):
        channel.get(0.01)


def test_native_false_is_torchs_own_transport():
    loader = DataLoader(Made(lambda i: values(i, LARGE), 2), num_workers=1, native=False)
    with mock.patch.object(queues, "socket_pair", side_effect=AssertionError):
        assert [batch.is_shared() for batch in loader] == [True, True]


@pytest.mark.linux_layer
def test_a_worker_does_not_fault_its_samples_in_again_for_each_batch():
    script = """
        import multiprocessing, resource, numpy, fastloader
        multiprocessing.set_start_method("fork", force=True)

        class Faults:
            def __len__(self): return 8
            def __getitem__(self, _):
                before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
                samples = [numpy.ones(1 << 20, "u1") for _ in range(40)]
                return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

        for native in "auto", False:
            print(min(fastloader.DataLoader(Faults(), None, num_workers=1, native=native)))
    """
    ours, stock = map(int, run_python(script).split())
    assert ours * 10 < stock


def own_bytes():
    with open("/proc/self/smaps_rollup") as lines:
        return next(int(line.split()[1]) << 10 for line in lines if "Private_Dirty" in line)


def test_a_workers_collections_do_not_copy_its_parents_objects():
    inherited = [[index] for index in range(300_000)]

    def growth(_):
        before = own_bytes()
        gc.collect()
        return own_bytes() - before

    [ours], [stock] = both(growth, 1)
    assert ours < 2 << 20 and stock > 48 * len(inherited)
