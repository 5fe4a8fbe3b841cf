"""A resumed run draws what an unbroken one draws, on every route."""

import io
import itertools
import json
import random

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_same, seed_all
from orders import augmented
from PIL import Image
from torch.utils import data
from torchvision import transforms

from fastloader import DataLoader, Loader
from fastloader.datasets import Arrays, Stream

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

COUNT = 7


def noise():
    """An odd count of normal numbers leaves a spare one in each generator."""
    return float(torch.randn(1)) + random.gauss(0, 1) + np.random.randn()


def with_noise(index):
    return index, noise()


def noisy_collate(samples):
    return data.default_collate(samples), noise()


def global_states():
    *_, words, position, has_spare, spare = np.random.get_state()
    numpy = words.tobytes(), position, has_spare and spare
    return torch.get_rng_state().numpy().tobytes(), random.getstate(), numpy


class Noisy:
    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return with_noise(index)


class Seldom(Noisy):
    """Some workers have not drawn yet when a state is taken."""

    def __getitem__(self, index):
        return index, noise() if index == 4 else 0.0


class Failing(Noisy):
    def __getitem__(self, index):
        sample = with_noise(index)
        if index == 3:
            raise OSError("no such sample")
        return sample


class OwnGenerator(Noisy):
    def __init__(self):
        self.generator = random.Random(1)

    def __getitem__(self, index):
        worker = data.get_worker_info()
        return index, noise() + self.generator.random(), worker.id if worker else 0

    def state_dict(self):
        return self.generator.getstate()

    def load_state_dict(self, state):
        self.generator.setstate(state)


class Photos(Noisy):
    def __init__(self, folder):
        self.paths = sorted(folder.glob("*/*.jpg"))
        self.transform = transforms.Compose(
            [transforms.RandomResizedCrop(8), transforms.ToTensor()]
        )

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index


def share():
    """The workers' shares differ in length."""
    worker = data.get_worker_info()
    return list(range(worker.id, COUNT, worker.num_workers) if worker else range(COUNT))


class Iterated(data.IterableDataset):
    def __iter__(self):
        yield from map(with_noise, random.sample(share(), len(share())))


class Kept(data.IterableDataset):
    done = 0

    def rest(self, order, make):
        for index in order[self.done :]:
            self.done += 1
            yield make(index)
        self.done = 0

    def __iter__(self):
        return self.rest(share(), with_noise)

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


class ShuffledAtOnce(Kept):
    def __iter__(self):
        return self.rest(random.sample(share(), len(share())), with_noise)


class ShuffledLate(Kept):
    """As a generator function, it shuffles only at its first next()."""

    make = int

    def __iter__(self):
        yield from self.rest(random.sample(share(), len(share())), self.make)


INDEXED = {
    "native": lambda folder: data.Subset(augmented(folder), range(COUNT)),
    "rows": lambda _: Arrays(np.arange(COUNT)),
    "mixed": Photos,
    "noisy": lambda _: Noisy(),
    "seldom": lambda _: Seldom(),
    "failing": lambda _: Failing(),
    "own generator": lambda _: OwnGenerator(),
}
ITERABLES = {
    "iterated": lambda _: Iterated(),
    "kept": lambda _: Kept(),
    "shuffled at once": lambda _: ShuffledAtOnce(),
    "shuffled late": lambda _: ShuffledLate(),
}
DATASETS = INDEXED | ITERABLES | {"stream": lambda _: Stream(range(COUNT)).map(with_noise)}


def saved(loader):
    torch.save(loader.state_dict(), file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=True)


def train(loader, epochs, checkpoint=lambda *_: None):
    """Returns the batches. The loop draws too, as dropout would."""
    seen = []
    for left in range(epochs, 0, -1):
        checkpoint(len(seen), left)
        batches = iter(loader)
        while True:
            checkpoint(len(seen), left)
            try:
                seen.append(next(batches))
            except StopIteration:
                break
            except OSError as error:
                seen.append("no such sample" in str(error))
            torch.rand(1)
    if type(loader) is data.DataLoader and loader.persistent_workers:
        loader._iterator._shutdown_workers()  # Left to the garbage collector, that takes seconds.
    return seen


def assert_resumes_everywhere(make, epochs=2):
    seed_all(0)
    loader, states = make(), []
    batches = train(loader, epochs, lambda *place: states.append((saved(loader), *place)))
    for number, (state, done, left) in enumerate(states):
        seed_all(0)  # A script seeds as it starts, and has drawn for its model by now.
        torch.rand(number)
        resumed = make()
        resumed.load_state_dict(state)
        assert_same(train(resumed, left), batches[done:])
    return batches


def any_arguments(rng, name, workers):
    options = {"batch_size": rng.choice([2, 3]), "num_workers": workers}
    if name != "stream":
        options["drop_last"] = rng.random() < 0.4
    if workers:
        options |= {"persistent_workers": rng.random() < 0.5, "prefetch_factor": rng.randint(1, 3)}
    if name in INDEXED:
        options["shuffle"] = rng.random() < 0.7
    if name not in ("native", "rows") and rng.random() < 0.3:
        options["collate_fn"] = noisy_collate
    return options


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("has_workers", [False, True])
@pytest.mark.parametrize("name", DATASETS)
def test_random_arguments_resume_from_every_step(folder, name, has_workers, seed):
    rng = random.Random(f"{name} {has_workers} {seed}")
    options = any_arguments(rng, name, has_workers * rng.choice([2, 2, 3]))
    ours = {"seed": seed, "native": rng.choice(["auto", "auto", False])}
    if name in ("native", "rows"):
        ours["native"] = True
    elif name == "stream" and has_workers:
        ours["worker_mode"] = "process"
    has_generator = seed is None and rng.random() < 0.3

    def make(kind=DataLoader, more=ours):
        generator = torch.Generator().manual_seed(1) if has_generator else None
        return kind(DATASETS[name](folder), generator=generator, **options, **more)

    batches = assert_resumes_everywhere(make)
    assert len(batches) >= 2
    if seed is None and name != "stream":
        seed_all(0)
        assert_same(batches, train(make(data.DataLoader, {}), 2))


@pytest.mark.parametrize("has_generator", [False, True])
@pytest.mark.parametrize("dataset", [Noisy, Iterated])
def test_resumed_persistent_workers_leave_the_later_epochs_their_order(dataset, has_generator):
    def make():
        generator = torch.Generator().manual_seed(1) if has_generator else None
        options = {"num_workers": 1, "persistent_workers": True, "prefetch_factor": 1}
        return DataLoader(dataset(), 4, dataset is Noisy, generator=generator, **options)

    assert_resumes_everywhere(make, epochs=3)


@pytest.mark.parametrize("dataset", [Noisy, Iterated, Kept])
def test_persistent_workers_go_on_from_the_batches_that_the_loop_left(dataset):
    def first_epoch_cut_short(kind):
        seed_all(0)
        loader = kind(dataset(), num_workers=2, persistent_workers=True, prefetch_factor=1)
        next(iter(loader))
        return loader

    expected = train(first_epoch_cut_short(data.DataLoader), 1)
    loader, states = first_epoch_cut_short(DataLoader), []
    assert_same(train(loader, 1, lambda done, _: states.append((saved(loader), done))), expected)
    for state, done in states[1:4]:
        resumed = DataLoader(dataset(), num_workers=2, persistent_workers=True)
        resumed.load_state_dict(state)
        assert_same(train(resumed, 1), expected[done:])


@pytest.mark.parametrize("dataset", [Noisy, Kept, ShuffledLate])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_run_that_is_resumed_at_every_step(dataset, workers):
    def make():
        return DataLoader(dataset(), 2, num_workers=workers, persistent_workers=workers > 0)

    seed_all(0)
    state, expected, seen = saved(make()), train(make(), 2), []
    while len(seen) < len(expected):
        seed_all(0)
        (loader := make()).load_state_dict(state)
        for batch in itertools.islice(loader, 1):
            seen.append(batch)
            torch.rand(1)
        state = saved(loader)
    assert_same(seen, expected)


@pytest.mark.parametrize("options", [{}, {"on_error": "replace"}, {"distributed": True}], ids=str)
@pytest.mark.filterwarnings("ignore:.*bad sample")
def test_a_seed_gives_the_same_batches_with_any_count_of_workers(options):
    def epochs(workers, seed=5, **more):
        seed_all(workers)
        given = {"num_workers": workers, "collate_fn": noisy_collate, **options, **more}
        return train(DataLoader(Failing(), 2, True, seed=seed, **given), 2)

    def numbers(batches):
        return [batch[1] for batch in batches if batch is not True]

    expected = epochs(0)
    for workers, more in (
        (1, {}),
        (3, {}),
        (2, {"persistent_workers": True}),
        (2, {"native": False}),
    ):
        assert_same(epochs(workers, **more), expected)
    drawn = numbers(expected) + numbers(epochs(0, seed=6))
    assert len(set(drawn)) == len(drawn) > 10


def test_ranks_and_batches_of_unknown_length_draw_their_own_numbers():
    def drawn(**options):
        return [float(noise) for _, noise in DataLoader(Noisy(), seed=0, **options)]

    ranks = [drawn(distributed=True, rank=rank, world_size=2) for rank in (0, 1)]
    assert len({*ranks[0], *ranks[1]}) == 8
    assert len(set(drawn(batch_sampler=[(key for key in [0]) for _ in range(3)]))) == 3


def test_a_worker_whose_twisters_renew_their_words_resumes():
    class Hungry(Noisy):
        def __getitem__(self, index):
            return sum(noise() for _ in range(90))

    assert_resumes_everywhere(lambda: DataLoader(Hungry(), 2, num_workers=1))


def test_a_dataset_may_begin_a_loader_of_its_own_as_it_loads_its_state():
    class Nested(Noisy):
        rest = None

        def __getitem__(self, index):
            return 0 if self.rest is None else int(next(self.rest))

        def state_dict(self):
            return {"next": 10}

        def load_state_dict(self, state):
            self.rest = iter(data.DataLoader(range(state["next"], 99)))

    next(iter(loader := DataLoader(Nested(), 4, num_workers=1)))
    (resumed := DataLoader(Nested(), 4, num_workers=1)).load_state_dict(saved(loader))
    assert [batch.tolist() for batch in resumed] == [[10, 11, 12]]


def test_spawned_workers_resume_too():
    def make(**options):
        return DataLoader(OwnGenerator(), 2, num_workers=1, **options)

    batches = iter(loader := make())
    next(batches)
    (resumed := make(multiprocessing_context="spawn")).load_state_dict(saved(loader))
    assert_same(list(resumed), list(batches))


@pytest.mark.parametrize("kind", [DataLoader, Loader])
@pytest.mark.parametrize("dataset", [Failing, ShuffledAtOnce])
def test_a_seed_leaves_the_loops_generators_alone(kind, dataset):
    def epoch(loops_seed):
        seed_all(loops_seed)
        noise()
        before, seen, batches = global_states(), [], iter(kind(dataset(), 2, seed=0, num_workers=0))
        for _ in range(4):
            try:
                seen.append(next(batches))
            except OSError:
                seen.append(None)
            assert global_states() == before
        return seen

    assert_same(epoch(1), epoch(2))


def test_a_seed_reaches_a_numpy_generator_of_another_kind():
    twister = np.random.get_bit_generator()
    try:
        np.random.set_bit_generator(other := np.random.PCG64(1))
        before = other.state
        alone, in_workers = (list(DataLoader(Noisy(), 3, seed=0, num_workers=n)) for n in (0, 2))
        assert_same(alone, in_workers)
        assert other.state == before
        assert len(list(DataLoader(Noisy(), 3, num_workers=1))) == 3
    finally:
        np.random.set_bit_generator(twister)


class Words(Noisy):
    def __getitem__(self, index):
        return int(torch.randint(10**6, ())), random.getrandbits(20), np.random.randint(10**6)


def test_a_state_of_version_2_still_resumes():
    """The file is never made again: it stands for what users have saved."""
    pinned = json.loads((ROOT / "tests/stored/state-version-2.json").read_text())
    loader = DataLoader(Words(), 2, num_workers=2)
    loader.load_state_dict(pinned["state"])
    assert [torch.stack(batch).tolist() for batch in train(loader, 2)] == pinned["rest"]


def test_what_a_seed_gives_never_changes():
    assert [int(each) for each in next(iter(DataLoader(Words(), seed=0)))] == [
        370437,
        375345,
        912623,
    ]


def test_a_generator_function_that_shuffles_and_draws_keeps_its_order():
    class Both(ShuffledLate):
        make = staticmethod(with_noise)

    batches = iter(loader := DataLoader(Both(), 2, num_workers=1))
    next(batches)
    (resumed := DataLoader(Both(), 2, num_workers=1)).load_state_dict(saved(loader))
    assert_same([order for order, _ in resumed], [order for order, _ in batches])


@pytest.mark.parametrize(
    ("change", "workers", "warning"),
    [({}, 1, "of 2 workers and there are now 1"), ({"rank": 1}, 2, "generators of rank 1")],
)
def test_generators_that_do_not_fit_are_left_out_with_a_warning(change, workers, warning):
    batches = iter(loader := DataLoader(Noisy(), 1, True, num_workers=2))
    whole, state = [next(batches), next(batches)], saved(loader) | change
    whole += batches
    resumed = DataLoader(Noisy(), 1, True, num_workers=workers)
    with pytest.warns(UserWarning, match=warning):
        resumed.load_state_dict(state)
        rest = list(resumed)
    assert [int(index) for index, _ in rest] == [int(index) for index, _ in whole[2:]]
    assert not {float(drawn) for _, drawn in rest} & {float(drawn) for _, drawn in whole}


def test_a_script_can_seed_after_loading_and_another_rank_keeps_its_generator():
    loader = DataLoader(Noisy(), 3, True)
    list(loader)
    state = saved(loader)
    seed_all(9)
    expected, before = list(loader), global_states()
    loader.load_state_dict(state | {"rank": 1})
    assert global_states() == before
    loader.load_state_dict(state)
    seed_all(9)
    assert_same(list(loader), expected)


@pytest.mark.parametrize(
    ("options", "most"),
    [({"seed": 0, "num_workers": 2}, 1000), ({}, 20_000), ({"num_workers": 2}, 30_000)],
)
def test_a_state_is_small_and_plain(options, most):
    batches = iter(loader := DataLoader(Noisy(), 2, True, **options))
    next(batches), next(batches)
    text = json.dumps(loader.state_dict())
    assert json.loads(text) == saved(loader) and len(text) < most


def test_damaged_generators_are_refused():
    state = saved(loader := DataLoader(Noisy()))
    state["generators"]["main"]["global torch"] = "AAAA"
    with pytest.raises(ValueError, match="its 'generators' are wrong"):
        loader.load_state_dict(state)
