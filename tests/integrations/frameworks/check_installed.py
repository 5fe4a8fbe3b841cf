"""After install(), with the frameworks' own classes and a loader that is asked of torch."""

import warnings

import accelerate
import pytest
import transformers
from torch.utils.data import DataLoader

import fastloader

from . import check_accelerate, check_lightning, check_transformers
from .common import assert_ran_natively, assert_shared_out, indices, numbered


def test_lightning(images):
    model = check_lightning.Recorder(lambda: DataLoader(numbered(images), 4, shuffle=True))
    trainer = check_lightning.make_trainer(max_epochs=1)
    trainer.fit(model)
    assert_shared_out(model.batches)
    assert_ran_natively(trainer.train_dataloader)
    assert indices(trainer.predict(model, DataLoader(numbered(images), 4))) == list(range(24))
    assert_ran_natively(trainer.predict_dataloaders)


def test_accelerate_builds_our_loader_and_warns_only_of_lost_options(images):
    accelerator = check_accelerate.make_accelerator(accelerate.Accelerator)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loader = accelerator.prepare(DataLoader(numbered(images), 4, shuffle=True, num_workers=2))
        rest = accelerator.skip_first_batches(loader, 2)
    assert_shared_out(check_accelerate.epoch_of(loader))
    assert len(check_accelerate.epoch_of(rest)) == 4
    assert_ran_natively(loader)
    assert_ran_natively(rest)
    with pytest.warns(UserWarning, match="options"):
        accelerator.prepare(fastloader.DataLoader(numbered(images), 4, cache="memory"))


def test_the_stock_trainer_builds_our_loader(images, tmp_path):
    trainer = check_transformers.make_trainer(
        tmp_path,
        numbered(images),
        transformers.Trainer,
        {"num_train_epochs": 1},
        data_collator=check_transformers.by_name,
    )
    trainer.train()
    assert_shared_out(trainer.model.batches)
    assert "collate_fn" in str(trainer.get_train_dataloader().explain())


test_our_accelerator = check_accelerate.test_ranks_get_disjoint_samples_and_our_options_stay
test_our_trainer = check_transformers.test_resuming_stays_native_and_exact
