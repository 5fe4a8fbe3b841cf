"""The colour transforms give the originals' pixels, from the originals' draws."""

import inspect

import numpy as np
import pytest
import torch
from distributions import drawn_steps, same_distribution, same_frequencies, values_of
from helpers import MEAN, STD, difference_from_original, photograph, run_natively, why_not_native
from PIL import Image, ImageEnhance, ImageOps
from torchvision import transforms as v1
from torchvision.transforms import v2

from fastloader import Loader
from fastloader import transforms as ours
from fastloader.datasets import ImageFolder
from fastloader.transforms import _replay

SEEDS = range(6)
V2_ONLY = {"RGB", "RandomChannelPermutation", "RandomPhotometricDistort"}


def some_range(rng, low, high):
    return tuple(sorted(rng.uniform(low, high, 2).tolist()))


def factor(rng):
    """Round factors land on whole levels, where the last bit decides."""
    return float(rng.choice([rng.uniform(0, 3), rng.integers(0, 21) / 10]))


def only(name):
    return "ColorJitter", lambda rng, white: {name: (factor(rng),) * 2}


# For each case, a class and a maker of its arguments.
CASES = {
    "brightness": only("brightness"),
    "contrast": only("contrast"),
    "saturation": only("saturation"),
    "hue": ("ColorJitter", lambda rng, white: {"hue": some_range(rng, -0.5, 0.5)}),
    "jitter": (
        "ColorJitter",
        lambda rng, white: {
            "brightness": float(rng.choice([0, 0.4, 1.5])),
            "contrast": some_range(rng, 0, 2),
            "saturation": float(rng.choice([0, 0.8])),
            "hue": float(rng.choice([0, 0.1, 0.5])),
        },
    ),
    "distort": ("RandomPhotometricDistort", lambda rng, white: {"p": rng.uniform(0.4, 1)}),
    "grayscale": ("Grayscale", lambda rng, white: {"num_output_channels": int(rng.choice([1, 3]))}),
    "random_grayscale": ("RandomGrayscale", lambda rng, white: {"p": 0.7}),
    "rgb": ("RGB", lambda rng, white: {}),
    "permutation": ("RandomChannelPermutation", lambda rng, white: {}),
    "invert": ("RandomInvert", lambda rng, white: {"p": 0.7}),
    "autocontrast": ("RandomAutocontrast", lambda rng, white: {"p": 0.9}),
    "equalize": ("RandomEqualize", lambda rng, white: {"p": 0.9}),
    "posterize": (
        "RandomPosterize",
        lambda rng, white: {"bits": int(rng.integers(1, 9)), "p": 0.9},
    ),
    "solarize": (
        "RandomSolarize",
        lambda rng, white: {"threshold": int(rng.integers(0, 511)) / 510 * white, "p": 0.9},
    ),
    "sharpness": (
        "RandomAdjustSharpness",
        lambda rng, white: {"sharpness_factor": factor(rng), "p": 0.9},
    ),
}


def some_image(rng, kind):
    width, height = (int(rng.choice([rng.integers(1, 5), *rng.integers(5, 150, 5)])) for _ in "wh")
    mode = "L" if rng.random() < 0.25 else "RGB"
    pixels = np.asarray(photograph(width, height, int(rng.integers(1000)), mode))
    if rng.random() < 0.5:
        pixels = pixels // int(rng.choice([2, 3, 50, 255])) + np.uint8(rng.integers(100))
    image = Image.fromarray(pixels)
    if kind == "pil":
        return image
    return v1.PILToTensor()(image) if kind == "uint8" else v1.ToTensor()(image)


def among_others(module, transform, size):
    """After a pending mirror and table, upside down, and with only a part of the result wanted."""
    return module.Compose(
        [
            module.RandomHorizontalFlip(),
            module.RandomVerticalFlip(),
            module.RandomInvert(),
            transform,
            module.RandomCrop(size),
        ]
    )


def is_refused(case, module, kind):
    if module is v1 and CASES[case][0] in V2_ONLY:
        return True
    return kind == "float32" and (case == "equalize" or (case == "posterize" and module is v1))


@pytest.mark.parametrize(
    ("case", "kind"),
    [(c, k) for c in CASES for k in ("pil", "uint8", "float32") if not is_refused(c, v2, k)],
)
def test_pixels_and_draws_are_the_originals(case, kind, cpu_level):
    name, make_arguments = CASES[case]
    tolerance = 1e-5 if kind == "float32" else 0
    for seed in SEEDS:
        rng = np.random.default_rng([seed, len(cpu_level)])
        image = some_image(rng, kind)
        arguments = make_arguments(rng, 1 if kind == "float32" else 255)
        size = [int(rng.integers(1, side + 1)) for side in v2.functional.get_size(image)]
        for module, reference in ((v1, v1), (v2, v2), (ours, v2)):
            if is_refused(case, module, kind):
                continue
            transform, original = (getattr(m, name)(**arguments) for m in (module, reference))
            if seed % 2:
                transform = among_others(module, transform, size)
                original = among_others(reference, original, size)
            difference = difference_from_original(transform, image, seed, original)
            assert difference <= tolerance, (seed, module.__name__, arguments)


NAMES = sorted({name for name, _ in CASES.values()})


def colour_cube(step):
    """Every colour whose place among all 2^24 is a multiple of `step`."""
    codes = np.arange(0, 1 << 24, step, dtype="<u4")
    side = int(len(codes) ** 0.5)
    return Image.fromarray(codes[: side * side].view(np.uint8).reshape(side, side, 4)[..., :3])


@pytest.mark.parametrize("arguments", [{"hue": (0.13, 0.13)}, {"saturation": (1.37, 1.37)}])
def test_every_colour_is_pillows(arguments):
    jitter, image = v2.ColorJitter(**arguments), colour_cube(1)
    assert run_natively(jitter, image).tobytes() == jitter(image).tobytes()


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize("arguments", [{"hue": (-0.3, -0.3)}, {"saturation": (0.7, 0.7)}])
def test_colours_of_tensors_are_exact(module, arguments):
    image = v1.PILToTensor()(colour_cube(61))
    assert difference_from_original(module.ColorJitter(**arguments), image) == 0


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_extreme_arguments_are_pillows(mode):
    image = photograph(70, 9, mode=mode)
    pairs = [(ours.RandomPosterize(0, p=1), Image.new(mode, image.size))]
    for threshold in (-1, 0, 0.5, 255, 256, 1e9):
        pairs.append((ours.RandomSolarize(threshold, p=1), ImageOps.solarize(image, threshold)))
    for f in (0, 1, 1.9, 63.7, 300, 1e6):
        pairs += [
            (ours.ColorJitter(brightness=(f, f)), ImageEnhance.Brightness(image).enhance(f)),
            (ours.ColorJitter(contrast=(f, f)), ImageEnhance.Contrast(image).enhance(f)),
            (ours.ColorJitter(saturation=(f, f)), ImageEnhance.Color(image).enhance(f)),
            (ours.RandomAdjustSharpness(f, p=1), ImageEnhance.Sharpness(image).enhance(f)),
        ]
    for transform, expected in pairs:
        assert run_natively(transform, image) == expected, transform


@pytest.mark.parametrize("module", [v1, v2])
def test_floats_beyond_the_unit_range_are_clamped_as_the_originals(module):
    image = v2.Normalize(MEAN, STD)(v1.ToTensor()(photograph(40, 30)))
    for transform in (
        module.ColorJitter(0.4, 0.4, 0.4, 0.1),
        module.RandomAdjustSharpness(1.5, p=1),
        module.RandomAutocontrast(p=1),
        module.RandomSolarize(0.5, p=1),
    ):
        for seed in range(4):
            assert difference_from_original(transform, image, seed) < 1e-4, transform


def all_in_turn():
    return [
        ours.RandomPhotometricDistort(),
        ours.ColorJitter(0.4, 0.4, 0.4, 0.1),
        ours.RandomAdjustSharpness(1.7),
        ours.RandomAutocontrast(),
        ours.RandomSolarize(200),
        ours.RandomEqualize(),
        ours.RandomInvert(),
        ours.RandomPosterize(5),
        ours.RandomGrayscale(0.3),
        ours.RGB(),
    ]


def verified(folder, transforms, mode="RGB"):
    pipeline = ours.Compose([ours.RandomResizedCrop(48), *transforms, ours.RandomCrop(40)])
    with Loader(ImageFolder(folder, pipeline, mode=mode), 8, seed=0, native=True) as loader:
        return loader.verify(24)


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("first", [ours.Identity, ours.PILToTensor])
def test_verify_replays_every_step(folder, first, mode):
    verification = verified(folder, [first(), *all_in_turn()], mode)
    assert (verification.samples, verification.max_difference) == (24, 0)


def test_verify_needs_only_pillow(folder, monkeypatch):
    monkeypatch.setattr(_replay, "has_torchvision", lambda: False)
    verification = verified(folder, [*all_in_turn(), ours.Grayscale()])
    assert (verification.samples, verification.max_difference) == (24, 0)


ADJUSTMENTS = ("brightness", "contrast", "saturation", "hue")


def original_draws(transform):
    torch.manual_seed(0)
    return [transform.make_params([torch.zeros(3, 2, 2)]) for _ in range(2000)]


def amounts_agree(samples, draws, name):
    amounts = values_of(samples, name, "shift" if name == "hue" else "factor", default=-9)
    expected = [draw[f"{name}_factor"] for draw in draws]
    return same_distribution(amounts, [-9 if amount is None else amount for amount in expected])


def names_in(steps):
    return tuple(name for name, _ in steps)


def test_color_jitter_draws_as_torchvision():
    draws = original_draws(v2.ColorJitter(0.4, 0.3, 1.2, 0.1))
    samples = drawn_steps(ours.ColorJitter(0.4, 0.3, 1.2, 0.1))
    wrong = drawn_steps(ours.ColorJitter(0.55, 0.4, 0.9, 0.14))
    for name in ADJUSTMENTS:
        assert amounts_agree(samples, draws, name)
        assert not amounts_agree(wrong, draws, name)
    orders = [tuple(ADJUSTMENTS[i] for i in draw["fn_idx"]) for draw in draws]
    assert same_frequencies(map(names_in, samples), orders)


def test_photometric_distort_draws_as_torchvision():
    def steps_of(draw):
        early = draw["contrast_before"]
        order = ADJUSTMENTS if early else ("brightness", "saturation", "hue", "contrast")
        names = [name for name in order if draw[f"{name}_factor"] is not None]
        return tuple(names + ["permute_channels"] * (draw["channel_permutation"] is not None))

    draws = original_draws(v2.RandomPhotometricDistort())
    samples = drawn_steps(ours.RandomPhotometricDistort())
    wrong = drawn_steps(ours.RandomPhotometricDistort(p=0.6))
    assert all(amounts_agree(samples, draws, name) for name in ADJUSTMENTS)
    assert same_frequencies(map(names_in, samples), map(steps_of, draws))
    assert not same_frequencies(map(names_in, wrong), map(steps_of, draws))


def test_channel_permutation_draws_as_torchvision():
    orders = [tuple(steps[0][1].values()) for steps in drawn_steps(ours.RandomChannelPermutation())]
    draws = original_draws(v2.RandomChannelPermutation())
    assert same_frequencies(orders, [tuple(draw["permutation"].tolist()) for draw in draws])


@pytest.mark.parametrize(
    "case",
    [
        "random_grayscale",
        "invert",
        "autocontrast",
        "equalize",
        "posterize",
        "solarize",
        "sharpness",
    ],
)
def test_applies_with_probability_p(case):
    name, make_arguments = CASES[case]
    arguments = make_arguments(np.random.default_rng(0), 255)
    expected = [1] * 600 + [0] * 1400
    for p, agrees in ((0.3, True), (0.4, False)):
        samples = drawn_steps(getattr(ours, name)(**{**arguments, "p": p}))
        assert same_frequencies(map(len, samples), expected) == agrees


@pytest.mark.parametrize("name", NAMES)
def test_signature_is_torchvisions(name):
    def defaults(cls):
        return [(p.name, p.default) for p in inspect.signature(cls).parameters.values()]

    assert defaults(getattr(ours, name)) == defaults(getattr(v2, name))


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("ColorJitter", "brightness", -0.1),
        ("ColorJitter", "contrast", (1.2, 0.8)),
        ("ColorJitter", "saturation", (1, 2, 3)),
        ("ColorJitter", "hue", 0.6),
        ("RandomPhotometricDistort", "brightness", (-1, 1)),
        ("RandomPhotometricDistort", "p", 2),
        ("Grayscale", "num_output_channels", 2),
        ("RandomPosterize", "bits", 9),
        ("RandomPosterize", "bits", 2.5),
        ("RandomSolarize", "threshold", float("nan")),
        ("RandomAdjustSharpness", "sharpness_factor", -1),
    ],
)
def test_wrong_arguments_raise_when_built(name, argument, value):
    with pytest.raises((TypeError, ValueError), match=argument):
        getattr(ours, name)(**{argument: value})


@pytest.mark.parametrize(
    ("transform", "dtype", "reason"),
    [
        (v2.RandomEqualize(), torch.float32, "move it before the conversion"),
        (v1.RandomPosterize(4), torch.float32, "move it before the conversion"),
        (v2.ColorJitter(0.4), torch.float16, "move it before the conversion"),
        (v2.RandomSolarize(128), torch.float32, "from 0 to 1"),
        (v2.RandomSolarize(256), torch.uint8, "from 0 to 255"),
    ],
)
def test_refusals_say_what_to_change(transform, dtype, reason):
    assert reason in why_not_native(v2.PILToTensor(), v2.ToDtype(dtype, scale=True), transform)


def test_ours_hands_what_is_not_native_to_torchvision():
    image = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    results = []
    for module in (ours, v2):
        torch.manual_seed(0)
        results.append(module.ColorJitter(0.4, hue=0.1)(image))
    assert torch.equal(*results)
