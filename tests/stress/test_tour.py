"""Every source, operation and option once. Its main use is to run under the sanitizers."""

import cuda_double
import numpy as np
import pytest
from helpers import MEAN, STD
from PIL import Image

import fastloader
from fastloader import Loader, _core
from fastloader import transforms as T
from fastloader.datasets import ImageList

from .epochs import digest, digests, loader_of
from .sources import Sources, training

FILTERS = ["nearest", "bilinear", "bicubic"]
SQUARE = T.Resize((31, 33))
ON_PIXELS = [
    *(T.Resize(23, name) for name in [*FILTERS, "box", "hamming", "lanczos"]),
    *(T.Pad((3, 1, 0, 7), 9, mode) for mode in ["constant", "edge", "reflect", "symmetric"]),
    *(T.RandomRotation(80, name, expand=True) for name in FILTERS[:2]),
    *(T.RandomAffine(30, (0.2, 0.2), (0.5, 2), 20, name) for name in FILTERS[:2]),
    *(T.RandomPerspective(0.6, 1, name) for name in FILTERS[:2]),
    T.AugMix(),
    T.AutoAugment(T.AutoAugmentPolicy.SVHN),
    T.CenterCrop(170),
    T.ColorJitter(0.4, 0.4, 0.4, 0.2),
    T.Compose([T.Grayscale(), T.RGB(), T.Identity()]),
    T.GaussianBlur(7),
    T.PILGaussianBlur(),
    T.RandAugment(4),
    T.RandomAdjustSharpness(2),
    T.RandomApply([T.RandomAutocontrast(), T.RandomEqualize()], 0.9),
    T.RandomChannelPermutation(),
    T.RandomChoice([T.RandomInvert(), T.RandomPosterize(3), T.RandomSolarize(0.5)]),
    T.RandomCrop(150, 2, pad_if_needed=True),
    T.RandomGrayscale(0.5),
    T.RandomOrder([T.RandomHorizontalFlip(), T.RandomVerticalFlip()]),
    T.RandomPhotometricDistort(),
    T.RandomResize(10, 60),
    T.RandomResizedCrop(19),
    T.RandomShortestSize([20, 40], 50),
    T.RandomZoomOut(side_range=(1, 2)),
    T.ScaleJitter((40, 40)),
    T.TrivialAugmentWide(),
]
ENDINGS = [
    T.Compose([T.PILToTensor(), T.RandomErasing(1), T.ConvertImageDtype("float32")]),
    T.Compose([T.ToTensor(), T.Normalize(MEAN, STD), T.RandomErasing(1, value="random")]),
    T.Compose([T.ToImage(), T.ToDtype("float16", scale=True), T.ToPureTensor()]),
    T.Compose([T.ToTensor(), T.Resize(17, "bicubic"), T.GaussianBlur(3)]),
    T.FiveCrop(9),
    T.TenCrop(9),
    T.MultiView([T.RandomResizedCrop(8), T.RandomCrop(5)]),
]
ON_BOXES = T.Compose([T.RandomIoUCrop(), T.ClampBoundingBoxes(), T.SanitizeBoundingBoxes()])
MIXERS = [T.MixUp(num_classes=18), T.CutMix(num_classes=18)]


def assert_same_at_every_cpu_level(make):
    before, found = _core.cpu_level(), []
    try:
        for level, workers in ("c", 0), ("avx2", 2), ("avx512", 1):
            _core.cap_cpu(level)
            found.append(digests(make(num_workers=workers, native=True)))
    finally:
        _core.cap_cpu(before)
    assert found[0] == found[1] == found[2] != []


def test_no_transform_is_left_out():
    def classes_in(transform):
        parts = getattr(transform, "transforms", [])
        return {type(transform).__name__}.union(*map(classes_in, parts))

    used = set().union(*map(classes_in, [*ON_PIXELS, *ENDINGS, ON_BOXES, *MIXERS]))
    assert set(T.__all__) - used == {"AutoAugmentPolicy", "InterpolationMode", "Lambda", "native"}


@pytest.mark.parametrize("step", ON_PIXELS, ids=lambda step: type(step).__name__)
def test_operations(sources, step):
    transform = T.Compose([step, SQUARE])
    for name in "pixels", "masks" if isinstance(step, T.RandomAffine | T.Pad) else "folder":
        assert_same_at_every_cpu_level(
            lambda name=name, **options: loader_of(sources, name, transform, **options)
        )


@pytest.mark.parametrize("ending", ENDINGS, ids=lambda step: type(step).__name__)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_endings(sources, ending, layout):
    transform = T.Compose([SQUARE, ending])
    assert_same_at_every_cpu_level(
        lambda **options: loader_of(sources, "pixels", transform, layout=layout, **options)
    )


def test_boxes(sources):
    assert_same_at_every_cpu_level(lambda **it: loader_of(sources, "boxes", ON_BOXES, **it))


@pytest.mark.parametrize("mixer", MIXERS, ids=lambda mixer: type(mixer).__name__)
def test_mixing(sources, mixer):
    assert_same_at_every_cpu_level(
        lambda **options: loader_of(sources, "tar", batch_transform=mixer, **options)
    )


@pytest.mark.parametrize("name", Sources.ALL)
def test_options_that_change_no_byte(sources, name, slow_storage, tmp_path):
    plain = loader_of(sources, name, num_workers=0, jpeg_index=None)
    expected = [digests(plain) for _ in range(2)]
    choices = [
        {"num_workers": "auto", "prefetch_factor": "auto", "jpeg_index": "memory"},
        {"persistent_workers": True, "output": "dlpack", "jpeg_index": tmp_path},
    ]
    if name in Sources.CACHEABLE:
        choices += [{"cache": "memory"}, {"cache": "memory", "cache_bytes": 50_000}]
        choices += [{"cache": tmp_path, "cache_bytes": 100_000}, {"cache": tmp_path}]
    for options in choices:
        with loader_of(sources, name, **options) as loader:
            assert [digests(loader) for _ in range(2)] == expected, options
            assert loader.stats().samples == 2 * sources.count
            assert loader.fingerprint().manifest == plain.fingerprint().manifest, options
    unordered = loader_of(sources, name, in_order=False)
    assert sorted(digests(unordered)) == sorted(expected[0])


@pytest.mark.parametrize("reading", [{"mode": "L"}, {"exif": True}, {"draft": True}], ids=str)
def test_ways_of_decoding(sources, tmp_path, reading):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.open(sources.paths[0]).save(tmp_path / "turned.jpg", exif=exif)
    dataset = ImageList([*sources.paths[:6], tmp_path / "turned.jpg"], transform=SQUARE, **reading)
    assert_same_at_every_cpu_level(lambda **options: Loader(dataset, 4, **options))


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_bad_files(sources, tmp_path, slow_storage, on_error):
    bad = [tmp_path / "missing.jpg"]
    for path in sources.paths[:6]:
        bad.append(tmp_path / path.name)
        bad[-1].write_bytes(path.read_bytes()[:1500])
    dataset = ImageList([*sources.paths, *bad], transform=training())
    loader = Loader(dataset, 4, True, num_workers=2, on_error=on_error, cache="memory")
    assert len(list(loader)) == len(loader)
    assert sorted(str(error.path) for error in loader.errors) == sorted(map(str, bad))


@pytest.mark.parametrize("name", ["folder", "rows", "python"])
def test_the_gpu(sources, name):
    """The driver is a double."""
    expected = digests(loader_of(sources, name))
    with cuda_double.installed() as double:
        assert digests(loader_of(sources, name, pin_memory=True)) == expected
        with loader_of(sources, name, output="dlpack", device="cuda") as loader:
            read = [list(map(double.read_dlpack, batch)) for batch in loader]
            double.settle()
            assert digests(read) == expected


def test_single_samples(sources):
    for path in sources.paths[:6]:
        image = Image.open(path).convert("RGB")
        expected = image.resize((33, 31), Image.BILINEAR)
        for given in image, fastloader.open_image(path), fastloader.open_image(path.read_bytes()):
            assert digest(np.asarray(given)) == digest(image)
            assert digest(SQUARE(given)) == digest(expected)
