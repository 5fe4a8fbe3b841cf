"""What timm's create_transform builds."""

import functools
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from distributions import drawn_steps, same_distribution, same_frequencies, values_of
from helpers import difference_from_original, photograph, run_natively, seed_all, why_not_native
from PIL import Image
from policy_helpers import ROUNDING, any_image, check_native
from timm.data import ImageDataset, auto_augment, create_transform
from timm.data import transforms as timm
from timm.data.auto_augment import AugmentOp, rand_augment_transform
from torchvision.transforms import Compose

import fastloader
from fastloader.transforms._lowering import ImageType, SampleSpec, lower

SIZE = (3, 40, 48)
EVALUATION = [
    {"input_size": 40},
    {"input_size": 40, "interpolation": "bicubic", "crop_pct": 0.95},
    {"crop_mode": "center", "interpolation": "lanczos"},
    {"crop_mode": "squash", "crop_pct": 1.0},
    {"crop_mode": "border", "interpolation": "bicubic"},
    {"crop_mode": "border", "crop_pct": 1.15},
    {"crop_border_pixels": 3},
    {"use_prefetcher": True},
    {"normalize": False},
    {"is_training": True, "no_aug": True},
]
POLICIES = [
    "rand-m9",
    "rand-m7-n3-inc1-p0.8",
    "rand-m15-mmax30-mstd101-p1.0",
    "rand-m25-mmax30-inc1",
    "rand-n3-tweights",
    "rand-m5-t3aw",
    "3a",
    "original",
    "originalr",
    "v0",
    "v0r",
    "augmix-m5-w4-d2",
    "augmix-m8-b1",
]
TRAINING = [
    {},
    {"interpolation": "random", "vflip": 0.5, "color_jitter": (0.4, 0.4, 0.4, 0.1)},
    {"color_jitter_prob": 0.5, "grayscale_prob": 0.3, "use_prefetcher": True},
    {"scale": (0.9, 1), "ratio": (2, 3), "color_jitter": None},
    {"train_crop_mode": "rkrc", "interpolation": "random"},
    {"train_crop_mode": "rkrr", "interpolation": "bicubic"},
    {"re_prob": 0.7, "re_mode": "pixel"},
    *({"auto_augment": policy, "interpolation": "random"} for policy in POLICIES),
    {"auto_augment": "rand-m9", "interpolation": "nearest"},
    {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic"},
    {"auto_augment": "rand-m6-n4-mstd3.0-mmax20", "re_prob": 0.25, "re_mode": "pixel"},
    # A random colour takes three of torch's normal numbers, which leaves it a spare one.
    {"auto_augment": "original-mstd0.5", "re_prob": 0.5, "re_mode": "rand", "re_count": 3},
]


def build(options, **more):
    return create_transform(**{"input_size": SIZE, **options, **more})


def colour_image(seed, on_tensor=False):
    return any_image(seed, on_tensor, ["RGB"])


@pytest.mark.parametrize("options", EVALUATION, ids=str)
def test_evaluation_gives_the_originals_values(folder, options):
    transform = build(options)
    for seed in range(15):
        assert difference_from_original(transform, colour_image(seed), seed) == 0, seed
    check_native(folder, transform, tolerance=0)


@pytest.mark.parametrize("options", TRAINING, ids=str)
def test_training_gives_the_originals_values(folder, options):
    transform = build(options, is_training=True)
    assert lower(transform, SampleSpec(ImageType.PIL, 3)).draws_exactly
    for seed in range(20):
        assert difference_from_original(transform, colour_image(seed), seed) <= ROUNDING, seed
    check_native(folder, transform)


def test_noisy_magnitudes_share_pythons_spare_normal_number_with_the_caller():
    transform = build({"auto_augment": "rand-m9-n3-mstd2"}, is_training=True)

    def run(call):
        seed_all(0)
        images = []
        for seed in range(80):  # This passes several renewals of the twisters' words.
            images.append(call(colour_image(seed)))
            if seed % 3 == 0:
                random.gauss(0, 1)
        return torch.stack(images), (random.getstate(), np.random.random())

    ours, theirs = run(functools.partial(run_natively, transform)), run(transform)
    assert torch.equal(ours[0], theirs[0])
    assert ours[1] == theirs[1]


def test_another_global_generator_of_numpys_is_left_to_timm():
    transform, usual = rand_augment_transform("rand-m9-p1"), np.random.get_bit_generator()
    results = []
    try:
        for call in fastloader.transforms.native(transform), transform:
            random.seed(0)
            np.random.set_bit_generator(np.random.PCG64(0))
            results.append([call(colour_image(seed)).tobytes() for seed in range(5)])
    finally:
        np.random.set_bit_generator(usual)
    assert results[0] == results[1]


def test_training_with_torchvisions_blur_is_within_a_level(folder):
    transform = build({"gaussian_blur_prob": 0.7, "use_prefetcher": True}, is_training=True)
    for seed in range(10):
        assert difference_from_original(transform, colour_image(seed), seed) <= 1, seed
    check_native(folder, transform, tolerance=1)


@pytest.mark.parametrize("name", auto_augment.NAME_TO_OP)
def test_each_operation_at_any_magnitude(name):
    for seed in range(30):
        image = any_image(seed)
        hparams = {
            "img_mean": (124, 116, 104)[: len(image.getbands())],
            "translate_const": 20,
            "magnitude_max": [None, 30][seed % 2],
            "magnitude_std": [0, float("inf")][seed % 5 > 1],
        }
        operation = AugmentOp(name, 0.9, seed, hparams)
        assert difference_from_original(operation, image, seed) == 0, seed


@pytest.mark.parametrize("on_tensor", [False, True], ids=["PIL", "tensor"])
@pytest.mark.parametrize(
    "transform",
    [
        timm.RandomResizedCropAndInterpolation((20, 30), interpolation="random"),
        timm.ResizeKeepRatio((30, 40), 0.4, "bicubic", 0.5, random_aspect_prob=0.5),
        timm.CenterCropOrPad((41, 50), fill=9),
        timm.CenterCropOrPad(33, padding_mode="edge"),
        timm.RandomCropOrPad((50, 41), fill=200),
        timm.RandomPad((50, 41), fill=200),
        timm.TrimBorder(3),
        timm.MaybeToTensor(),
        timm.MaybePILToTensor(),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_geometry_and_conversions(transform, on_tensor):
    rounds = on_tensor and hasattr(transform, "interpolation")
    for seed in range(30):
        assert difference_from_original(transform, any_image(seed, on_tensor), seed) <= rounds, seed


def test_to_tensor_does_not_scale():
    assert difference_from_original(timm.ToTensor(torch.float16), photograph(20, 10)) == 0


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (1, 30)])
def test_tiny_images(size):
    transform = build({}, is_training=True)
    for seed in range(20):
        assert difference_from_original(transform, photograph(*size), seed) == 0, seed


def test_a_loader_crops_as_the_original_does():
    seed_all(0)
    crop, image = timm.RandomResizedCropAndInterpolation, Image.new("L", (200, 150))
    expected = np.array([crop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(2000)])
    filters = [random.choice([2, 3]) for _ in expected]

    def agrees(**options):
        samples = drawn_steps(crop(32, **{"interpolation": "random", **options}))
        return same_frequencies(values_of(samples, "resize", "filter"), filters) and all(
            same_distribution(values_of(samples, "crop", name), column)
            for name, column in zip(["top", "left", "height", "width"], expected.T, strict=True)
        )

    assert agrees()
    assert not agrees(scale=(0.2, 1))
    assert not agrees(interpolation="bicubic")


@pytest.mark.parametrize(
    ("policy", "wrong"),
    [
        ("rand-m9-mstd0.5-inc1-n6", "rand-m9-mstd1.0-inc1-n6"),
        ("rand-m9-mstd101-tweights", "rand-m9-mstd101-n3-tweights"),
    ],
)
def test_a_loader_augments_as_the_original_does(policy, wrong):
    original, count = rand_augment_transform(policy), 3000
    for op in original.ops:
        op.aug_fn = lambda calls, *values, name=op.name, **_: [*calls, (name, *values)]
    seed_all(0)
    expected = [[call[1] for call in original([]) if call[0] == "Rotate"] for _ in range(count)]

    def agrees(policy):
        samples = drawn_steps(rand_augment_transform(policy), count)
        angles = [[args["angle"] for name, args in steps if name == "rotate"] for steps in samples]
        return same_frequencies(map(bool, angles), map(bool, expected)) and same_distribution(
            np.abs(np.concatenate(angles)), np.abs(np.concatenate(expected))
        )

    assert agrees(policy)
    assert not agrees(wrong)


def test_a_loader_weighs_chains_as_the_original_does(folder):
    rng = np.random.default_rng(0)
    shares, weights = rng.beta(0.4, 0.4, 2000), rng.dirichlet([0.4] * 3, 2000)[:, 0]

    def agrees(policy):
        samples = drawn_steps(auto_augment.augment_and_mix_transform(policy))
        return same_distribution(
            values_of(samples, "cross_fade", "weight"), shares
        ) and same_distribution(values_of(samples, "weighted_sum", "w0"), weights)

    assert agrees("augmix-a0.4")
    assert not agrees("augmix-a0.7")
    check_native(folder, build({"auto_augment": "augmix-a0.4"}, is_training=True))


def altered(op, **attributes):
    vars(op).update(attributes)
    return op


@pytest.mark.parametrize(
    ("transform", "mode", "reason"),
    [
        (altered(AugmentOp("Invert"), aug_fn=lambda image, **_: image), "RGB", "not timm's own"),
        (altered(AugmentOp("Rotate"), level_fn=lambda *_: (3,)), "RGB", "not timm's own"),
        (altered(AugmentOp("Rotate"), aug_fn=auto_augment.solarize), "RGB", "altered"),
        (auto_augment.RandAugment([timm.TrimBorder(1)]), "RGB", "not an AugmentOp"),
        (rand_augment_transform("rand-n16-tweights"), "RGB", "too few operations"),
        (rand_augment_transform("rand-m9"), "L", "fill does not match"),
        (
            Compose([timm.MaybeToTensor(), rand_augment_transform("rand-m9")]),
            "RGB",
            "PIL images only",
        ),
        (timm.ToNumpy(), "RGB", "ToNumpy"),
    ],
)
def test_refusals(transform, mode, reason):
    assert reason in why_not_native(transform, mode=mode)


def batches(loader):
    return [(images.numpy().tobytes(), labels.tolist()) for images, labels in loader]


@pytest.fixture
def damaged(folder, tmp_path):
    """A dataset in which the last file, and two at the end of a class, cannot be read."""
    dataset = ImageDataset(str(shutil.copytree(folder, tmp_path / "copy")), transform=build({}))
    paths = [Path(path) for path, _ in dataset.reader.samples]
    paths[6].write_bytes(b"not an image")
    paths[7].write_bytes(paths[7].read_bytes()[:-300])
    paths[-1].unlink()
    return dataset


@pytest.mark.parametrize("options", [{"num_workers": 0}, {"num_workers": 2, "cache": "memory"}])
def test_image_dataset_is_native_and_skips_bad_files_as_timm_does(damaged, options, caplog):
    damaged.target_transform = lambda label: label + 10
    dataset = torch.utils.data.Subset(damaged, range(23, 2, -1))
    expected = batches(torch.utils.data.DataLoader(dataset, 5))
    warnings = len(caplog.records)
    with fastloader.DataLoader(dataset, 5, **options) as loader:
        assert loader.explain().route == "native"
        assert batches(loader) == expected
        assert len(caplog.records) == 2 * warnings == 8
        assert batches(loader) == expected


def test_image_dataset_gives_up_after_as_many_bad_files_as_in_timm(damaged):
    damaged._max_retries = 2
    for kind in torch.utils.data.DataLoader, fastloader.DataLoader:
        with pytest.raises(RuntimeError, match="Failed to load 2 consecutive samples"):
            list(kind(damaged, 5))


def test_image_dataset_keeps_torchs_draws_unless_an_argument_asks_for_others(folder):
    transform = build({"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.5}, is_training=True)
    dataset = ImageDataset(str(folder), transform=transform)
    runs = []
    for kind in torch.utils.data.DataLoader, fastloader.DataLoader:
        seed_all(0)
        runs.append(batches(kind(dataset, 8, shuffle=True)))
    assert runs[0] == runs[1]
    for options in {"seed": 0}, {"native": True}:
        assert fastloader.DataLoader(dataset, 8, **options).explain().route == "native"


@pytest.mark.parametrize("options", [{"load_bytes": True}, {"input_img_mode": None}])
def test_image_dataset_that_leaves_files_as_they_are_is_not_native(folder, options):
    dataset = ImageDataset(str(folder), transform=build({}), **options)
    assert "one mode" in " ".join(fastloader.DataLoader(dataset, 8).explain().reasons)
