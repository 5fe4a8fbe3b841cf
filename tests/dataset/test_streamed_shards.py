"""Remote and compressed shards as datasets: their order, their ranks and their damage."""

import gc
import gzip
import io
import itertools
import json
import pickle
import tarfile
import zlib

import numpy as np
import pytest
import torch
from helpers import photograph, run_python
from orders import one_rank
from sample_files import write_tfrecord
from shard_server import Server, noise, serving, stream_threads, tar_of, wait_until

from fastloader import DataLoader, Loader, transforms
from fastloader._io import store
from fastloader._io.background import stop_all
from fastloader._io.remote import download
from fastloader._order.share import Share
from fastloader.datasets import Stream, TFRecord, WebDataset
from fastloader.datasets._shards import reading
from fastloader.datasets._shards.parts import Part

SIZES = (4, 3, 2, 2, 7, 1)
TOTAL = sum(SIZES)
# Saved states rely on it.
PINNED = [0, 11, 1, 5, 4, 7, 12, 2, 18, 8, 6, 3, 9, 10, 14, 16, 17, 15, 13]
SECRET = "hunter2-secret"
CROP = transforms.Compose([transforms.RandomResizedCrop(16), transforms.ToTensor()])


def jpeg(number):
    file = io.BytesIO()
    photograph(48, 40, seed=number).save(file, "JPEG")
    return file.getvalue()


@pytest.fixture(scope="module")
def tars():
    ends = list(itertools.accumulate(SIZES, initial=0))
    return {f"{i}.tar": tar_of(range(*ends[i : i + 2]), jpeg) for i in range(len(SIZES))}


@pytest.fixture
def server(tars, monkeypatch):
    monkeypatch.setattr(download, "FIRST_PAUSE", 0.0001)
    monkeypatch.setenv("no_proxy", "*")
    with serving(Server()) as server:
        server.files.update(tars)
        yield server
    if stream_threads():
        gc.collect()  # An error's traceback holds the iterator that raised it.
    wait_until(lambda: not stream_threads())


def remote(server, pattern="{0..5}.tar", **options):
    return WebDataset(f"{server.url}/{pattern}", **options)


def labels(loader):
    return [int(label) for _, batch in loader for label in batch]


def contents(batches):
    return [(np.asarray(images).tobytes(), np.asarray(y).tolist()) for images, y in batches]


def test_it_equals_the_webdataset_librarys_reading(server, tars, tmp_path):
    import webdataset

    for name, data in tars.items():
        (tmp_path / name).write_bytes(gzip.compress(data))
    local = str(tmp_path / "{0..5}.tar")
    theirs = webdataset.WebDataset(local, shardshuffle=False).decode("pil").to_tuple("jpg", "cls")
    expected = contents(theirs)
    assert len(expected) == TOTAL
    for dataset in WebDataset(local), remote(server):
        assert isinstance(dataset, WebDataset)
        assert contents(pickle.loads(pickle.dumps(dataset))) == contents(dataset) == expected


def test_real_files(server, shared_data, tmp_path):
    formats = shared_data / "formats"
    for kind, name, fields in [
        (WebDataset, "webdataset/webdataset/sample.tgz", ("cls", "png")),
        (
            TFRecord,
            "tfrecord/tfrecorder/validation-00000-of-00001.tfrecord.gz",
            (
                "split",
                "label",
                "image_channels",
                "image_width",
                "image",
                "image_name",
                "image_height",
            ),
        ),
    ]:
        (tmp_path / "plain").write_bytes(plain := gzip.decompress((formats / name).read_bytes()))
        server.files["zlib"] = zlib.compress(plain, 1)
        expected = [
            repr(np.asarray(v)) for row in kind(tmp_path / "plain", fields=fields) for v in row
        ]
        assert expected
        for shard in formats / name, f"{server.url}/zlib":
            assert [
                repr(np.asarray(v)) for row in kind(shard, fields=fields) for v in row
            ] == expected


@pytest.mark.parametrize("held", [0, 10**9], ids=["viewed", "copied"])
def test_samples_of_any_size_across_windows(server, monkeypatch, held):
    monkeypatch.setattr(reading, "_WINDOW_BYTES", 4096)
    sizes = [0, 1, 511, 512, 3000, 4096, 20_000, 100_000, 5, *[70_000] * 9]
    server.files["a"] = tar_of(range(len(sizes)), lambda i: noise(sizes[i], i))
    dataset = remote(server, "a", fields=(("jpg", bytes), "cls"))
    records = list(dataset._records(Share(held=held)))
    found = [bytes(pickle.loads(pickle.dumps(record)).members["jpg"]) for record in records]
    assert found == [noise(size, i) for i, size in enumerate(sizes)]


def test_the_order_depends_on_seed_and_epoch_but_not_on_timing(server):
    dataset = remote(server, fields="cls", shuffle_buffer=3)
    assert one_rank(dataset, seed=1) == PINNED
    server.delays.update({"0.tar": 0.03, "4.tar": 0.01})
    server.faults["1.tar"] += [("status", 503), ("drop", 3000)]
    assert one_rank(dataset, seed=1, num_workers=3) == PINNED
    orders = [PINNED, one_rank(dataset, seed=2), one_rank(dataset, seed=1, epoch=1)]
    assert len(set(map(tuple, orders))) == 3
    assert all(sorted(order) == list(range(TOTAL)) for order in orders)


@pytest.mark.parametrize(("shards", "world_size"), [(6, 2), (6, 4), (1, 2), (2, 3), (1, 6)])
def test_ranks_never_share_a_sample(server, shards, world_size):
    pattern, total = f"{{0..{shards - 1}}}.tar", sum(SIZES[:shards])
    dataset = remote(server, pattern, fields="cls")
    shares = [{"rank": r, "world_size": world_size, "shuffle": True} for r in range(world_size)]
    ranks = [one_rank(dataset, **share) for share in shares]
    assert sorted(itertools.chain(*ranks)) == list(range(total))
    count, dataset = -(-total // world_size), remote(server, pattern, fields="cls", length=total)
    for share, own in zip(shares, ranks, strict=True):
        padded = one_rank(dataset, **share, distributed=True)
        assert len(padded) == count
        assert not own or (set(padded) <= set(own) and len(set(padded)) == min(len(own), count))
        assert one_rank(dataset, **share, distributed=True, skip=1) == padded[1:]


def test_the_next_shards_are_opened_ahead_but_not_all(server):
    server.files.update({f"many-{i}": server.files["0.tar"] for i in range(100)})
    server.faults["many-1"] += [("stall", 600)]
    records = remote(server, "many-{0..99}")._records(Share())
    next(records)
    wait_until(lambda: len(server.requests) >= 9)
    records.close()
    wait_until(lambda: not stream_threads())  # while the server still stalls
    assert len(server.requests) == 9


def test_a_stalled_shard_times_out(server):
    dataset = remote(server, fields="cls")
    assert len(one_rank(dataset)) == TOTAL
    server.faults["0.tar"] += [("stall", 600)]
    with pytest.raises(RuntimeError, match="timed out"):
        one_rank(dataset, num_workers=1, timeout=0.05)


def test_memory_does_not_grow_with_the_shards(server):
    server.files["a"] = tar_of(range(40), size=50_000)
    script = """
        import re, sys
        from fastloader.datasets import WebDataset
        for shards in 25, 125:
            dataset = WebDataset([sys.argv[1]] * shards, fields="bin", shuffle_buffer=100)
            assert sum(map(len, dataset)) == shards * 2_000_000
            del dataset
            print(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
    """
    server.has_etags = False
    few, many = map(int, run_python(script, f"{server.url}/a").split())
    assert many - few < 50_000  # kB, of 200,000 more


def test_a_decompression_bomb_is_one_bad_sample(server, monkeypatch):
    monkeypatch.setattr(reading, "_LARGEST_WINDOW", 4 << 20)
    server.files["a"] = gzip.compress(tar_of(range(3), lambda i: bytes(i * 3 << 20)), 1)
    server.files["b"] = gzip.compress(tar_of([]) + bytes(5 << 20), 1)
    *good, bad, padding = remote(server, "{a,b}", fields="cls")._records(Share())
    assert [record.key for record in good] == ["00000", "00001"]
    for record in bad, padding:
        assert "no sample ends within 4 MiB" in str(record.members)


def test_a_shard_that_waits_for_its_turn_reads_one_window(server):
    server.files["a"] = tar_of([0], size=5 << 20)
    dataset = remote(server, "a", fields="cls")
    location, whole = dataset._locations[0], Part(0, range(1), 1)
    ahead = reading.ShardReader(location, whole, dataset._format, dataset._pool).background
    wait_until(lambda: ahead._cost)
    stop_all([ahead])
    assert [records for records, _ in ahead._ready] == [[]]


def test_symbolic_links_are_not_passed_over_in_silence(server):
    link = tarfile.TarInfo("link.cls")
    link.type, link.linkname = tarfile.SYMTYPE, "elsewhere"
    server.files["a"] = link.tobuf() + tar_of([7])
    with pytest.warns(UserWarning, match="symbolic links"):
        assert list(remote(server, "a", fields="cls")) == [7]


@pytest.mark.parametrize("workers", [0, 2])
def test_drop_last_does_not_hide_a_failed_shard(server, workers):
    del server.files["2.tar"]
    dataset = remote(server, "{0..2}.tar", transform=CROP)
    with pytest.raises(FileNotFoundError, match=r"2\.tar"):
        labels(Loader(dataset, 5, drop_last=True, num_workers=workers))
    for on_error in "skip", "replace":
        loader = Loader(dataset, 5, drop_last=True, num_workers=workers, on_error=on_error)
        assert labels(loader) == list(range(5))
        assert len(loader.errors) == 1


def test_a_forked_child_leaves_its_parents_stream_alone(server):
    server.files["a"] = tar_of(range(12), size=1_000_000)
    script = """
        import os, sys
        from fastloader.datasets import WebDataset
        for options in {}, {"allow_redirects": True}:
            dataset = WebDataset(sys.argv[1], fields="cls", storage_options=options)
            samples = iter(dataset)
            first = next(samples)
            if os.fork() == 0:
                samples.close()
                os._exit(list(dataset) != list(range(12)))
            assert os.wait()[1] == 0
            assert [first, *samples] == list(range(12))
    """
    run_python(script, f"{server.url}/a")
    assert server.starts("a") == [0] * 6  # each dataset also looks once at what its field holds


def test_options_are_checked(server, tmp_path):
    (tmp_path / "a.tgz").write_bytes(gzip.compress(server.files["0.tar"]))
    for options in {"length": 0}, {"shuffle_buffer": 1.5}, {"shard_cache_bytes": 5}:
        with pytest.raises(ValueError, match=next(iter(options))):
            remote(server, **options)
    with pytest.raises(ValueError, match="all local"):
        WebDataset(tmp_path / "a.tgz", shard_cache=True)
    with pytest.raises(TypeError, match="can only be iterated"):
        remote(server)[0]

    class Doubled(WebDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    with pytest.raises(TypeError, match="Doubled's __getitem__"):
        Doubled(tmp_path / "a.tgz")


def test_the_shard_cache(server, tmp_path):
    dataset = remote(server, fields="cls", shard_cache=tmp_path)
    assert list(dataset) == list(range(TOTAL))
    store.flush_stores()
    server.requests.clear()
    for name in server.files:
        server.faults[name] += [("drop", 0)]
    assert list(dataset) == list(range(TOTAL))
    assert len(server.requests) == len(SIZES)


def test_in_torchs_own_loader(server):
    dataset = remote(server, transform=CROP, length=TOTAL, shuffle_buffer=5)
    loader = torch.utils.data.DataLoader(dataset, 2, num_workers=2, persistent_workers=True)
    first, second = labels(loader), labels(loader)
    assert sorted(first) == sorted(second) == list(range(TOTAL))
    assert first != second


def test_shards_inside_a_stream(server):
    stream = Stream(remote(server, "0.tar", fields="cls")).interleave(
        remote(server, "1.tar", fields="cls")
    )
    assert list(stream.map(str).take(5)) == ["0", "4", "1", "5", "2"]
    assert "0x" not in repr(Stream(remote(server, transform=lambda image: image)))


# In our loaders.


@pytest.mark.parametrize("kind", [Loader, DataLoader])
def test_the_native_route_gives_the_bytes_of_local_shards(server, tars, tmp_path, kind):
    for name, data in tars.items():
        (tmp_path / name).write_bytes(data)
    fixed = transforms.Compose([transforms.Resize((16, 16)), transforms.ToTensor()])
    expected = contents(kind(WebDataset(tmp_path, transform=fixed), 4))
    for workers, native in (0, True), (2, True), (2, False):
        loader = kind(remote(server, transform=fixed), 4, num_workers=workers, native=native)
        assert contents(loader) == expected
    loader = kind(remote(server, transform=CROP), 4)
    assert loader.explain().route == "native"
    assert loader.verify().max_difference < 1e-5


def test_tfrecords_on_the_native_route_and_a_wrong_checksum(server, tmp_path):
    path = write_tfrecord(tmp_path / "a.tfrecord", 40)
    options = {"fields": ("image", "label"), "transform": CROP}
    data = bytearray(path.read_bytes())
    server.files["a"] = gzip.compress(data, 1)
    data[100] ^= 1
    server.files["b"] = bytes(data)
    expected = contents(Loader(TFRecord(path, **options), 16, seed=1, native=True))
    found = contents(Loader(TFRecord(f"{server.url}/a", **options), 16, seed=1, native=True))
    assert [y for _, y in found] == [y for _, y in expected]
    loader = Loader(TFRecord(f"{server.url}/b", **options), 16, on_error="skip", native=True)
    assert labels(loader) == [label for _, y in expected for label in y][1:]
    assert f"{server.url}/b, byte 0: the record has a wrong checksum" in str(loader.errors[0])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("damage", "kept", "cause"),
    [
        (lambda data: data[:4000], 1, "cut off"),
        (lambda data: gzip.compress(data)[:-6], 2, "cut off"),
        (lambda data: b"<html>" * 200, 0, "tar file"),
        (lambda data: b"", 0, ""),
        (None, 0, "404"),
    ],
)
def test_damage_is_a_bad_sample_in_its_place(server, workers, damage, kept, cause):
    data = server.files.pop("1.tar")
    if damage:
        server.files["1.tar"] = damage(data)
    url = f"http://me:{SECRET}@127.0.0.1:{server.server_port}/{{0..5}}.tar?sig={SECRET}"
    dataset, seen = WebDataset(url, transform=CROP), []
    with pytest.raises(OSError, match=f"^{server.url}/1.tar.*{cause}") as caught:
        seen.extend(int(y[0]) for _, y in Loader(dataset, 1, num_workers=workers))
    assert seen == list(range(4 + kept))
    loader = Loader(dataset, 4, num_workers=workers, on_error="skip")
    assert labels(loader) == [*seen, *range(7, TOTAL)]
    assert len(loader.errors) == 1
    shown = caught.value, dataset, loader.errors, loader.explain(), loader.state_dict()
    assert SECRET not in repr(shown)
    loader = Loader(dataset, 4, num_workers=workers, on_error="replace")
    assert len(labels(loader)) == 4 + kept + 1 + TOTAL - 7


@pytest.mark.parametrize(("pattern", "length"), [("{0..3}.tar", 11), ("0.tar", 4)])
@pytest.mark.parametrize("workers", [0, 3])
def test_ranks_get_as_many_batches_as_len_says(server, pattern, length, workers):
    dataset = remote(server, pattern, transform=CROP, length=length)
    options = {"num_workers": workers, "shuffle": True, "world_size": 2}
    loaders = [Loader(dataset, 2, distributed=True, rank=r, **options) for r in range(2)]
    assert [len(list(each)) for each in loaders] == [len(loaders[0])] * 2 == [-(-length // 4)] * 2
    assert not set(labels(loaders[0])) & set(labels(loaders[1]))
    exact = [labels(Loader(dataset, 2, distributed="exact", rank=r, **options)) for r in range(2)]
    assert sorted(exact[0] + exact[1]) == list(range(length))


@pytest.mark.parametrize("ranks", [{}, {"distributed": True, "rank": 1, "world_size": 2}])
def test_resuming_from_every_step(server, ranks):
    def loader(workers):
        dataset = remote(server, transform=CROP, shuffle_buffer=4, length=TOTAL if ranks else None)
        return Loader(dataset, 4, shuffle=True, num_workers=workers, seed=3, native=True, **ranks)

    unbroken, states, batches = loader(2), [], []
    for _ in range(2):
        for batch in unbroken:
            batches += contents([batch])
            states.append(json.loads(json.dumps(unbroken.state_dict())))
    for step, state in enumerate(states[:-1], 1):
        resumed, left = loader(0 if step % 2 else 3), len(batches) - step
        resumed.load_state_dict(state)
        rest = itertools.chain.from_iterable(itertools.repeat(resumed))
        assert contents(itertools.islice(rest, left)) == batches[step:]
        assert resumed.stats().samples == sum(len(y) for _, y in batches[step:])
        resumed.close()
