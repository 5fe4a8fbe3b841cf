import runpy
import sys

import numpy as np
import pytest
import torch
import train_transformers
import transformers
from helpers import assert_same

from fastloader.datasets import Arrays
from fastloader.integrations._model_inputs import ModelInputs
from fastloader.integrations.transformers import Trainer

from .common import (
    RANK,
    WORLD_SIZE,
    assert_ran_natively,
    assert_shared_out,
    contents,
    indices,
    numbered,
    streamed,
)

STEPS = 12 // WORLD_SIZE  # batches in an epoch


class Recorder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.batches = []

    def forward(self, pixel_values, labels, scale=None, mask=None):
        self.batches.append(contents(pixel_values, labels))
        return {"loss": self.weight * pixel_values.mean(), "logits": labels * 2}


def make_trainer(output, dataset, kind=Trainer, settings=None, **arguments):
    usual = {
        "use_cpu": True,
        "per_device_train_batch_size": 2,
        "per_device_eval_batch_size": 4,
        "gradient_accumulation_steps": 2,
        "num_train_epochs": 2,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    settings = transformers.TrainingArguments(output, **usual | (settings or {}))
    return kind(Recorder(), settings, train_dataset=dataset, **arguments)


def by_name(samples):
    pixels, labels = torch.utils.data.default_collate(samples)
    return {"pixel_values": pixels, "labels": labels}


def test_the_example(run_example):
    run_example(train_transformers.main)


def test_the_order_is_the_stock_trainers(images, shared_path):
    def train(kind, **arguments):
        trainer = make_trainer(shared_path, numbered(images), kind, **arguments)
        trainer.train()
        return trainer.callback_handler.train_dataloader, indices(trainer.model.batches)

    _, expected = train(transformers.Trainer, data_collator=by_name)
    loader, order = train(Trainer, settings={"dataloader_num_workers": 2})
    assert order == expected
    assert_ran_natively(loader)
    loader, order = train(Trainer, data_collator=by_name)
    assert order == expected and "collate_fn" in str(loader.explain())
    loader, order = train(Trainer, train_loader_options={"native": False})
    assert order == expected and loader.explain().route == "python"


# On several CPU ranks transformers 4.46 loads its optimizer to "cpu:0", which torch 2.5 refuses.
torch.serialization.register_package(
    0, lambda _: None, lambda storage, place: storage if place == "cpu:0" else None
)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_resuming_stays_native_and_exact(images, streamed_shards, shared_path, is_streamed):
    def train(checkpoint=None, **settings):
        dataset = streamed(streamed_shards) if is_streamed else numbered(images)
        trainer = make_trainer(shared_path, dataset, settings=settings)
        trainer.train(checkpoint and str(checkpoint))
        loader = trainer.callback_handler.train_dataloader
        assert loader.stats().samples == 2 * len(trainer.model.batches)  # and none was skipped
        trainer.accelerator.wait_for_everyone()
        return trainer.model.batches

    unbroken = train(save_strategy="steps", save_steps=1, dataloader_num_workers=2)
    assert_shared_out(unbroken[:STEPS])
    assert_shared_out(unbroken[STEPS:])
    assert indices(unbroken[:STEPS]) != indices(unbroken[STEPS:])
    for step in 1, STEPS // 2, STEPS // 2 + 1:
        assert train(shared_path / f"checkpoint-{step}") == unbroken[2 * step :], step


def test_evaluation_and_prediction_have_each_sample_once(images, streamed_shards, shared_path):
    trainer = make_trainer(
        shared_path,
        None,
        compute_metrics=lambda result: {"count": len(result.label_ids)},
        eval_loader_options={"native": True, "layout": "channels_last"},
    )
    assert trainer.evaluate(numbered(images, 19))["eval_count"] == 19
    assert trainer.predict(numbered(images, 19)).predictions.tolist() == list(range(0, 38, 2))
    assert_ran_natively(trainer.callback_handler.eval_dataloader)
    assert trainer.callback_handler.eval_dataloader.layout == "channels_last"

    stream = streamed(streamed_shards[:3], length=None)
    assert sorted(trainer.predict(stream).label_ids) == list(range(18))
    if RANK == 0:
        assert_ran_natively(trainer.callback_handler.eval_dataloader)


@pytest.mark.parametrize("is_persistent", [False, True])
def test_evaluation_leaves_out_our_padding(images, shared_path, is_persistent):
    trainer = make_trainer(
        shared_path,
        None,
        settings={"dataloader_num_workers": 1, "dataloader_persistent_workers": is_persistent},
        eval_dataset=numbered(images, 19),
        compute_metrics=lambda result: {"sum": result.label_ids.sum() + len(result.predictions)},
        eval_loader_options={"distributed": True},
    )
    for _ in range(2):
        assert trainer.evaluate()["eval_sum"] == sum(range(19)) + 19
        assert_ran_natively(trainer.callback_handler.eval_dataloader)


def test_a_release_that_would_not_use_our_loader_is_refused(images, shared_path, monkeypatch):
    trainer = make_trainer(shared_path, numbered(images))
    monkeypatch.setattr(trainer, "_our_loader", lambda stock, _: stock)
    with pytest.raises(ImportError, match=r"transformers .* differs"):
        trainer.train()


def test_an_old_release_is_refused(monkeypatch):
    monkeypatch.setattr(sys.modules["transformers"], "__version__", "4.45.2")
    with pytest.raises(ImportError, match=r"transformers 4\.45\.2 is older"):
        runpy.run_module("fastloader.integrations._trainer")


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("label", [np.arange(8, dtype=np.int32), np.arange(8) / 2], ids=str)
def test_named_columns_are_collated_as_the_default_collator_does(shared_path, label, native):
    collated = transformers.default_data_collator([{"label": label[0]}])["labels"]
    if native and collated.is_floating_point() and label.dtype.kind == "i":
        pytest.skip("this release's collator mistakes NumPy's integers for floats")
    dataset = Arrays(
        pixel_values=np.arange(48, dtype=np.float32).reshape(8, 6),
        label=label,
        mask=np.eye(8, dtype=bool),
        scale=np.arange(8) / 3,
        unused=np.zeros(8),
    )
    ours = make_trainer(shared_path, None, eval_loader_options={"native": native})
    stock = make_trainer(shared_path, None, transformers.Trainer)
    assert_same(list(ours.get_test_dataloader(dataset)), list(stock.get_test_dataloader(dataset)))


def test_lists_floats_and_text_are_collated_as_the_default_collator_does():
    samples = [
        {"ids": [[int(i), 2, 3], [4, 5, 6]], "weight": i / 2, "label_ids": [0.5, i], "name": "x"}
        for i in (0.0, 1.0, 2.0, 3.0)
    ]
    ours = ModelInputs(("", ""), None)(torch.utils.data.default_collate(samples))
    assert_same(ours, transformers.default_data_collator(samples))


def test_ours_mixes_with_another_trainer(images, shared_path):
    class Both(Trainer, transformers.Seq2SeqTrainer):
        pass

    settings = transformers.Seq2SeqTrainingArguments(shared_path, use_cpu=True, report_to="none")
    loader = Both(Recorder(), settings, train_dataset=numbered(images)).get_train_dataloader()
    assert list(next(iter(loader))) == ["pixel_values", "labels"]
    assert_ran_natively(loader)


def test_samples_that_a_model_cannot_take_are_explained(shared_path):
    trainer = make_trainer(shared_path, Arrays(*np.zeros((3, 8))))
    with pytest.raises(ValueError, match="data_collator"):
        trainer.train()
