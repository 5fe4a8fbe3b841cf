"""With torch's arguments alone, the native route gives the run of torch's loader."""

import contextlib
import functools
import json
import os
import random
import shutil
import threading

import numpy as np
import pytest
import torch
from helpers import assert_same, photograph, seed_all
from PIL import Image
from stored import cases
from stored.recordings import unpack_inputs
from timm.data import ImageDataset, Mixup, create_transform
from timm.data.auto_augment import augment_and_mix_transform, rand_augment_transform
from torch.utils import data
from torchvision import datasets as vision
from torchvision import transforms as v1
from torchvision.transforms import v2

from fastloader import DataLoader, datasets
from fastloader import transforms as ours
from fastloader._order.tickets import Tickets
from fastloader.datasets._native.feeds import Rows

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

SIZE = 20
SPARES = [2, 0, 1, 3, 4]  # Among the bad files, the first of these is no image.
MADE = ("generator", "sampler")


def to_tensor(T):
    return v1.ToTensor() if T is v2 else T.ToTensor()


def train(T=v1):
    return T.Compose([T.RandomResizedCrop(SIZE), T.RandomHorizontalFlip(), to_tensor(T)])


def any_recipe(rng):
    """The count of its draws depends on the image's size."""
    if rng.random() < 0.2:
        return create_transform(
            SIZE,
            is_training=True,
            auto_augment=rng.choice([None, "rand-m9-mstd0.5-inc1", "augmix-m3", "original"]),
            re_prob=0.5,
            re_mode=rng.choice(["pixel", "rand", "const"]),
        )
    T = rng.choice([v1, v2, ours])
    choices = [
        T.RandomHorizontalFlip(),
        T.ColorJitter(0.4, 0.4, 0.4, 0.1),
        T.RandomGrayscale(0.3),
        T.RandomRotation(20),
        T.RandomApply([T.RandomVerticalFlip(), T.RandomSolarize(99)]),
        T.RandomOrder([T.RandomInvert(), T.RandomPosterize(3)]),
        T.RandomChoice([T.RandomInvert(), T.RandomRotation(9), T.RandomEqualize()], [1, 2, 4]),
        T.RandAugment(),
        T.TrivialAugmentWide(),
        T.AugMix(),
    ]
    crop = rng.choice([T.RandomResizedCrop(SIZE, (0.5, 1)), T.RandomCrop(SIZE, padding=2)])
    erasing = [T.RandomErasing(value=rng.choice([0, "random"]))] * rng.randrange(2)
    return T.Compose([crop, *rng.sample(choices, rng.randrange(4)), to_tensor(T), *erasing])


def has_noise(recipe):
    """Noise equals torch's only to rounding. Every other pixel here is exact."""
    last = recipe.transforms[-1]
    return getattr(last, "per_pixel", False) or getattr(last, "value", 0) in ("random", None)


def noisy(label):
    """Normal numbers leave a spare one in each generator."""
    return label + float(torch.randn(1)) + random.gauss(0, 1) + np.random.randn()


def noisy_owls(label):
    return label + random.random() if label == 2 else float(label)


def global_states():
    *_, words, position, has_spare, spare = np.random.get_state()
    numpy = words.tobytes(), position, has_spare and spare
    return torch.get_rng_state().numpy().tobytes(), random.getstate(), numpy


def take(batches, count=None):
    """Returns the batches, with an error's place marked. The loop draws too, as dropout would."""
    taken = []
    while count is None or len(taken) < count:
        try:
            taken.append(next(batches))
        except StopIteration:
            break
        except (OSError, ValueError, IndexError):
            taken.append("error")
        torch.rand(1), random.random()
    return taken


def run(make_loader, counts=(None, None), seed=0):
    """Returns all that a script can see of some epochs, of which it takes these many batches."""
    seed_all(seed)
    loader, seen = make_loader(), []
    for epoch, count in enumerate(counts):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(epoch)
        own = loader.generator
        seen.append((take(iter(loader), count), global_states(), own and own.get_state()))
    if type(loader) is data.DataLoader and loader.persistent_workers:
        loader._iterator._shutdown_workers()  # Left to the garbage collector, that takes seconds.
    return seen


def assert_same_run(seen, expected, is_rounded=False):
    for (batches, states, own), (their_batches, their_states, theirs) in zip(
        seen, expected, strict=True
    ):
        if is_rounded:
            torch.testing.assert_close(batches, their_batches, rtol=0, atol=2e-6)
        else:
            assert_same(batches, their_batches)
        assert states == their_states
        assert_same(own, theirs)


def assert_torchs_run(dataset, counts=(None, None), our_options=None, is_rounded=False, **options):
    """The generator and the sampler are given as functions, which make one for each loader."""

    def make(kind, **more):
        made = {name: value() if name in MADE else value for name, value in options.items()}
        return kind(dataset, **made, **more)

    make_ours = functools.partial(make, DataLoader, **our_options or {})
    assert make_ours().explain().route == "native"
    expected = run(functools.partial(make, data.DataLoader), counts)
    assert_same_run(run(make_ours, counts), expected, is_rounded)
    return expected


@pytest.fixture(scope="module")
def mixed_folder(folder, tmp_path_factory):
    """Some of its files go to Pillow."""
    root = shutil.copytree(folder, tmp_path_factory.mktemp("same_run") / "mixed")
    photograph(70, 41).save(root / "cat/00a.bmp")
    photograph(33, 90).save(root / "cat/09a.tif")
    photograph(50, 61, mode="CMYK").save(root / "dog/10a.jpg")
    photograph(45, 45).save(root / "owl/11a.png")
    return root


@pytest.fixture(scope="module")
def bad_folder(mixed_folder):
    """One file has no header, two are cut off after theirs, and one is too small to be cropped."""
    root = shutil.copytree(mixed_folder, mixed_folder.parent / "bad")
    (root / "cat/03.jpg").write_bytes(b"no image")
    for name in "dog/04.jpg", "dog/07.jpg":
        whole = (root / name).read_bytes()
        (root / name).write_bytes(whole[: len(whole) * 2 // 3])
    photograph(SIZE - 5, 40).save(root / "owl/08.jpg")
    return root


@pytest.mark.parametrize("seed", range(40))
def test_random_recipes_and_arguments(mixed_folder, seed):
    rng = random.Random(seed)
    kind = rng.choice([vision.ImageFolder, datasets.ImageFolder])
    targets = rng.choice([None, None, None, float, noisy, noisy_owls])
    dataset = kind(mixed_folder, any_recipe(rng), targets)
    is_rounded = has_noise(dataset.transform)
    if rng.random() < 0.2:
        dataset = data.ConcatDataset([dataset, kind(mixed_folder, train(), targets)])
    options = {"batch_size": rng.randint(1, 9), "drop_last": rng.random() < 0.3}
    options["num_workers"] = rng.choice([0, 1, 2, 3])
    if options["num_workers"]:
        options |= {"persistent_workers": rng.random() < 0.5, "prefetch_factor": rng.randint(1, 3)}
    if rng.random() < 0.3:
        options["generator"] = lambda: torch.Generator().manual_seed(seed)
    if rng.random() < 0.3:
        options["sampler"] = lambda: data.DistributedSampler(dataset, 2, seed % 2)
    else:
        options["shuffle"] = rng.random() < 0.7
    counts = [rng.choice([None, None, 0, 1, 2]), None, 2]
    assert_torchs_run(dataset, counts, is_rounded=is_rounded, **options)


POLICIES = {
    "v2's RandomChoice": v2.RandomChoice([v2.RandomRotation(9), v2.RandomInvert()], [1, 3]),
    "v1's AugMix": v1.AugMix(),
    "v2's AugMix": v2.AugMix(),
    "timm's mstd": rand_augment_transform("rand-m7-mstd2", {}),
    "timm's AugMix": augment_and_mix_transform("augmix-m5-mstd1", {}),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", POLICIES)
def test_draws_from_other_distributions(folder, name, workers):
    recipe = v1.Compose([v1.RandomResizedCrop(SIZE), POLICIES[name], v1.PILToTensor()])
    assert_torchs_run(vision.ImageFolder(folder, recipe), batch_size=3, num_workers=workers)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    unpack_inputs(inputs := tmp_path_factory.mktemp("sources"))
    return cases.datasets(inputs)


@pytest.mark.parametrize(
    "name",
    [
        *("ImageList", "from_csv", "Arrays from a file", "WebDataset", "TFRecord", "Parquet"),
        *("HDF5", "HDF5 of files", "LMDB", "HuggingFace"),
    ],
)
def test_each_kind_of_dataset(sources, name):
    dataset = sources[name]()
    assert_torchs_run(dataset, batch_size=3, shuffle=True, num_workers=2)
    assert_torchs_run(data.Subset(dataset, [7, 1, 4, 2, 9]), batch_size=2, shuffle=True)


@pytest.mark.parametrize("workers", [0, 2])
def test_arrays_and_masks(folder, tmp_path, workers):
    pixels = np.stack([np.asarray(photograph(32, 32, seed)) for seed in range(150)])
    images = datasets.Arrays(pixels, np.arange(150), transform=train())
    assert_torchs_run(images, batch_size=70, shuffle=True, num_workers=workers)
    files = sorted(folder.glob("cat/*.jpg"))
    masks = [tmp_path / f"{file.stem}.png" for file in files]
    for file, mask in zip(files, masks, strict=True):
        Image.open(file).convert("L").save(mask)
    pairs = datasets.ImageList(files, masks=masks, transform=train(ours))
    assert_torchs_run(pairs, batch_size=3, num_workers=workers)


@pytest.mark.parametrize("library", ["lightning", "transformers"])
def test_frameworks_seeding_functions(folder, library, monkeypatch):
    if library == "lightning":
        from lightning.fabric.utilities.seed import pl_worker_init_function

        init = functools.partial(pl_worker_init_function, rank=1)
    else:
        from transformers.trainer_utils import seed_worker

        init = functools.partial(seed_worker, num_workers=2, rank=1)
    seeded_gpus = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeded_gpus.append)
    dataset = vision.ImageFolder(folder, train(), noisy)
    assert_torchs_run(dataset, batch_size=4, shuffle=True, num_workers=2, worker_init_fn=init)
    assert set(seeded_gpus) == {0}  # That is the test's own torch.manual_seed.


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_lightning_trains_to_the_same_weights(folder, monkeypatch):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            nn = torch.nn
            self.layers = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(3 * SIZE**2, 3))

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    def weights(kind):
        lightning.seed_everything(3, workers=True, verbose=False)
        loader = kind(vision.ImageFolder(folder, train()), 4, shuffle=True, num_workers=2)
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, barebones=True)
        trainer.fit(model := Model(), loader)
        assert loader.worker_init_fn is not None
        assert kind is not DataLoader or loader.explain().route == "native"
        return model.state_dict(), global_states()

    monkeypatch.setattr(os, "environ", dict(os.environ))  # seed_everything writes to it.
    (seen, states), (expected, their_states) = weights(DataLoader), weights(data.DataLoader)
    assert_same(seen, expected)
    assert states == their_states


def picky(label):
    if random.random() < 0.1:
        raise ValueError("no such label")
    return label


def flip_and_crop():
    return v1.Compose([v1.RandomHorizontalFlip(), v1.RandomCrop(SIZE), train()])


@pytest.mark.parametrize("targets", [None, picky])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_loop_that_goes_on_after_errors(bad_folder, workers, targets):
    dataset = vision.ImageFolder(bad_folder, flip_and_crop(), targets)
    keys = [*range(len(dataset)), 99, 0, 1]
    sampler = lambda: data.SubsetRandomSampler(keys)  # noqa: E731
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    seen = assert_torchs_run(dataset, [None, 2, None], batch_size=3, sampler=sampler, **options)
    assert 3 <= sum(isinstance(batch, str) for batch in seen[0][0]) < len(seen[0][0])


class Forgiving:
    """Does in torch's workers what `on_error` does."""

    def __init__(self, dataset, replaces):
        self.dataset, self.replaces = dataset, replaces

    def __len__(self):
        return len(self.dataset)

    def first_good(self, keys):
        for key in keys:
            with contextlib.suppress(OSError, ValueError):
                return [self.dataset[key]]
        return []

    def __getitems__(self, keys):
        samples = []
        for slot, key in enumerate(keys, 1):
            replaces = self.replaces or (slot == len(keys) and not samples)
            samples += self.first_good([key, *SPARES * replaces])
        return samples


@pytest.mark.filterwarnings("ignore:.*bad sample")
@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize(
    ("workers", "batch_size", "targets"),
    [(0, 9, float), (2, 1, picky), (2, 14, None), (1, 14, picky)],
)
def test_bad_samples_draw_as_in_torchs_workers(
    bad_folder, workers, batch_size, targets, on_error, monkeypatch
):
    monkeypatch.setattr(Tickets, "replacements", lambda *_: iter(SPARES))
    dataset = vision.ImageFolder(bad_folder, flip_and_crop(), targets)
    options = {"batch_size": batch_size, "shuffle": True, "num_workers": workers}
    expected = run(lambda: data.DataLoader(Forgiving(dataset, on_error == "replace"), **options))
    seen = run(lambda: DataLoader(dataset, **options, on_error=on_error, native=True))
    assert_same_run(seen, expected)


def test_timms_stand_ins(bad_folder):
    dataset = ImageDataset(str(bad_folder), transform=create_transform(SIZE, is_training=True))
    assert_torchs_run(dataset, batch_size=6, num_workers=2)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_sample_cache(mixed_folder, workers):
    dataset = vision.ImageFolder(mixed_folder, v1.Compose([v1.Resize(30), train()]))
    options = {"batch_size": 5, "shuffle": True, "num_workers": workers}
    assert_torchs_run(dataset, [None] * 3, {"cache": "memory"}, **options)


def test_a_slow_sample_holds_up_only_its_own_worker(mixed_folder, monkeypatch):
    dataset = vision.ImageFolder(mixed_folder, train())
    expected = run(lambda: data.DataLoader(dataset, 5, num_workers=3), [None])
    decoded, others_went_on = Rows.decoded, threading.Event()

    def first_comes_last(row):
        if row.name(0).endswith("00a.bmp"):
            assert others_went_on.wait(30)
        elif row.name(0).endswith("09a.tif"):  # It is in the next batch.
            others_went_on.set()
        return decoded(row)

    monkeypatch.setattr(Rows, "decoded", first_comes_last)
    assert_same_run(run(lambda: DataLoader(dataset, 5, num_workers=3), [None]), expected)


def test_draws_that_c_cannot_repeat_are_left_to_python(folder):
    policy = create_transform(SIZE, is_training=True, auto_augment="augmix-m3-a0.5")
    dataset = vision.ImageFolder(folder, policy)
    explanation = DataLoader(dataset).explain()
    assert explanation.route != "native"
    assert "C cannot repeat the random draws of this AugMixAugment" in str(explanation)
    expected = run(lambda: data.DataLoader(dataset, 8), [None])
    assert_same_run(run(lambda: DataLoader(dataset, 8), [None]), expected)
    assert DataLoader(dataset, seed=0).explain().route == "native"
    insisting = DataLoader(dataset, 8, native=True)
    assert "from a hash, since C cannot repeat" in str(insisting.explain())
    with pytest.warns(UserWarning, match="AugMixAugment, .* other random numbers than under torch"):
        iter(insisting)


def test_another_generator_of_numpys_is_left_to_python(folder):
    from transformers.trainer_utils import seed_worker

    init = functools.partial(seed_worker, num_workers=2, rank=0)
    loader = DataLoader(vision.ImageFolder(folder, train()), num_workers=2, worker_init_fn=init)
    twister = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(0))
    try:
        assert "NumPy's global generator has been replaced" in str(loader.explain())
    finally:
        np.random.set_bit_generator(twister)
    assert loader.explain().route == "native"


def seed_by_number(worker):
    torch.manual_seed(torch.initial_seed() // 3 + worker)
    random.seed(worker)


def mixed_up(samples):
    mixing = v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)])
    return mixing(*data.default_collate(samples))


def mixed_up_by_timm(samples):
    return Mixup(0.8, 1.0, num_classes=3)(*data.default_collate(samples))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "own",
    [
        {"worker_init_fn": seed_by_number},
        {"collate_fn": mixed_up},
        {"collate_fn": mixed_up_by_timm},
    ],
    ids=lambda own: next(iter(own.values())).__name__,
)
def test_the_users_own_functions(folder, workers, own):
    dataset = vision.ImageFolder(folder, create_transform(SIZE, is_training=True))
    options = {"shuffle": True, "drop_last": True, "num_workers": workers, **own}
    expected = run(lambda: data.DataLoader(dataset, 4, **options), [None, 1, None])
    assert_same_run(run(lambda: DataLoader(dataset, 4, **options), [None, 1, None]), expected)


@pytest.mark.parametrize(
    "options", [{"num_workers": "auto"}, {"num_workers": 2, "in_order": False}]
)
def test_explain_tells_of_the_hash(folder, options):
    dataset = vision.ImageFolder(folder, train())
    assert "random numbers come from a hash" in str(DataLoader(dataset, **options).explain())
    assert "hash" not in str(DataLoader(dataset, num_workers=2).explain())


def test_explain_tells_of_a_streams_hash(sources):
    explanation = DataLoader(sources["WebDataset streamed"]()).explain()
    assert "from a hash, since the dataset is a stream" in str(explanation)


@pytest.mark.parametrize("targets", [None, noisy])
@pytest.mark.parametrize(
    ("workers", "persistent", "later_workers"),
    [(0, False, 0), (2, False, 2), (3, True, 3), (3, False, 0), (2, False, 1)],
)
def test_resuming_from_every_step(mixed_folder, workers, persistent, later_workers, targets):
    """The order has a generator of its own, so the state alone decides the later epochs too."""
    dataset = vision.ImageFolder(mixed_folder, train(), targets)

    def make(count):
        options = {"generator": torch.Generator().manual_seed(1), "persistent_workers": persistent}
        return DataLoader(dataset, 6, shuffle=True, num_workers=count, **options)

    loader, batches, states = make(workers), [], []
    for _ in range(3):
        for batch in loader:
            batches.append(batch)
            states.append(json.dumps(loader.state_dict()))
    per_epoch = len(loader)
    for step, state in enumerate(states[: 2 * per_epoch], 1):
        seed_all(step)
        resumed = make(later_workers)
        resumed.load_state_dict(json.loads(state))
        rest = [*resumed, *resumed] if later_workers == workers else list(resumed)
        assert len(rest) == -step % per_epoch + per_epoch * (later_workers == workers)
        assert_same(rest, batches[step : step + len(rest)])


def test_a_state_without_workers_resumes_with_some(folder):
    dataset = vision.ImageFolder(folder, train())
    loader = DataLoader(dataset, 4, shuffle=True)
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), list(batches)
    resumed = DataLoader(dataset, 4, shuffle=True, num_workers=2)
    resumed.load_state_dict(state)
    assert_same(list(resumed), rest)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("is_inside_loop", [False, True])
def test_resuming_into_the_next_epoch(folder, persistent, is_inside_loop):
    dataset = vision.ImageFolder(folder, train())
    make = functools.partial(DataLoader, dataset, 5, num_workers=2, persistent_workers=persistent)
    loader = make()
    states = [loader.state_dict() for _ in loader]
    state = states[-1] if is_inside_loop else loader.state_dict()
    torch.manual_seed(5)
    expected = list(loader)
    resumed = make()
    resumed.load_state_dict(state)
    resumed.set_epoch(1)
    torch.manual_seed(5)
    assert_same(list(resumed), expected)


def test_a_state_holds_only_the_generators_that_have_moved(folder):
    loader = DataLoader(vision.ImageFolder(folder, train()), 4, num_workers=3)
    batches = iter(loader)
    next(batches), next(batches)
    state = loader.state_dict()
    assert state["version"] == 2
    assert {w: list(g) for w, g in state["workers"]["generators"].items()} == {
        "0": ["torch"],
        "1": ["torch"],
    }
    with pytest.warns(UserWarning, match="generators of rank 1"):
        loader.load_state_dict(state | {"rank": 1})
    state["workers"]["generators"]["1"]["torch"] = "AAAA"
    with pytest.raises(ValueError, match="its 'workers' is missing or wrong"):
        loader.load_state_dict(state)
