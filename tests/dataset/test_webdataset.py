import gzip
import os
import pickle
import re
import subprocess
import tarfile

import numpy as np
import pytest
import torch
import webdataset
from helpers import assert_same
from shard_files import encoded, in_windows, labelled, npy, outcomes, with_size_field, write_tar
from torchvision.transforms import v2

import fastloader
from fastloader.datasets import WebDataset

TO_TENSOR = v2.Compose([v2.Resize((24, 20)), v2.PILToTensor()])


def library_samples(path):
    return list(webdataset.WebDataset(str(path), shardshuffle=False).decode("pil"))


def assert_equal_to_library(path):
    theirs = library_samples(path)
    names = [name for name in theirs[0] if name != "__local_path__"]
    ours = WebDataset(path, fields={name: name for name in names})
    assert len(ours) == len(theirs)
    for mine, other in zip(ours, theirs, strict=True):
        for name in names:
            np.testing.assert_equal(np.asarray(mine[name]), np.asarray(other[name]))
            assert isinstance(other[name], str) == isinstance(mine[name], str)


def labels_of(dataset, **options):
    with fastloader.Loader(dataset, 2, native=True, **options) as loader:
        return [label for _, labels in loader for label in labels.tolist()], loader.errors


def test_what_the_library_writes(tmp_path):
    with webdataset.TarWriter(str(tmp_path / "a.tar")) as writer:
        for i in range(4):
            images = {"jpg": encoded(i), "seg.png": encoded(i, "PNG")}
            arrays = {"npy": np.arange(6.0).reshape(2, 3).T + i, "npz": {"a": np.array([i])}}
            rest = {"cls": i, "txt": "größe " * i, "json": {"n": [i, None]}, "bin": b"\0" * 30}
            writer.write({"__key__": f"v1.0/é{i}", **images, **arrays, **rest})
    assert_equal_to_library(tmp_path / "a.tar")


@pytest.mark.parametrize("name", ["clip-retrieval/image1.tar", "webdataset/compressed.tar"])
def test_published_shards(shared_data, name):
    assert_equal_to_library(shared_data / "formats/webdataset" / name)


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_names_as_the_library_splits_them(tmp_path, format):
    keys = ["plain", "./dotted", "a.b/c", "d" * 120 + "/" + "e" * 90, "caf\udce9", "x" * 96]
    members = [(f"{key}.CLS", b"%d" % i) for i, key in enumerate(keys)]
    members += [("LICENSE", b"."), ("__meta__/a.cls", b"9"), ("b.c", tarfile.DIRTYPE, "")]
    path = write_tar(tmp_path / "a.tar", members, format)
    assert_equal_to_library(path)
    dataset = WebDataset(path, fields=("__key__", "cls"))
    assert list(dataset) == [(key, i) for i, key in enumerate(keys)]
    assert [key for key, _ in in_windows(dataset, path.read_bytes(), 300)] == keys


@pytest.mark.parametrize("format", ["gnu", "posix", "ustar", "v7"])
def test_gnu_tar_of_a_folder(tmp_path, format):
    folder = tmp_path / "folder"
    (folder / "__MACOSX").mkdir(parents=True)
    for name, data in labelled(range(6)):
        for file in name, f"._{name}", f"__MACOSX/._{name}", ".DS_Store":
            (folder / file).write_bytes(data)
    for extension in "jpg", "cls":
        os.link(folder / f"0002.{extension}", folder / f"0006.{extension}")
    command = ["tar", f"--format={format}", "-cf", tmp_path / "a.tar", "-C", folder, "."]
    subprocess.run(command, check=True)
    dataset = WebDataset(tmp_path / "a.tar", fields=("__key__", ("jpg", len), "cls"))
    numbers = enumerate([0, 1, 2, 3, 4, 5, 2])
    assert sorted(dataset) == [(f"./{i:04}", len(encoded(n)), n) for i, n in numbers]


@pytest.mark.parametrize("format", ["gnu", "posix"])
def test_sparse_member_is_a_bad_sample(tmp_path, format):
    with open(tmp_path / "a.bin", "wb") as file:
        for i in range(30):
            file.seek(i << 16)
            file.write(b"x")
    (tmp_path / "b.bin").write_bytes(b"plain")
    command = ["tar", f"--format={format}", "-S", "--hole-detection=raw", "-cf", "a.tar"]
    subprocess.run([*command, "a.bin", "b.bin"], check=True, cwd=tmp_path)
    if (tmp_path / "a.tar").stat().st_size > 1 << 20:
        pytest.skip("this file system has no holes")
    bad, good = outcomes(WebDataset(tmp_path / "a.tar", fields="bin"))
    assert "sample 'a'" in bad and "sparse" in bad and good == b"plain"


def test_members_apart_and_keys_used_twice(tmp_path):
    names = ["a.txt", "b.txt", "a.cls", "b.cls", "a.txt", "a.cls", "c.cls", "c.txt", "c.cls"]
    path = write_tar(tmp_path / "a.tar", [(name, b"%d" % i) for i, name in enumerate(names)])
    dataset = WebDataset(path, fields=("__key__", "txt", "cls"))
    *good, bad = outcomes(dataset)
    assert good == [("a", "0", 2), ("b", "1", 3), ("a", "4", 5)]
    assert "sample 'c'" in bad and "two members for the field 'cls'" in bad
    streamed = [row for _, row in in_windows(dataset, path.read_bytes(), 700)]
    assert all("adjacent" in str(row) for row in streamed[:4])
    assert streamed[4] == ["a", b"4", b"5"] and "two members" in str(streamed[5])


def test_symbolic_links_are_passed_over_aloud(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("a.cls", b"1"), ("b.cls", tarfile.SYMTYPE, "a.cls")])
    with pytest.warns(UserWarning, match="1 symbolic link"):
        assert list(WebDataset(path, fields="cls")) == [1]


def test_joined_archives_are_read_to_the_end(tmp_path):
    parts = [write_tar(tmp_path / "a.tar", labelled([i])).read_bytes() for i in range(3)]
    (tmp_path / "a.tar").write_bytes(b"".join(parts))
    dataset = WebDataset(tmp_path / "a.tar", fields="cls")
    assert list(dataset) == [0, 1, 2]
    assert [row for _, row in in_windows(dataset, b"".join(parts), 999)] == [[b"0"], [b"1"], [b"2"]]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_member_beyond_eight_gigabytes(tmp_path, format):
    huge = tarfile.TarInfo("a.raw")
    huge.size = 9 << 30
    rest = write_tar(tmp_path / "rest", [("a.txt", b"far away " * 9)]).read_bytes()
    with open(tmp_path / "a.tar", "wb") as file:
        file.write(huge.tobuf(format))
        file.seek(huge.size, os.SEEK_CUR)
        file.write(rest)
    dataset = WebDataset(tmp_path / "a.tar", fields="txt")
    assert list(dataset) == ["far away " * 9]
    ((_, error),) = in_windows(dataset, huge.tobuf(format) + rest, 4096)
    assert "longer than 1 GiB" in str(error)


def test_checksum_of_signed_bytes(tmp_path):
    tar = bytearray(write_tar(tmp_path / "a.tar", [("é.cls", b"1")]).read_bytes())
    tar[148:154] = b"%06o" % (int(tar[148:154], 8) - 2 * 256)
    (tmp_path / "a.tar").write_bytes(tar)
    assert list(WebDataset(tmp_path / "a.tar", fields=("__key__", "cls"))) == [("é", 1)]


def test_alternatives_and_decoders(tmp_path):
    members = [("a.png", encoded(1, "PNG")), ("a.jpg", encoded(2)), ("a.cls", b" 7\n")]
    members += [("b.png", encoded(3, "PNG")), ("b.json.gz", gzip.compress(b'{"n": 8}'))]
    members += [(f"{key}.pkl", pickle.dumps(key)) for key in "ab"]
    path = write_tar(tmp_path / "a.tar", members)
    a, b = WebDataset(path, fields=("JPG;png", "cls;json.gz", "pkl", ("pkl", pickle.loads)))
    assert (a[0].size, *a[1:]) == ((42, 36), 7, pickle.dumps("a"), "a")
    assert (b[0].size, *b[1:]) == ((43, 36), {"n": 8}, pickle.dumps("b"), "b")


@pytest.mark.parametrize(
    ("field", "data", "cause"),
    [
        ("cls", b"cat", "field 'cls'.*cat"),
        ("json", b"{", "field 'json'"),
        ("npy", npy(np.array([{}])), "pickled"),
        ("npy", npy(np.zeros(9)).replace(b"(9,), }        ", b"(999999999,), }"), "cut short"),
        ("txt.gz", b"plain", "field 'txt.gz'"),
        ("jpg", b"", "empty"),
    ],
)
def test_bad_value_names_shard_and_key(tmp_path, field, data, cause):
    path = write_tar(tmp_path / "a.tar", [(f"key.{field}", data)])
    with pytest.raises(Exception, match=rf"a\.tar, sample 'key'.*{cause}"):
        WebDataset(path, fields=field)[0]


def test_missing_field_lists_those_that_exist(tmp_path):
    odd = [("odd.png", encoded(0, "PNG")), ("odd.cls", b"9"), ("odd.json", b"1")]
    path = write_tar(tmp_path / "a.tar", [*labelled([0]), *odd, *labelled([1, 2])])
    dataset = WebDataset(path, transform=TO_TENSOR)
    with pytest.raises(ValueError, match=r"a\.tar, sample 'odd'.*'jpg'.*'png', 'cls', 'json'"):
        labels_of(dataset)
    labels, errors = labels_of(dataset, on_error="skip", num_workers=2)
    assert labels == [0, 1, 2] and [error.index for error in errors] == [1]


def test_no_cut_is_silent(tmp_path):
    members = [(f"{i}.{ext}", b"%d" % i * 99) for i in range(3) for ext in ("txt", "cls")]
    whole = write_tar(tmp_path / "a.tar", members).read_bytes()
    intact = WebDataset(tmp_path / "a.tar", fields=("txt", "cls"))
    samples = list(intact)
    for size in range(0, 6 * 1024 + 512, 256):
        (cut := tmp_path / f"{size}.tar").write_bytes(whole[:size])
        with pytest.warns(UserWarning, match="cut off"):
            found = outcomes(WebDataset(cut, fields=("txt", "cls")))
        good, bad = found[: size // 2048], found[size // 2048 :]
        assert good == samples[: size // 2048] and bad
        assert all(re.search(rf"{size}\.tar.*cut off.* byte \d+", text) for text in bad)
        *rows, (_, error) = in_windows(intact, whole[:size], 1000)
        assert len(rows) == len(found) - 1 and "cut off" in str(error)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda tar: tar[:2050] + b"!" + tar[2051:], "wrong checksum at byte 2048"),
        (lambda tar: with_size_field(tar, 2048, b"77777777777\0"), "cut off.*'2.cls' at byte 2048"),
        (lambda tar: with_size_field(tar, 2048, b"\x80" + b"\xff" * 11), "impossible size"),
        (lambda tar: with_size_field(tar, 2048, b"\xff" * 12), "impossible size"),
        (lambda tar: tar[:2048] + bytes(5 << 20), "zeros"),
    ],
)
def test_damaged_header(tmp_path, damage, cause):
    path = write_tar(tmp_path / "a.tar", [(f"{i}.cls", b"%d" % i) for i in range(4)])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UserWarning, match=cause):
        *good, bad = outcomes(WebDataset(path, fields="cls"))
    assert good == [0, 1] and re.search(rf"a\.tar: .*{cause}", bad)


def test_on_error_applies_to_a_cut_shard(tmp_path):
    for i in range(2):
        write_tar(tmp_path / f"{i}.tar", labelled(range(3 * i, 3 * i + 3)))
    with tarfile.open(tmp_path / "0.tar") as tar:
        size = tar.getmember("0002.jpg").offset_data + 100
    os.truncate(tmp_path / "0.tar", size)
    with pytest.warns(UserWarning, match="cut off"):
        dataset = WebDataset(tmp_path, transform=TO_TENSOR)
    with pytest.raises(OSError, match=r"0\.tar.*cut off.*0002\.jpg"):
        labels_of(dataset, num_workers=2)
    labels, errors = labels_of(dataset, on_error="skip")
    assert labels == [0, 1, 3, 4, 5] and len(errors) == 1
    assert len(labels_of(dataset, on_error="replace", num_workers=2)[0]) == 6


def test_other_files_are_refused_clearly(tmp_path):
    (tmp_path / "page.tar").write_bytes(b"<html>" * 200)
    with pytest.warns(UserWarning), pytest.raises(OSError, match="is it a tar file"):
        WebDataset(tmp_path / "page.tar")[0]
    with pytest.raises(ValueError, match=r"no sample in .*empty\.tar"):
        WebDataset(write_tar(tmp_path / "empty.tar", []))
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        WebDataset(tmp_path / "pipe")


def test_ways_to_name_shards(tmp_path):
    paths = [write_tar(tmp_path / f"s-{i:02}.tar", [("a.cls", b"%d" % i)]) for i in range(3)]
    (tmp_path / "s-00_stats.json").write_text("{}")
    patterns = [f"{tmp_path}/s-{{00..02}}.tar", f"{tmp_path}/*.tar", "::".join(map(str, paths))]
    for shards in tmp_path, paths, iter(paths), *patterns:
        assert list(WebDataset(shards, fields="cls")) == [0, 1, 2]


@pytest.mark.parametrize(
    "option", ["length", "shuffle_buffer", "shard_cache", "shard_cache_bytes", "storage_options"]
)
def test_options_of_streams_raise(tmp_path, option):
    path = write_tar(tmp_path / "a.tar", labelled([0]))
    with pytest.raises(ValueError, match=option):
        WebDataset(path, **{option: {} if option == "storage_options" else 5})


def test_same_batches_as_torch_in_one_global_shuffle(tmp_path):
    for i in range(3):
        write_tar(tmp_path / f"{i}.tar", labelled(range(4 * i, 4 * i + 4)))
    fields = {"image": "jpg", "label": "cls", "key": "__key__"}
    dataset = pickle.loads(pickle.dumps(WebDataset(tmp_path, fields=fields, transform=TO_TENSOR)))

    def epoch(loader, **options):
        generator = torch.Generator().manual_seed(3)
        return list(loader(dataset, 5, shuffle=True, generator=generator, **options))

    stock = epoch(torch.utils.data.DataLoader)
    assert_same(epoch(fastloader.DataLoader, num_workers=2, native=True), stock)
    assert not dataset._reading_may_block


def test_a_stray_file_is_a_bad_sample_as_in_the_library(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("README.md", b"# Cats"), *labelled([5])])
    with pytest.raises(ValueError, match="jpg"):
        list(webdataset.WebDataset(str(path), shardshuffle=False).to_tuple("jpg", "cls"))
    dataset = WebDataset(path, transform=TO_TENSOR)
    with pytest.raises(ValueError, match=r"sample 'README'.*'md'.*stray file.*on_error"):
        labels_of(dataset)
    assert labels_of(dataset, on_error="skip")[0] == [5]


def test_dots_in_names_do_not_make_an_endless_error(tmp_path):
    path = write_tar(tmp_path / "a.tar", [(f"cat.{i}.jpg", b"") for i in range(500)])
    with pytest.raises(ValueError, match=r"there are: '0.jpg', .*'49.jpg' and 450 more"):
        WebDataset(path)[0]
