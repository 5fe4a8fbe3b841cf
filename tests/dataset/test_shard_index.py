"""The offsets of local shards: how they are found, remembered and kept true."""

import os
import pickle
import random
import shutil
import tarfile
from pathlib import Path

import pytest
from helpers import run_python
from shard_files import example, in_windows, labelled, outcomes, record, write_tar

import fastloader
from fastloader import _core, transforms
from fastloader._io import store as _store
from fastloader.datasets import TFRecord, WebDataset
from fastloader.datasets._file import File
from fastloader.datasets._shards import index as shard_index
from fastloader.datasets._shards.tfrecord import ExampleFormat
from fastloader.datasets._shards.webdataset import TarFormat

SMALL = transforms.Compose([transforms.Resize((8, 8)), transforms.ToImage()])


@pytest.fixture
def scans(monkeypatch):
    """Grows by one at each scan of a tar."""
    sizes, scan = [], TarFormat.scan
    monkeypatch.setattr(TarFormat, "scan", lambda *given: sizes.append(given[2]) or scan(*given))
    return sizes


def test_remembered_until_the_file_changes(tmp_path, scans):
    path = write_tar(tmp_path / "a.tar", [("a.cls", b"1"), ("a.txt", b"one")])
    assert list(WebDataset(path, fields="cls")) == [1]
    assert list(WebDataset(path, fields="txt")) == ["one"] and len(scans) == 1
    before = path.stat()
    write_tar(path, [("a.cls", b"2")])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert list(WebDataset(path, fields="cls")) == [2] and len(scans) == 2


def test_another_process_scans_nothing(tmp_path):
    WebDataset(write_tar(tmp_path / "a.tar", [("a.cls", b"1")]))
    script = """
        import sys
        from fastloader.datasets import WebDataset
        WebDataset._FORMAT.scan = None
        print(list(WebDataset(sys.argv[1], fields="cls")))
    """
    assert run_python(script, tmp_path / "a.tar") == "[1]\n"


def test_without_a_usable_cache_folder(tmp_path, monkeypatch):
    path = write_tar(tmp_path / "a.tar", [("a.cls", b"1")])
    monkeypatch.setenv("FASTLOADER_CACHE_DIR", str(path / "below a file"))
    assert list(WebDataset(path, fields="cls")) == [1]


PINNED_TAR = [("a.cls", b"7"), ("a.txt", b"long " * 6), ("b.cls", tarfile.LNKTYPE, "gone.cls")]


@pytest.mark.parametrize("name", ["tar", "tfrecord"])
def test_version_1_is_still_read_and_written(tmp_path, name):
    path, format = tmp_path / "shard", TarFormat if name == "tar" else ExampleFormat
    if name == "tar":
        os.truncate(write_tar(path, PINNED_TAR), 2560)
    else:
        path.write_bytes(record(example(cls=7, txt=b"long " * 6, id=b"a")) + b"cut")
    pinned = (Path(__file__).parents[1] / f"stored/shard-index-1.{name}.bin").read_bytes()
    (scanned,) = shard_index.index_shards([(str(path), None)], format, None)
    assert shard_index._packed(scanned) == pinned

    (copy := tmp_path / "copy").write_bytes(path.read_bytes())
    store = _store.open_store(_store.StoreKind.SHARD_OFFSETS, _store.cache_folder())
    store.put(shard_index._key(format, File.at(str(copy))), pinned.replace(b"cls", b"id2"))
    with pytest.warns(UserWarning, match="cut off"):
        dataset = (WebDataset if name == "tar" else TFRecord)(
            copy, fields=[("id2", int), ("txt", bytes)]
        )
    assert dataset[0] == (7, b"long " * 6)


def test_malformed_index_is_refused(tmp_path):
    path = write_tar(tmp_path / "a.tar", PINNED_TAR)
    (index,) = shard_index.index_shards([(str(path), None)], TarFormat, None)
    with pytest.raises(ValueError, match="malformed"):
        index._replace(entries=index.entries[:-1]).entry(1)
    with pytest.raises(ValueError, match="malformed"):
        index._replace(fields=()).entry(0)


@pytest.mark.parametrize("change", ["rewritten", "replaced", "disguised", "cut", "removed"])
def test_changed_shard_never_gives_other_bytes(tmp_path, change):
    path = write_tar(tmp_path / "a.tar", labelled(range(4)))
    with fastloader.Loader(WebDataset(path, transform=SMALL), 2, num_workers=2) as loader:
        assert len(list(loader)) == 2
    dataset = WebDataset(path, transform=SMALL)
    dataset[0]  # which leaves the file open
    other = write_tar(tmp_path / "other", labelled(range(4, 8)))
    if change == "disguised":
        assert other.stat().st_size == path.stat().st_size
        shutil.copystat(path, other)
    {
        "rewritten": lambda: shutil.copyfile(other, path),
        "replaced": lambda: other.replace(path),
        "disguised": lambda: other.replace(path),
        "cut": lambda: os.truncate(path, 4096),
        "removed": path.unlink,
    }[change]()
    cause = "No such file.*a.tar" if change == "removed" else "a.tar was changed, replaced or cut"
    with pytest.raises(OSError, match=cause):
        next(iter(fastloader.Loader(dataset, 2, num_workers=2, native=True)))


def test_a_new_status_or_inode_alone_is_no_change(tmp_path):
    dataset = WebDataset(path := write_tar(tmp_path / "a.tar", labelled([3])))
    renumbered = File.at(str(path))._replace(inode=0)
    assert renumbered.fits(path.stat()) and _core.read_range(renumbered.range(0, 4)) == b"0003"
    path.chmod(0o400)
    os.link(path, tmp_path / "link")
    assert dataset[0][1] == 3


def test_shard_that_grows_during_its_scan(tmp_path, monkeypatch):
    path, scan = write_tar(tmp_path / "a.tar", [("a.cls", b"1")]), TarFormat.scan
    monkeypatch.setattr(TarFormat, "scan", lambda *given: os.truncate(path, 20480) or scan(*given))
    with pytest.raises(OSError, match=r"a\.tar changed while it was scanned"):
        WebDataset(path)


def test_dropped_dataset_closes_its_files(tmp_path):
    def is_open():
        return any(link.resolve() == path for link in Path("/proc/self/fd").iterdir())

    dataset = WebDataset(path := write_tar(tmp_path / "a.tar", labelled([0])))
    dataset[0]
    assert is_open()
    del dataset
    assert not is_open()


def test_ten_thousand_shards_under_256_descriptors(tmp_path):
    script = """
        import os, resource, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        from fastloader import Loader, datasets, transforms

        small = transforms.Compose([transforms.CenterCrop(4), transforms.ToImage()])
        dataset = datasets.WebDataset(sys.argv[1], transform=small)
        loader = Loader(dataset, 100, shuffle=True, num_workers=8, native=True, jpeg_index=None)
        print(sum(int(labels.sum()) for _, labels in loader))
        if os.fork() == 0:
            os._exit(dataset[9999][1])
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    originals = [write_tar(tmp_path / str(i), labelled([i])) for i in range(4)]
    for i in range(10_000):
        os.link(originals[i % 4], tmp_path / f"{i:05}.tar")
    assert run_python(script, tmp_path).split() == ["15000", "3"]


def test_index_is_small_and_drops_other_fields(tmp_path):
    fields = {"jpg": bytes(100), "cls": b"999", "json": bytes(24), "txt": bytes(24)}
    members = [(f"{i:09}.{name}", data) for i in range(500) for name, data in fields.items()]
    dataset = WebDataset(write_tar(tmp_path / "a.tar", members))
    assert len(pickle.dumps(dataset)) < 32 * len(dataset)


def test_cancelled_scan_stops(tmp_path):
    scanner = _core.ShardScanner()
    scanner.cancel()
    path = write_tar(tmp_path / "a.tar", labelled(range(3)))
    with open(path, "rb") as file, pytest.raises(OSError, match="canceled"):
        scanner.tar(file.fileno(), path.stat().st_size)


def test_ctrl_c_during_a_scan_with_progress_on_a_terminal(tmp_path):
    script = """
        import os, pty, signal, sys, time
        from fastloader.datasets import WebDataset

        scan = WebDataset._FORMAT.scan

        def endless_scan(*given):
            os.kill(os.getpid(), signal.SIGINT)
            while True:  # until it is cancelled
                scan(*given)

        WebDataset._FORMAT.scan = endless_scan
        screen, terminal = pty.openpty()
        os.environ["TERM"], sys.stderr = "xterm", open(terminal, "w")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            WebDataset(sys.argv[1])
        except KeyboardInterrupt:
            sys.stderr.flush()
            print(os.read(screen, 9999))
    """
    assert "Scanning shards" in run_python(script, write_tar(tmp_path / "a.tar", labelled([0])))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_streams_and_indexes_agree_on_damaged_shards(tmp_path):
    members = [(f"{i}{'é' * i}.{ext}", b"%d" % i * 20 * i) for i in range(4) for ext in "ab"]
    tar = write_tar(tmp_path / "intact", members, tarfile.PAX_FORMAT).read_bytes()[:14000]
    records = b"".join(record(example(a=data, b=b"x", c=len(data))) for _, data in members)
    rng = random.Random(0)
    for number in range(200):
        kind, data = (TFRecord, bytearray(records)) if number % 2 else (WebDataset, bytearray(tar))
        at = rng.randrange(len(data))
        data[at : at + rng.choice([1, 1, 512, len(data)])] = rng.randbytes(rng.randrange(2))
        (path := tmp_path / str(number)).write_bytes(data)
        dataset = kind(path, fields=[("a", bytes), ("b", bytes)])
        indexed = [list(it) if isinstance(it, tuple) else None for it in outcomes(dataset)]
        streamed = in_windows(dataset, bytes(data), rng.randrange(1, 2000))
        assert [row if isinstance(row, list) else None for _, row in streamed] == indexed
