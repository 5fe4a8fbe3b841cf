import itertools
import pickle
import runpy
import tarfile
import warnings

import accelerate
import pytest
import torch
import train_accelerate
from accelerate import DataLoaderConfiguration
from torch.utils import data

from fastloader import DataLoader
from fastloader.datasets import ImageList
from fastloader.integrations import _stock_accelerate
from fastloader.integrations.accelerate import Accelerator

from .common import (
    WORLD_SIZE,
    assert_ran_natively,
    assert_shared_out,
    augmentation,
    contents,
    indices,
    numbered,
    of_all_ranks,
    paths_in,
    streamed,
)

STEPS = 6 // WORLD_SIZE  # in an epoch
CONFIGURATIONS = [
    {},
    {"split_batches": True},
    {"even_batches": False},
    {"dispatch_batches": True},
    {"use_seedable_sampler": True, "data_seed": 3},
]


def make_accelerator(kind=Accelerator, accumulation=1, **configuration):
    return kind(
        cpu=True,
        gradient_accumulation_steps=accumulation,
        dataloader_config=DataLoaderConfiguration(**configuration),
    )


def epoch_of(loader):
    return [contents(*batch) for batch in loader]


def test_the_example(run_example):
    run_example(train_accelerate.main)


@pytest.mark.parametrize("configuration", CONFIGURATIONS, ids=str)
def test_samples_are_shared_out_as_accelerate_does(images, configuration):
    def first_epoch(accelerator_kind, loader_kind):
        torch.manual_seed(0)
        accelerator = make_accelerator(accelerator_kind, **configuration)
        loader = accelerator.prepare(loader_kind(numbered(images, 19), 4, shuffle=True))
        assert accelerator.prepare(loader) is loader
        return loader, (len(loader), [labels.tolist() for _, labels in loader])

    loader, ours = first_epoch(Accelerator, DataLoader)
    assert ours == first_epoch(accelerate.Accelerator, data.DataLoader)[1]
    assert isinstance(loader, DataLoader) and loader.explain().route == "native"


@pytest.mark.parametrize("distributed", [False, True])
def test_ranks_get_disjoint_samples_and_our_options_stay(images, distributed):
    given = DataLoader(
        numbered(images), 4, True, num_workers=2, seed=1, layout="NHWC", distributed=distributed
    )
    loader = make_accelerator().prepare(given)
    first, second = epoch_of(loader), epoch_of(loader)
    assert_shared_out(first)
    assert_shared_out(second)
    assert indices(first) != indices(second) and len(loader) == STEPS
    assert loader.total_batch_size == 4 * WORLD_SIZE
    assert_ran_natively(loader)
    assert next(iter(pickle.loads(pickle.dumps(loader))))[0].shape == (4, 16, 16, 3)


def test_metrics_have_each_sample_once_and_gradients_sync_at_the_end(images):
    accelerator = make_accelerator(accumulation=100)
    loader = accelerator.prepare(DataLoader(numbered(images, 19), 4, num_workers=2))
    gathered, synced = [], []
    for _, labels in loader:
        with accelerator.accumulate():
            synced.append(accelerator.sync_gradients)
        gathered += accelerator.gather_for_metrics(labels).tolist()
    assert gathered == list(range(19))
    assert synced == [False] * (len(loader) - 1) + [True]
    assert_ran_natively(loader)


def gathered_labels(loader, **configuration):
    """Of an epoch. Every kind of value must give the same."""
    accelerator, labels = make_accelerator(**configuration), []
    for images, batch in accelerator.prepare(loader):
        nested = accelerator.gather_for_metrics({"pair": (images, batch), "loss": images.mean()})
        as_objects = accelerator.gather_for_metrics(batch.tolist(), use_gather_object=True)
        assert nested["pair"][1].tolist() == as_objects
        assert nested["pair"][0].shape == (len(as_objects), *images.shape[1:])
        assert nested["loss"].numel() == WORLD_SIZE
        assert accelerator.gather_for_metrics([str(i) for i in batch.tolist()]) == [
            str(label) for label in as_objects
        ]
        labels += as_objects
    return sorted(labels)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("count", [1, 9, 13, 19, 23, 24])
def test_metrics_leave_out_our_padding(images, count, shuffle):
    loader = DataLoader(numbered(images, count), 4, shuffle, num_workers=2, distributed=True)
    assert gathered_labels(loader) == list(range(count))


@pytest.mark.parametrize("count", [19, 23])
def test_metrics_leave_out_padding_only_if_drop_last_has_not(images, count):
    loader = DataLoader(numbered(images, count), 4, drop_last=True, distributed=True)
    assert gathered_labels(loader) == list(range(min(len(loader) * 4 * WORLD_SIZE, count)))


def test_metrics_leave_out_a_batch_that_is_padding(images):
    batches = data.BatchSampler(range(19), 4, False)
    loader = DataLoader(numbered(images, 19), batch_sampler=batches, distributed=True)
    assert gathered_labels(loader) == list(range(19))


@pytest.mark.parametrize("bad", [0, 5, 20])
def test_metrics_take_batches_that_lost_a_sample(images, bad):
    """The first sample is also the padding."""
    paths = paths_in(images)[:23]
    paths[bad] = __file__
    dataset = ImageList(paths, list(range(23)), transform=augmentation())
    loader = DataLoader(dataset, 4, distributed=True, on_error="skip")
    assert gathered_labels(loader) == [index for index in range(23) if index != bad]


def shards_of(sizes, images, folder):
    """Compressed, so that they can only be streamed. A label is its sample's index."""
    indices = iter(range(sum(sizes)))
    for number, size in enumerate(sizes):
        with tarfile.open(folder / f"{number}.tar.gz", "w:gz") as tar:
            for index in itertools.islice(indices, size):
                (folder / "label").write_text(str(index))
                tar.add(paths_in(images)[index], f"{index}.jpg")
                tar.add(folder / "label", f"{index}.cls")
    return of_all_ranks(sorted(map(str, folder.glob("*.gz"))))[0]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("distributed", [True, False])
def test_metrics_leave_out_a_streams_padding(images, tmp_path, distributed, workers):
    stream = streamed(shards_of([12, 2, 5], images, tmp_path), length=[12, 2, 5])
    loader = DataLoader(stream, 4, True, num_workers=workers, distributed=distributed)
    assert gathered_labels(loader, dispatch_batches=False) == list(range(19))


@pytest.mark.skipif(WORLD_SIZE == 1, reason="one process gives the length that was asked for")
def test_metrics_leave_out_several_batches_of_a_streams_padding(images, tmp_path):
    stream = streamed(shards_of([10, 1, 3], images, tmp_path), length=42)
    loader = DataLoader(stream, 4, num_workers=1, distributed=True)
    assert gathered_labels(loader) == list(range(14))


def test_a_release_that_has_lost_a_private_name_is_refused(images):
    accelerator = make_accelerator()
    del accelerator._dataloaders
    with pytest.raises(ImportError, match=r"accelerate .* differs .*_dataloaders"):
        accelerator.prepare(DataLoader(numbered(images)))


def test_an_old_release_is_refused(monkeypatch):
    monkeypatch.setattr(accelerate, "__version__", "0.34.2")
    with pytest.raises(ImportError, match=r"accelerate 0\.34\.2 is older than 1\.1"):
        runpy.run_module("fastloader.integrations._accelerator")


def test_batches_go_to_the_accelerators_device(images, monkeypatch):
    accelerator = make_accelerator()
    monkeypatch.setattr(Accelerator, "device", torch.device("meta"))
    for placement, device in (True, "meta"), (False, "cpu"):
        loader = accelerator.prepare(DataLoader(numbered(images), 4), device_placement=[placement])
        assert {tensor.device.type for batch in loader for tensor in batch} == {device}


@pytest.fixture(params=["indexed", "distributed", "dispatched stream", "sharded stream"])
def prepare(request, images, streamed_shards):
    """Gives a new accelerator and loader, as a restarted script would make them."""

    def make():
        dataset = streamed(streamed_shards) if "stream" in request.param else numbered(images)
        loader = DataLoader(
            dataset, 4, True, num_workers=2, seed=1, distributed=request.param == "distributed"
        )
        accelerator = make_accelerator(
            use_stateful_dataloader=True,
            dispatch_batches=False if request.param == "sharded stream" else None,
        )
        return accelerator, accelerator.prepare(loader)

    return make


def test_save_state_resumes_from_every_step(prepare, shared_path, monkeypatch):
    monkeypatch.setattr(
        accelerate.data_loader, "is_torchdata_stateful_dataloader_available", lambda: False
    )
    accelerator, loader = prepare()
    unbroken = []
    for _ in range(2):
        for batch in loader:
            unbroken.append(contents(*batch))
            accelerator.save_state(shared_path / str(len(unbroken)))
    accelerator.wait_for_everyone()
    assert_shared_out(unbroken[:STEPS])
    for step in range(1, 2 * STEPS):
        accelerator, loader = prepare()
        accelerator.load_state(shared_path / str(step))
        rest = [batch for _ in range(step // STEPS, 2) for batch in epoch_of(loader)]
        assert rest == unbroken[step:], step
        assert loader.explain().route == "native"


def test_skipping_batches_keeps_our_loader(prepare):
    _, loader = prepare()
    unbroken = [epoch_of(loader) for _ in range(3)]
    accelerator, loader = prepare()
    loader.set_epoch(1)
    rest = accelerator.skip_first_batches(loader, 2)
    assert epoch_of(rest) == unbroken[1][2:] and len(rest) == STEPS - 2
    assert rest.state_dict() == loader.state_dict()
    if accelerator.is_main_process:
        assert_ran_natively(rest)
    assert epoch_of(loader) == unbroken[2]


class Counting(data.IterableDataset):
    def __iter__(self):
        return ((torch.zeros(1), index) for index in range(24))


@pytest.mark.parametrize("dispatch", [None, False])
def test_an_iterable_dataset_is_shared_out(dispatch):
    loader = make_accelerator(dispatch_batches=dispatch).prepare(DataLoader(Counting(), 4))
    assert_shared_out(epoch_of(loader))


@pytest.mark.skipif(WORLD_SIZE == 1, reason="one process does not dispatch")
def test_a_dispatched_state_of_version_1_still_resumes():
    """The key is as users have saved it, beside those that tests/stored pins."""
    unbroken = epoch_of(make_accelerator().prepare(DataLoader(Counting(), 4)))
    loader = make_accelerator().prepare(DataLoader(Counting(), 4))
    loader.load_state_dict({**loader.state_dict(), "dispatched": [0, 2]})
    assert epoch_of(loader) == unbroken[2:]


def test_sharding_twice_is_refused(images):
    with pytest.raises(ValueError, match="split_batches"):
        make_accelerator(split_batches=True).prepare(DataLoader(numbered(images), distributed=True))


@pytest.mark.parametrize(
    "option", [{"batch_transform": tuple}, {"layout": "NHWC"}, {"output": "numpy"}], ids=str
)
def test_accelerate_may_not_discard_an_option_that_shapes_batches(images, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}=.*fastloader.integrations"):
        make_accelerator(accelerate.Accelerator).prepare(DataLoader(numbered(images), **option))
    prepared = make_accelerator().prepare(DataLoader(numbered(images), **option))
    with pytest.raises(ValueError, match="skip_first_batches"):
        accelerate.skip_first_batches(prepared, 1)


def test_accelerate_may_not_unshuffle_a_stream_or_shard_twice(images, streamed_shards):
    stock = make_accelerator(accelerate.Accelerator)
    with pytest.raises(ValueError, match="shuffle="):
        stock.prepare(DataLoader(streamed(streamed_shards), 4, shuffle=True))
    if WORLD_SIZE > 1:
        with pytest.raises(ValueError, match="distributed="):
            stock.prepare(DataLoader(numbered(images), 4, distributed=True))


def test_one_warning_when_accelerate_discards_our_loader(images, monkeypatch):
    def discard_by_preparing():
        return make_accelerator(accelerate.Accelerator).prepare(DataLoader(numbered(images), 4))

    def discard_by_skipping():
        return accelerate.skip_first_batches(prepared, 1)

    monkeypatch.setattr(_stock_accelerate, "_has_warned", False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        prepared = make_accelerator().prepare(DataLoader(numbered(images), 4))
        assert prepared.multiprocessing_context is None
    for discard in discard_by_preparing, discard_by_skipping:
        _stock_accelerate._has_warned = False
        with pytest.warns(UserWarning, match="fastloader.integrations") as caught:
            discard()
            assert not isinstance(discard(), DataLoader)
        assert [warning.filename for warning in caught] == [__file__]
