import os
from datetime import timedelta
from unittest import mock

import lightning
import pytest
import torch
import train_lightning
from lightning.pytorch.callbacks import ModelCheckpoint

from fastloader import DataLoader
from fastloader._loader.runtime import runtime_of

from .common import (
    RANK,
    WORLD_SIZE,
    assert_ran_natively,
    assert_shared_out,
    contents,
    indices,
    numbered,
    of_all_ranks,
    streamed,
)

STEPS = 6 // WORLD_SIZE  # in an epoch


@pytest.fixture(autouse=True)
def _seeded_workers():
    """Lightning then gives every loader a worker_init_fn."""
    with mock.patch.dict(os.environ):
        lightning.seed_everything(0, workers=True, verbose=False)
        yield


class Recorder(lightning.LightningModule):
    def __init__(self, make_loader=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.make_loader, self.batches = make_loader, []

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, batch):
        self.batches.append(contents(*batch))
        return self.weight * batch[0].mean()

    def predict_step(self, batch):
        return contents(*batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def make_trainer(callbacks=(), **arguments):
    return lightning.Trainer(
        accelerator="cpu",
        num_nodes=WORLD_SIZE,
        strategy="ddp" if WORLD_SIZE > 1 else "auto",
        logger=False,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        **arguments,
    )


@pytest.mark.skipif(WORLD_SIZE > 1, reason="the example starts its own processes")
def test_the_example(run_example):
    run_example(train_lightning.main)


def unchanged(*batch):
    return batch


@pytest.mark.parametrize("in_hook", [False, True])
def test_a_rebuilt_loader_keeps_every_option(images, tmp_path, in_hook):
    """Lightning records the arguments in a hook, and else reads the loader's attributes."""
    options = {
        "layout": "channels_last",
        "seed": 5,
        "batch_transform": unchanged,
        "native": True,
        "worker_mode": "process",
        "on_error": "replace",
        "max_errors": 7,
        "jpeg_index": tmp_path,
        "cache": "memory",
        "cache_bytes": 1 << 24,
    }

    def make_loader():
        return DataLoader(numbered(images), 4, shuffle=True, num_workers=2, **options)

    model, trainer, given = Recorder(make_loader), make_trainer(max_epochs=2), make_loader()
    trainer.fit(model, None if in_hook else given)
    first, second = model.batches[:STEPS], model.batches[STEPS:]
    assert_shared_out(first)
    assert_shared_out(second)
    assert indices(first) != indices(second)
    used = trainer.train_dataloader
    assert used.worker_init_fn is not None

    predicted = of_all_ranks(indices(trainer.predict(model, make_loader())))
    assert sorted(index for share in predicted for index in share) == list(range(24))
    for loader in used, trainer.predict_dataloaders:
        assert_ran_natively(loader)
        assert runtime_of(loader).options == runtime_of(given).options
        assert runtime_of(loader).options.worker_mode == "process"


@pytest.mark.parametrize("kind", ["indexed", "distributed", "streamed", "cut short"])
def test_resuming_gives_the_bytes_of_an_unbroken_run(images, streamed_shards, shared_path, kind):
    steps = STEPS - (kind == "cut short")

    def fit(workers, checkpoint=None, savers=()):
        dataset = streamed(streamed_shards) if kind == "streamed" else numbered(images)
        distributed = kind in ("distributed", "streamed")
        loader = DataLoader(dataset, 4, True, num_workers=workers, seed=1, distributed=distributed)
        model, trainer = Recorder(), make_trainer(savers, max_epochs=3, limit_train_batches=steps)
        trainer.fit(model, loader, ckpt_path=checkpoint)
        assert_ran_natively(trainer.train_dataloader)
        return model.batches

    each_step = ModelCheckpoint(shared_path, "{step}", save_top_k=-1, every_n_train_steps=1)
    each_epoch = ModelCheckpoint(shared_path / "epochs", "{epoch}", save_top_k=-1)
    unbroken = fit(2, savers=[each_step, each_epoch])
    if steps == STEPS:
        assert_shared_out(unbroken[-steps:])
    for step in steps, steps + 1:
        assert fit(0, shared_path / f"step={step}.ckpt") == unbroken[step:], step
    assert fit(1, shared_path / "epochs/epoch=0.ckpt") == unbroken[steps:]


class Cursor:
    """Goes on through this rank's samples from epoch to epoch. Its state is the next of them."""

    def __init__(self):
        self.next = RANK

    def samples(self, count):
        while True:
            sample, self.next = self.next, self.next + WORLD_SIZE
            yield sample
            if sample // WORLD_SIZE % count == count - 1:
                return

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.next = state["next"]


class CursorDataset(Cursor, torch.utils.data.IterableDataset):
    def __iter__(self):
        return ((torch.zeros(1), sample) for sample in self.samples(8))


class SizedCursorDataset(CursorDataset):
    def __len__(self):
        return 8


class CursorSampler(Cursor):
    def __len__(self):
        return 8

    def __iter__(self):
        return self.samples(8)


ROWS = torch.utils.data.TensorDataset(torch.zeros(64, 1), torch.arange(64))
PER_RANK_LOADERS = {
    "dataset": lambda _: DataLoader(CursorDataset(), 2),
    "sized": lambda _: DataLoader(SizedCursorDataset(), 2),
    "workers": lambda _: DataLoader(CursorDataset(), 2, num_workers=1, persistent_workers=True),
    "sampler": lambda _: DataLoader(ROWS, 2, sampler=CursorSampler()),
    "torch's seed": lambda images: DataLoader(
        numbered(images, 8 * WORLD_SIZE), 2, True, distributed=True
    ),
}


@pytest.mark.parametrize("kind", PER_RANK_LOADERS)
def test_each_rank_resumes_from_its_own_place(images, shared_path, kind):
    def fit(seed, checkpoint=None, savers=()):
        torch.manual_seed(seed + RANK)
        model = Recorder()
        trainer = make_trainer(savers, max_epochs=3, use_distributed_sampler=False)
        trainer.fit(model, PER_RANK_LOADERS[kind](images), ckpt_path=checkpoint)
        return model.batches

    each_step = ModelCheckpoint(shared_path, "{step}", save_top_k=-1, every_n_train_steps=1)
    each_epoch = ModelCheckpoint(shared_path / "epochs", "{epoch}", save_top_k=-1)
    unbroken = fit(0, savers=[each_step, each_epoch])
    assert len(unbroken) == 12
    for step in 1, 4, 6:
        assert fit(10, shared_path / f"step={step}.ckpt") == unbroken[step:], step
    assert fit(10, shared_path / "epochs/epoch=0.ckpt") == unbroken[4:]


def test_a_checkpoint_that_one_rank_takes_alone_resumes_all(shared_path, monkeypatch):
    class SavesAlone(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            if RANK == 0 and trainer.global_step == 2:
                checkpoint = trainer._checkpoint_connector.dump_checkpoint()
                torch.save(checkpoint, shared_path / "alone.ckpt")

    def fit(checkpoint=None):
        model, trainer = Recorder(), make_trainer(max_epochs=1)
        trainer.callbacks += [] if checkpoint else [SavesAlone()]
        trainer.fit(model, DataLoader(CursorDataset(), 2), ckpt_path=checkpoint)
        return model.batches

    monkeypatch.setattr("fastloader.integrations._lightning._PATIENCE", timedelta(seconds=0.1))
    unbroken = fit()
    assert fit(shared_path / "alone.ckpt") == unbroken[2:]
