"""What the tests of policies, erasing and pretrained pipelines share."""

from dataclasses import replace

import numpy as np
from helpers import largest_difference, photograph, seed_all
from torchvision.datasets import ImageFolder
from torchvision.transforms.v2.functional import pil_to_tensor

import fastloader
from fastloader.transforms._apply import Compiled, read_input
from fastloader.transforms._lowering import lower

ROUNDING = 2e-6  # of normalised floats


def any_image(seed, on_tensor=False, modes=("RGB", "RGB", "L"), least=8):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(least, 90, 2)
    image = photograph(width, height, seed, modes[seed % len(modes)])
    return pil_to_tensor(image) if on_tensor else image


def difference_with_twisters(transform, image, seed, original=None):
    """For a transform of ours that draws from a key. Given twisters, it draws as the original."""
    given = read_input(image)
    source = given.spec
    program = replace(lower(transform, source), inexact="")
    seed_all(seed)
    ours = Compiled(program)(given)
    seed_all(seed)
    return largest_difference(ours, (original or transform)(image))


def check_native(folder, transform, tolerance=ROUNDING):
    """A DataLoader takes the native route, verifies, and gives batches like the original's."""
    dataset = ImageFolder(folder, transform)
    with fastloader.DataLoader(dataset, batch_size=8, num_workers=2, seed=3) as loader:
        assert loader.explain().route == "native", loader.explain().reasons
        verification = loader.verify()
        assert verification.samples > 0
        assert verification.max_difference <= tolerance, verification
        images, _ = next(iter(loader))
    expected = dataset[0][0]
    assert (images.shape[1:], images.dtype) == (expected.shape, expected.dtype)
    return images
