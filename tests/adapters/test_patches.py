"""Where a program has patched something whose work C would do, its patch runs."""

import contextlib
import functools
from unittest import mock

import pytest
import timm.data.auto_augment
import timm.data.transforms
import torch
import torchvision
import torchvision.transforms as v1
import user_datasets as user
from helpers import assert_same, photograph, run_python, seed_all
from PIL import Image, ImageOps, JpegImagePlugin
from torch.nn.modules import module as torch_module
from torch.utils import data
from torchvision.transforms import v2

import fastloader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def upside_down(original):
    @functools.wraps(original)
    def patched(*args, **options):
        return ImageOps.flip(original(*args, **options))

    return patched


def flipping(holder, name, wrap=lambda function: function):
    return lambda: mock.patch.object(holder, name, wrap(upside_down(getattr(holder, name))))


def turn_images(module, inputs, output):
    return output.rotate(9) if isinstance(output, Image.Image) else output


def another_reader():
    factory, accept = Image.OPEN["JPEG"]
    return mock.patch.dict(Image.OPEN, JPEG=(upside_down(factory), accept))


def flipping_call():
    call = upside_down(torch.nn.Module.__call__)
    return mock.patch.object(v1.Resize, "__call__", call)


def v1_steps():
    return v1.Compose([v1.Resize((20, 24)), v1.RandomHorizontalFlip(1), v1.PILToTensor()])


def v2_steps():
    return v2.Compose([v2.Resize((20, 24)), v2.RandomHorizontalFlip(1), v2.PILToTensor()])


def timm_steps():
    return v1.Compose([timm.data.transforms.ResizeKeepRatio(30), v1.CenterCrop(20), v1.ToTensor()])


def timm_policy():
    rotate = timm.data.auto_augment.AugmentOp("Rotate", prob=1)
    return v1.Compose([v1.Resize((20, 24)), rotate, v1.ToTensor()])


# For each: the transform, the patch, and what explain() names.
PATCHES = {
    "Image.open": (v1_steps, flipping(Image, "open"), "PIL.Image.open"),
    "convert": (v1_steps, flipping(Image.Image, "convert"), "Image.convert"),
    "resize": (v2_steps, flipping(Image.Image, "resize"), "Image.resize"),
    "subclass": (v1_steps, flipping(JpegImagePlugin.JpegImageFile, "convert"), "File.convert"),
    "reader": (v1_steps, another_reader, "reader of JPEG"),
    "v1": (v1_steps, flipping(v1.functional, "resize"), "functional.resize"),
    "v1 for Pillow": (v1_steps, flipping(v1._functional_pil, "hflip"), "_functional_pil.hflip"),
    "partial": (v1_steps, flipping(v1.functional, "resize", functools.partial), "resize"),
    "mock": (
        v1_steps,
        flipping(v1.functional, "resize", lambda function: mock.Mock(side_effect=function)),
        "functional.resize",
    ),
    "swapped": (
        v1_steps,
        lambda: mock.patch.object(v1.functional, "hflip", v1.functional.vflip),
        "functional.hflip",
    ),
    "v2": (
        v2_steps,
        lambda: mock.patch.object(v2.functional, "horizontal_flip", v2.functional.vertical_flip),
        "v2.functional.horizontal_flip",
    ),
    "__call__": (v1_steps, flipping_call, "Resize.__call__"),
    "timm's class": (
        timm_steps,
        lambda: mock.patch.object(
            timm.data.transforms.ResizeKeepRatio, "get_params", mock.Mock(return_value=[33, 21])
        ),
        "get_params",
    ),
    "timm's function": (
        timm_policy,
        lambda: mock.patch.object(timm.data.auto_augment, "_randomly_negate", lambda v: v / 2),
        "_randomly_negate",
    ),
    "hook": (v2_steps, lambda: torch_module.register_module_forward_hook(turn_images), "hook"),
    "pre-hook": (
        v1_steps,
        lambda: torch_module.register_module_forward_pre_hook(
            lambda module, inputs: inputs[0].rotate(9)
        ),
        "hook",
    ),
}


def stock_and_own(folder, transform):
    return torchvision.datasets.ImageFolder(folder, transform), user.Photos(folder, transform)


def first_images(kind, dataset, **options):
    seed_all(0)
    return next(iter(kind(data.Subset(dataset, range(3)), 3, **options)))[0]


@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_runs_and_explain_names_it(folder, name):
    transform, patch, named = PATCHES[name]
    stock, own = stock_and_own(folder, transform())
    loader = fastloader.DataLoader(stock, 3)
    assert loader.explain().route == "native"
    plain = first_images(data.DataLoader, stock)
    with patch():
        assert loader.explain().route != "native" and named in str(loader.explain())
        for dataset, workers in (stock, 0), (stock, 1), (own, 1):
            expected = first_images(data.DataLoader, dataset, num_workers=workers)
            assert not torch.equal(expected, plain)
            assert_same(first_images(fastloader.DataLoader, dataset, num_workers=workers), expected)
    assert loader.explain().route == "native"


@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_in_worker_init_fn_runs(folder, name):
    transform, patch, _ = PATCHES[name]
    dataset = user.Photos(folder, transform())
    with contextlib.ExitStack() as patches:
        options = {"num_workers": 1, "worker_init_fn": lambda _: patches.enter_context(patch())}
        expected = first_images(data.DataLoader, dataset, **options)
        assert_same(first_images(fastloader.DataLoader, dataset, **options), expected)
        if transform is not timm_policy:  # threads draw otherwise
            on_threads = first_images(
                fastloader.DataLoader, dataset, **options, worker_mode="thread"
            )
            assert_same(on_threads, expected)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "worker_mode": "thread"}])
def test_a_patched_pil_loader_runs(folder, options):
    dataset = torchvision.datasets.ImageFolder(folder, v1_steps())
    with flipping(torchvision.datasets.folder, "pil_loader")():
        assert "pil_loader" in str(fastloader.DataLoader(dataset, **options).explain())
        expected = first_images(data.DataLoader, dataset)
        assert_same(first_images(fastloader.DataLoader, dataset, **options), expected)


def test_a_patched_reader_leaves_transforms_native(folder):
    with flipping(Image, "open")():
        loader = fastloader.DataLoader(user.Photos(folder, v1_steps()), num_workers=1)
        assert loader.explain().route == "mixed"


def test_what_replaces_nothing_is_no_patch(folder, monkeypatch):
    monkeypatch.setattr(Image.Image, "to_thumb", lambda self: self, raising=False)
    monkeypatch.setattr(Image.Image, "show", lambda self: None)
    monkeypatch.setattr(v1.functional, "my_helper", lambda image: image, raising=False)
    dataset = torchvision.datasets.ImageFolder(folder, v1_steps())
    assert fastloader.DataLoader(dataset).explain().route == "native"


def test_a_patch_from_before_the_import_is_seen(folder):
    code = """
        import sys
        from PIL import Image
        stock = Image.open
        Image.open = lambda *args: stock(*args)
        import fastloader
        print(fastloader.Loader(fastloader.datasets.ImageFolder(sys.argv[1])).explain())
    """
    assert "PIL.Image.open has been patched" in run_python(code, folder)


def test_native_heeds_a_patch():
    image, original = photograph(30, 30), v1_steps()
    fastloader.transforms.native(original)(image)
    with flipping(v1.functional, "resize")():
        assert_same(fastloader.transforms.native(original)(image), original(image))


def test_a_patched_mixer_runs_in_a_worker(folder):
    def collate(samples):
        images = torch.stack([image for image, _ in samples])
        return v2.MixUp(num_classes=2)(images, torch.tensor([0, 1, 0]))

    dataset = user.Photos(folder, user.training())
    with mock.patch.object(v2.MixUp, "transform", lambda self, item, params: item * 0):
        images = first_images(fastloader.DataLoader, dataset, num_workers=1, collate_fn=collate)
    assert not images.any()


def backwards(batch, *, collate_fn_map=None):
    return torch.stack(batch[::-1])


@pytest.mark.parametrize("options", [{}, {"worker_mode": "thread"}])
@pytest.mark.parametrize("in_init", [False, True])
def test_a_function_in_default_collates_map_runs(folder, options, in_init):
    rows = data.TensorDataset(torch.arange(6).view(3, 2))
    for dataset in rows, *stock_and_own(folder, v1_steps()):
        expected = first_images(data.DataLoader, dataset).flip(0)
        with mock.patch.dict(data._utils.collate.default_collate_fn_map) as functions:

            def patch(number=0):
                functions[torch.Tensor] = backwards

            if not in_init:
                patch()
                explanation = fastloader.DataLoader(rows).explain()
                assert "default_collate_fn_map" in str(explanation)
            init = {"worker_init_fn": patch} if in_init else {}
            images = first_images(fastloader.DataLoader, dataset, num_workers=1, **options, **init)
        assert_same(images, expected)


def test_a_patch_in_a_threads_worker_init_fn_leaves_the_native_route(folder):
    dataset = torchvision.datasets.ImageFolder(folder, v1_steps())
    expected = first_images(data.DataLoader, dataset).flip(-2)
    flipped, stock = upside_down(Image.open), Image.open
    options = {"num_workers": 1, "worker_init_fn": lambda _: setattr(Image, "open", flipped)}
    with mock.patch.object(Image, "open", stock):
        images = first_images(fastloader.DataLoader, dataset, **options, worker_mode="thread")
    assert_same(images, expected)
