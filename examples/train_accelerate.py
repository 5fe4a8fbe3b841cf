"""Accelerate: `python examples/train_accelerate.py`, or under `torchrun --nproc-per-node 2`."""

import torch
from small_torch_model import make_model, make_optimizer, training_set, validation_set
from torch.nn.functional import cross_entropy

from fastloader import DataLoader
from fastloader.integrations.accelerate import Accelerator  # was: from accelerate import ...


def main():
    accelerator = Accelerator(cpu=not torch.cuda.is_available(), gradient_accumulation_steps=2)
    model = make_model()
    model, optimizer, training, validation = accelerator.prepare(
        model,
        make_optimizer(model),
        DataLoader(training_set(), batch_size=4, shuffle=True, num_workers=2, seed=0),
        DataLoader(validation_set(), batch_size=8, num_workers=2),
    )
    accelerator.print(training.explain())
    for epoch in range(3):
        for images, labels in training:
            with accelerator.accumulate(model):
                accelerator.backward(cross_entropy(model(images), labels))
                optimizer.step()
                optimizer.zero_grad()
        losses = []
        for images, labels in validation:
            with torch.no_grad():
                loss = cross_entropy(model(images), labels, reduction="none")
            losses.append(accelerator.gather_for_metrics(loss))
        accelerator.print(f"epoch {epoch}: loss {torch.cat(losses).mean():.3f}")
    return accelerator


if __name__ == "__main__":
    main().end_training()
