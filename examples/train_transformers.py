"""The Hugging Face Trainer: `python examples/train_transformers.py`, or under `torchrun`."""

import tempfile

import discs
import torch
from small_torch_model import SIZE, training_set, validation_set
from transformers import TrainingArguments, ViTConfig, ViTForImageClassification

from fastloader.integrations.transformers import Trainer  # was: from transformers import Trainer


def make_model():
    torch.manual_seed(0)
    config = ViTConfig(
        image_size=SIZE,
        patch_size=8,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        num_labels=len(discs.CLASSES),
    )
    return ViTForImageClassification(config)


def main():
    with tempfile.TemporaryDirectory() as output:
        arguments = TrainingArguments(
            output,
            use_cpu=not torch.cuda.is_available(),
            num_train_epochs=3,
            per_device_train_batch_size=8,
            learning_rate=0.01,
            dataloader_num_workers=2,
            eval_strategy="epoch",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        # Pairs of an image and a label need no data_collator.
        trainer = Trainer(
            make_model(), arguments, train_dataset=training_set(), eval_dataset=validation_set()
        )
        trainer.train()
    trainer.accelerator.print(trainer.get_train_dataloader().explain())
    for epoch, log in enumerate(log for log in trainer.state.log_history if "eval_loss" in log):
        trainer.accelerator.print(f"epoch {epoch}: loss {log['eval_loss']:.3f}")


if __name__ == "__main__":
    main()
