"""The colour transforms give the originals' pixels, from the originals' draws."""

import numpy as np
import pytest
import torch
from helpers import difference_from_original, photograph
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from fastloader import transforms as ours

SEEDS = range(12)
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
