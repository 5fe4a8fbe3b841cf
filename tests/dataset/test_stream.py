"""datasets.Stream: any iterable, and the order that streams share."""

import itertools
import json
import pickle
import threading
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import run_python
from orders import one_rank
from shard_server import stream_threads, wait_until

from fastloader import DataLoader, Loader
from fastloader._order.share import Share
from fastloader.datasets import Stream
from fastloader.datasets._shards.parts import parts_of


def flat(loader):
    return [int(value) for batch in loader for value in batch]


def double(value):
    return 2 * value


def doubles(batch):
    return [2 * value for value in batch]


def test_parts_cover_every_record_once_and_evenly():
    for shards, ranks in itertools.product(range(1, 13), range(1, 10)):
        taken = [
            [
                (part.shard, record)
                for part in parts_of(shards, rank, ranks)
                for record in range(ranks)
                if record % part.period in part.turns
            ]
            for rank in range(ranks)
        ]
        assert sorted(itertools.chain(*taken)) == list(
            itertools.product(range(shards), range(ranks))
        )
        assert {len(each) for each in taken} == {shards}


def test_steps():
    stream = Stream(range(5)).map(double).interleave("ab", Stream([[1]]).map(len))
    assert list(stream) == [0, "a", 1, 2, "b", 4, 6, 8]
    assert (len(stream), len(stream.take(3)), len(stream.take(99))) == (8, 3, 8)
    assert list(Stream(itertools.count).take(3)) == [0, 1, 2]
    assert list(Stream(itertools.count, length=3).shuffle(1)) == [0, 1, 2]
    evens = Stream(lambda: range(9)).map(lambda batch: batch[::2], batch_size=4)
    assert list(evens) == list(Stream(evens, length=5)) == [0, 2, 4, 6, 8]
    with pytest.raises(TypeError, match="length="):
        len(evens)
    with pytest.raises(ValueError, match="made 2 values of 4"):
        list(Stream(range(9)).map(lambda batch: batch[::2], batch_size=4))


def test_weights():
    mixed = list(Stream("a" * 3000).interleave("b" * 3000, weights=[3, 1]))
    assert Counter(mixed) == {"a": 3000, "b": 3000}
    assert 0.7 < mixed[:2000].count("a") / 2000 < 0.8


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Stream(3),
        lambda: Stream([], length=-1),
        lambda: Stream([]).shuffle(0),
        lambda: Stream([]).map(None),
        lambda: Stream([]).map(len, batch_size=0),
        lambda: Stream([]).take(-1),
        lambda: Stream([]).interleave([], weights=[1]),
        lambda: Stream([]).interleave([], weights=[1, float("nan")]),
        lambda: list(Stream([1]).map(lambda batch: {"x": batch}, batch_size=1)),
    ],
)
def test_misuse(misuse):
    with pytest.raises((TypeError, ValueError), match=r"must|takes"):
        misuse()


def test_shuffles_are_fresh_each_epoch_and_pinned():
    stream = Stream(range(10)).shuffle(4, seed=1)
    first, second = list(stream), list(stream)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(10))
    assert one_rank(stream, seed=99) == first == [1, 4, 3, 0, 5, 2, 6, 8, 7, 9]
    assert one_rank(Stream(range(10)).shuffle(4), seed=2) != one_rank(Stream(range(10)).shuffle(4))


@pytest.mark.parametrize("world_size", [2, 3, 40])
@pytest.mark.parametrize("batch_size", [None, 4])
def test_ranks_part_before_maps(world_size, batch_size):
    mapped = []

    def note(value):
        mapped.extend(value if batch_size else [value])
        return value

    stream = Stream(range(20)).interleave(range(20, 31)).map(note, batch_size=batch_size).shuffle(5)
    ranks = [one_rank(stream, rank=r, world_size=world_size) for r in range(world_size)]
    assert sorted(itertools.chain(*ranks)) == sorted(mapped) == list(range(31))
    count = -(-31 // world_size)
    for rank, own in enumerate(ranks):
        padded = one_rank(stream, rank=rank, world_size=world_size, distributed=True)
        assert len(padded) == count
        assert not own or set(padded) == set(own)


def test_what_is_skipped_is_not_mapped():
    mapped = []
    stream = Stream(range(9)).map(lambda value: mapped.append(value) or value).shuffle(4)
    assert one_rank(stream, skip=6) == mapped.copy() == one_rank(stream)[6:]


def test_batched_maps_run_at_once_and_keep_their_order():
    together = threading.Barrier(3, timeout=30)

    def meet(batch):
        together.wait()
        return batch

    assert one_rank(Stream(range(12)).map(meet, batch_size=2), num_workers=3) == list(range(12))


def test_a_generator_is_good_for_one_epoch():
    stream = Stream((i for i in range(5)), length=5)
    assert one_rank(stream, rank=1, world_size=2, distributed=True) == [1, 3, 1]
    with pytest.raises(RuntimeError, match="generator was used up"):
        list(stream)
    spent = iter([1])
    stream = Stream(lambda: spent)
    assert list(stream) == [1]
    with pytest.raises(RuntimeError, match="used up"):
        list(stream)
    with pytest.raises(ValueError, match="too few values"):
        list(Stream(iter([1]), length=9))


def test_closing_ends_the_thread_and_a_stall_times_out():
    records = Stream(itertools.count)._records(Share(workers=1))
    assert repr(pickle.loads(pickle.dumps(next(records)))) == "item 0"
    records.close()
    wait_until(lambda: not stream_threads())
    release = threading.Event()
    with pytest.raises(RuntimeError, match="timed out"):
        one_rank(Stream(iter(release.wait, True)), num_workers=1, timeout=0.01)
    release.set()
    wait_until(lambda: not stream_threads())


class SelfSplitting(torch.utils.data.IterableDataset):
    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        yield from range(info.id, 10, info.num_workers) if info else range(10)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("source", [range(10), SelfSplitting()], ids=["plain", "self-splitting"])
def test_each_value_once_in_torchs_own_loader(source):
    loader = torch.utils.data.DataLoader(Stream(source).shuffle(8).map(double), 2, num_workers=3)
    first, second = flat(loader), flat(loader)
    assert sorted(first) == sorted(second) == doubles(range(10))
    assert first != second


def test_torch_may_be_imported_afterwards():
    script = """
        import sys
        from fastloader.datasets import Stream
        stream = Stream(iter([1, 2]))
        assert not {"torch", "fsspec", "ssl", "asyncio"} & set(sys.modules)
        import torch
        print(*next(iter(torch.utils.data.DataLoader(stream, 2))).tolist())
    """
    assert run_python(script).split() == ["1", "2"]


def test_a_hugging_face_streaming_dataset(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    source = datasets.Dataset.from_dict({"x": range(22)}).to_iterable_dataset(num_shards=4)
    stream = Stream(source).map(lambda row: row["x"]).shuffle(5)
    for world_size in 2, 3:
        ranks = [
            one_rank(stream, rank=r, world_size=world_size, epoch=1) for r in range(world_size)
        ]
        assert sorted(itertools.chain(*ranks)) == list(range(22))
    assert sorted(flat(torch.utils.data.DataLoader(stream, 2, num_workers=2))) == list(range(22))
    assert sorted(flat(Loader(stream, 2, num_workers=2))) == list(range(22))


# In our loaders.


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("kind", "workers"), [(Loader, 0), (Loader, 4), (DataLoader, 4)])
def test_each_value_once_and_in_order(kind, workers):
    stream = Stream(i for i in range(10)).map(double).map(doubles, batch_size=3).map(double)
    loader = kind(stream, 2, num_workers=workers)
    assert flat(loader) == list(range(0, 80, 8))
    with pytest.raises(RuntimeError, match="used up"):
        flat(loader)


def test_the_loaders_shuffle():
    loader = Loader(Stream(range(30)), 4, shuffle=True, seed=1)
    first, second = flat(loader), flat(loader)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(30))
    assert len(loader) == 8


@pytest.mark.parametrize("workers", [0, 2])
def test_errors_come_in_their_turn(workers):
    def source():
        yield from (1, 1, 1, 0, 1)
        raise OSError("the source broke")

    stream = Stream(source).map(lambda value: 6 // value).map(doubles, batch_size=2)
    batches = iter(Loader(stream, 2, num_workers=workers))
    assert next(batches).tolist() == [12, 12]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    loader = Loader(stream, 2, num_workers=workers, on_error="skip")
    assert flat(loader) == [12] * 4
    assert [type(bad.error) for bad in loader.errors] == [ZeroDivisionError, OSError]


def test_resuming_from_every_step():
    def loader(workers):
        stream = Stream(range(9)).shuffle(4).map(np.negative)
        return Loader(
            stream, 2, num_workers=workers, seed=3, distributed=True, rank=1, world_size=2
        )

    unbroken, states, batches = loader(2), [], []
    for _ in range(2):
        for batch in unbroken:
            batches.append(batch.tolist())
            states.append(json.loads(json.dumps(unbroken.state_dict())))
    for step, state in enumerate(states[:-1], 1):
        resumed = loader(step % 2)
        resumed.load_state_dict(state)
        rest = itertools.chain.from_iterable(itertools.repeat(resumed))
        assert [b.tolist() for b in itertools.islice(rest, len(batches) - step)] == batches[step:]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_source_that_breaks_tells_every_rank(shuffle):
    def source():
        yield from range(4)
        raise OSError("the source broke")

    for rank in range(3):
        with pytest.raises(OSError, match="the source broke"):
            one_rank(Stream(source).map(double), rank=rank, world_size=3, shuffle=shuffle)
        with pytest.raises(OSError, match="the source broke"):
            one_rank(Stream(Stream(source)), rank=rank, world_size=3, shuffle=shuffle)


def test_a_bad_value_keeps_its_place_in_a_batched_map_of_several_sources():
    stream = Stream([1, 0, 3]).interleave([6, 2, 1]).map(lambda value: 6 // value)
    loader = Loader(stream.map(doubles, batch_size=6), None, on_error="skip")
    values = list(loader)  # Another value stands in for the third.
    assert values[:2] + values[3:] == [12, 2, 6, 4, 12]
    assert [type(bad.error) for bad in loader.errors] == [ZeroDivisionError]


def test_a_reader_frozen_by_the_interpreters_exit_does_not_hold_it_up():
    script = """
        import itertools, signal, threading
        from fastloader._order.share import Share
        from fastloader.datasets import Stream
        records = Stream(itertools.count)._records(Share(workers=1))
        next(records)
        lock, has_it = records.gi_frame.f_locals["reader"]._changed, threading.Semaphore(0)
        hold = "lock.acquire(); has_it.release(); threading.Event().wait()"
        names = {"lock": lock, "has_it": has_it, "threading": threading}
        threading.Thread(target=exec, args=(hold, names), daemon=True).start()
        has_it.acquire()
        signal.alarm(20)
    """
    run_python(script)
