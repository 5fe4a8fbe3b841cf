"""Hand-written datasets: torch's batches, with the known parts run in C."""

import copy
import gc
import os
import pickle
import random
import shutil

import numpy as np
import pytest
import torch
import torchvision
import torchvision.transforms as v1
import user_datasets as user
from helpers import assert_same, photograph, seed_all
from PIL import Image
from torch.utils import data
from torchvision.transforms import v2
from user_datasets import Pair, Photos

import fastloader
from fastloader import transforms as ours
from fastloader._adapters.hooks import hooked
from fastloader._adapters.torch.deferred import is_unwritten
from fastloader.transforms._lowering import ImageType
from fastloader.transforms._trace import DEFERRERS

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def run(kind, dataset, epochs=1, **options):
    """Each batch or error, and then the state of the consumer's generator."""
    seed_all(0)
    loader, results = kind(dataset, **options), []
    for _ in range(epochs):
        batches = iter(loader)
        while True:
            try:
                results.append(next(batches))
            except StopIteration:
                break
            except (OSError, ValueError, ZeroDivisionError) as error:
                results.append(type(error).__name__)
    return [*results, torch.rand(1)]


def compare(dataset, undecoded, ours_only=(), **options):
    options = {"batch_size": 6, "shuffle": True, "num_workers": 2} | options
    assert fastloader.DataLoader(dataset, **options, **dict(ours_only)).explain().route == "mixed"
    *batches, draw = run(fastloader.DataLoader, dataset, **options, **dict(ours_only))
    *stock, stock_draw = run(data.DataLoader, dataset, **options)
    assert_same([images for images, _ in batches], [images for images, _ in stock])
    assert draw == stock_draw
    assert not undecoded or all(flags.all() for _, flags in batches)


@pytest.mark.parametrize("holder", [*user.HOLDERS, "global"])
@pytest.mark.parametrize("workers", [0, 2])
def test_transforms_run_in_c_wherever_they_are_kept(folder, holder, workers):
    transform = user.use_global if holder == "global" else user.HOLDERS[holder]()
    compare(Photos(folder, transform), undecoded=True, num_workers=workers)


class RgbUnlessArray:
    def __call__(self, image):
        return image if isinstance(image, np.ndarray | torch.Tensor) else image.convert("RGB")


class ToTensorUnlessTensor(v1.ToTensor):
    def __call__(self, image):
        return image if isinstance(image, torch.Tensor) else v1.functional.to_tensor(image)


@pytest.mark.parametrize("to_rgb", [RgbUnlessArray(), lambda image: image.convert("RGB")])
def test_wrappers_like_open_clips_leave_the_pixels_waiting(folder, to_rgb):
    """open_clip crops the opened file first, and has classes of its own between torchvision's."""
    crop = v1.RandomResizedCrop(32, (0.9, 1), interpolation=v1.InterpolationMode.BICUBIC)
    transform = v1.Compose([crop, to_rgb, ToTensorUnlessTensor(), v1.Normalize([0.5], [0.25])])
    dataset = Photos(folder, transform, Image.open)
    seed_all(0)
    expected = data.default_collate([dataset[index][0] for index in range(6)])
    seed_all(0)
    with hooked() as report:
        samples = [dataset[index][0] for index in range(6)]
        assert all(map(is_unwritten, samples))
        batch = data.default_collate(samples)
    assert not report.forced and not report.declined
    assert report.in_c["Image.open"] == report.in_c["RandomResizedCrop"] == 6
    assert torch.equal(batch, expected)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_decode_image(folder, context):
    dataset = Photos(folder, user.on_tensors(), user.decode_rgb)
    compare(dataset, undecoded=True, multiprocessing_context=context, num_workers=1)


@pytest.mark.parametrize("reader", user.READERS)
def test_any_other_touch_gives_the_real_image(folder, reader):
    compare(Photos(folder, user.training(), user.READERS[reader]), undecoded=False, num_workers=1)


def test_reseeding_keeps_pairs_aligned(folder):
    dataset = user.Reseeding(folder, user.training())
    batches = run(fastloader.DataLoader, dataset, batch_size=8, num_workers=2)
    assert_same(batches, run(data.DataLoader, dataset, batch_size=8, num_workers=2))
    assert all(torch.equal(first, second) for first, second in batches[:-1])


def test_odd_and_bad_files_behave_as_before(folder, tmp_path):
    (tmp_path / "a").mkdir()
    image, good = photograph(90, 70), (folder / "cat/00.jpg").read_bytes()
    for name, content in {"cut": good[:-400], "empty": b"", "short": good[:3]}.items():
        (tmp_path / f"a/{name}.jpg").write_bytes(content)
    image.save(tmp_path / "a/progressive.jpg", progressive=True)
    image.save(tmp_path / "a/two.jpg", "MPO", save_all=True, append_images=[image])
    image.save(tmp_path / "a/png.jpg", "PNG")
    for mode in "L", "CMYK":
        image.convert(mode).save(tmp_path / f"a/{mode}.jpg")

    class Careful(Photos):
        def __getitem__(self, index):
            try:
                opened = Image.open(self.paths[index])
                return opened.mode, self.transform(opened.convert("RGB")), opened.format
            except OSError as error:
                return type(error).__name__, str(error)

    dataset = Careful(tmp_path, user.training())
    for jpeg_index in "auto", None:
        assert_same(
            run(fastloader.DataLoader, dataset, num_workers=1, jpeg_index=jpeg_index),
            run(data.DataLoader, dataset, num_workers=1),
        )


def test_a_transform_that_changes_between_samples(folder):
    class Growing(Photos):
        def __getitem__(self, index):
            self.transform.transforms[0].size[0] = 20 + index
            self.transform.transforms[1].p = index % 2
            return super().__getitem__(index)

    steps = [v2.Resize(10), v2.RandomHorizontalFlip(), v2.RandomCrop(25), v2.PILToTensor()]
    dataset = Growing(folder, v2.Compose(steps))
    results = [
        run(kind, dataset, num_workers=1) for kind in (fastloader.DataLoader, data.DataLoader)
    ]
    assert results[0][:5] == results[1][:5] == ["ValueError"] * 5
    assert_same(*([batch[0] for batch in result[5:]] for result in results))


def test_nothing_in_the_users_process_is_altered(folder):
    dataset = Photos(folder, user.training())
    before = pickle.dumps(dataset), Image.open, v1.Compose.__call__
    for mode in "process", "thread":
        assert len(list(fastloader.DataLoader(dataset, 8, num_workers=2, worker_mode=mode))) == 3
    assert (pickle.dumps(dataset), Image.open, v1.Compose.__call__) == before
    assert dataset[0][1] is False


def test_native_false_turns_it_all_off(folder):
    loader = fastloader.DataLoader(Photos(folder, user.training()), 24, num_workers=1, native=False)
    assert loader.explain().route == "python"
    assert not next(iter(loader))[1].any()


def spoil_native_results(monkeypatch, spoil):
    defer = DEFERRERS[ImageType.TENSOR]
    monkeypatch.setitem(DEFERRERS, ImageType.TENSOR, lambda image: spoil(defer(image)))


def test_verify_on_the_mixed_route(folder, monkeypatch):
    loader = fastloader.DataLoader(Photos(folder, user.training()), num_workers=1)
    state = torch.get_rng_state()
    assert (loader.verify().samples, loader.verify().max_difference) == (16, 0)
    assert torch.equal(state, torch.get_rng_state())
    spoil_native_results(monkeypatch, lambda tensor: tensor.flip(-1))
    assert loader.verify().max_difference > 0.1


def test_verify_reports_a_nan_on_one_side_only(folder, monkeypatch):
    transform = v1.Compose([v1.CenterCrop(8), v1.ToTensor(), lambda image: image * torch.nan])
    on_both = fastloader.DataLoader(Photos(folder, transform), num_workers=1).verify()
    assert (on_both.samples, on_both.max_difference) == (16, 0)
    loader = fastloader.DataLoader(Photos(folder, user.training()), num_workers=1)
    spoil_native_results(monkeypatch, lambda tensor: tensor * torch.nan)
    assert loader.verify().max_difference == torch.inf


MIX = v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "dataset_class", [torchvision.datasets.ImageFolder, fastloader.datasets.ImageFolder]
)
@pytest.mark.parametrize(
    "options",
    [
        {"collate_fn": lambda samples: MIX(*data.default_collate(samples))},
        {"collate_fn": list, "worker_init_fn": random.seed},
        {"batch_size": None},
    ],
    ids=["mixing", "list", "unbatched"],
)
def test_a_recognised_dataset_keeps_its_native_decode(
    folder, tmp_path, dataset_class, workers, options
):
    dataset = data.Subset(dataset_class(folder, user.training()), range(20))
    options = {"batch_size": 4, "num_workers": workers} | options
    result = run(fastloader.DataLoader, dataset, **options, jpeg_index=tmp_path)
    assert_same(result, run(data.DataLoader, dataset, **options))
    check = fastloader.Loader(dataset, 20, jpeg_index=shutil.copytree(tmp_path, tmp_path / "copy"))
    list(check)
    assert check.stats().decoded["jpeg_indexed"] == 20


def test_shared_batches_are_reused_but_never_under_the_user(folder):
    dataset = data.ConcatDataset([Photos(folder, user.training())] * 8)
    options = {"batch_size": 2, "num_workers": 1, "persistent_workers": True}
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    # More batches than a worker has segments.
    kept = run(fastloader.DataLoader, dataset, **options)
    stock = run(data.DataLoader, dataset, **options)
    assert_same([batch[0] for batch in kept], [batch[0] for batch in stock])
    with fastloader.DataLoader(dataset, **options) as loader:
        assert len({images.data_ptr() for _ in range(2) for images, _ in loader}) <= 6
    del kept, stock, loader
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= descriptors + 4


def random_shape(rng, depth=0):
    kind = rng.choice([str, str, list, tuple, dict, Pair] if depth < 2 else [str])
    if kind is str:
        return rng.choice(["int", "float", "text", "array", "large", "half", "worker"])
    parts = [random_shape(rng, depth + 1) for _ in range(2)]
    return (
        dict(zip("ab", parts, strict=True))
        if kind is dict
        else Pair(*parts)
        if kind is Pair
        else kind(parts)
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_datasets_and_arguments_behave_as_under_torch(seed):
    rng = random.Random(seed)
    style = rng.choice([user.MapStyle, user.BatchStyle, user.StreamStyle])
    dataset = style(rng.randint(1, 14), random_shape(rng), rng.randint(0, 40), rng.random() < 0.7)
    options = {"batch_size": rng.choice([None, 1, 3, 4]), "num_workers": rng.choice([0, 1, 2, 3])}
    if style is not user.StreamStyle:
        options["shuffle"] = rng.random() < 0.5
    if options["batch_size"]:
        options["drop_last"] = rng.random() < 0.3
        options["collate_fn"] = rng.choice([None, None, user.collate_with_noise])
    if options["num_workers"]:
        options["persistent_workers"] = rng.random() < 0.5
        options["prefetch_factor"] = rng.choice([None, 1, 3])
        options["worker_init_fn"] = rng.choice([None, user.mark_worker])
    assert_same(
        run(fastloader.DataLoader, dataset, 2, **options),
        run(data.DataLoader, dataset, 2, **options),
    )


class Calling(data.Dataset):
    """Its one sample is a function's result."""

    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.function()


def in_a_worker(function, kind=fastloader.DataLoader):
    return run(kind, Calling(function), batch_size=None, num_workers=1)[0]


@pytest.mark.parametrize("idiom", user.IDIOMS)
def test_idioms_in_a_worker(folder, idiom):
    def function():
        return user.IDIOMS[idiom](folder / "cat/00.jpg")

    assert_same(in_a_worker(function), in_a_worker(function, data.DataLoader))


def test_dlpack_reads_an_undecoded_tensors_values(folder):
    def function():
        return torch.from_dlpack(
            torch.utils.dlpack.to_dlpack(user.decode_rgb(folder / "cat/00.jpg"))
        )

    assert_same(in_a_worker(function), in_a_worker(function, data.DataLoader))


def test_transforms_built_for_each_sample_are_not_compiled_for_ever(folder):
    image = user.open_rgb(folder / "cat/00.jpg")
    with hooked() as report:
        for resize in (v1.Resize(9) for _ in range(70)):
            resize(image), resize(image)
        assert report.in_c["Resize"] == 2 * 64
        for _ in range(60):
            resize(image)
        assert report.in_c["Resize"] == 2 * 64 + 12


def test_large_arrays_and_objects_arrive_whole():
    def function():
        return np.arange(100_000)[::-1], ["text"] * 50_000, torch.ones(100_000)

    dataset = data.ConcatDataset([Calling(function)] * 70)
    options = {"num_workers": 1, "batch_size": None, "collate_fn": tuple}
    batches = list(fastloader.DataLoader(dataset, **options))
    assert len(batches) == 70 and batches[0][0].flags.writeable
    assert_same(batches[::69], [function()] * 2)


@pytest.mark.parametrize("array", [torch.tensor, np.array])
def test_native_sees_arrays_changed_in_place(array):
    original = v1.Compose([v1.ToTensor(), v1.Normalize(array([0.5] * 3), [1.0] * 3)])
    transform, image = ours.native(original), photograph(9, 9)
    transform(image)
    original.transforms[1].mean[0] = 0
    assert torch.equal(transform(image), original(image))


def test_native_stands_in_for_its_transform():
    transform = ours.native(v1.Resize(9))
    for twin in (
        copy.copy(transform),
        copy.deepcopy(transform),
        pickle.loads(pickle.dumps(transform)),
    ):
        assert isinstance(twin, v1.Resize) and repr(twin) == repr(transform)
        twin.size = 5
        assert (twin(photograph(20, 20)).width, transform.size) == (5, 9)


def test_without_workers_the_users_own_objects_run(folder):
    class Counting(user.Preset):
        calls = 0

        def __call__(self, image):
            self.calls += 1
            return super().__call__(image)

    dataset = torchvision.datasets.ImageFolder(folder, Counting())
    loader = fastloader.DataLoader(dataset, 8)
    assert len(list(loader)) == 3 and dataset.transform.calls == 24
    assert loader.explain().route == "mixed" and dataset.transform.calls == 24


def test_segments_cost_the_consumer_no_descriptors():
    dataset = Calling(lambda: [torch.full((40_000,), float(i)) for i in range(60)])
    before = len(os.listdir("/proc/self/fd"))
    with fastloader.DataLoader(dataset, None, num_workers=1, persistent_workers=True) as loader:
        [batch] = loader
        assert len(os.listdir("/proc/self/fd")) < before + 30
    assert [int(tensor[-1]) for tensor in batch] == list(range(60))


def test_a_worker_does_not_collect_its_parents_objects():
    inherited = [[]]
    assert in_a_worker(lambda: any(held is inherited for held in gc.get_objects())) is False
