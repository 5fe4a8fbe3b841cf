import random
from collections import namedtuple

import numpy as np
import pytest
import torch
from distributions import same_distribution
from torchvision.transforms import v2

import fastloader
from fastloader import transforms as ours
from fastloader._base.dtypes import DType
from fastloader._order.tickets import Tickets, epoch_key
from fastloader.datasets import ImageFolder
from fastloader.transforms._mixing import recognise_mixer


def dataset(folder, dtype=torch.float32, resize=None):
    steps = [resize or v2.RandomResizedCrop((20, 28)), v2.ToImage(), v2.ToDtype(dtype, scale=True)]
    return ImageFolder(folder, v2.Compose(steps))


def by_torchvision(name, mixing, images, labels):
    """v2's class with the parameters that we drew."""
    height, width = images.shape[2:]
    _, lam, (x, y, w, h) = mixing.for_engine(height, width)
    original = getattr(v2, name)(num_classes=3)
    original.make_params = lambda _: {
        "lam": lam,
        "box": (x, y, x + w, y + h),
        "lam_adjusted": 1 - w * h / (width * height),
    }
    return original(images, labels)


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("layout", [None, "channels_last"])
@pytest.mark.parametrize("size_is_known", [True, False])
def test_workers_mix_as_torchvision_does(folder, name, dtype, layout, size_is_known):
    resize = None if size_is_known else v2.Compose([v2.Resize((30, 40)), v2.Resize(21)])
    options = {"batch_size": 5, "num_workers": 1, "seed": 3, "layout": layout}
    mix = getattr(ours, name)(num_classes=3)
    plain = fastloader.DataLoader(dataset(folder, dtype, resize), **options)
    mixed = fastloader.DataLoader(dataset(folder, dtype, resize), **options, batch_transform=mix)
    assert "in C: batch_transform" in mixed.explain().reasons
    for step, (batch, (images, labels)) in enumerate(zip(plain, mixed, strict=True)):
        key = Tickets(epoch_key(3, 0, 0), 5 * step, [], ()).batch_key()
        mixing = recognise_mixer(mix, DType.FLOAT32)(random.Random(key))
        expected_images, expected_labels = by_torchvision(name, mixing, *batch)
        assert torch.equal(images, expected_images)
        assert torch.equal(labels, expected_labels)


def test_a_choice_of_torchvisions_mixers_runs_on_the_workers(folder):
    def batches(T):
        choice = T.RandomChoice([T.MixUp(alpha=0.5, num_classes=3), T.CutMix(num_classes=3)])
        loader = fastloader.DataLoader(dataset(folder), 4, True, seed=0, batch_transform=choice)
        assert "in C: batch_transform" in loader.explain().reasons
        return list(loader)

    torch.testing.assert_close(batches(v2), batches(ours), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_parameters_follow_torchvisions_distributions(name):
    images, labels = torch.eye(2).reshape(2, 2, 1, 1)[:, :1].expand(2, 3, 30, 40), torch.arange(2)

    def own_shares(transform):
        torch.manual_seed(0)
        results = [transform(images.contiguous(), labels) for _ in range(1500)]
        assert all(abs(x[0].mean() - y[0, 0]) < 1e-5 for x, y in results)
        return [float(y[0, 0]) for _, y in results]

    expected = own_shares(getattr(v2, name)(alpha=0.6, num_classes=2))
    assert same_distribution(own_shares(getattr(ours, name)(alpha=0.6, num_classes=2)), expected)
    assert not same_distribution(own_shares(getattr(ours, name)(alpha=2, num_classes=2)), expected)


def test_mixing_needs_no_framework_and_leaves_its_input_alone():
    images = np.arange(2, dtype=np.float32).reshape(2, 1, 1, 1) * np.ones((2, 8, 8, 3), np.float32)
    mixed, labels = ours.MixUp()(images, np.eye(2))
    assert np.allclose(mixed[:, 0, 0, 0], labels[:, 1])
    assert images[:, 0, 0, 0].tolist() == [0, 1]


def test_a_named_tuple_is_mixed_into_another():
    Batch = namedtuple("Batch", "images labels")
    mixed = ours.CutMix(num_classes=3)(Batch(torch.zeros(2, 3, 8, 8), torch.tensor([0, 2])))
    assert (mixed.images.shape, mixed.labels.shape) == ((2, 3, 8, 8), (2, 3))


@pytest.mark.parametrize(
    ("mix", "dtype", "message"),
    [
        (ours.MixUp(num_classes=3), torch.uint8, "MixUp needs floats"),
        (ours.CutMix(num_classes=2), torch.uint8, "do not fit num_classes=2"),
        (ours.CutMix(), torch.float32, "num_classes=None"),
    ],
)
def test_mistakes_are_explained(folder, mix, dtype, message):
    with pytest.raises(ValueError, match=message):
        list(fastloader.DataLoader(dataset(folder, dtype), 8, batch_transform=mix))


def test_any_other_batch_transform_runs_on_the_consumer(folder):
    loader = fastloader.DataLoader(dataset(folder), 8, batch_transform=lambda x, y: {"y": y + 1})
    assert "thread that iterates" in str(loader.explain())
    assert next(iter(loader))["y"].tolist() == [1] * 8
