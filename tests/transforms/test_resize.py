"""Every dialect of resize against the library that it follows, at every instruction level."""

import functools

import numpy as np
import pytest
import torch
from helpers import ROOT, difference_from_original, photograph, run_natively, run_python
from PIL import Image
from sample_files import write_photographs
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

from fastloader import Loader
from fastloader import transforms as ours
from fastloader.datasets import ImageList
from fastloader.transforms import _resize

pytestmark = pytest.mark.usefixtures("cpu_level")

TENSORFLOW_PYTHON = ROOT / ".venv-tensorflow" / "bin" / "python"
TENSORFLOW_METHODS = {
    "nearest": "nearest",
    "bilinear": "bilinear",
    "bicubic": "bicubic",
    "lanczos": "lanczos3",
}
NEAREST = [Mode.NEAREST, Mode.NEAREST_EXACT]

# (height, width) before and after.
SIZES = [
    ((375, 500), (224, 224)),
    ((90, 70), (224, 224)),
    ((40, 50), (40, 31)),  # one axis unchanged
    ((40, 50), (77, 50)),
    ((64, 30), (20, 8)),  # either side of where Pillow 13 turns to the height first
    ((65, 30), (20, 8)),
    ((1000, 10), (20, 8)),  # the same for Pillow 12.2
    ((1001, 10), (20, 8)),
    ((70, 900), (33, 250)),  # taps too far apart for one shuffle
    ((70, 3000), (5, 7)),  # or for two
    ((60, 225), (60, 224)),  # torch's precision hangs on a weight at the edge
    ((1, 1), (9, 70)),
    ((2, 3), (150, 2)),
    ((300, 2), (1, 65)),
]


@pytest.fixture(scope="module", autouse=True)
def _one_torch_thread():
    """On images this small, torch's threads only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def noise(rng, channels, height, width):
    """CHW. Half the time only 0 and 255, which make filters overshoot."""
    pixels = rng.integers(0, 256, (channels, height, width), dtype=np.uint8)
    return pixels // 128 * 255 if rng.random() < 0.5 else pixels


def cases(count=24):
    """Pixels, and the size to resize them to. Torch mishandles a result one pixel wide."""
    rng = np.random.default_rng(0)
    drawn = np.exp(rng.uniform(np.log(2), np.log(300), (count, 2, 2))).astype(int).tolist()
    for before, after in [*SIZES, *drawn]:
        yield noise(rng, rng.choice([1, 3]), *before), list(after)


def to_pillow(pixels):
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def whole_and_window(library, size, mode, antialias=True):
    """A resize, and one that is computed for a part of its result only."""
    resize = library.Resize(size, mode, antialias=antialias)
    window = [(size[0] + 1) // 2, (size[1] + 2) // 3]
    return resize, library.Compose([resize, library.RandomCrop(window)])


def assert_like_torchvision(library, convert, mode, antialias=True, tolerance=0):
    for seed, (pixels, size) in enumerate(cases()):
        for transform in whole_and_window(library, size, mode, antialias):
            difference = difference_from_original(transform, convert(pixels), seed)
            assert difference <= tolerance, (pixels.shape, transform)


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("mode", list(Mode))
def test_pillow_images_are_exact(library, mode):
    assert_like_torchvision(library, to_pillow, mode)


@pytest.mark.parametrize("mode", [Mode.NEAREST, Mode.BILINEAR, Mode.LANCZOS])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((2, 140_000), (3, 5)),
        ((140_000, 2), (5, 3)),
        ((3, 60_000), (1, 1)),
        ((60_000, 3), (2, 1)),
        ((2, 3), (2, 20_000)),
    ],
)
def test_extreme_ratios_are_exact(mode, before, after):
    image = to_pillow(noise(np.random.default_rng(0), 1, *before))
    assert difference_from_original(v2.Resize(after, mode), image) == 0


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_fractional_box_of_a_draft_is_exact(tmp_path, mode):
    path = tmp_path / "large.jpg"
    photograph(803, 645).save(path)
    with Image.open(path) as image:
        _, box = image.draft("RGB", (100, 80))
        expected = image.resize((50, 40), Image.Resampling[mode.upper()], box)
    transform = ours.Compose([ours.Resize((40, 50), mode), ours.PILToTensor()])
    [(images, _)] = Loader(ImageList([path], [0], transform=transform, draft=True))
    assert box == (0, 0, 803 / 8, 645 / 8)
    assert np.array_equal(images[0].transpose(1, 2, 0), expected)


@pytest.mark.parametrize("convert", [to_pillow, torch.from_numpy])
def test_flipped_source_is_exact(convert):
    for pixels, size in cases(count=5):
        flips = [v2.RandomVerticalFlip(1), v2.RandomHorizontalFlip(1)]
        transform = v2.Compose([*flips, v2.Resize(size, Mode.BICUBIC)])
        assert difference_from_original(transform, convert(pixels)) == 0


on_x86 = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="torch resizes differently on this processor",
)


@on_x86
def test_v2_is_followed_where_it_takes_levels_through_floats(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    monkeypatch.setattr(
        _resize, "_v2_takes_floats", functools.cache(_resize._v2_takes_floats.__wrapped__)
    )
    assert_like_torchvision(v2, torch.from_numpy, Mode.BILINEAR)


@on_x86
@pytest.mark.parametrize(
    ("library", "convert"),
    [(v1, torch.from_numpy), (v2, lambda pixels: torch.from_numpy(pixels) / 255)],
    ids=["levels", "floats"],
)
@pytest.mark.parametrize("mode", [Mode.BILINEAR, Mode.BICUBIC])
def test_antialiasing_in_floats_is_exact(library, convert, mode):
    assert_like_torchvision(library, convert, mode)


@on_x86
@pytest.mark.parametrize(
    ("mode", "antialias"),
    [
        (Mode.BILINEAR, True),
        (Mode.BILINEAR, False),
        (Mode.BICUBIC, True),
        (Mode.BICUBIC, False),
        (Mode.LANCZOS, True),
    ],
)
def test_v2_uint8_tensors_are_exact(mode, antialias):
    assert_like_torchvision(v2, torch.from_numpy, mode, antialias)


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("mode", NEAREST)
def test_nearest_on_tensors_is_exact(library, dtype, mode):
    assert_like_torchvision(library, lambda pixels: torch.from_numpy(pixels).to(dtype), mode)


@pytest.mark.parametrize("height", [2, 130], ids=["small_kernel", "general_kernel"])
@pytest.mark.parametrize("mode", NEAREST)
def test_nearest_breaks_ties_as_torch_does(mode, height):
    """Even to odd widths put an output's centre on the border of two inputs."""
    for before in range(2, 256, 6):
        ramp = torch.arange(before, dtype=torch.uint8).repeat(1, 2, 1)
        for after in range(3, 126, 14):
            transform = v2.Resize((height, after), mode)
            assert torch.equal(run_natively(transform, ramp), transform(ramp)), (before, after)


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("mode", [Mode.BILINEAR, Mode.BICUBIC])
def test_float_tensors_differ_by_rounding(library, mode, antialias):
    assert_like_torchvision(
        library, lambda pixels: torch.from_numpy(pixels) / 255, mode, antialias, tolerance=1e-5
    )


def assert_nearly_equal(pairs, share):
    """No value is more than a level off, and at most `share` of them are off at all."""
    differences = np.concatenate(
        [np.abs(np.asarray(a, int) - np.asarray(b, int)).ravel() for a, b in pairs]
    )
    assert differences.max() <= 1
    assert differences.mean() <= share


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("mode", [Mode.BILINEAR, Mode.BICUBIC])
def test_v1_uint8_tensors_are_nearly_equal(mode, antialias):
    pairs = []
    for pixels, size in cases():
        image, transform = torch.from_numpy(pixels), v1.Resize(size, mode, antialias=antialias)
        pairs.append((run_natively(transform, image).numpy(), transform(image).numpy()))
    assert_nearly_equal(pairs, share=0.002)


@pytest.fixture(scope="module")
def tensorflow_results(tmp_path_factory):
    """By method and case number; HWC."""
    if not TENSORFLOW_PYTHON.exists():
        pytest.skip(f"no TensorFlow in {TENSORFLOW_PYTHON.parents[1]}")
    folder = tmp_path_factory.mktemp("tensorflow")
    images, sizes = zip(*cases(), strict=True)
    np.savez(folder / "cases.npz", *images, sizes=sizes)
    script = """
        import sys
        import numpy as np
        import tensorflow as tf

        cases, results = np.load(sys.argv[1]), {}
        for method in sys.argv[3:]:
            for i, size in enumerate(cases["sizes"].tolist()):
                image = cases[f"arr_{i}"].transpose(1, 2, 0)
                results[f"{method} {i}"] = tf.image.resize(image, size, method, antialias=False)
        np.savez(sys.argv[2], **results)
    """
    paths = folder / "cases.npz", folder / "results.npz"
    run_python(script, *paths, *TENSORFLOW_METHODS.values(), python=TENSORFLOW_PYTHON)
    with np.load(paths[1]) as results:
        return {name: results[name].clip(0, 255).round() for name in results}


# TensorFlow takes its bicubic weights from a table of 1024 positions.
@pytest.mark.parametrize(
    ("mode", "share"), [("nearest", 0), ("bilinear", 0.002), ("bicubic", 0.05), ("lanczos", 0.002)]
)
def test_without_antialiasing_ours_follows_tensorflow(tensorflow_results, mode, share):
    pairs = []
    for i, (pixels, size) in enumerate(cases()):
        resized = run_natively(ours.Resize(size, mode, antialias=False), to_pillow(pixels))
        pairs.append(
            (np.atleast_3d(resized), tensorflow_results[f"{TENSORFLOW_METHODS[mode]} {i}"])
        )
    assert_nearly_equal(pairs, share)


def test_thin_stripes_survive_shrinking():
    stripes = np.zeros((64, 64), np.uint8)
    stripes[:, ::4] = 255
    image = Image.fromarray(stripes)
    assert np.asarray(ours.Resize(16)(image)).tolist() == [[73, *[64] * 14, 46]] * 16
    assert not np.asarray(ours.Resize(16, antialias=False)(image)).any()


def test_evaluation_crop_of_photographs_is_exact(tmp_path):
    paths = write_photographs(tmp_path, 5)
    transform = ours.Compose([ours.Resize(256), ours.CenterCrop(224)])
    original = v2.Compose([v2.Resize(256), v2.CenterCrop(224)])
    for path in paths:
        with Image.open(path) as image:
            assert difference_from_original(transform, image.convert("RGB"), original=original) == 0
