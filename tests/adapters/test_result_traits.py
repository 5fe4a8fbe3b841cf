"""What a native transform's result has besides its pixels is what the original's has."""

import numpy as np
import pytest
import timm.data.auto_augment as timm_policies
import timm.data.transforms as timm_transforms
import torch
import torchvision
import torchvision.transforms as v1
import user_datasets as user
from helpers import assert_same, photograph, seed_all
from test_mixed_route import in_a_worker
from timm.data.random_erasing import RandomErasing as TimmErasing
from torch.utils import data
from torchvision.transforms import v2

import fastloader
from fastloader.transforms import native

STEPS = {
    "resize": lambda T: T.Resize((21, 23)),
    "resized crop": lambda T: T.RandomResizedCrop(20, scale=(0.2, 0.3)),
    "crop": lambda T: T.CenterCrop(20),
    "crop and resize": lambda T: T.Compose([T.CenterCrop(20), T.Resize(9)]),
    "padded crop": lambda T: T.RandomCrop(20, padding=2),
    "pad": lambda T: T.Pad(2, padding_mode="reflect"),
    "flip": lambda T: T.RandomVerticalFlip(1),
    "brightness": lambda T: T.ColorJitter(brightness=0.3),
    "contrast": lambda T: T.ColorJitter(contrast=0.3),
    "saturation": lambda T: T.ColorJitter(saturation=0.3),
    "hue": lambda T: T.ColorJitter(hue=0.3),
    "grey": lambda T: T.Grayscale(),
    "three greys": lambda T: T.Grayscale(3),
    "invert": lambda T: T.RandomInvert(1),
    "posterize": lambda T: T.RandomPosterize(3, 1),
    "solarize": lambda T: T.RandomSolarize(99, 1),
    "sharpness": lambda T: T.RandomAdjustSharpness(2, 1),
    "autocontrast": lambda T: T.RandomAutocontrast(1),
    "equalize": lambda T: T.RandomEqualize(1),
    "rotation": lambda T: T.RandomRotation(30),
    "affine": lambda T: T.RandomAffine(30),
    "perspective": lambda T: T.RandomPerspective(p=1),
    "blur": lambda T: T.GaussianBlur(3),
    "five crops": lambda T: T.FiveCrop(9),
}
DRAWN = {
    "sometimes": lambda: v1.RandomApply([v1.ColorJitter(0.3)]),
    "sometimes grey": lambda: v2.RandomGrayscale(0.5),
    "policy": lambda: v1.TrivialAugmentWide(),
    "v2's policy": lambda: v2.RandAugment(),
    "permutation": lambda: v2.RandomChannelPermutation(),
    "erasing": lambda: v2.RandomErasing(),
    "timm's policy": lambda: timm_policies.rand_augment_transform("rand-m9", {}),
    "timm's AugMix": lambda: timm_policies.augment_and_mix_transform("augmix-m5", {}),
    "timm's crop": lambda: timm_transforms.CenterCropOrPad(50),
}


def both(transform, make_input, seed=0):
    """The views of our result, each with the original's."""
    results = []
    for call in native(transform), transform:
        seed_all(seed)
        result = call(make_input())
        results.append(result if isinstance(result, tuple) else [result])
    return zip(*results, strict=True)


def annotated():
    image = photograph(60, 50)
    image.info.update(dpi=(90, 90), transparency=(9, 99, 199))
    return image


@pytest.mark.parametrize("library", [v1, v2])
@pytest.mark.parametrize("step", STEPS)
def test_info_is_kept_where_pillow_keeps_it(library, step):
    transform = library.Compose([library.Resize(40), STEPS[step](library)])
    for ours, original in both(transform, annotated):
        assert ours.info == original.info


@pytest.mark.filterwarnings("ignore:The transform")
@pytest.mark.parametrize("step", DRAWN)
def test_info_follows_the_draw(step):
    transform = v1.Compose([v1.Resize(40), DRAWN[step]()])
    for seed in range(40):
        for ours, original in both(transform, annotated, seed):
            assert ours.info == original.info, seed


def order_in_memory(tensor):
    """One plane that stands for three allows no view that three planes do not."""
    tensor = tensor.contiguous() if 0 in tensor.stride() else tensor
    return np.argsort(tensor.squeeze().stride()).tolist()


@pytest.mark.parametrize("start", ["PILToTensor", "ToTensor", "planar", "interleaved"])
@pytest.mark.parametrize("library", [v1, v2])
@pytest.mark.parametrize("step", STEPS)
def test_tensors_lie_in_memory_as_the_originals_do(library, step, start):
    image, first = photograph(60, 50), [library.RandomInvert(1)]
    if start in ("planar", "interleaved"):
        image = v1.PILToTensor()(image)
        image = image.contiguous() if start == "planar" else image
    elif start == "ToTensor" and step in ("posterize", "solarize", "equalize"):
        return  # they take no floats
    else:
        first.append(getattr(v1, start)())
    transform = library.Compose([*first, STEPS[step](library)])
    for ours, original in both(transform, lambda: image):
        assert order_in_memory(ours) == order_in_memory(original)
        assert ours.shape == original.shape


@pytest.mark.parametrize("options", [{}, {"worker_mode": "thread"}])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.bfloat16])
def test_interleaved_samples_give_torchs_batches(folder, dtype, options):
    transform = v2.Compose([v2.Resize((19, 23)), v2.ToImage(), v2.ToDtype(dtype, scale=True)])
    dataset = user.Photos(folder, lambda image: transform(image))
    sample = native(transform)(photograph(40, 40))
    assert sample.stride() == transform(photograph(40, 40)).stride() == (1, 69, 3)
    ours = next(iter(fastloader.DataLoader(dataset, 5, num_workers=1, **options)))
    assert_same(ours[0], next(iter(data.DataLoader(dataset, 5, num_workers=1)))[0])


@pytest.mark.parametrize(
    "steps",
    [
        [v1.CenterCrop(20), v1.Normalize([0.5], [2.0], inplace=True), v1.Resize(9)],
        [v1.Resize((50, 60)), v1.RandomErasing(1, inplace=True)],
        [v1.RandomApply([v1.Normalize([0.5], [2.0], inplace=True)], 1), v1.Resize(9)],
        [v2.ToDtype(torch.float32), v2.Normalize([0.5], [2.0], inplace=True), v2.Resize(9)],
    ],
)
def test_inplace_reaches_the_input_through_earlier_steps(steps):
    plain = v1.ToTensor()(photograph(60, 50))
    inputs = [plain.clone(), plain.clone()]
    both(v1.Compose(steps), iter(inputs).__next__)
    assert torch.equal(*inputs) and not torch.equal(inputs[0], plain)


@pytest.mark.parametrize(
    "erase",
    [
        v1.RandomErasing(1, value="random"),
        v2.RandomErasing(1, value="random"),
        TimmErasing(1, mode="pixel", device="cpu"),
    ],
)
def test_small_patches_of_noise_share_torchs_spare_number(erase):
    image, transform = photograph(9, 9, mode="L"), v1.Compose([v1.ToTensor(), erase])
    results = []
    for call in native(transform), transform:
        seed_all(0)
        results.append([(call(image), torch.randn(i % 3)) for i in range(60)])
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("in_worker", [False, True])
def test_another_default_dtype_gives_torchs_samples(folder, dtype, in_worker):
    transform = v1.Compose([v1.RandomResizedCrop(16), v1.RandomHorizontalFlip(), v1.ToTensor()])

    def samples():
        transform(photograph(50, 40))
        torch.set_default_dtype(dtype)
        return [transform(user.open_rgb(folder / "cat/00.jpg")) for _ in range(5)]

    try:
        torch.set_default_dtype(torch.float32 if in_worker else dtype)
        assert_same(in_a_worker(samples), in_a_worker(samples, data.DataLoader))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_a_known_dataset_follows_the_default_dtype(folder, dtype):
    steps = [v1.Resize((9, 9)), v1.ToTensor(), v1.Normalize([0.5], [0.25])]
    dataset = torchvision.datasets.ImageFolder(folder, v1.Compose(steps))
    loader = fastloader.DataLoader(dataset, 8)
    next(iter(loader))
    torch.set_default_dtype(dtype)
    try:
        assert_same(next(iter(loader)), next(iter(data.DataLoader(dataset, 8))))
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_result_can_grow_in_a_worker():
    def grown():
        tensor = v1.Compose([v1.Resize(9), v1.ToTensor()])(photograph(30, 30))
        assert tensor.resize_(4, 9, 9) is tensor
        tensor[3] = 1
        return tensor

    assert_same(in_a_worker(grown), in_a_worker(grown, data.DataLoader))


def test_without_workers_a_closure_keeps_its_own_state(folder):
    state = {"transform": user.training(), "calls": 0}

    def counting(image):
        state["calls"] += 1
        return state["transform"](image)

    list(fastloader.DataLoader(torchvision.datasets.ImageFolder(folder, counting), 8))
    assert state["calls"] == 24


def test_explain_says_that_draws_of_another_dtype_stay_in_python(folder):
    loader = fastloader.DataLoader(user.Photos(folder, v1.RandomResizedCrop(9)), num_workers=1)
    torch.set_default_dtype(torch.float64)
    try:
        assert "in Python: RandomResizedCrop" in str(loader.explain())
    finally:
        torch.set_default_dtype(torch.float32)
