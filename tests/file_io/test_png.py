"""Large and 16-bit PNG files through the loader. test_decoding.py has the small ones."""

import io
import random
import zlib

import numpy as np
import pytest
import torch
from helpers import assert_same, photograph, seed_all
from PIL import Image
from torchvision import transforms as T

import fastloader
from fastloader import _core
from fastloader.datasets import ImageList
from fastloader.transforms._trace import Trace

SHORTS = np.arange(1 << 16, dtype=np.uint16).reshape(256, 256)


def encoded(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def large():
    noise = np.random.default_rng(0).integers(0, 8, (800, 700, 3), np.uint8)
    return encoded(Image.fromarray(np.asarray(photograph(700, 800)) ^ noise), compress_level=1)


@pytest.fixture
def store():
    return _core.Store(None, 0, 1 << 26)


def decode(data, region, store):
    return _core.decode(data, "RGB", False, region, 1, store)


class Patches(torch.utils.data.Dataset):
    def __init__(self, path):
        self.path = path

    def __len__(self):
        return 6

    def __getitem__(self, i):
        image, crop = Image.open(self.path).convert("RGB"), T.RandomCrop(48)
        return [T.functional.to_tensor(crop(image)) for _ in range(1 + i // 2 * 2)]


@pytest.mark.parametrize("workers", [0, 2])
def test_your_own_dataset_builds_and_uses_the_index(large, tmp_path, workers):
    (path := tmp_path / "a.png").write_bytes(large)
    results = []
    for module, options in (torch.utils.data, {}), (fastloader, {"jpeg_index": tmp_path}):
        seed_all(0)
        results.append(list(module.DataLoader(Patches(path), 2, num_workers=workers, **options)))
    assert_same(*results)
    store = _core.Store(str(tmp_path / "jpeg-index"), 1 << 26, 0)
    assert decode(large, (0, 799, 1, 1), store)[1] == "png_indexed"


def test_the_index_stays_within_its_share(large, tmp_path):
    store = _core.Store(str(tmp_path), 1 << 26, 0)
    assert decode(large, (0, 0, 1, 1), store)[1] == "png_first_visit"
    store.flush()
    values, size = _core.measure_store(str(tmp_path))
    assert values > 3
    assert size < 0.15 * len(large)


@pytest.mark.parametrize(("index", "decoders"), [("folder", (1, 1, 0)), (None, (0, 0, 2))])
def test_the_option_governs_the_index(large, tmp_path, index, decoders):
    (path := tmp_path / "a.png").write_bytes(large)
    dataset = ImageList([path], transform=fastloader.transforms.CenterCrop(100))
    loader = fastloader.Loader(dataset, jpeg_index=index and tmp_path)
    for _ in range(2):
        (images,) = loader
        assert np.array_equal(images[0], np.asarray(Image.open(path))[350:450, 300:400])
    counts = loader.stats().decoded
    assert (counts["png_first_visit"], counts["png_indexed"], counts["png"]) == decoders


def test_an_index_does_not_vouch_for_a_damaged_copy(large, store):
    assert Trace.open(large, store=store) is not None
    damaged = bytearray(large)
    damaged[-1000] ^= 1
    with pytest.raises(OSError, match=r"broken|truncated|unrecognized"):
        Image.open(io.BytesIO(damaged)).load()
    for _ in range(2):
        assert decode(bytes(damaged), (0, 0, 1, 1), store) is None
        assert Trace.open(damaged, store=store) is None


def test_a_code_that_zlib_refuses_is_declined_though_the_pixels_are_intact():
    """Each stream is one black pixel, whose unused distance code has 1 bit or, wrongly, 2."""

    def png(distance_bits):
        def number(value, count):
            return f"{value:0{count}b}"[::-1]

        # In the code of lengths, 1 is written as 0, 2 as 10, and a run of zeros as 11.
        lengths = [0, 0, 2, *[0] * 12, 2, 0, 1]
        bits = "101" + number(0, 10) + number(len(lengths) - 4, 4)
        bits += "".join(number(length, 3) for length in lengths)
        bits += "0" + "11" + number(138 - 11, 7) + "11" + number(117 - 11, 7) + "0"
        bits += {1: "0", 2: "10"}[distance_bits] + "001"
        blocks = int(bits[::-1], 2).to_bytes((len(bits) + 7) // 8, "little")
        chunk = b"IDATx\x9c" + blocks + zlib.adler32(bytes(2)).to_bytes(4, "big")
        plain = encoded(Image.new("L", (1, 1)))
        size, checksum = (n.to_bytes(4, "big") for n in (len(chunk) - 4, zlib.crc32(chunk)))
        return plain[:33] + size + chunk + checksum + plain[-12:]

    assert Image.open(io.BytesIO(png(1))).tobytes() == b"\0"
    assert decode(png(1), None, None)[0].tolist() == [[[0]]] * 3
    with pytest.raises(OSError, match="broken"):
        Image.open(io.BytesIO(png(2))).load()
    assert decode(png(2), None, None) is None


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_16_bit_grey_is_scaled_in_c_and_a_mask_keeps_its_values(tmp_path, mode):
    Image.fromarray(SHORTS).save(path := tmp_path / "a.png")
    flip = fastloader.transforms.RandomHorizontalFlip(1.0)
    loader = fastloader.Loader(ImageList([path], masks=[path], mode=mode, transform=flip))
    ((images, masks),) = loader
    assert np.array_equal(np.atleast_3d(images[0])[:, ::-1, 0], np.round(SHORTS / 257))
    assert np.array_equal(masks[0, :, ::-1], SHORTS)
    assert loader.stats().decoded["png"] == 2
    region = _core.decode(path.read_bytes(), "labels", False, (3, 5, 70, 9), 1, None)[0]
    assert np.array_equal(region[0], SHORTS[5:14, 3:73])


@pytest.mark.parametrize("lossless", [False, True])
def test_a_webp_crop_that_stops_early_has_pillows_pixels(large, store, lossless):
    image = Image.open(io.BytesIO(large)).crop((0, 0, 203, 201))
    data = encoded(image, "WEBP", lossless=lossless, quality=98, method=0)
    assert len(data) > 8 << 10
    expected, rng = np.asarray(Image.open(io.BytesIO(data))).transpose(2, 0, 1), random.Random(0)
    for bottom in range(1, 202):
        x, y = rng.randrange(200), rng.randrange(bottom)
        pixels, _ = decode(data, (x, y, 3, bottom - y), store)
        assert np.array_equal(pixels, expected[:, y:bottom, x : x + 3])
