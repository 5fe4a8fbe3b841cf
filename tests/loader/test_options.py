"""The options and methods that the loaders add to torch's."""

import numpy as np
import pytest
import torch
from helpers import MEAN, ROOT, STD, photograph, run_python
from PIL import Image
from torch.utils.data import DistributedSampler

import fastloader
from fastloader import DataLoader, Loader, _core
from fastloader import transforms as T
from fastloader.datasets import ImageFolder, ImageList
from fastloader.transforms import _replay

TRAIN = T.Compose(
    [T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)]
)
EVAL = T.Compose([T.Resize((16, 20)), T.ToTensor()])


def contents(loader, epochs=1):
    return [
        np.asarray(array).tobytes() for _ in range(epochs) for batch in loader for array in batch
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cls", [Loader, DataLoader])
@pytest.mark.parametrize(
    ("name", "same", "other"),
    [
        ("seed", np.int64(1), 2),
        ("distributed", False, True),
        ("batch_transform", None, print),
        ("device", torch.device("cpu"), "cuda"),
    ],
)
def test_assigning_another_value_to_an_option_raises(cls, name, same, other):
    loader = cls([0], seed=1)
    setattr(loader, name, same)
    with pytest.raises(ValueError, match=f"{name} cannot be changed"):
        setattr(loader, name, other)
    assert getattr(loader, name) == same


@pytest.mark.filterwarnings("error")
def test_a_subclass_may_use_an_options_name():
    class Own(DataLoader):
        def __init__(self, dataset):
            super().__init__(dataset)
            self.device = "mine"

    assert Own([0]).device == "mine"


def test_explain_names_the_users_classes(folder):
    class Steps(T.Compose):
        pass

    nested = Steps([T.RandomApply([T.ColorJitter(0.2)]), TRAIN])
    steps = "decode, RandomApply, RandomResizedCrop, RandomHorizontalFlip, ToTensor, Normalize"
    assert Loader(ImageFolder(folder, nested)).explain().reasons == [f"in C: {steps}"]


def test_an_epoch_starts_no_more_batches_than_it_goes_on_with(folder):
    loader = Loader(ImageFolder(folder, EVAL), 4, num_workers=2, prefetch_factor=2)
    batches = iter(loader)
    assert len(batches._epoch.executor._jobs) == 3


def test_a_seed_fixes_every_byte(folder, cpu_level):
    dataset = ImageFolder(folder, TRAIN)
    state = torch.get_rng_state()
    variants = [
        DataLoader(dataset, 5, True, seed=1, num_workers=2, persistent_workers=True),
        Loader(dataset, 5, True, seed=1, num_workers=7, jpeg_index="memory"),
        Loader(dataset, 5, True, seed=1),
    ]
    results = [contents(loader, 2) for loader in variants]
    _core.cap_cpu("c")
    expected = contents(Loader(dataset, 5, True, seed=1, jpeg_index=None), 2)
    assert results == [expected] * 3
    assert expected[:10] != expected[10:]
    assert contents(Loader(dataset, 5, True, seed=2)) not in (expected[:10], expected[10:])
    assert torch.equal(torch.get_rng_state(), state)


def test_seeds_keep_their_meaning_between_releases():
    assert _core.key(1, 2) == 13752686981196726545
    assert list(Loader(range(8), None, True, seed=0)) == [2, 4, 3, 7, 0, 1, 5, 6]


def test_our_shuffle_is_uniform():
    from scipy.stats import chisquare

    orders = [tuple(_core.permutation(_core.key(seed), 4)) for seed in range(4800)]
    counts = [orders.count(order) for order in set(orders)]
    assert len(counts) == 24
    assert chisquare(counts).pvalue > 1e-4


def test_without_a_seed_torchs_generator_decides(folder):
    def run(seed):
        torch.manual_seed(seed)
        return contents(DataLoader(ImageFolder(folder, TRAIN), 8))

    assert run(0) == run(0) != run(1)


@pytest.mark.parametrize("kind", [DataLoader, Loader])
def test_set_epoch_on_the_loader_or_its_sampler(folder, kind):
    loader = kind(ImageFolder(folder, TRAIN), 8, True, seed=0)
    epochs = [contents(loader) for _ in range(3)]
    loader.set_epoch(1)
    assert [contents(loader), contents(loader)] == epochs[1:]
    loader.sampler.set_epoch(2)
    assert contents(loader) == epochs[2]


def test_ranks_and_repeats_of_one_image_get_their_own_augmentation(folder):
    dataset = ImageList([folder / "cat/00.jpg"] * 4, transform=TRAIN)
    samplers = [DistributedSampler(dataset, 2, rank, shuffle=False) for rank in (0, 1)]
    loaders = [DataLoader(dataset, sampler=sampler, seed=0) for sampler in samplers]
    loaders.append(DataLoader(dataset, sampler=[3, 3], seed=0))
    assert len({image.numpy().tobytes() for loader in loaders for image in loader}) == 6
    first = [image.numpy().tobytes() for image in loaders[0]]
    samplers[0].set_epoch(5)
    fifth = [image.numpy().tobytes() for image in loaders[0]]
    loaders[0].set_epoch(5)
    assert [image.numpy().tobytes() for image in loaders[0]] == fifth != first


@pytest.mark.parametrize("kind", [DataLoader, Loader])
@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("output", ["torch", "numpy", "dlpack"])
def test_outputs_and_layouts(folder, kind, native, output):
    dataset = ImageFolder(folder, EVAL)
    expected = torch.stack([dataset[i][0] for i in range(4)])
    for layout in None, "NCHW", "NHWC", "channels_last":
        images, labels = next(iter(kind(dataset, 4, native=native, output=output, layout=layout)))
        name = {"torch": "Tensor", "numpy": "ndarray", "dlpack": "DLPackArray"}[output]
        assert type(images).__name__ == type(labels).__name__ == name
        images = torch.from_dlpack(images)
        assert torch.equal(images, expected.permute(0, 2, 3, 1) if layout == "NHWC" else expected)
        order = torch.channels_last if layout == "channels_last" else torch.contiguous_format
        assert images.is_contiguous(memory_format=order)
        assert torch.from_dlpack(labels).dtype == torch.int64


@pytest.mark.parametrize("native", [True, False])
def test_without_a_tensor_step_loader_gives_interleaved_bytes(folder, native):
    dataset = ImageFolder(folder, T.CenterCrop((10, 12)), mode="L")
    images, _ = next(iter(Loader(dataset, 2, native=native)))
    assert (images.shape, images.dtype) == ((2, 10, 12, 1), np.uint8)
    assert np.array_equal(images[1, :, :, 0], dataset[1][0])


def test_dlpack_arrays(folder):
    transform = T.Compose([T.CenterCrop(8), T.ToImage(), T.ToDtype("bfloat16", scale=True)])
    dataset = ImageFolder(folder, transform)
    images, labels = next(iter(Loader(dataset, 3, output="dlpack")))
    assert (images.shape, images.dtype) == ((3, 3, 8, 8), "bfloat16")
    legacy, versioned = images.__dlpack__(), images.__dlpack__(max_version=(1, 1))
    assert '"dltensor"' in repr(legacy) and '"dltensor_versioned"' in repr(versioned)
    first, second = torch.from_dlpack(legacy), torch.from_dlpack(versioned)
    copied = torch.from_dlpack(images.__dlpack__(max_version=(1, 0), copy=True))
    assert first.data_ptr() == second.data_ptr() != copied.data_ptr()
    assert first.data_ptr() % 256 == 0
    assert np.from_dlpack(labels).flags.writeable
    with pytest.raises(BufferError):
        images.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="no stream"):
        images.__dlpack__(stream=1)
    del images
    assert torch.equal(first[2], dataset[2][0]) and torch.equal(first, copied)


@pytest.mark.parametrize(
    "options",
    [
        {"output": "pandas"},
        {"layout": "nchw"},
        {"native": 1},
        {"on_error": "ignore"},
        {"max_errors": -1},
        {"seed": 0.5},
        {"jpeg_index": True},
        {"batch_transform": 1},
    ],
    ids=str,
)
def test_wrong_options_raise(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Loader(range(3), **options)


def test_options_that_cannot_apply_raise():
    with pytest.raises(ValueError, match="mutually exclusive"):
        DataLoader(range(3), seed=0, generator=torch.Generator())
    with pytest.raises(ValueError, match="needs images"):
        next(iter(DataLoader(range(3), layout="NHWC")))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_pinning_without_a_gpu_warns_and_goes_on(folder):
    with pytest.warns(UserWarning, match="pin"):
        assert len(list(DataLoader(ImageFolder(folder, EVAL), 8, pin_memory=True))) == 3


def test_stats_count_stages_and_decoders(tmp_path):
    names = ["a.jpg", "b.png", "c.webp", "d.bmp", "e.jpg"]
    for name in names:
        photograph(200, 150).convert("CMYK" if name == "e.jpg" else "RGB").save(tmp_path / name)
    dataset = ImageList([tmp_path / name for name in names], transform=EVAL)
    loader = Loader(dataset, 2, num_workers=2, jpeg_index=tmp_path / "cache")
    list(loader), list(loader)
    stats = loader.stats()
    assert stats.decoded == {
        "jpeg_first_visit": 1,
        "jpeg_indexed": 1,
        "jpeg": 0,
        "libjpeg": 2,
        "png_first_visit": 0,
        "png_indexed": 0,
        "png": 2,
        "npy": 0,
        "webp": 2,
        "pillow": 2,
    }
    assert (stats.batches, stats.samples) == (6, 10)
    assert all(stats.stage_seconds[stage] > 0 for stage in ("read", "decode", "transform", "write"))
    assert stats.to_dict()["decoded/png"] == 2
    assert "jpeg_indexed" in str(stats)


def test_verify_finds_no_difference_unless_there_is_one(folder, monkeypatch):
    loader = Loader(ImageFolder(folder, TRAIN))
    assert (loader.verify().samples, loader.verify().max_difference) == (16, 0)
    monkeypatch.setitem(
        _replay._with_torchvision,
        "resize",
        lambda image, step: image.resize(step.ints("width height"), Image.NEAREST),
    )
    report = loader.verify()
    assert report.max_difference > 0.1
    assert report.worst in str(report) and report.worst.endswith(".jpg")


@pytest.mark.parametrize("index", [None, "memory"])
@pytest.mark.parametrize(
    "transform",
    [
        T.Resize(40),
        T.Compose([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1), T.RandomResizedCrop(32)]),
        T.MultiView([T.RandomResizedCrop(64, (0.5, 1)), T.Resize((20, 20))]),
    ],
)
def test_draft_stays_close_and_does_not_depend_on_the_index(tmp_path, transform, index):
    photograph(1001, 803).save(tmp_path / "large.jpg", quality=92)

    def load(draft, index):
        dataset = ImageList([tmp_path / "large.jpg"] * 6, transform=transform, draft=draft)
        images = next(iter(Loader(dataset, 6, seed=0, jpeg_index=index)))
        return (images[0] if isinstance(images, list) else images).astype(int)

    error = np.abs(load(True, index) - load(False, index))
    assert 0 < error.mean() < 0.7
    assert np.array_equal(load(True, index), load(True, None))


def test_draft_leaves_other_pipelines_exact(folder):
    for transform in T.CenterCrop(20), T.Resize(50), None:
        assert Loader(ImageFolder(folder, transform, draft=True)).verify().max_difference == 0


def test_features_and_the_instruction_cap(monkeypatch):
    assert fastloader.features()["codecs"] == ["jpeg", "png", "webp", "npy"]
    monkeypatch.setenv("FASTLOADER_CPU", "c")
    assert run_python("import fastloader; print(fastloader.features()['cpu'])") == "c\n"


def test_importing_and_loading_need_no_framework(folder):
    script = """
        import sys, fastloader
        from fastloader import transforms as T
        transform = T.Compose([
            T.RandomCrop(70, 9, padding_mode="reflect"), T.RandomResizedCrop(16),
            T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize([0.5], [0.2])])
        dataset = fastloader.datasets.ImageFolder(sys.argv[1], transform)
        loader = fastloader.Loader(dataset, 4, num_workers=2, native=True)
        assert next(iter(loader))[0].shape[1:] == dataset[0][0].shape == (3, 16, 16)
        assert not {"torch", "tensorflow", "jax"} & set(sys.modules)
        assert loader.verify().max_difference == 0
        try:
            fastloader.DataLoader
        except ImportError as error:
            print(error)
    """
    python = ROOT / ".venv-tensorflow/bin/python"
    if not python.exists():
        pytest.skip("no environment without torch")
    assert "fastloader.Loader" in run_python(script, folder, python=python)


@pytest.mark.parametrize("kind", [DataLoader, Loader])
@pytest.mark.parametrize("native", [True, False])
def test_each_iterator_has_the_epoch_of_its_making(folder, kind, native):
    def side_by_side(workers):
        loader = kind(
            ImageFolder(folder, EVAL), 24, True, num_workers=workers, seed=0, native=native
        )
        return [labels.tolist() for pair in zip(loader, loader, strict=True) for _, labels in pair]

    first, second = side_by_side(0)
    assert first != second and [first, second] == side_by_side(1)
