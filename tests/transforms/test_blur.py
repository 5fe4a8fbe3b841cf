import random

import numpy as np
import pytest
import torch
from distributions import drawn_steps, same_distribution, values_of
from helpers import difference_from_original, photograph, run_natively, seed_all
from PIL import Image, ImageFilter
from torchvision import transforms as v1
from torchvision.transforms import v2

import fastloader
from fastloader import transforms as ours
from fastloader.transforms import _replay

LIBRARIES = {"v1": (v1, v1), "v2": (v2, v2), "ours": (ours, v2)}


def random_image(rng, least_width=1, least_height=1):
    most = rng.choice([3, 70])
    width, height = (least + int(rng.integers(most)) for least in (least_width, least_height))
    mode = rng.choice(["RGB", "L"])
    if rng.integers(2):
        return photograph(width, height, rng.integers(99), mode)
    return Image.fromarray(rng.integers(0, 2, (height, width, 3), np.uint8) * 255).convert(mode)


def surrounded(library, blur, seed, image):
    """Every other one has pending work before the blur, and needs only a part of it."""
    if seed % 2:
        return blur
    flips = library.RandomHorizontalFlip(), library.RandomVerticalFlip()
    return library.Compose([*flips, blur, library.RandomCrop(max(min(image.size) // 3, 1))])


@pytest.mark.parametrize("family", LIBRARIES)
@pytest.mark.parametrize(("kind", "tolerance"), [("PIL", 1), ("uint8", 1), ("float32", 5e-6)])
def test_gaussian_blur_follows_the_original(family, kind, tolerance, cpu_level):
    for seed in range(24):
        rng = np.random.default_rng([seed, len(cpu_level)])
        size = rng.choice([1, 3, 5, 9, 23, 41], 2).tolist()
        sigma = [(0.1, 2.0), (0.1, 2.0), 0.7, (3, 30)][rng.integers(4)]
        image = random_image(rng, size[0] // 2 + 1, size[1] // 2 + 1)
        tested, original = (
            surrounded(lib, lib.GaussianBlur(size, sigma), seed, image) for lib in LIBRARIES[family]
        )
        if kind != "PIL":
            image = v2.functional.pil_to_tensor(image)
            image = image / 255 if kind == "float32" else image
        assert difference_from_original(tested, image, seed, original) <= tolerance, seed


@pytest.mark.parametrize("sigma", [0.2, 0.41, 1.0, 1.45, 2.0])
def test_gaussian_blur_seldom_rounds_the_other_way(sigma):
    image, blur = photograph(200, 200), v2.GaussianBlur(23, sigma)
    assert np.mean(np.asarray(run_natively(blur, image)) != np.asarray(blur(image))) < 1e-3


def test_a_kernel_too_large_to_reflect_raises_as_in_torchvision():
    image = photograph(11, 40)
    with pytest.raises(RuntimeError, match="Padding size"):
        v2.GaussianBlur(23)(image)
    with pytest.raises(ValueError, match=r"23x23 blur kernel .* 11x40 image"):
        ours.GaussianBlur(23)(image)


def dinos_blur(low, high):
    return lambda image: image.filter(ImageFilter.GaussianBlur(random.uniform(low, high)))


def test_pillows_blur_bit_for_bit(cpu_level):
    ranges = [(0.1, 2.0), (0.1, 2.0), (0, 0.1), (2, 8), (8, 20), (0, 0), (2, 2), (2**0.5,) * 2]
    for seed in range(200):
        rng = np.random.default_rng([seed, len(cpu_level)])
        radius, image = ranges[rng.integers(len(ranges))], random_image(rng)
        tested = surrounded(ours, ours.PILGaussianBlur(radius), seed, image)
        original = surrounded(v2, dinos_blur(*radius), seed, image)
        assert difference_from_original(tested, image, seed, original) == 0, seed


@pytest.mark.parametrize(("mode", "radius"), [("RGBA", 1.5), ("RGB", 25)])
def test_pillow_blurs_what_is_not_native(mode, radius):
    image = photograph(30, 20, mode=mode)
    expected = image.filter(ImageFilter.GaussianBlur(radius))
    assert ours.PILGaussianBlur(radius)(image) == expected
    assert ours.PILGaussianBlur(radius)(image, "target") == (expected, "target")


def test_pillows_blur_takes_no_tensor():
    with pytest.raises(TypeError, match="move it before the conversion"):
        ours.PILGaussianBlur()(torch.zeros(3, 9, 9, dtype=torch.uint8))


@pytest.mark.parametrize("with_torchvision", [True, False])
@pytest.mark.parametrize(
    ("blur", "tolerance"), [(ours.GaussianBlur((5, 9)), 1), (ours.PILGaussianBlur(), 0)]
)
def test_verify_covers_the_blurs(folder, blur, tolerance, with_torchvision, monkeypatch):
    monkeypatch.setattr(_replay, "has_torchvision", lambda: with_torchvision)
    dataset = fastloader.datasets.ImageFolder(folder, ours.Compose([blur, ours.CenterCrop(48)]))
    verification = fastloader.Loader(dataset, batch_size=4, native=True, seed=0).verify()
    assert verification.samples > 0 and verification.max_difference <= tolerance


@pytest.mark.parametrize(("bounds", "same"), [((0.1, 2.0), True), ((0.1, 2.3), False)])
def test_a_loader_draws_the_originals_widths(bounds, same):
    seed_all(0)
    sigmas = [v1.GaussianBlur.get_params(0.1, 2.0) for _ in range(2000)]
    samples = drawn_steps(ours.GaussianBlur(23, bounds))
    assert same_distribution(values_of(samples, "gaussian_blur", "sigma"), sigmas) == same
    radii = [random.uniform(0.1, 2.0) for _ in range(2000)]
    samples = drawn_steps(ours.PILGaussianBlur(bounds))
    assert same_distribution(values_of(samples, "pillow_blur", "radius"), radii) == same


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("GaussianBlur", (4,), "odd"),
        ("GaussianBlur", (3, 0), "sigma"),
        ("GaussianBlur", (3, (2, 1)), "sigma"),
        ("PILGaussianBlur", (-1,), "radius"),
    ],
)
def test_wrong_arguments_raise_when_built(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(ours, name)(*arguments)
