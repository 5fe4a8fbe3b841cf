"""RandAugment, TrivialAugmentWide, AutoAugment and AugMix."""

import pickle

import numpy as np
import pytest
import torch
from distributions import drawn_steps, same_distribution, same_frequencies, values_of
from helpers import (
    MEAN,
    STD,
    difference_from_original,
    photograph,
    rounding_as,
    run_natively,
    run_python,
    seed_all,
    why_not_native,
)
from policy_helpers import any_image, check_native, difference_with_twisters
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from fastloader import Loader, datasets
from fastloader import transforms as ours
from fastloader._adapters.torchvision.policies import read_space
from fastloader.transforms._lowering import Builder, Family, ImageType, SampleSpec
from fastloader.transforms._policies import _learned, _spaces

libraries = pytest.mark.parametrize("library", [v1, v2, ours], ids=["v1", "v2", "ours"])
kinds = pytest.mark.parametrize("on_tensor", [False, True], ids=["PIL", "tensor"])
NAMES = ["RandAugment", "TrivialAugmentWide", "AutoAugment", "AugMix"]
Mode = v1.InterpolationMode


def any_arguments(name, seed, image):
    rng = np.random.default_rng([seed, 1])
    on_tensor = torch.is_tensor(image)
    modes = [Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC][: 2 if on_tensor or name == "AugMix" else 3]
    channels = v2.functional.get_dimensions(image)[0]
    fills = [None, 0, 77, [200, 10, 90][:channels]]
    bins = int(rng.choice([31, 31, 2, 9, 10, 64]))
    own = {
        "RandAugment": {
            "num_ops": int(rng.integers(4)),
            "magnitude": int(rng.integers(bins)),
            "num_magnitude_bins": bins,
        },
        "TrivialAugmentWide": {"num_magnitude_bins": bins},
        "AutoAugment": {"policy": rng.choice(list(v1.AutoAugmentPolicy))},
        "AugMix": {
            "severity": int(rng.integers(1, 11)),
            "mixture_width": int(rng.choice([1, 2, 3, 3, 15])),
            "chain_depth": int(rng.choice([-1, -1, 2])),
            "alpha": float(rng.choice([1, 1, 0.3, 2.5])),
            "all_ops": bool(rng.integers(2)),
        },
    }[name]
    return {**own, "interpolation": rng.choice(modes), "fill": fills[rng.integers(len(fills))]}


def difference(library, name, seed, on_tensor):
    image = any_image(seed, on_tensor)
    arguments = any_arguments(name, seed, image)

    def pipeline(module):
        steps = [getattr(module, name)(**arguments)]
        if seed % 4 == 0:  # work is pending before it, and only a part is wanted after it
            steps = [module.RandomHorizontalFlip(1), *steps, module.RandomCrop(7)]
        return module.Compose(steps)

    is_keyed = name == "AugMix" and library is ours
    compare = difference_with_twisters if is_keyed else difference_from_original
    original = pipeline(v2 if library is ours else library)
    with rounding_as(library):
        return compare(pipeline(library), image, seed, original)


@kinds
@libraries
@pytest.mark.parametrize("name", NAMES)
def test_one_seed_gives_the_originals_pixels(name, library, on_tensor):
    for seed in range(16 if name == "AugMix" else 80):
        assert difference(library, name, seed, on_tensor) == 0, seed


def test_every_instruction_level_mixes_alike(cpu_level):
    for seed in range(100, 112):
        assert difference(ours, "AugMix", seed, on_tensor=False) == 0, seed


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (1, 9), (3, 3)])
@pytest.mark.parametrize("library", [v1, v2])
def test_tiny_images(library, size):
    for seed in range(20):
        assert difference_from_original(library.RandAugment(3), photograph(*size), seed) == 0


@pytest.mark.parametrize(
    ("design", "original"),
    [
        (_spaces.RAND, v2.RandAugment()),
        (_spaces.WIDE, v2.TrivialAugmentWide()),
        (_spaces.AUTO, v2.AutoAugment()),
        (_spaces.FULL_MIX, v2.AugMix()),
        (_spaces.PARTIAL_MIX, v2.AugMix(all_ops=False)),
    ],
)
def test_our_magnitudes_are_torchvisions(design, original):
    builder = Builder(SampleSpec(ImageType.PIL, 3))
    builder.family = Family.V2
    for bins in range(2, 100):
        held = read_space(builder, original, design, bins)
        designed = _spaces.standard_space(design, bins)
        assert _spaces.space_rows(designed, bins) == _spaces.space_rows(held, bins), bins


@pytest.mark.parametrize("policy", ours.AutoAugmentPolicy)
def test_our_learned_policies_are_torchvisions(policy):
    assert (
        _learned.learned_pairs(policy)
        == v2.AutoAugment(v2.AutoAugmentPolicy[policy.name])._policies
    )


def test_a_narrowed_space_and_a_changed_policy_are_followed():
    narrowed = v2.RandAugment()
    space = narrowed._AUGMENTATION_SPACE
    narrowed._AUGMENTATION_SPACE = {name: space[name] for name in ("Solarize", "TranslateY")}
    narrowed._AUGMENTATION_SPACE["Rotate"] = v2.TrivialAugmentWide._AUGMENTATION_SPACE["Rotate"]
    changed = v1.AutoAugment()
    changed.policies = [(("Rotate", 0.9, 2), ("TranslateX", 0.7, -1))]
    for seed in range(20):
        assert difference_from_original(narrowed, any_image(seed), seed) == 0
        assert difference_from_original(changed, any_image(seed), seed) == 0


def altered(transform, **attributes):
    vars(transform).update(attributes)
    return transform


ROTATION = v2.RandAugment._AUGMENTATION_SPACE["Rotate"][0]


@pytest.mark.parametrize(
    ("transform", "target", "reason"),
    [
        (
            altered(v2.RandAugment(), _AUGMENTATION_SPACE={"Rotate": (lambda *_: None, True)}),
            {},
            "your own function",
        ),
        (
            altered(v2.RandAugment(), _AUGMENTATION_SPACE={"Rotate": (ROTATION, False)}),
            {},
            "Rotate has been altered",
        ),
        (
            altered(v2.RandAugment(), _AUGMENTATION_SPACE={"Posterize": (ROTATION, False)}),
            {},
            "Posterize has been altered",
        ),
        (altered(v1.AutoAugment(), policies=[[("Invert", 1, None)]]), {}, "not of pairs"),
        (v1.RandAugment(magnitude=31), {}, "magnitude must be"),
        (v2.AugMix(mixture_width=16), {}, "more than 15 chains"),
        (v2.AugMix(interpolation=Mode.BICUBIC), {}, "bicubic"),
        (v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.AugMix()]), {}, "float32"),
        (v2.RandAugment(), {"has_mask": True}, "no mask or boxes"),
        (ours.AugMix(), {"has_boxes": True}, "no mask or boxes"),
    ],
)
def test_refusals(transform, target, reason):
    assert reason in why_not_native(transform, **target)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandAugment", {"num_ops": -1}),
        ("RandAugment", {"magnitude": 31}),
        ("RandAugment", {"magnitude": 9.5}),
        ("RandAugment", {"interpolation": "lanczos"}),
        ("TrivialAugmentWide", {"num_magnitude_bins": 1}),
        ("TrivialAugmentWide", {"fill": "grey"}),
        ("AutoAugment", {"policy": "mnist"}),
        ("AugMix", {"severity": 11}),
        ("AugMix", {"mixture_width": 0}),
        ("AugMix", {"alpha": 0}),
        ("AugMix", {"interpolation": "bicubic"}),
    ],
)
def test_wrong_arguments_raise_at_once(name, arguments):
    with pytest.raises((ValueError, TypeError), match=f"(?i){next(iter(arguments))}"):
        getattr(ours, name)(**arguments)


@pytest.mark.parametrize("name", NAMES)
def test_what_is_not_native_goes_to_torchvision(name):
    transform = pickle.loads(pickle.dumps(getattr(ours, name)()))
    floats = torch.rand(3, 20, 30)
    seed_all(4)
    result = transform(floats)
    seed_all(4)
    assert torch.equal(result, getattr(v2, name)()(floats))
    with pytest.raises(TypeError, match="Mask"):
        transform(photograph(30, 20), tv_tensors.Mask(torch.zeros(20, 30)))


def test_they_need_no_torch():
    run_python("""
        import sys
        import numpy as np
        from fastloader import transforms as T
        image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8)
        for make in T.RandAugment, T.TrivialAugmentWide, T.AutoAugment, T.AugMix, T.RandomErasing:
            assert any((make()(image) != image).any() for _ in range(40))
        assert "torch" not in sys.modules
    """)


def originals_draws(transform, count):
    """The operations, with their magnitudes, that a v2 object applies in `count` calls."""
    draws = []

    def record(image, name, magnitude, **_):
        draws.append((name, magnitude))
        return image

    transform._apply_image_or_video_transform = record
    image = torch.zeros(1, 150, 200, dtype=torch.uint8)
    seed_all(0)
    for _ in range(count):
        transform(image)
    return draws


def arguments_of(samples, step, argument):
    return [args[argument] for steps in samples for name, args in steps if name == step]


@pytest.mark.parametrize(
    ("name", "arguments", "wrong"),
    [
        ("RandAugment", {}, {"magnitude": 10}),
        ("TrivialAugmentWide", {}, {"num_magnitude_bins": 3}),
        ("AutoAugment", {}, {"policy": "svhn"}),
        ("AugMix", {"severity": 6, "mixture_width": 1}, {"severity": 4, "mixture_width": 1}),
    ],
)
def test_a_loader_draws_as_the_original_does(name, arguments, wrong):
    count = 3000
    draws = originals_draws(getattr(v2, name)(**arguments), count)
    angles = [angle for operation, angle in draws if operation == "Rotate" and angle]
    equalizes = sum(operation == "Equalize" for operation, _ in draws)

    def agrees(arguments):
        samples = drawn_steps(getattr(ours, name)(**arguments), count)
        our_equalizes = sum(step == "equalize" for steps in samples for step, _ in steps)
        our_angles = [angle for angle in arguments_of(samples, "rotate", "angle") if angle]
        is_as_often = abs(our_equalizes - equalizes) < 4 * (our_equalizes + equalizes) ** 0.5
        return is_as_often and same_frequencies(our_angles, angles)

    assert agrees(arguments)
    assert not agrees(wrong)


@pytest.mark.parametrize("alpha", [0.4, 1.0, 3.0])
def test_a_loader_weighs_chains_as_the_original_does(alpha):
    seed_all(0)
    split, shares = (torch._sample_dirichlet(torch.full((2000, n), alpha)) for n in (2, 3))

    def agrees(alpha):
        samples = drawn_steps(ours.AugMix(alpha=alpha, chain_depth=1))
        own, last = (values_of(samples, "weighted_sum", weight) for weight in ("w0", "w3"))
        return same_distribution(own, split[:, 0]) and same_distribution(
            last, shares[:, 2] * split[:, 1]
        )

    assert agrees(alpha)
    assert not agrees(2 * alpha)


def test_aug_mix_repeats_from_torchs_seed():
    results = []
    for seed in 1, 1, 2:
        seed_all(seed)
        results.append(run_natively(v2.AugMix(), photograph(30, 20)).tobytes())
    assert results[0] == results[1] != results[2]


@kinds
@libraries
@pytest.mark.parametrize("name", NAMES)
def test_the_reference_presets_are_native(folder, name, library, on_tensor):
    # v1 resizes tensors in floats, so within one level, which thresholds would then amplify.
    crop = library.RandomCrop if library is v1 and on_tensor else library.RandomResizedCrop
    augment = [
        crop(48),
        library.RandomHorizontalFlip(),
        getattr(library, name)(interpolation=Mode.BILINEAR),
    ]
    to_tensor = [library.PILToTensor()]
    finish = [
        library.ConvertImageDtype(torch.float32),
        library.Normalize(MEAN, STD),
        library.RandomErasing(0.5),
    ]
    start = to_tensor + augment if on_tensor else augment + to_tensor
    check_native(folder, library.Compose(start + finish))


def test_each_view_gets_a_mix_of_its_own(folder):
    mix = ours.Compose([ours.AugMix(), ours.CenterCrop(30)])
    views = ours.Compose([ours.Resize((40, 300)), ours.MultiView([mix, ours.Identity(), mix])])
    with Loader(datasets.ImageFolder(folder, views), batch_size=4, native=True) as loader:
        assert loader.verify().max_difference == 0
        (first, _, second), _ = next(iter(loader))
    assert (first != second).any()
