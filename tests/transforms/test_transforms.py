"""Crops, flips, padding, conversions and containers against torchvision, from the same seed."""

import copy
import inspect
import pickle
import random

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from distributions import drawn_steps, same_distribution, same_frequencies, values_of
from helpers import (
    MEAN,
    STD,
    assert_same,
    difference_from_original,
    photograph,
    run_natively,
    seed_all,
    why_not_native,
)
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import fastloader
from fastloader import transforms as ours
from fastloader.datasets import ImageFolder
from fastloader.transforms._generators import knows_torchs_multinomial

MODES = ("constant", "edge", "reflect", "symmetric")


def padding(rng):
    return rng.choice([rng.randint(1, 7), [rng.randint(0, 7) for _ in range(rng.choice([2, 4]))]])


def size(rng, most=50):
    return rng.choice([rng.randint(2, most), (rng.randint(2, most), rng.randint(2, most))])


def simple(T, rng):
    return rng.choice(
        [
            lambda: T.CenterCrop(size(rng)),
            lambda: T.RandomHorizontalFlip(rng.random()),
            lambda: T.RandomVerticalFlip(),
            lambda: T.Pad(padding(rng), rng.randint(0, 255), rng.choice(MODES)),
            lambda: T.RandomCrop(
                size(rng), rng.choice([None, padding(rng)]), True, 77, rng.choice(MODES)
            ),
            lambda: T.RandomCrop(size(rng, 12)),
            lambda: T.RandomResizedCrop(
                size(rng), (rng.uniform(0.05, 1), 1.2), (0.4, rng.uniform(0.5, 3))
            ),
            lambda: T.Resize(size(rng), rng.choice([0, 2, 3])),
        ]
    )()


def nested(T, rng, may_choose):
    def some():
        return [simple(T, rng) for _ in range(rng.randint(1, 3))]

    makers = [
        lambda: T.RandomApply(some(), 0.6),
        lambda: T.RandomOrder(some()),
        lambda: T.Compose(some()),
    ]
    if may_choose:
        makers.append(lambda: T.RandomChoice([simple(T, rng), simple(T, rng)], [1, 3]))
    return T.Compose([*some(), rng.choice(makers)()])


@pytest.mark.parametrize("T", [v1, v2, ours], ids=["v1", "v2", "ours"])
@pytest.mark.parametrize("kind", ["pil", "uint8", "float32"])
def test_random_pipelines(T, kind, cpu_level):
    compared = 0
    for seed in range(120):
        rng = random.Random(seed)
        image = photograph(rng.randint(4, 80), rng.randint(4, 80), seed, rng.choice(["RGB", "L"]))
        image = {"pil": v2.Identity(), "uint8": v1.PILToTensor(), "float32": v1.ToTensor()}[kind](
            image
        )
        libraries = T, v2 if T is ours else T
        may_choose = T is v1 or (T is v2 and knows_torchs_multinomial())
        transform, original = (nested(L, random.Random(seed), may_choose) for L in libraries)
        try:
            seed_all(seed)
            original(image)
        except (ValueError, RuntimeError, IndexError):
            seed_all(seed)
            with pytest.raises(ValueError):
                run_natively(transform, image)
            continue
        # v1 resizes bytes as floats and rounds them, as v2 may without AVX2. Two steps can add up.
        in_floats = T is v1 or not torch.backends.cpu.get_cpu_capability().startswith("AVX")
        tolerance = 1e-4 if kind == "float32" else 2 if kind == "uint8" and in_floats else 0
        assert difference_from_original(transform, image, seed, original) <= tolerance, transform
        compared += 1
    assert compared > 70


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "steps",
    [
        lambda T, t: [T.ToTensor(), T.ConvertImageDtype(t)],
        lambda T, t: [
            T.PILToTensor(),
            T.ConvertImageDtype(t),
            T.Pad(2, 1),
            T.RandomHorizontalFlip(1),
        ],
        lambda T, t: [v2.ToImage(), v2.ToDtype(t), v2.ToPureTensor()],
        lambda T, t: [v2.ToImage(), v2.ToDtype(t, True), v2.ToDtype(torch.uint8, True)],
        lambda T, t: [v2.ToImage(), v2.ToDtype({tv_tensors.Image: t, "others": None}, True)],
    ],
)
def test_conversions_equal_torchvisions_to_the_bit(steps, dtype, cpu_level):
    every_level = Image.fromarray(
        np.arange(768, dtype=np.uint8).reshape(3, 16, 16).transpose(1, 2, 0)
    )
    for T in v1, v2:
        transforms = steps(T, dtype)
        if T.Compose(transforms)(every_level).is_floating_point():
            transforms.append(T.Normalize(MEAN, STD))
        assert difference_from_original(v1.Compose(transforms), every_level) == 0


@pytest.mark.parametrize("T", [v1, v2, ours], ids=["v1", "v2", "ours"])
def test_five_and_ten_crops(T):
    original = v2 if T is ours else T
    for seed, make in enumerate(
        [lambda L: L.FiveCrop((9, 14)), lambda L: L.TenCrop(8), lambda L: L.TenCrop(8, True)]
    ):
        assert (
            difference_from_original(make(T), photograph(20, 17, seed), original=make(original))
            == 0
        )
    with pytest.raises(ValueError, match="bigger than input"):
        run_natively(T.FiveCrop(30), photograph(20, 17))


def test_later_steps_apply_to_each_crop_and_batch_as_in_torch(folder):
    steps = [
        v2.Resize(40),
        v2.TenCrop(32),
        v2.ToImage(),
        v2.ToDtype(torch.float32, True),
        v2.Normalize(MEAN, STD),
    ]
    dataset = ImageFolder(folder, v2.Compose(steps))
    batch = next(iter(fastloader.DataLoader(dataset, 3, native=True)))
    assert_same(batch, next(iter(torch.utils.data.DataLoader(dataset, 3))))
    assert "every one of several crops" in why_not_native(v1.FiveCrop(4), v1.ToTensor())


def test_simclr_and_dino_views_come_from_one_decode(folder):
    def view(size, blur):
        jitter = v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
        geometry = [v2.RandomResizedCrop(size), v2.RandomHorizontalFlip()]
        colours = [
            jitter,
            v2.RandomGrayscale(0.2),
            ours.RandomApply([blur]),
            v2.RandomSolarize(128, 0.2),
        ]
        return v2.Compose([*geometry, *colours, v2.PILToTensor()])

    large, small = view(32, ours.PILGaussianBlur()), view(16, ours.PILGaussianBlur())
    dataset = ImageFolder(folder, ours.MultiView([large, large, small]))
    loader = fastloader.DataLoader(dataset, 24, num_workers=2, native=True)
    ((views, _),) = loader
    assert [tuple(v.shape[1:]) for v in views] == [tuple(v.shape) for v in dataset[0][0]]
    assert not any(map(torch.equal, views[0], views[1]))
    assert sum(loader.stats().decoded.values()) == 24
    assert loader.verify(48).max_difference == 0


def test_crop_parameters_follow_torchvisions_distributions():
    image = torch.empty(3, 150, 200)
    torch.manual_seed(0)
    cases = [
        (
            v1.RandomResizedCrop.get_params,
            ((0.08, 1), (3 / 4, 4 / 3)),
            ours.RandomResizedCrop(9),
            ours.RandomResizedCrop(9, (0.2, 1)),
        ),
        (v1.RandomCrop.get_params, ((100, 100),), ours.RandomCrop(100), ours.RandomCrop(110)),
    ]
    for get_params, arguments, right, wrong in cases:
        expected = np.array([get_params(image, *arguments) for _ in range(2000)]).T
        for transform, matches in (right, True), (wrong, False):
            steps = drawn_steps(transform)
            drawn = [values_of(steps, "crop", name) for name in ("top", "left", "height", "width")]
            assert all(map(same_distribution, drawn, expected)) is matches


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (lambda T, a, b: T.RandomApply([a, b], 0.3), lambda T, a, b: T.RandomApply([a, b], 0.4)),
        (
            lambda T, a, b: T.RandomChoice([a, b], [1, 3]),
            lambda T, a, b: T.RandomChoice([a, b], [1, 2]),
        ),
        (lambda T, a, b: T.RandomOrder([a, b]), lambda T, a, b: T.Compose([a, b])),
        (
            lambda T, a, b: T.Compose([T.RandomApply([a]), T.RandomApply([b])]),
            lambda T, a, b: T.RandomApply([a, b]),
        ),
    ],
)
def test_containers_choose_as_often_as_torchvisions(right, wrong):
    torch.manual_seed(0)
    original = right(v2, lambda log: log + "h", lambda log: log + "v")
    expected = [original("") for _ in range(2000)]

    def drawn(make):
        steps = drawn_steps(make(v2, v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1)))
        return ["".join(name[0] for name, _ in sample) for sample in steps]

    assert same_frequencies(drawn(right), expected)
    assert not same_frequencies(drawn(wrong), expected)


def test_ours_hand_what_c_cannot_do_to_torchvision():
    rgba, batch = photograph(20, 20, mode="RGBA"), torch.rand(2, 3, 20, 20)
    assert ours.Resize(10)(rgba) == v2.Resize(10)(rgba)
    assert torch.equal(ours.Normalize(MEAN, STD)(batch), v2.Normalize(MEAN, STD)(batch))
    image, label = ours.Compose([ours.CenterCrop(4), ours.PILToTensor()])(rgba, 7)
    assert (image.shape, label) == ((4, 4, 4), 7)
    assert ours.ToDtype("float64")(batch[0]).dtype is torch.float64


def test_a_subclass_may_call_ours():
    class Twice(ours.Pad):
        def __call__(self, image):
            return super().__call__(super().__call__(image))

    assert (
        Twice(1)(photograph(5, 5)).size == ours.Compose([Twice(1)])(photograph(5, 5)).size == (9, 9)
    )


@pytest.mark.parametrize("name", sorted(set(ours.__all__) & set(dir(v2))))
def test_our_arguments_are_v2s(name):
    if not issubclass(getattr(v2, name), v2.Transform):
        assert {m.value for m in getattr(ours, name)} == {m.value for m in getattr(v2, name)}
        return

    def defaults(cls):
        values = {
            n: getattr(p.default, "value", p.default)
            for n, p in inspect.signature(cls).parameters.items()
        }
        return [
            (n, str(v).removeprefix("torch."))
            for n, v in values.items()
            if n not in ("labels_getter", "clamping_mode")
        ]

    assert defaults(getattr(ours, name)) == defaults(getattr(v2, name))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ours.Resize(0),
        lambda: ours.Resize((1, 2, 3)),
        lambda: ours.Resize(10, max_size=10),
        lambda: ours.Resize(10, "sharp"),
        lambda: ours.RandomResizedCrop(10, scale=(1, 0.5)),
        lambda: ours.RandomCrop(10, padding_mode="wrap"),
        lambda: ours.Pad((1, 2, 3)),
        lambda: ours.Pad(1, fill="red"),
        lambda: ours.RandomHorizontalFlip(2),
        lambda: ours.Normalize([0], [0]),
        lambda: ours.ToDtype("float23"),
        lambda: ours.Compose([]),
        lambda: ours.RandomChoice([ours.Identity()], [0]),
        lambda: ours.MixUp(alpha=0),
    ],
)
def test_wrong_arguments_raise_when_the_transform_is_built(make):
    with pytest.raises((TypeError, ValueError)):
        make()


def test_ours_print_pickle_and_point_to_torchvision():
    transform = ours.Compose([ours.Resize(8), ours.ToTensor()])
    assert repr(pickle.loads(pickle.dumps(transform))) == repr(copy.deepcopy(transform))
    assert "Resize(size=8" in repr(transform)
    with pytest.raises(AttributeError, match=r"torchvision\.transforms\.v2\.ElasticTransform"):
        _ = ours.ElasticTransform
