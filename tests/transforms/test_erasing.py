"""RandomErasing: ours, torchvision's and timm's."""

import numpy as np
import pytest
import torch
from distributions import drawn_steps, same_distribution, same_frequencies, values_of
from helpers import (
    MEAN,
    STD,
    difference_from_original,
    photograph,
    run_natively,
    seed_all,
    why_not_native,
)
from policy_helpers import ROUNDING, any_image, check_native
from scipy import stats
from timm.data.random_erasing import RandomErasing as TimmErasing
from torchvision import transforms as v1
from torchvision.transforms import v2

from fastloader import transforms as ours
from fastloader.transforms._lowering import ImageType

libraries = pytest.mark.parametrize("library", [v1, v2, ours], ids=["v1", "v2", "ours"])


@libraries
@pytest.mark.parametrize("value", [0, 7.6, (200, 3, 90), "random"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float16, torch.bfloat16])
def test_one_seed_gives_the_originals_pixels(library, value, dtype):
    rounds = value == "random" and dtype is not torch.uint8
    tolerance = max(ROUNDING, 4 * torch.finfo(dtype).eps) if rounds else 0
    for seed in range(40):
        image = any_image(seed, True, ["RGB"] if isinstance(value, tuple) else ["RGB", "L"], 2)
        shape = [{}, {"scale": (0.6, 1)}, {"scale": (0, 0.01), "ratio": (1, 5)}][seed % 3]

        def pipeline(module, seed=seed, shape=shape):
            steps = [
                module.ConvertImageDtype(dtype),
                module.RandomErasing(0.8, value=value, **shape),
            ]
            if seed % 4 == 0:  # work is pending before it, and only a part is wanted after it
                flips = [module.RandomHorizontalFlip(1), module.RandomVerticalFlip()]
                steps = [*flips, *steps, module.RandomCrop(16, pad_if_needed=True)]
            return module.Compose(steps)

        original = pipeline(v2 if library is ours else library)
        assert difference_from_original(pipeline(library), image, seed, original) <= tolerance, seed


def test_noise_is_torchs_at_every_instruction_level(cpu_level):
    for seed in range(10):
        erasing = v2.RandomErasing(1, value="random")
        assert difference_from_original(erasing, torch.zeros(3, 90, 70), seed) <= ROUNDING


@pytest.mark.parametrize("value", [99, "random"])
def test_v2_takes_pil_images_and_several_crops(value):
    erasing = v2.RandomErasing(1, value=value)
    crops = v2.Compose([v2.FiveCrop(8), erasing])
    for seed in range(10):
        assert difference_from_original(erasing, any_image(seed), seed) == 0
        assert difference_from_original(crops, any_image(seed), seed) == 0


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_the_input_stays_as_it_is(dtype):
    image = torch.ones(3, 20, 20, dtype=dtype)
    assert not ours.RandomErasing(1)(image).all()
    assert image.all()


@pytest.mark.parametrize("mode", ["const", "rand", "pixel"])
@pytest.mark.parametrize("counts", [(1, 1), (1, 3), (2, 2)])
def test_timms_modes(mode, counts):
    erasing = TimmErasing(0.8, mode=mode, min_count=counts[0], max_count=counts[1], device="cpu")
    pipeline = v1.Compose([v1.ToTensor(), erasing])
    for seed in range(30):
        assert difference_from_original(pipeline, any_image(seed, least=40), seed) <= ROUNDING, seed


def patches_of(erasing, count=2000):
    """The top, left, height and width of what the original erases in each call that does."""
    seed_all(0)
    holes = (erasing(torch.ones(1, 60, 80))[0].numpy() == 0 for _ in range(count))
    spans = [(h.any(1), h.any(0)) for h in holes if h.any()]
    return np.array([(y.argmax(), x.argmax(), y.sum(), x.sum()) for y, x in spans])


@pytest.mark.parametrize(
    ("erasing", "wrong"),
    [
        (v1.RandomErasing(), v1.RandomErasing(scale=(0.02, 0.2))),
        (v2.RandomErasing(), v2.RandomErasing(ratio=(1, 3.3))),
        (TimmErasing(device="cpu"), TimmErasing(0.4, device="cpu")),
    ],
)
def test_a_loader_draws_as_the_original_does(erasing, wrong):
    patches = patches_of(erasing)

    def agrees(transform):
        samples = drawn_steps(transform, width=80, height=60, kind=ImageType.TENSOR)
        erases = [i < len(patches) for i in range(len(samples))]
        return same_frequencies(map(bool, samples), erases) and all(
            same_distribution(values_of(samples, "erase", name), column)
            for name, column in zip(["top", "left", "height", "width"], patches.T, strict=True)
        )

    assert agrees(erasing)
    assert not agrees(wrong)


@libraries
@pytest.mark.parametrize("value", [0, (0.1, -2, 3), "random"])
def test_it_is_native_after_normalize(folder, library, value):
    steps = [library.RandomResizedCrop(48), library.RandomHorizontalFlip(), v1.ToTensor()]
    steps += [library.Normalize(MEAN, STD), library.RandomErasing(0.9, value=value)]
    check_native(folder, library.Compose(steps))


def test_a_loaders_noise_is_normal_and_new_for_each_sample(folder):
    flatten = ours.Normalize([-1e9], [1e7])  # every level becomes 100
    steps = [ours.Resize((48, 48)), ours.ToTensor(), flatten, ours.RandomErasing(1, value="random")]
    images = check_native(folder, ours.Compose(steps)).numpy()
    noises = [image[image < 50] for image in images]
    assert stats.kstest(np.concatenate(noises), "norm").pvalue > 1e-3
    assert len({noise[0] for noise in noises}) == len(images)


@pytest.mark.parametrize(
    ("transform", "conversion", "reason"),
    [
        (v1.RandomErasing(), v2.Identity, "needs a tensor"),
        (v2.RandomErasing(value=(1, 2)), v2.PILToTensor, "does not match the channels"),
        (v2.RandomErasing(value=-1), v2.PILToTensor, "not from 0 to 255"),
        (TimmErasing(), v2.PILToTensor, "GPU"),
        (TimmErasing(mode="pixel", device="cpu"), v2.PILToTensor, "floats"),
    ],
)
def test_refusals(transform, conversion, reason):
    assert reason in why_not_native(conversion(), transform)


@pytest.mark.parametrize(
    "arguments",
    [{"p": 2}, {"scale": (0.5, 0.1)}, {"scale": (0, 2)}, {"ratio": (0, 1)}, {"value": "noise"}],
)
def test_wrong_arguments_raise_at_once(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        ours.RandomErasing(**arguments)


def test_an_image_too_small_for_any_patch_is_kept():
    image = photograph(1, 1)
    assert run_natively(ours.RandomErasing(1, value=9), image) == image
