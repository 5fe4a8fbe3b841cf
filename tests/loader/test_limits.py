"""Goes past each limit of docs/limits.md in a process that may have 1 GB of memory."""

import gzip
import io
import json
import os
import re
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, photograph
from PIL import Image
from shard_files import checksummed, encoded, npy, varint, with_size_field, write_tar

from fastloader import Loader
from fastloader import transforms as T
from fastloader.datasets import ImageList, WebDataset

# Each case runs in a fork of this. The limit on processor time is what makes a refusal quick; a
# busy machine does not use it up.
CAPPED = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each of its threads reserves memory
from fastloader import Loader, transforms as T
from fastloader.datasets import ImageList, Arrays, WebDataset, TFRecord, Parquet
for line in sys.stdin:
    path, dataset = line.split("\\t")
    if os.fork() == 0:
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        try:
            list(Loader(eval(dataset), num_workers=2))
        except Exception as error:
            print(f"{type(error).__name__}: {error}".replace("\\n", " "), end="", flush=True)
        os._exit("torch" in sys.modules)
    print("\\t", os.wait()[1], flush=True)
"""


@pytest.fixture(scope="module")
def refused():
    """Checks the error of a loader on the dataset that an expression makes of `path`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CAPPED], cwd=ROOT, **pipes) as process:

        def check(path, dataset, error, names_file=True):
            print(path, dataset, sep="\t", file=process.stdin, flush=True)
            message, _, status = process.stdout.readline().rpartition("\t")
            assert int(status) == 0
            assert re.search(error, message), message
            assert path.name in message or not names_file

        yield check


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def patched(data, at, new):
    return data[:at] + new + data[at + len(new) :]


def huge_jpeg(**options):
    data = saved(photograph(16, 16), "JPEG", **options)
    return patched(data, re.search(rb"\xff[\xc0\xc2]", data).start() + 5, b"\xff\x00\xff\x00")


def huge_png():
    data = patched(encoded(0, "PNG"), 16, struct.pack(">II", 2**31 - 1, 2**31 - 1))
    return patched(data, 29, struct.pack(">I", zlib.crc32(data[12:29])))


def huge_webp(at, size, **options):
    return patched(saved(photograph(16, 16), "WEBP", **options), at, size)


def huge_animation():
    return huge_webp(24, b"\xff\x7f\0" * 2, save_all=True, append_images=[photograph(16, 16, 1)])


def huge_npy():
    header = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + bytes(100)


def with_scans(count, side, **options):
    """A flat progressive JPEG whose last scan, of a few bytes, is repeated."""
    data = saved(Image.new("L", (side, side), 90), "JPEG", progressive=True, **options)
    last = data[data.rindex(b"\xff\xda") : -2]
    return data[:-2] + last * (count - 6) + data[-2:]


BOMB = "DecompressionBombError: .*exceeds limit of 178956970 pixels"
IMAGES = {
    "baseline.jpg": (huge_jpeg, BOMB),
    "progressive.jpg": (lambda: huge_jpeg(progressive=True), BOMB),
    "huge.png": (huge_png, BOMB),
    "lossy.webp": (lambda: huge_webp(26, b"\xff\x3f" * 2), BOMB),
    "lossless.webp": (lambda: huge_webp(21, b"\xff\xff\xff\x0f", lossless=True), BOMB),
    "animated.webp": (huge_animation, BOMB),
    "huge.npy": (huge_npy, "ValueError: .*takes 1000000000000 bytes, but it holds 100"),
    "header.npy": (lambda: b"\x93NUMPY\2\0\xff\xff\xff\xff{", "header is longer than 10,000 bytes"),
    "scans.jpg": (lambda: with_scans(50_000, 4000), "more than 625 scans, the limit for .* 4000x4"),
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_past_a_limit(refused, tmp_path, name):
    make, error = IMAGES[name]
    (path := tmp_path / name).write_bytes(make())
    refused(path, "ImageList([path], transform=T.CenterCrop(8))", error)


@pytest.mark.parametrize("dataset", ["ImageList([path + '.jpg'], masks=[path])", "Arrays(path)"])
def test_an_array_that_claims_a_terabyte(refused, tmp_path, dataset):
    (path := tmp_path / "a.npy").write_bytes(huge_npy())
    (tmp_path / "a.npy.jpg").write_bytes(encoded(0))
    refused(path, dataset, "ValueError: .*cut short")


def test_a_huge_file_that_is_no_image_is_not_read(refused, tmp_path):
    (path := tmp_path / "film.jpg").write_bytes(b"not an image")
    os.truncate(path, 4 << 30)
    refused(path, "ImageList([path])", "no format that Pillow knows")


def test_scans_that_pillow_reads_quickly_still_load(tmp_path):
    markers = b"\xff\xda\0\2" * 10_000
    files = with_scans(5000, 64), with_scans(6, 2000, comment=markers) + markers
    for data in files:
        (path := tmp_path / "a.jpg").write_bytes(data)
        for native in True, False:
            (images,) = Loader(ImageList([path], mode="L"), native=native)
            assert np.array_equal(images[0].squeeze(), Image.open(path))


def test_lifting_pillows_limit_lifts_that_on_scans(tmp_path, monkeypatch):
    monkeypatch.setattr("fastloader._io.image_limits._MOST_SCANNED_PIXELS", 0)
    for count in 500, 501:
        (tmp_path / f"{count}.jpg").write_bytes(with_scans(count, 64))
    dataset = ImageList([tmp_path / "500.jpg", tmp_path / "501.jpg"])
    assert dataset[0].size == (64, 64)
    with pytest.raises(Image.DecompressionBombError, match="more than 500 scans"):
        dataset[1]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    assert dataset[1].size == (64, 64)


@pytest.mark.parametrize(
    ("transform", "error"),
    [
        ("T.Resize((10**6, 10**6))", "MemoryError: .*memory"),
        ("T.Resize(10**5)", "MemoryError: .*memory"),
        ("T.Pad(10**6)", "MemoryError: .*memory"),
        ("T.Pad(2**24)", "ValueError: .*pad would turn a 40x36 image"),
        ("T.Resize(2**24 + 1)", "ValueError: .*16777216"),
    ],
)
def test_a_transform_to_a_huge_size(refused, tmp_path, transform, error):
    (path := tmp_path / "a.jpg").write_bytes(encoded(0))
    refused(path, f"ImageList([path], transform={transform})", error, names_file=False)


def test_deeply_nested_transforms_run_as_python(refused, tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(encoded(0))
    transform, routes = T.CenterCrop(8), {}
    for depth in range(2, 26):
        transform = T.Compose([transform])
        routes[depth] = (loader := Loader(ImageList([path], transform=transform))).explain()
    assert routes[24].route == "native" and "nested too deeply" in str(routes[25])
    assert np.array_equal(next(iter(loader))[0], T.CenterCrop(8)(Image.open(path)))
    endless = "__import__('functools').reduce(lambda t, _: T.Compose([t]), range(5000), T.Pad(1))"
    refused(path, f"ImageList([path], transform={endless})", "RecursionError", names_file=False)


def zipped(method=zipfile.ZIP_DEFLATED, claim=None, count=1):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for i in range(count):
            archive.writestr(f"{i}.npy", npy(np.zeros(9)))
            archive.filelist[-1].file_size = claim or archive.filelist[-1].file_size
    return file.getvalue()


MEMBERS = {
    "txt.gz": (lambda: gzip.compress(bytes(1 << 22)) * 2500, "inflates to more than 1 GiB"),
    "many.npz": (lambda: zipped(claim=1 << 29, count=3), "inflates to more than 1 GiB"),
    "bzip2.npz": (lambda: zipped(zipfile.ZIP_BZIP2), "not compressed as numpy.savez_compressed"),
    "npy": (huge_npy, "cut short"),
    "json": (lambda: b'{"a":[' * 10**6, "nested more than 100 deep"),
}


@pytest.mark.parametrize("field", MEMBERS)
def test_a_member_past_a_limit(refused, tmp_path, field):
    make, error = MEMBERS[field]
    path = write_tar(tmp_path / "a.tar", [(f"key.{field}", make())])
    refused(path, f"WebDataset(path, fields={field!r})", f"ValueError: .*'key'.*{error}")


def test_members_within_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr("fastloader.datasets._shards.member_decoders._KEPT_UNMEASURED", 1000)
    value = ["\\", '"[{' * 200, "\\é", "[" * 200, *[[]] * 200]
    for _ in range(98):
        value = [value]
    members = {
        "txt.gz": gzip.compress(b"ab" * 10**5) * 2,
        "json": json.dumps(value, ensure_ascii=False).encode(),
        "wide.json": json.dumps(value).encode("utf-16"),
    }
    path = write_tar(tmp_path / "a.tar", [(f"0.{name}", data) for name, data in members.items()])
    assert WebDataset(path, fields=tuple(members))[0] == ("ab" * 200_000, value, value)


def tar_claiming(size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo("0.txt")
    info.type = kind
    return with_size_field(info.tobuf(), 0, b"%011o\0" % size) + bytes(2 << 20)


def tar_with_a_long_name():
    return tarfile.TarInfo("a" * 5000 + ".txt").tobuf(tarfile.PAX_FORMAT) + bytes(1024)


def tfrecord_claiming(size):
    return checksummed(struct.pack("<Q", size)) + bytes(2 << 20)


SHARDS = {
    "member.tar": (lambda: tar_claiming(1 << 32), "cut off"),
    "member.tar.gz": (lambda: tar_claiming(1 << 32), "1 GiB"),
    "pax.tar": (lambda: tar_claiming((1 << 20) + 1, tarfile.XHDTYPE), "longer than 1 MiB"),
    "pax.tar.gz": (lambda: tar_claiming(1 << 29, tarfile.XHDTYPE), "longer than 1 MiB"),
    "name.tar": (tar_with_a_long_name, "a name is longer than 4096 bytes"),
    "zeros.tar.gz": (
        lambda: tarfile.TarInfo("0.txt").tobuf() + bytes(5 << 20),
        "megabytes of zeros",
    ),
    "record.tfrecord": (lambda: tfrecord_claiming(1 << 62), "cut off"),
    "record.tfrecord.gz": (lambda: tfrecord_claiming(1 << 32), "1 GiB"),
}


@pytest.mark.parametrize("name", SHARDS)
def test_a_shard_past_a_limit(refused, tmp_path, name):
    make, error = SHARDS[name]
    path = tmp_path / name
    path.write_bytes(gzip.compress(make()) if path.suffix == ".gz" else make())
    kind = "WebDataset" if ".tar" in name else "TFRecord"
    refused(path, f"{kind}(path, fields='txt')", f"{re.escape(name)}.*{error}")


def test_a_streamed_member_within_the_limit_but_beyond_memory(refused, tmp_path):
    info = tarfile.TarInfo("0.txt")
    info.size = 1000 << 20
    path = tmp_path / "a.tar.gz"
    path.write_bytes(gzip.compress(info.tobuf()) + gzip.compress(bytes(1 << 22)) * 250)
    refused(path, "WebDataset(path, fields='txt')", "MemoryError: .*no memory for a sample")


def test_a_local_member_beyond_memory(refused, tmp_path):
    (path := tmp_path / "a.tar").write_bytes(tar_claiming(1 << 32))
    os.truncate(path, (1 << 32) + 2048)
    refused(path, "WebDataset(path, fields='txt')", "MemoryError: .*out of memory")


def test_a_parquet_page_that_claims_two_gigabytes(refused, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"a": [bytes(1000)]}), path, compression="zstd", use_dictionary=False)
    data = path.read_bytes()
    assert data[4] == data[6] == data[9] == 0x15  # integers: the page's type, and its two sizes
    stored = varint(data[10] - 2 * 3)  # the header grows by three bytes
    path.write_bytes(data[:7] + varint((2**31 - 1) * 2) + data[9:10] + stored + data[11:])
    refused(path, "Parquet(path, fields='a')", "MemoryError: .*row 0: .*2147483648")


def test_a_pattern_of_too_many_shards(refused, tmp_path):
    for pattern in "{0..99999999999}.tar", "{0..99999}/{0..99999}.tar":
        refused(tmp_path / pattern, "WebDataset(path)", "than 10,000,000 shards", names_file=False)
