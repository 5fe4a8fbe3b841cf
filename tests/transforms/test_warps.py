import itertools

import numpy as np
import pytest
import torch
from distributions import drawn_steps, same_distribution, same_frequencies, values_of
from helpers import (
    difference_from_original,
    photograph,
    rounding_as,
    target_differences,
    why_not_native,
)
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import fastloader
from fastloader import transforms as ours

NEAREST, BILINEAR, BICUBIC = Image.NEAREST, Image.BILINEAR, Image.BICUBIC
NAMES = ["RandomRotation", "RandomAffine", "RandomPerspective"]
LIBRARIES = {"v1": (v1, v1), "v2": (v2, v2), "ours": (ours, v2)}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_arguments(name, rng):
    center = pick(rng, None, None, [int(rng.integers(60)), float(rng.uniform(0, 60))])
    right_angle = 90 * int(rng.integers(-4, 5))
    degrees = pick(rng, 15, 180, 0, (right_angle, right_angle), (45, 45), (-720, 30))
    if name == "RandomRotation":
        return {"degrees": degrees, "expand": pick(rng, False, True), "center": center}
    if name == "RandomPerspective":
        return {"distortion_scale": pick(rng, 0.4, 0.5, 1.0), "p": 0.9}
    return {
        "degrees": pick(rng, 0, degrees),
        "translate": pick(rng, None, (0.3, 0.1), (1, 1)),
        "scale": pick(rng, None, (0.8, 1.2), (0.05, 4), (2, 2)),
        "shear": pick(rng, None, None, 20, (0, 0, -30, 30), (-5, 40, 0, 10)),
        "center": center,
    }


def random_image(name, rng, mode="RGB"):
    # Corners that line up leave torchvision's solver noise for zeros, which then breaks ties.
    least = 60 if name == "RandomPerspective" else pick(rng, 1, 20)
    width, height = rng.integers(least, least + pick(rng, 3, 90), 2)
    return photograph(width, pick(rng, width, height, height), rng.integers(99), mode)


def pipeline(library, name, arguments, seed, size):
    """Every other one has pending work before the warp, and needs only a part of it."""
    warp = getattr(library, name)(**arguments)
    if seed % 2:
        return warp
    flips = library.RandomHorizontalFlip(), library.RandomVerticalFlip()
    return library.Compose([*flips, warp, library.RandomCrop(size, pad_if_needed=True)])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("family", LIBRARIES)
@pytest.mark.parametrize("kind", ["PIL", "uint8", "float32"])
def test_warps_give_the_originals_pixels(name, family, kind, cpu_level):
    for seed in range(40 if kind == "PIL" else 16):
        rng = np.random.default_rng([seed, len(cpu_level)])
        image = random_image(name, rng, pick(rng, "RGB", "RGB", "L"))
        colour = (3, 200.5, 77.7)[: len(image.getbands())]
        arguments = random_arguments(name, rng) | {
            "interpolation": pick(rng, NEAREST, BILINEAR, *[BICUBIC] * (kind == "PIL")),
            "fill": pick(rng, 0, None, 127.6, colour),
        }
        size = max(min(image.size) // 3, 1)
        if kind != "PIL":
            image = v2.functional.pil_to_tensor(image)
            image = image / 255 if kind == "float32" else image
        tested, original = (pipeline(lib, name, arguments, seed, size) for lib in LIBRARIES[family])
        with rounding_as(LIBRARIES[family][0]):
            difference = difference_from_original(tested, image, seed, original)
        # Builds of torch differ in which products grid_sample fuses.
        blends = kind != "PIL" and arguments["interpolation"] == BILINEAR
        assert difference <= blends * (1 if kind == "uint8" else 1e-4), (seed, arguments)


@pytest.mark.parametrize("size", [(40000, 3), (3, 40000)])
def test_images_beyond_pillows_fixed_point(size, cpu_level):
    rng = np.random.default_rng(0)
    image = Image.fromarray(rng.integers(0, 256, size, dtype=np.uint8))
    warp = v2.RandomAffine(0.002, scale=(0.9, 1.1))
    for transform in warp, v2.Compose([warp, v2.CenterCrop(2)]):
        assert difference_from_original(transform, image) == 0


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("library", [v2, ours])
def test_masks_and_boxes_follow_v2(name, library, cpu_level):
    for seed in range(24):
        rng = np.random.default_rng(seed)
        image = random_image(name, rng)
        dtype, classes = pick(rng, (np.uint8, 256), (np.int32, 70000))
        mask = rng.integers(0, classes, (image.height, image.width, 1)).astype(dtype)
        boxes = np.sort(rng.uniform(0, image.size, (5, 2, 2)), 1).reshape(5, 4).astype(np.float32)
        arguments = random_arguments(name, rng) | {
            "interpolation": pick(rng, NEAREST, BILINEAR),
            "fill": {tv_tensors.Mask: pick(rng, 255, -1, None), "others": 9},
        }
        size = max(min(image.size) // 2, 1)
        if arguments.get("expand"):
            image, boxes, arguments["interpolation"] = v2.functional.to_image(image), None, NEAREST
        tested, original = (pipeline(lib, name, arguments, seed, size) for lib in (library, v2))
        with rounding_as(library):
            differences = target_differences(tested, image, mask, boxes, None, seed, original)
        assert differences.pop("boxes", 0) < 1e-3, (seed, arguments)
        assert set(differences.values()) == {0}, (seed, arguments)


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize("library", [v1, v2, ours])
def test_ties_between_pixels_break_as_in_torch(name, library, cpu_level):
    """Each image is large enough to have ties that depend on the BLAS."""
    image = torch.randint(256, (1, 600, 700), dtype=torch.uint8)
    tested, original = (getattr(lib, name)(40) for lib in (library, v1 if library is v1 else v2))
    with rounding_as(library):
        assert [difference_from_original(tested, image, s, original) for s in range(3)] == [0] * 3


@pytest.mark.parametrize(
    ("size", "telling"), [((6, 11), 5.601685523986816), ((4, 17), 9.21898365020752)]
)
def test_torch_leaves_small_grids_unfused(size, telling):
    """At the telling angle, fusing takes one of this size's pixels from a neighbour."""
    image = torch.arange(size[0] * size[1], dtype=torch.uint8).reshape(1, *size)
    for angle, scale in itertools.product([telling, *range(15, 360, 15)], [1, 2, 2**0.5, 0.5**0.5]):
        warp = v2.RandomAffine((angle, angle), scale=(scale, scale))
        assert difference_from_original(warp, image) == 0


def test_a_line_of_pixels_has_no_perspective():
    image = photograph(1, 30)
    assert ours.RandomPerspective(p=1)(image) == image


@pytest.mark.parametrize("library", [v1, v2, ours])
@pytest.mark.parametrize("on_tensor", [False, True])
def test_verify_covers_the_warps(folder, library, on_tensor):
    steps = [
        library.RandomRotation(30, expand=True, fill=(1, 2, 3)),
        library.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), 5, center=(9, 20)),
        library.RandomPerspective(p=1, interpolation=NEAREST if on_tensor else BICUBIC),
        library.CenterCrop(48),
    ]
    steps.insert(0 if on_tensor else len(steps), library.PILToTensor())
    dataset = fastloader.datasets.ImageFolder(folder, library.Compose(steps))
    verification = fastloader.Loader(dataset, batch_size=4, native=True, seed=0).verify()
    assert verification.samples > 0 and verification.max_difference == 0


def test_verify_covers_warped_masks_and_boxes(tmp_path):
    photograph(70, 50).save(tmp_path / "image.png")
    photograph(70, 50, mode="L").save(tmp_path / "mask.png")
    warps = [v2.RandomRotation(30), v2.RandomAffine(9, shear=9), v2.RandomPerspective(p=1)]
    dataset = fastloader.datasets.ImageList(
        [tmp_path / "image.png"] * 4,
        masks=[tmp_path / "mask.png"] * 4,
        boxes=[[[5, 8, 40, 30]]] * 4,
        transform=v2.Compose([*warps, v2.ToImage()]),
    )
    verification = fastloader.Loader(dataset, batch_size=2, native=True, seed=0).verify()
    assert verification.samples > 0 and verification.max_difference < 1e-3


def original_parameters(transform, count=2000):
    torch.manual_seed(0)
    image = torch.empty(3, 150, 200)
    return [transform.make_params([image]) for _ in range(count)]


def test_a_loader_draws_the_originals_angles():
    angles = [drawn["angle"] for drawn in original_parameters(v2.RandomRotation((-10, 30)))]
    for degrees, same in ((-10, 30), True), ((-10, 35), False):
        samples = drawn_steps(ours.RandomRotation(degrees))
        assert same_distribution(values_of(samples, "rotate", "angle"), angles) == same


def test_a_loader_draws_the_originals_affine_maps():
    arguments = 20, (0.1, 0.3), (0.5, 1.5), (-5, 10, 20, 40)
    drawn = original_parameters(v2.RandomAffine(*arguments))
    rows = [(d["angle"], *d["translate"], d["scale"], *d["shear"]) for d in drawn]
    names = ["angle", "translate_x", "translate_y", "scale", "shear_x", "shear_y"]
    wrong = 28, (0.14, 0.2), (0.5, 1.7), (-5, 13, 17, 40)
    for tried, same in (arguments, True), (wrong, False):
        samples = drawn_steps(ours.RandomAffine(*tried))
        for name, values in zip(names, zip(*rows, strict=True), strict=True):
            assert same_distribution(values_of(samples, "affine", name), values) == same, name


def test_a_loader_draws_the_originals_perspectives():
    drawn = original_parameters(v2.RandomPerspective(0.5), 1000)
    coefficients = np.round([d["coefficients"] for d in drawn], 9).T
    for scale, same in (0.5, True), (0.6, False):
        samples = drawn_steps(ours.RandomPerspective(scale, p=0.7))
        verdicts = [
            same_distribution(np.round(values_of(samples, "perspective", name), 9), values)
            for name, values in zip("abcdefgh", coefficients, strict=True)
        ]
        assert all(verdicts) == same
    applied = [bool(steps) for steps in samples]
    assert same_frequencies(applied, np.arange(2000) < 1400)
    assert not same_frequencies(applied, np.arange(2000) < 1200)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("RandomRotation", {"degrees": -1}, "degrees"),
        ("RandomRotation", {"degrees": (5, 1)}, "degrees"),
        ("RandomRotation", {"degrees": 1, "center": (1, 2, 3)}, "center"),
        ("RandomRotation", {"degrees": 1, "interpolation": "lanczos"}, "interpolation"),
        ("RandomAffine", {"degrees": 1, "translate": (0, 2)}, "translate"),
        ("RandomAffine", {"degrees": 1, "scale": (0, 2)}, "scale"),
        ("RandomAffine", {"degrees": 1, "shear": (1, 2, 3)}, "shear"),
        ("RandomPerspective", {"distortion_scale": 1.5}, "distortion_scale"),
        ("RandomPerspective", {"p": 2}, "p must"),
    ],
)
def test_wrong_arguments_raise_when_built(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(ours, name)(**arguments)


def test_what_cannot_be_exact_is_refused():
    assert "bicubic" in why_not_native(v2.ToImage(), v2.RandomRotation(9, BICUBIC))
    to_half = v2.ToDtype(torch.float16, scale=True)
    assert "float16" in why_not_native(v2.ToImage(), to_half, v2.RandomRotation(9))
    expanding = v2.RandomRotation(9, expand=True)
    assert "mask may differ in size" in why_not_native(expanding, has_mask=True)
    assert "another canvas" in why_not_native(expanding, has_boxes=True)
