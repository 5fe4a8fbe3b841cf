"""cv2.imread and cv2.imdecode give the same with and without the hooks."""

import functools
import io
import pickle
import random
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import assert_same, photograph, run_python
from PIL import Image

import fastloader
from fastloader import _core
from fastloader._adapters.hooks import hooked
from fastloader._base.deferring import state
from fastloader._io.store import jpeg_index_store

cv2 = pytest.importorskip("cv2")
pytestmark = pytest.mark.skipif(_core.cpu_level() == "c", reason="OpenCV decodes without AVX2")

NAMES = "UNCHANGED", "GRAYSCALE", "COLOR", "ANYDEPTH", "ANYCOLOR", "IGNORE_ORIENTATION", "COLOR_RGB"
FLAGS = [flags for name, flags in vars(cv2).items() if name.startswith("IMREAD_REDUCED")]
FLAGS += [getattr(cv2, f"IMREAD_{name}") for name in NAMES if hasattr(cv2, f"IMREAD_{name}")]
FLAGS += [cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION]
ASCII, SHORT, LONG, RATIONAL = 2, 3, 4, 5


def indexed():
    return hooked(jpeg_index_store("memory"))


def outcome(function, *arguments, **options):
    try:
        result = function(*arguments, **options)
    except Exception as error:
        return type(error), str(error)
    if result is None:
        return None
    traits = result.dtype, result.shape, result.flags.c_contiguous, result.flags.writeable
    return type(result), *traits, result.flags.owndata, result.tobytes()


def compare(calls):
    """Each call is a function with its arguments. Returns how many of them ran in C."""
    with indexed() as report:
        found = [outcome(call) for call in calls]
    differing = [call for call, ours in zip(calls, found, strict=True) if ours != outcome(call)]
    assert not differing
    return report.in_c.total()


def reads(path, all_flags):
    """Returns the calls of both functions for a file."""
    sources = (cv2.imread, str(path)), (cv2.imdecode, np.fromfile(path, np.uint8))
    return [functools.partial(*source, flags) for source in sources for flags in all_flags]


def encode(size=(131, 117), mode="RGB", format="JPEG", seed=0, **options):
    file = io.BytesIO()
    photograph(*size, seed, mode).save(file, format, **{"quality": 97, **options})
    return file.getvalue()


def with_segments(data, *bodies):
    segments = [b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body for body in bodies]
    return b"".join([data[:2], *segments, data[2:]])


def exif(*directories, order="<"):
    """Each directory is a list of (tag, type, count, value), and links to the next."""
    tiff = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8)
    for entries in directories:
        tiff += struct.pack(f"{order}H", len(entries))
        for entry in entries:
            tiff += struct.pack(order + ("HHIHxx" if entry[1] == SHORT else "HHII"), *entry)
        tiff += struct.pack(f"{order}I", 0 if entries is directories[-1] else len(tiff) + 4)
    return b"Exif\0\0" + tiff + bytes(range(32))


def turn(tag):
    return 274, SHORT, 1, tag


def ordinary_files():
    for subsampling in 0, 1, 2:
        for size in (128, 112), (131, 117), (3, 6000), (9000, 1):
            yield encode(size, subsampling=subsampling, quality=100)
        yield encode(subsampling=subsampling, quality=100, progressive=True)
    yield encode(mode="L", quality=100)
    yield encode(mode="L", quality=100, progressive=True)
    yield encode((640, 480), quality=60, optimize=True)
    yield encode(icc_profile=bytes(70_000), comment=b"\xff\xe1") + b"and bytes after its end"
    restarts = [cv2.IMWRITE_JPEG_RST_INTERVAL, 3]
    yield cv2.imencode(".jpg", np.asarray(photograph(160, 150)), restarts)[1].tobytes()
    for tag in range(1, 9):
        data = encode(mode="L" if tag == 7 else "RGB", seed=tag, quality=100)
        yield with_segments(data, exif([turn(tag)], order="<>"[tag % 2]))


def files_with_odd_exif():
    xmp = b'http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation="8"/>'
    wild_text, wild_fraction = (271, ASCII, 900, 70_000), (282, RATIONAL, 1, 70_000)
    for bodies in [
        [xmp],
        [xmp, exif([turn(6)])],
        [exif([turn(6)]), exif([turn(3)])],
        [exif([]), exif([turn(3)])],
        [exif([], [turn(6)])],
        [exif([turn(3)], [turn(6)])],
        [exif([turn(5), turn(2)])],
        [exif([turn(0)])],
        [exif([turn(9)])],
        [exif([(274, LONG, 1, 6)], order=">")],
        [exif([(274, SHORT, 0, 6)])],
        [exif([wild_text, turn(6)])],
        [exif([turn(6), wild_fraction])],
        [exif([(34665, LONG, 1, 26)], [turn(8)])],
        [exif([turn(6)]).replace(b"Exif", b"Else")],
        [exif([turn(6)])[:25]],
        [b"Exif\0\0"],
        [b""],
    ]:
        yield with_segments(encode(), *bodies)
    scans = encode(progressive=True)
    for at in scans.rindex(b"\xff\xda"), -2:
        yield scans[:at] + with_segments(b"", exif([turn(6)])) + scans[at:]


def unusual_files():
    plain, pixels = encode(), np.asarray(photograph(160, 150))
    yield from (
        (scans := encode(progressive=True))[: scans.rindex(b"\xff\xda")] + b"\xff\xd9",
        encode(mode="CMYK"),
        encode((16, 16)),
        b"",
        b"text" * 2000,
    )
    yield from (encode(format=name) for name in ("WEBP", "BMP"))
    yield encode((200, 200), "P", "PNG")
    yield cv2.imencode(".png", pixels * np.uint16(257))[1].tobytes()
    yield plain[:2] + b"\xff" + with_segments(plain, exif([turn(6)]))[2:]  # This is a fill byte.
    yield plain.replace(b"\xff\xdb", b"stray\xff\xdb", 1)
    yield plain[:-2]
    yield plain[:-2] + with_segments(b"", exif([turn(6)])) + plain[-2:]
    if hasattr(cv2, "IMWRITE_JPEG_SAMPLING_FACTOR"):
        for sampling in cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440:
            options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
            yield cv2.imencode(".jpg", pixels, options)[1].tobytes()


def calls_for(files, folder, flags=lambda: FLAGS):
    calls = []
    for number, data in enumerate(files):
        (folder / f"{number}.jpg").write_bytes(data)
        calls += reads(folder / f"{number}.jpg", flags())
    return calls


@pytest.fixture
def path(tmp_path):
    (tmp_path / "turned.jpg").write_bytes(with_segments(encode(), exif([turn(6)])))
    return tmp_path / "turned.jpg"


def test_ordinary_jpegs_are_decoded_in_c(tmp_path, cpu_level):
    calls = calls_for(ordinary_files(), tmp_path)
    assert compare(calls) == (0 if cpu_level == "c" else len(calls))


def test_odd_exif_data_turns_an_image_as_in_opencv(tmp_path):
    calls = calls_for(files_with_odd_exif(), tmp_path, lambda: [-1, 0, 1, 17])
    assert compare(calls) > len(calls) / 2


def test_other_files_are_left_to_opencv(tmp_path):
    assert compare(calls_for(unusual_files(), tmp_path, lambda: [-1, 0, 1, 33])) == 0


def test_real_photographs(shared_data):
    paths = sorted(shared_data.glob("imagenet/**/*.JPEG"))
    rng = random.Random(0)
    calls = [call for path in rng.sample(paths, 30) for call in reads(path, [rng.choice(FLAGS)])]
    assert compare(calls) > len(calls) / 2


def mutated(data, rng):
    data, header = bytearray(data), data.index(b"\xff\xda") + 14
    at = rng.randrange(rng.choice([110, header, len(data)]))
    match rng.randrange(6):
        case 0:
            del data[rng.choice([at, -rng.randrange(1, 8)]) :]
        case 1:
            del data[at : at + rng.randrange(1, 20)]
        case 2:
            data[at:at] = rng.choice([b"\xff", b"\0", b"\xff\xd9", b"\xff\xd0", rng.randbytes(3)])
        case 3:
            data[at] = rng.choice([0, 1, 0xFF, rng.randrange(256)])
        case _:
            data[at] ^= 1 << rng.randrange(8)
    return bytes(data)


def has_modest_size(data):
    frame = max(data.find(b"\xff\xc0"), data.find(b"\xff\xc2"))
    return max(data[frame + 5 : frame + 6], data[frame + 7 : frame + 8]) < b"\x04"


@pytest.mark.parametrize("seed", range(2))
def test_cut_and_mutated_files(tmp_path, seed):
    rng = random.Random(seed)
    block = exif([(271, ASCII, 8, 70), turn(6), (282, RATIONAL, 1, 80)], [turn(3)])
    originals = [with_segments(encode(seed=seed, subsampling=kind), block) for kind in range(3)]
    originals.append(encode(mode="L", seed=seed, optimize=True, quality=100))
    originals.append(encode(seed=seed, progressive=True))
    files = filter(has_modest_size, (mutated(rng.choice(originals), rng) for _ in range(400)))
    calls = calls_for(files, tmp_path, lambda: [rng.choice([1, rng.choice(FLAGS)])])
    assert 0.2 < compare(calls) / len(calls) < 0.8


PNG_MODES = "L", "LA", "RGB", "RGBA"


def chunks_of(data):
    at = 8
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4], "big")
        yield data[at + 4 : end]
        at = end + 4


def png_of(chunks):
    """Each chunk is its name and its body."""
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"".join([b"\x89PNG\r\n\x1a\n", *framed])


@pytest.mark.parametrize("mode", PNG_MODES)
def test_ordinary_pngs_are_decoded_in_c(tmp_path, mode):
    path = tmp_path / "photograph.png"
    for size, level in ((131, 217), 6), ((110, 90), 0), ((9000, 2), 1):
        photograph(*size, 0, mode).save(path, compress_level=level, dpi=(72, 72))
        usual = [1, 3, 129] + [0, 2] * (mode == "L") + [-1, 4] * (mode in ("L", "RGB"))
        assert compare(reads(path, usual)) == 2 * len(usual)
    photograph(110, 90, 0, mode).save(path, compress_level=0)
    assert compare(reads(path, range(-3, 300))) > 0


def test_a_pngs_metadata_acts_as_in_opencv(tmp_path):
    block = exif([turn(6)])
    profile = f"\nexif\n{len(block)}\n{block.hex()}\n".encode()
    extras = [b"eXIf" + block[6:], b"eXIf" + exif([turn(1)])[6:], b"eXIfbad", b"tEXtTitle\0a"]
    extras += [b"tEXtRaw profile type " + name + b"\0" + profile for name in (b"exif", b"APP1")]
    extras += [b"tRNS" + bytes(2), b"tRNS" + bytes(6), b"bKGD" + bytes(3), b"PLTE" + bytes(9)]
    extras += [b"gAMA\0\0\x10\0", b"sBIT\4\4\4", b"iCCPp\0\0" + zlib.compress(bytes(200))]
    extras += [b"acTL\0\0\0\1" + bytes(4), b"abCd", b"ABCD", b"IDAT", b"IDATmore", b"IEND"]
    files = []
    for mode in "L", "RGB":
        chunks = list(chunks_of(encode((110, 90), mode, "PNG", compress_level=0)))
        files += [png_of([*chunks[:at], x, *chunks[at:]]) for x in extras for at in (1, -1)]
    calls = calls_for(files, tmp_path, lambda: [-1, 0, 1, 129])
    assert 0.1 < compare(calls) / len(calls) < 0.7


def test_a_png_that_reaches_beyond_its_declared_window():
    rows = np.random.default_rng(0).integers(256, size=(100, 200), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(np.tile(rows, (2, 1))).save(file, "PNG")
    header, pixels, end = chunks_of(file.getvalue())
    for start, in_c in (b"\x78\x9c", 1), (b"\x08\x1d", 0):
        data = np.frombuffer(png_of([header, b"IDAT" + start + pixels[6:], end]), np.uint8)
        assert compare([functools.partial(cv2.imdecode, data, 1)]) == in_c


def test_cut_and_mutated_pngs(tmp_path):
    rng, files = random.Random(0), []
    originals = [encode((131, 147), mode, "PNG", dpi=(72, 72)) for mode in PNG_MODES]
    for _ in range(400):
        data = rng.choice(originals)
        parts = list(chunks_of(data)) if rng.random() < 0.6 else [data]  # Chunks get right CRCs.
        part = bytearray(parts[number := rng.randrange(len(parts))])
        at = rng.choice([rng.randrange(len(part)), max(len(part) - rng.randrange(20), 4)])
        part[at : at + rng.choice([0, 1, 1, len(part)])] = rng.randbytes(rng.randrange(2))
        parts[number] = bytes(part).ljust(4)
        data = png_of(parts) if len(parts) > 1 else parts[0]
        if not any(data[16:19] + data[20:23]):  # A huge image would take long to refuse.
            files.append(data)
    calls = calls_for(files, tmp_path, lambda: [rng.choice([1, 1, 0, -1])])
    assert 0.05 < compare(calls) / len(calls) < 0.6


def test_every_value_of_the_flags(path):
    assert compare(reads(path, [*range(-3, 520), 2**31 - 1, 2**40])) > 2 * len(FLAGS)


def test_the_usual_forms_of_the_calls_run_in_c(path):
    data, call = np.fromfile(path, np.uint8), functools.partial
    other = path.with_name("übrig 写真.JPEG")
    other.write_bytes(data)
    calls = [
        call(cv2.imread, str(other)),
        call(cv2.imread, np.str_(path), flags=0),
        call(cv2.imread, flags=-1, filename=str(path)),
        call(cv2.imdecode, buf=data, flags=1),
        call(cv2.imdecode, np.frombuffer(path.read_bytes(), np.uint8), flags=1),
        call(cv2.imdecode, data[:, None], 1),
        call(cv2.imdecode, np.memmap(path, mode="r"), 1),
    ]
    assert compare(calls) == len(calls)
    takes_paths = outcome(cv2.imread, path)[0] is np.ndarray
    assert compare([call(cv2.imread, path)]) == takes_paths


def test_other_forms_and_mistakes_are_opencvs(path):
    name, data, call = str(path), np.fromfile(path, np.uint8), functools.partial
    path.with_name("folder.jpg").mkdir()
    names = [
        None,
        3,
        "",
        name.encode(),
        f"{name}\0.jpg",
        f"{name}.jpg",
        f"{path.parent}/folder.jpg",
    ]
    buffers = [None, name, data.tobytes(), data[:0], data[::-1], data[None], data.view(np.int8)]
    buffers += [data.astype(np.int32), np.repeat(data, 2)[::2], data[0], data[0, ...]]
    calls = [
        *(call(cv2.imread, filename) for filename in names),
        *(call(cv2.imdecode, buffer, 1) for buffer in buffers),
        *(call(cv2.imread, name, flags) for flags in (1.0, "1", True, np.int64(1), [1])),
        call(cv2.imread),
        call(cv2.imread, flags=1),
        call(cv2.imread, name, 1, 1),
        call(cv2.imread, name, 1, flags=1),
        call(cv2.imread, name, filename=name),
        call(cv2.imread, name, mode=1),
        call(cv2.imread, name, original=1, self=1),
        call(cv2.imread, name, np.zeros((131, 117, 3), np.uint8), 1),
        call(cv2.imdecode, data),
        call(cv2.imdecode, filename=data, flags=1),
    ]
    assert compare(calls) == 0


def test_each_result_has_its_own_memory(path):
    with indexed():
        first, second = cv2.imread(str(path)), cv2.imread(str(path))
    first[:] = 0
    assert np.array_equal(second, cv2.imread(str(path)))


def test_the_functions_stay_the_same_objects_and_other_threads_are_left_alone(path):
    before = cv2.imread, cv2.imread.__doc__, hash(cv2.imread), pickle.dumps(cv2.imread)
    with indexed() as report, ThreadPoolExecutor(1) as threads:
        assert cv2.imread is before[0]
        assert before[1:] == (cv2.imread.__doc__, hash(cv2.imread), pickle.dumps(cv2.imread))
        assert threads.submit(cv2.imread, str(path)).result().shape == (131, 117, 3)
    assert not report.in_c


@pytest.mark.parametrize("name", ["imread", "imdecode"])
def test_a_users_patch_sees_only_the_users_calls(path, monkeypatch, name):
    original, seen = getattr(cv2, name), []
    monkeypatch.setattr(cv2, name, lambda *given: seen.append(given) or original(*given))
    assert compare(reads(path, [1])) == 0
    assert len(seen) == 2


def test_a_build_with_other_pixels_keeps_them(path, monkeypatch):
    from fastloader._adapters import opencv

    def like_another_library(data, flags):
        """It differs by one bit, and only for 4:2:2."""
        pixels = ask(data, flags)
        pixels[-1, -1] ^= Image.open(io.BytesIO(data)).layer[0][1:3] == (2, 1)
        return pixels

    ask = opencv._opencvs_pixels
    monkeypatch.setattr(opencv, "_opencvs_pixels", like_another_library)
    monkeypatch.setattr(opencv, "_gives_our_pixels", opencv._gives_our_pixels.__wrapped__)
    with indexed() as report:
        cv2.imread(str(path))
    ((_, reason),) = report.declined
    assert "cv2.imread" not in report.in_c and "this build of OpenCV" in reason


def test_opencvs_limit_on_pixels_holds(path):
    script = """
        import os, sys
        os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = "5000"
        import cv2, fastloader

        class Photo:
            def __len__(self): return 1
            def __getitem__(self, i):
                try: return cv2.imread(sys.argv[1]).size
                except cv2.error: return -1

        print(*next(iter(fastloader.Loader(Photo(), 1))))
    """
    assert run_python(script, path).split() == ["-1"]


class Photos(torch.utils.data.Dataset):
    """It holds OpenCV's functions as scripts do, where no search for names would find them."""

    def __init__(self, paths, decode=cv2.imdecode):
        self.paths, self.read, self.decode = paths, functools.partial(cv2.imread, flags=0), decode

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, i):
        colour = self.decode(np.fromfile(self.paths[i], np.uint8), cv2.IMREAD_COLOR)
        cv2.rectangle(colour, (2, 2), (20, 20), (0, 0, 255))
        return colour, self.read(self.paths[i])


@pytest.fixture
def photos(tmp_path):
    for i in range(8):
        (tmp_path / f"{i}.jpg").write_bytes(encode(seed=i, mode="CMYK" if i == 3 else "RGB"))
    return Photos(sorted(map(str, tmp_path.iterdir())))


@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 2}, {"num_workers": 2, "worker_mode": "thread"}]
)
def test_a_loader_gives_torchs_batches_and_indexes_the_files(photos, tmp_path, workers):
    with fastloader.DataLoader(photos, 4, jpeg_index=tmp_path / "cache", **workers) as loader:
        assert_same(list(loader), list(torch.utils.data.DataLoader(photos, 4)))
        jpeg_index_store(tmp_path / "cache").flush()
        assert list(tmp_path.glob("cache/jpeg-index/*"))
        explanation = str(loader.explain())
    assert "in C: cv2.imdecode, cv2.imread" in explanation
    assert "cv2.imread: a JPEG is unusual" in explanation


def test_a_long_run_of_other_files_is_hardly_looked_at(path, monkeypatch):
    from fastloader._adapters import opencv

    looked_at, decode = [], opencv._decode
    monkeypatch.setattr(opencv, "_decode", lambda *given: looked_at.append(1) or decode(*given))
    small, large = (np.frombuffer(data, np.uint8) for data in (encode(format="BMP"), encode()))
    with indexed():
        cv2.imdecode(large, 1)
        monkeypatch.setattr(state.fetch, "report", None)
        for data, count, expected in (small, 1000, range(64, 100)), (large, 200, range(136, 201)):
            looked_at.clear()
            assert all(cv2.imdecode(data, 1).shape == (117, 131, 3) for _ in range(count))
            assert len(looked_at) in expected


def test_without_an_index_it_still_decodes_in_c(photos):
    loader = fastloader.DataLoader(photos, 4, jpeg_index=None)
    assert_same(list(loader), list(torch.utils.data.DataLoader(photos, 4)))
    assert "in C: cv2.imdecode, cv2.imread" in str(loader.explain())
