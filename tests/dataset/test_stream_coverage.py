"""No sample of a stream is left out for good, and those that are lost are counted."""

import gc
import gzip
import itertools
import json
import pickle
import random
import zlib

import pytest
from shard_files import encoded, example, record
from shard_server import Server, serving, stream_threads, tar_of, wait_until

from fastloader import DataLoader, Loader, transforms
from fastloader.datasets import Stream, TFRecord, WebDataset

UNEVEN = [100] * 7 + [10]
SAMPLE_BYTES = 2048  # in a tar, with two headers


def write(folder, sizes, name="{}.tar.gz"):
    ends = list(itertools.accumulate(sizes, initial=0))
    paths = [folder / name.format(i) for i in range(len(sizes))]
    for i, path in enumerate(paths):
        data = tar_of(range(*ends[i : i + 2]))
        path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return paths


def cut(path, kept):
    """Leaves `kept` whole samples, and a little of the next."""
    is_packed, data = path.suffix == ".gz", path.read_bytes()
    data = (gzip.decompress(data) if is_packed else data)[: kept * SAMPLE_BYTES + 600]
    path.write_bytes(gzip.compress(data) if is_packed else data)


def flat(loader):
    return [int(value) for batch in loader for value in batch]


def epochs(make, ranks, count, is_fresh=False, **options):
    """What each rank gets in each epoch. Fresh loaders know nothing of earlier epochs."""

    def loaders():
        shared = {"seed": 5, "distributed": True, "world_size": ranks, **options}
        return [Loader(make(), 7, rank=rank, **shared) for rank in range(ranks)]

    found, kept = [], loaders()
    for epoch in range(count):
        current = loaders() if is_fresh else kept
        for loader in current:
            loader.set_epoch(epoch)
        found.append([flat(loader) for loader in current])
        length = len(current[0].dataset)
        assert {len(each) for each in found[-1]} == {-(-length // ranks)}
    return found


def seen(found):
    return {value for epoch in found for rank in epoch for value in rank}


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_uneven_shards_give_every_sample_in_two_epochs(tmp_path, shuffle, is_wrapped):
    paths = write(tmp_path, UNEVEN)

    def make():
        dataset = WebDataset(paths, fields="cls", length=710)
        return Stream(dataset).map(int) if is_wrapped else dataset

    found = epochs(make, 8, 3, shuffle=shuffle)
    assert seen(found[:2]) == seen(found[1:]) == set(range(710))
    assert found == epochs(make, 8, 3, is_fresh=True, shuffle=shuffle)


@pytest.mark.parametrize("seed", range(12))
def test_any_sizes_ranks_and_length(tmp_path, seed):
    draw = random.Random(seed)
    sizes = [draw.choice([0, 1, 5, 30]) for _ in range(draw.randint(0, 6))] + [draw.randint(9, 40)]
    paths, total, ranks = write(tmp_path, sizes), sum(sizes), draw.randint(1, 5)
    length = draw.choice([total, total - 1, total // 2])
    options = {"shuffle": draw.random() < 0.5}
    needed = 1 + -(-total // -(-length // ranks))
    found = epochs(lambda: WebDataset(paths, fields="cls", length=length), ranks, needed, **options)
    assert seen(found) == set(range(total))
    for epoch in epochs(lambda: WebDataset(paths, fields="cls", length=sizes), ranks, 2, **options):
        assert seen([epoch]) == set(range(total))
        assert sum(len(set(rank)) for rank in epoch) == total


def write_manifest(folder, sizes):
    manifest = {"format": "fastloader-pack", "shards": [{"samples": size} for size in sizes]}
    (folder / "fastloader-pack.json").write_text(json.dumps(manifest))


def test_the_sizes_of_packed_shards_are_known_on_a_server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    write(tmp_path, [20, 20, 2], "shard-{:06}.tar")
    with serving(Server()) as server:

        def dataset(length=42):
            server.files = {path.name: path.read_bytes() for path in tmp_path.glob("*.*")}
            return WebDataset(f"{server.url}/shard-00000{{0..2}}.tar", fields="cls", length=length)

        assert len(seen(epochs(dataset, 3, 1))) == 30
        write_manifest(tmp_path, [20, 20, 2])
        for epoch in epochs(dataset, 3, 2, shuffle=True):
            assert sorted(itertools.chain(*epoch)) == list(range(42))
        assert seen(epochs(lambda: dataset(15), 3, 3, shuffle=True)) == set(range(42))
        write_manifest(tmp_path, [20, 19, 2])
        with pytest.raises(ValueError, match=r"000001.tar has more than the 19 .* fastloader-pack"):
            list(dataset())


@pytest.mark.parametrize("shuffle", [False, True])
def test_many_shards_take_turns_at_the_end(tmp_path, shuffle):
    paths = write(tmp_path, [3] * 30 + [1] * 4)
    found = epochs(lambda: WebDataset(paths, fields="cls", length=94), 2, 5, shuffle=shuffle)
    assert seen(found) == set(range(94))


def test_a_length_that_would_hide_samples_for_good_is_refused(tmp_path):
    paths = write(tmp_path, [4] * 17)
    assert list(WebDataset(paths, fields="cls", length=68)) == list(range(68))
    for length, shuffle in (67, False), (6, True):
        loader = Loader(WebDataset(paths, fields="cls", length=length), 4, shuffle=shuffle)
        with pytest.raises(ValueError, match=rf"length={length} ends the epoch in .*\.tar\.gz"):
            flat(loader)
    assert list(Stream(WebDataset(paths, fields="cls", length=6)).take(3)) == [0, 1, 2]
    with pytest.raises(ValueError, match="each of the 17 shards"):
        WebDataset(paths, fields="cls", length=[4] * 16)


def test_the_right_length_reads_each_shard_once_an_epoch_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with serving(Server()) as server:
        server.files = {path.name: path.read_bytes() for path in write(tmp_path, [5, 3, 4])}
        dataset = WebDataset(f"{server.url}/{{0..2}}.tar.gz", fields="cls", length=12)
        assert list(dataset) == list(range(12))
        server.requests.clear()
        assert list(dataset) == list(dataset) == list(range(12))
        assert len(server.requests) == 6


def evens(batch):
    return [value for value in batch if value % 2 == 0]


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("make", "values"),
    [
        (lambda: Stream(range(23), length=10), range(23)),
        (lambda: Stream(lambda: iter(range(23)), length=10), range(23)),
        (lambda: Stream(lambda: itertools.cycle(range(23)), length=10), range(23)),
        (lambda: Stream(range(7)).map(list, batch_size=2).interleave(range(7, 14)), range(14)),
        (lambda: Stream(Stream(range(9)), length=4).interleave(range(9, 14)), range(14)),
        (
            lambda: Stream(Stream(lambda: range(40)).map(evens, batch_size=4), length=20),
            range(0, 40, 2),
        ),
    ],
)
def test_a_stream_gives_later_what_does_not_fit(make, values, ranks, shuffle):
    found = epochs(make, ranks, 6, shuffle=shuffle)
    assert seen(found) == set(values)
    assert found == epochs(make, ranks, 6, is_fresh=True, shuffle=shuffle)


def test_a_source_is_not_read_more_than_it_must_be():
    given = []

    def source(count):
        return lambda: (given.append(value) or value for value in range(count))

    stream = Stream(source(5), length=5)
    assert [list(stream) for _ in range(3)] == [list(range(5))] * 3
    assert len(given) == 15
    stream, given = Stream(source(10**9), length=5), []
    assert [value for _ in range(3) for value in stream] == given == list(range(15))
    stream = Stream(itertools.count, length=2)
    assert [list(stream), list(pickle.loads(pickle.dumps(stream)))] == [[0, 1], [2, 3]]
    first = Stream(itertools.count, length=9).take(2)
    assert list(first) == list(first) == [0, 1]


def test_a_nested_stream_keeps_no_thread_between_epochs():
    stream = Stream(Stream(lambda: range(8)).map(evens, batch_size=4), length=4)
    assert flat(Loader(stream, 2, num_workers=2)) == [0, 2, 4, 6]
    gc.collect()
    wait_until(lambda: not stream_threads())


def test_a_hugging_face_stream_with_uneven_files(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    def rows(files):
        yield from ({"x": x} for file in files for x in range(*file))

    def make():
        files = {"files": [(0, 14), (14, 16)]}
        source = datasets.IterableDataset.from_generator(rows, gen_kwargs=files)
        return Stream(source, length=16).map(lambda row: row["x"])

    assert seen(epochs(make, 2, 2)) == set(range(16))


@pytest.mark.parametrize("length", [42, [20, 20, 2]])
def test_resuming_in_any_epoch(tmp_path, length):
    paths = write(tmp_path, [20, 20, 2])

    def loader():
        dataset = WebDataset(paths, fields="cls", length=length, shuffle_buffer=4)
        return Loader(dataset, 5, seed=1, distributed=True, rank=1, world_size=3)

    unbroken, states, batches = loader(), [], []
    for batch in itertools.chain(unbroken, unbroken, unbroken):
        batches.append(batch.tolist())
        states.append(json.loads(json.dumps(unbroken.state_dict())))
    for step, state in enumerate(states[:-1], 1):
        resumed = loader()
        resumed.load_state_dict(state)
        rest = itertools.chain.from_iterable(itertools.repeat(resumed))
        assert [b.tolist() for b in itertools.islice(rest, len(batches) - step)] == batches[step:]


@pytest.mark.parametrize(
    ("make", "rest"),
    [
        (
            lambda paths: WebDataset(paths, fields="cls", length=42),
            [[11, 13, 4, 3, 0], [6, 9, 7, 5]],
        ),
        (lambda _: Stream(range(42), length=30), [[9, 28, 12, 1, 18]]),
    ],
)
def test_a_state_without_a_stream_order_finishes_its_epoch_as_it_began(tmp_path, make, rest):
    """The expected batches are those of the release that wrote such states."""
    paths = write(tmp_path, [20, 20, 2])

    def loader(state=None):
        options = {"seed": 1, "distributed": True, "rank": 1, "world_size": 3}
        made = Loader(make(paths), 5, shuffle=True, **options)
        made.load_state_dict(state or {})
        return made

    state = loader().state_dict() | {"epoch": 1, "batches": 1}
    assert state.pop("stream_order") == 2
    resumed = loader(state)
    batches = iter(resumed)
    assert next(batches).tolist() == rest[0]
    assert [batch.tolist() for batch in loader(resumed.state_dict())] == rest[1:]
    assert [batch.tolist() for batch in batches] == rest[1:]
    assert resumed.state_dict()["stream_order"] == 2


# Lost samples.


def assert_lost(make_loader, count):
    loader = make_loader(max_errors=count)
    list(loader)
    assert sum(bad.lost for bad in loader.errors) == loader.stats().errors == count
    with pytest.raises(RuntimeError, match=f"max_errors={count - 1}"):
        list(make_loader(max_errors=count - 1))


@pytest.mark.parametrize("length", [60, [20, 20, 20]])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "num_workers": 2},
        {"distributed": "exact", "rank": 0, "world_size": 1},
        {"distributed": True, "rank": 1, "world_size": 3},
        {"on_error": "replace"},
    ],
)
def test_a_cut_streamed_shard_counts_for_all_that_it_lost(tmp_path, length, options):
    paths = write(tmp_path, [20, 20, 20])
    cut(paths[1], 3)
    dataset, options = (
        WebDataset(paths, fields="cls", length=length),
        {"on_error": "skip"} | options,
    )
    assert_lost(lambda **limit: Loader(dataset, 7, **options, **limit), 17)
    assert_lost(lambda **limit: Loader(Stream(dataset).map(int), 7, **options, **limit), 17)


@pytest.mark.filterwarnings("ignore:.*cut off")
@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("writer", ["pack", "img2dataset"])
def test_a_file_beside_the_shard_tells_what_it_lost(tmp_path, writer, suffix):
    paths = write(
        tmp_path, [9, 20], ("shard-{:06}.tar" if writer == "pack" else "{:05}.tar") + suffix
    )
    cut(paths[1], 3)
    if writer == "pack":
        write_manifest(tmp_path, [9, 20])
    else:
        (tmp_path / "00001_stats.json").write_text(json.dumps({"count": 25, "successes": 20}))
    dataset = WebDataset(paths, fields="cls")
    assert_lost(lambda **limit: Loader(dataset, 7, on_error="skip", **limit), 17)
    assert_lost(lambda **limit: DataLoader(dataset, 7, num_workers=1, on_error="skip", **limit), 17)


def test_the_native_route_counts_them_too(tmp_path):
    data = tar_of(range(10), lambda _: encoded(0))
    (tmp_path / "a.tgz").write_bytes(gzip.compress(data[: data.index(b"00004.jpg") + 600]))
    for length in 10, [10]:
        dataset = WebDataset(tmp_path / "a.tgz", transform=transforms.ToTensor(), length=length)
        options = {"native": True, "on_error": "skip", "num_workers": 2}
        assert_lost(lambda **limit: Loader(dataset, 3, **options, **limit), 6)  # noqa: B023


def test_a_tfrecord_cut_between_two_records_is_noticed_by_its_size(tmp_path):
    (tmp_path / "a").write_bytes(zlib.compress(b"".join(record(example(n=i)) for i in range(3))))
    dataset = TFRecord(tmp_path / "a", fields="n", length=[9])
    with pytest.raises(OSError, match="/a: it ends after 3 of its 9 samples"):
        list(dataset)
    assert_lost(lambda **limit: Loader(dataset, 4, on_error="skip", **limit), 6)


def test_a_source_that_breaks_counts_for_the_rest_of_its_length():
    def source():
        yield from range(4)
        raise OSError("the source broke")

    stream = Stream(source, length=10)
    assert_lost(lambda **limit: Loader(stream, 4, on_error="skip", **limit), 6)
    loader = Loader(stream, 4, on_error="skip")
    assert flat(loader) == flat(loader)
    assert "(6 samples are lost)" in str(loader.errors[0])


def test_drop_last_does_not_hide_a_loss_where_the_length_is_known(tmp_path):
    (path,) = write(tmp_path, [10])
    cut(path, 8)
    with pytest.raises(OSError, match="cut off"):
        flat(Loader(WebDataset(path, fields="cls", length=10), 4, drop_last=True))
